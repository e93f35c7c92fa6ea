//! A paced control plane as one plan sees it, and the step that its controller will take next.
//!
//! With 3 replicas and maxSurge 0 that is a removal, and the refill needs no permit. With maxSurge 1 it is a
//! surge, and then the removal that ends it. Its controller picks the Machine, so each that it may pick
//! bears the permit.

use jiff::{SignedDuration, Timestamp};

use super::{Role, lineage};
use crate::control_plane_marks::Notes;
use crate::lineage::Lineage;
use crate::model::{Cluster, ControlPlane, Host, Machine, Problem, State, count};
use crate::plan::clock::Clock;
use crate::plan::table::StepKind;
use crate::settings::Settings;

/// With less left on its certificates, a wait for the next night or wave could cost the whole Cluster.
const LEAST_VALIDITY: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Between the leader's clock, by which a permit expires, and the API server's, by which a Machine is created.
const MOST_SKEW: SignedDuration = SignedDuration::from_secs(90);

pub struct ControlPlaneFacts<'a> {
    pub cluster: &'a Cluster,
    pub plane: &'a ControlPlane,
    pub clock: &'a Clock,
    /// Its Cluster's, with the mistakes on its own servers.
    pub settings: Settings,
    pub role: Role,
    /// Brought up to date, if it is paced.
    pub notes: Notes,
}

pub struct ControlPlaneStep<'a> {
    pub kind: StepKind,
    /// Or else it surges.
    pub removes: bool,
    /// The Machines that bear its permit. None while a Machine that is down stops it.
    pub bearers: Vec<&'a Machine>,
}

impl<'a> ControlPlaneFacts<'a> {
    pub fn of(cluster: &'a Cluster, defaults: &Settings, hosts: &[Host], clock: &'a Clock) -> Option<Self> {
        let (plane, is_paced) = (cluster.control_plane.as_ref()?, cluster.paced_control_plane().is_some());
        if !is_paced && plane.held.is_none() && plane.machines.iter().all(|machine| machine.marks.is_none()) {
            return None;
        }
        let role = match () {
            () if plane.out_of_scope => Role::Ignored,
            // Its guards must go, or the backstop would deny the deletion of its Machines.
            () if plane.deleting => Role::Unpaced,
            () if cluster.paused || cluster.is_miscounted() || cluster.problems.contains(&Problem::Loading) => {
                Role::Suspended
            }
            () if is_paced => Role::Paced,
            () => Role::Unpaced,
        };
        let mut settings = defaults.clone();
        settings
            .mistakes
            .extend(plane.live().flat_map(|machine| Settings::of_server(machine, machine.host(hosts)).mistakes));
        let stored = Notes::of(plane).unwrap_or_else(|| first_notes(plane));
        let notes = if role == Role::Paced { current(stored, plane, &settings, clock.now) } else { stored };
        Some(Self { cluster, plane, clock, settings, role, notes })
    }

    pub fn is_under_way(&self) -> bool {
        self.notes.began.is_some()
    }

    pub fn states(&self) -> impl Iterator<Item = (&'a Machine, State)> + Clone {
        self.plane.machines.iter().map(|machine| (machine, machine.state(self.cluster, self.plane.claim.as_ref())))
    }

    pub fn not_serving(&self) -> impl Iterator<Item = &'a Machine> + Clone {
        self.states().filter(|(_, state)| *state != State::Serving).map(|(machine, _)| machine)
    }

    /// When the first of its certificates expires, if that is soon.
    pub fn certificates_expire(&self) -> Option<Timestamp> {
        let first = self.plane.live().filter_map(|machine| machine.certificates_expire).min()?;
        (!self.clock.is_before(first.checked_sub(LEAST_VALIDITY).ok()?)).then_some(first)
    }

    /// `None` while it has nothing to do, or nothing that needs a permit.
    pub fn step(&self) -> Option<ControlPlaneStep<'a>> {
        let (plane, replicas) = (self.plane, self.plane.replicas?);
        let surplus =
            count(plane.live()).checked_sub(replicas).filter(|_| plane.machines.iter().all(Machine::is_live))?;
        let is_resized = self.notes.size > replicas || !plane.is_rolling();
        let kind = match surplus {
            _ if surplus > u32::from(self.notes.has_surged) && is_resized => StepKind::Resize,
            1.. if self.notes.has_surged => StepKind::EndSurge,
            _ if !plane.is_rolling() => return None,
            _ if self.certificates_expire().is_some() => StepKind::Certificates,
            _ => StepKind::ControlPlane,
        };
        let removes = surplus > 0 || plane.deletes_first;
        let is_outdated = |machine: &Machine| machine.up_to_date.map_or(plane.counters.up_to_date == Some(0), |is| !is);
        if self.states().any(|(machine, state)| state.is_in_flight() && !(removes && is_outdated(machine))) {
            return None;
        }
        // Beside a member that is down, the loss of another would cost etcd its quorum.
        let bearers = match self.not_serving().collect::<Vec<_>>()[..] {
            [] => plane.live().collect(),
            [only] if removes && (only.up_to_date != Some(true) || kind == StepKind::Resize) => vec![only],
            _ => Vec::new(),
        };
        Some(ControlPlaneStep { kind, removes, bearers })
    }
}

fn first_notes(plane: &ControlPlane) -> Notes {
    let ended = Some(lineage::last_built(plane.machines.iter()).unwrap_or_default());
    Notes {
        lineage: Lineage { revision: 1, template: plane.identity(), ended, ..Lineage::default() },
        ..Notes::default()
    }
}

fn current(mut notes: Notes, plane: &ControlPlane, settings: &Settings, now: Timestamp) -> Notes {
    let (live, replicas) = (count(plane.live()), plane.replicas.unwrap_or(0));
    // An edit that rolls nothing, as of CoreDNS's version, changes what a later rollback would return to.
    if notes.began.is_none() && !plane.behind && !plane.is_rolling() && plane.live().all(|m| m.up_to_date == Some(true))
    {
        notes.lineage.template = plane.identity();
    }
    if notes.is_overtaken(plane) {
        let took_no_step =
            notes.began.is_some_and(|began| plane.machines.iter().all(|m| m.created.as_second() < began.as_second()));
        notes.lineage = notes.lineage.followed_by(notes.lineage.revision.saturating_add(1), plane.identity());
        notes.left_stale_config = took_no_step && notes.lineage.is_rollback && plane.kind == "KubeadmControlPlane";
        notes.began = Some(now);
    }
    if notes.began.is_some() && !plane.is_rolling() && plane.is_whole() {
        (notes.began, notes.lineage.ended) = (None, Some(now));
    }
    if settings.resumed == Some(notes.lineage.rollback_number()) {
        (notes.lineage.is_rollback, notes.left_stale_config) = (false, false);
    }
    let was_permitted = plane.live().filter_map(Machine::permit).any(|permit| {
        let came_in_time = |new: &Machine| new.created.duration_since(permit.expires) <= MOST_SKEW;
        count(&permit.among) < live && plane.live().filter(|m| !permit.among.contains(&m.name)).all(came_in_time)
    });
    notes.has_surged = live > replicas && (notes.has_surged || was_permitted);
    notes.size = if live > replicas + u32::from(notes.has_surged) { notes.size.max(replicas) } else { replicas };
    notes
}

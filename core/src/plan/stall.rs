//! Notices a rollout that has stopped moving. It forces nothing.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::facts::{ControlPlaneFacts, PoolFacts};
use super::held::Held;
use super::reason::{Nature, Reason};
use super::schedule::ControlPlaneDecision;
use super::table::StepKind;
use crate::failures::Streak;
use crate::model::{Cluster, Condition, Machine, Pool, Site, State};
use crate::text::{duration, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    Halted,
    Machine {
        name: String,
        host: Option<String>,
        state: State,
        since: Timestamp,
        deadline: SignedDuration,
        cause: Option<String>,
    },
    /// No Machine is past the deadline only because each fails, and is replaced, before it.
    Failing {
        since: Timestamp,
        deadline: SignedDuration,
    },
    Held {
        reason: Reason,
        since: Timestamp,
        deadline: SignedDuration,
    },
    Certificates {
        reason: Reason,
        expire: Timestamp,
    },
    PermitUnused {
        /// Its kind and name.
        object: String,
        since: Timestamp,
        deadline: SignedDuration,
    },
}

pub fn find(
    site: &Site,
    facts: &PoolFacts,
    held: Option<&Held>,
    of_plane: Option<&Held>,
    clock: &Clock,
) -> Option<Stall> {
    if !facts.rolling {
        return None;
    }
    if facts.is_halted {
        return Some(Stall::Halted);
    }
    let (cluster, pool, deadline) = (facts.cluster, facts.pool, facts.settings.deadline);
    // One that this rollout built, and that has failed since, is timed from its failure.
    // One of an old set that never came up is what a rollback removes, and no stall of the rollback's.
    let is_new = |set| pool.new_set().is_some_and(|new| std::ptr::eq(new, set));
    let unfinished = cluster.states(pool).filter(|(set, machine, state)| {
        state.is_leaving() || (is_new(*set) && (state.is_in_flight() || set.is_building(machine)))
    });
    if let Some(stall) = overdue(site, unfinished.map(|(_, machine, state)| (machine, state)), deadline, clock) {
        return Some(stall);
    }
    if let Some(Streak { since, .. }) = facts.failures.streak
        && cluster.states(pool).any(|(.., state)| state.is_in_flight())
        && clock.within(deadline, since).is_none()
    {
        return Some(Stall::Failing { since, deadline });
    }
    let reason = held.map(Held::reason);
    let began = pool.new_set().and_then(|set| set.marks.rollout);
    let still_since = || still_since(cluster, pool.held.as_ref(), reason, began, deadline, clock);
    // Workers that wait behind a control plane which waits for the night have not stalled either.
    let shown = cluster.paced_control_plane().and_then(|plane| Reason::named(&plane.held.as_ref()?.reason));
    let plane_waits =
        of_plane.map(Held::reason).into_iter().chain(shown).any(|reason| reason.nature() == Nature::Chosen);
    match reason {
        Some(reason) if reason.nature() == Nature::Chosen => None,
        Some(Reason::ControlPlaneBusy | Reason::PreflightFailing) if plane_waits => None,
        Some(reason) => Some(Stall::Held { reason, since: still_since()?, deadline }),
        None => {
            let set = pool.sets.iter().find(|set| set.marks.permit.is_some())?;
            Some(Stall::PermitUnused { object: format!("MachineSet {}", set.name), since: still_since()?, deadline })
        }
    }
}

pub fn of_control_plane(
    site: &Site,
    facts: &ControlPlaneFacts,
    decision: &ControlPlaneDecision,
    clock: &Clock,
) -> Option<Stall> {
    let (ControlPlaneFacts { cluster, plane, notes, .. }, deadline) = (facts, facts.settings.deadline);
    notes.began?;
    if let Some(stall) = overdue(site, facts.states().filter(|(_, state)| state.is_in_flight()), deadline, clock) {
        return Some(stall);
    }
    let (kind, reason) = (decision.kind?, decision.held.as_ref().map(Held::reason));
    let still_since = || still_since(cluster, plane.held.as_ref(), reason, notes.began, deadline, clock);
    match (reason, facts.certificates_expire()) {
        (Some(reason), Some(expire)) if reason != Reason::Settling => Some(Stall::Certificates { reason, expire }),
        // Four members bear one failure, as three do, but with one more that can fail.
        (Some(reason), _) if reason.nature() == Nature::Chosen && kind != StepKind::EndSurge => None,
        (Some(reason), _) => Some(Stall::Held { reason, since: still_since()?, deadline }),
        (None, _) => {
            let object = format!("{} {}", plane.kind, plane.name);
            Some(Stall::PermitUnused { object, since: still_since()?, deadline })
        }
    }
}

fn overdue<'a>(
    site: &Site,
    unfinished: impl Iterator<Item = (&'a Machine, State)>,
    deadline: SignedDuration,
    clock: &Clock,
) -> Option<Stall> {
    let timed = unfinished.filter_map(|(machine, state)| Some((machine.since(state)?, machine, state)));
    let (since, machine, state) = timed.min_by_key(|(since, ..)| *since)?;
    let (name, host) = (machine.name.clone(), machine.host(&site.hosts).map(|host| host.name.clone()));
    clock.within(deadline, since).is_none().then(|| Stall::Machine {
        name,
        host,
        state,
        since,
        deadline,
        cause: machine.cause(&site.hosts),
    })
}

/// Since when nothing has moved and the reason has been this one, if that is past the deadline.
fn still_since(
    cluster: &Cluster,
    shown: Option<&Condition>,
    reason: Option<Reason>,
    began: Option<Timestamp>,
    deadline: SignedDuration,
    clock: &Clock,
) -> Option<Timestamp> {
    let shown = shown.filter(|shown| Reason::named(&shown.reason) == reason);
    let since = moves(cluster).chain(began).fold(shown.map_or(clock.now, |shown| shown.since), Timestamp::max);
    clock.within(deadline, since).is_none().then_some(since)
}

/// What a pool builds and deletes while its Machines only fail is no move.
fn moves(cluster: &Cluster) -> impl Iterator<Item = Timestamp> {
    let pools = cluster.pools.iter().filter(|pool| pool.new_set().is_none_or(|new| new.failures.streak.is_none()));
    let machines =
        cluster.control_plane.iter().flat_map(|plane| &plane.machines).chain(pools.clone().flat_map(Pool::machines));
    let of_machines = machines.flat_map(|m| [Some(m.created), m.available_since, m.deleting_since]);
    let let_go = cluster.paced_control_plane().and_then(|plane| plane.held.as_ref()).map(|shown| shown.since);
    of_machines.chain(pools.map(|pool| pool.shrunk_at)).flatten().chain(let_go)
}

impl Stall {
    /// The condition's reason.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Halted => "Halted",
            Self::Machine { .. } | Self::Failing { .. } => "MachineStuck",
            Self::Held { .. } => "HeldTooLong",
            Self::Certificates { .. } => "CertificatesExpiring",
            Self::PermitUnused { .. } => "PermitUnused",
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Halted => f.write_str("Too many Machines of the rollout have failed, so it has halted."),
            Self::Failing { since, deadline } => write!(
                f,
                "New Machines have failed and been replaced since {}, past the deadline of {}, and no more serve than then.",
                time(*since),
                duration(*deadline)
            ),
            Self::Machine { name, host, state, since, deadline, cause } => {
                let cause = cause.as_ref().map(|cause| format!(" {cause}.")).unwrap_or_default();
                let host = host.as_ref().map(|host| format!(" on host {host}")).unwrap_or_default();
                let way = match state {
                    _ if state.is_leaving() => "deleting",
                    _ if state.is_coming() => "not yet Available",
                    _ => "not Available",
                };
                write!(
                    f,
                    "Machine {name}{host} has been {way} since {}, past the deadline of {}. Stage: {state}.{cause}",
                    time(*since),
                    duration(*deadline)
                )
            }
            Self::Certificates { reason, expire } => write!(
                f,
                "The control plane's certificates expire at {}, and the rollout that renews them is held for {reason}.",
                time(*expire)
            ),
            Self::PermitUnused { object, since, deadline } => {
                write!(
                    f,
                    "{object} may be scaled, but Cluster API has not done so since {}, past the deadline of {}. See its manager's log.",
                    time(*since),
                    duration(*deadline)
                )
            }
            Self::Held { reason, since, deadline } => {
                write!(
                    f,
                    "It is held for {reason}, and nothing in its Cluster has moved since {}, past the deadline of {}.",
                    time(*since),
                    duration(*deadline)
                )
            }
        }
    }
}

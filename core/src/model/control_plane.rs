//! A control plane of any provider. A field that the provider lacks is `None`: no information.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, Claim, Cluster, Condition, Machine, MachineSet, Pool, Template, count};
use crate::control_plane_marks::{Notes, StepPermit};
use crate::marks::Marks;
use crate::names::{CONTROL_PLANE, CONTROL_PLANE_POOL, ENABLED, RESUMED, RESUMED_BY};
use crate::version::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct ControlPlane {
    pub kind: String,
    pub name: String,
    /// Its observed generation is not current.
    pub behind: bool,
    pub replicas: Option<u32>,
    /// Its `maxSurge` is 0.
    pub deletes_first: bool,
    /// A new version alone reaches its Machines as they run.
    pub updates_in_place: bool,
    pub counters: Counters,
    pub version: Option<String>,
    /// `status.versions`, else `status.version`.
    pub running_versions: Vec<String>,
    /// The condition that says that it is rolling, such as `RollingOut=True`.
    pub rolling: Option<String>,
    pub claim: Option<Claim>,
    pub machines: Vec<Machine>,
    /// It or its Cluster is being deleted.
    pub deleting: bool,
    /// Of all but its version that its Machines are made from.
    pub digest: u64,
    /// These are as a pool's.
    pub out_of_scope: bool,
    pub shrunk_at: Option<Timestamp>,
    pub held: Option<Condition>,
    pub stalled: Option<Condition>,
    pub answer: Option<Answer>,
    pub write_failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counters {
    pub total: Option<u32>,
    pub up_to_date: Option<u32>,
    pub available: Option<u32>,
}

impl ControlPlane {
    pub fn live(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.machines.iter().filter(|machine| machine.is_live())
    }

    pub fn unused_permits(&self) -> impl Iterator<Item = &StepPermit> {
        self.live().filter_map(Machine::permit).filter(|permit| permit.is_unused(self))
    }

    /// Whether a live Machine is out of date, by any of the signs that providers give.
    pub fn is_rolling(&self) -> bool {
        self.rolling.is_some()
            || self.upgrading_from().is_some()
            || self.live().any(|machine| machine.up_to_date == Some(false))
            // A counter may leave out a Machine that has only just been created.
            || (self.machines.iter().all(|machine| has_been_up(machine) && machine.up_to_date.is_none())
                && self.counters.up_to_date.zip(self.counters.total).is_some_and(|(new, all)| new < all))
    }

    /// It has its replicas, and no Machine is on its way up or down.
    pub fn is_whole(&self) -> bool {
        self.machines.iter().all(has_been_up)
            && (self.machines.is_empty() || self.replicas.is_none_or(|replicas| replicas == count(&self.machines)))
    }

    pub fn identity(&self) -> String {
        crate::lineage::identity(self.version.as_ref(), self.digest)
    }

    /// A running version by which upstream takes it to be upgrading.
    pub fn upgrading_from(&self) -> Option<&str> {
        let wanted = Version::parse(self.version.as_ref()?)?;
        let is_older = |running: &&str| Version::parse(running).is_some_and(|running| wanted.is_upgrade_from(&running));
        self.running_versions.iter().map(String::as_str).find(is_older)
    }
}

fn has_been_up(machine: &Machine) -> bool {
    machine.is_live() && machine.available_since.or(machine.unavailable_since).is_some()
}

impl Cluster {
    /// Anything but `unpaced` counts, so that a typing mistake holds the control plane and is reported.
    pub fn wants_control_plane_paced(&self) -> bool {
        let value = self.annotations.get(CONTROL_PLANE).map(|value| value.trim_start_matches('\u{feff}').trim());
        value.is_some_and(|value| !value.eq_ignore_ascii_case("unpaced"))
    }

    /// If that is wanted, and it rolls by replacing Machines.
    pub fn paced_control_plane(&self) -> Option<&ControlPlane> {
        self.control_plane.as_ref().filter(|plane| {
            let replaces_machines = !plane.updates_in_place && !plane.machines.is_empty() && plane.replicas.is_some();
            self.wants_control_plane_paced() && replaces_machines && !plane.deleting
        })
    }

    /// A warning, if an edit of its control plane was taken back before any step.
    pub fn stale_config(&self) -> Option<String> {
        let notes = Notes::of(self.paced_control_plane()?)?;
        (notes.left_stale_config && notes.began.is_none()).then(|| {
            format!(
                "The held edit of the control plane of Cluster {} was reverted, but the ConfigMap kube-system/kubeadm-config in that Cluster still has it, and a Machine that joins would read it. Correct it there, or set spec.rollout.after so that a rollout does. To end this warning, run: capi-pacer resume cluster/{} -n {}",
                self.name, self.name, self.namespace
            )
        })
    }

    /// A paced control plane in the shape of a pool, so that records, metrics and `status` treat both alike.
    /// No decision reads it.
    pub fn control_plane_as_pool(&self) -> Option<Pool> {
        let plane = self.paced_control_plane()?;
        let notes = Notes::of(plane).unwrap_or_default();
        let is_overtaken = notes.is_overtaken(plane);
        let (revision, began) =
            (notes.lineage.revision + u64::from(is_overtaken), notes.began.filter(|_| !is_overtaken));
        let is_new = |machine: &Machine| match (machine.up_to_date.filter(|_| machine.is_live()), began) {
            (Some(is_up_to_date), _) => is_up_to_date,
            (None, Some(began)) => machine.created.as_second() >= began.as_second(),
            (None, None) => !plane.is_rolling(),
        };
        let (new, old): (Vec<_>, Vec<_>) = plane.machines.iter().cloned().partition(is_new);
        let set = |revision, version: Option<&str>, machines: Vec<Machine>| MachineSet {
            revision,
            replicas: count(machines.iter().filter(|machine| machine.is_live())),
            marks: Marks { rollout: began, ..Marks::default() },
            template: Template {
                version: version.map(str::to_owned),
                claim: plane.claim.clone(),
                ..Template::default()
            },
            machines,
            ..MachineSet::default()
        };
        let version = plane.version.as_deref();
        let resumed = self.annotations.iter().filter(|(key, _)| [RESUMED, RESUMED_BY].contains(&key.as_str()));
        let annotations = resumed.map(|(key, value)| (key.clone(), value.clone()));
        Some(Pool {
            name: CONTROL_PLANE_POOL.to_owned(),
            annotations: annotations.chain([(ENABLED.to_owned(), "true".to_owned())]).collect(),
            replicas: plane.replicas?,
            version: plane.version.clone(),
            out_of_scope: plane.out_of_scope,
            sets: vec![
                set(revision.saturating_sub(1), plane.upgrading_from().or(version), old),
                set(revision, version, new),
            ],
            held: plane.held.clone(),
            stalled: plane.stalled.clone(),
            ..Pool::default()
        })
    }
}

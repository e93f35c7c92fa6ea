//! A pool (a MachineDeployment) and its sets.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Annotations, Claim, Machine};
use crate::failures::Failures;
use crate::lineage::Lineage;
use crate::marks::Marks;
use crate::names;
use crate::removed::Removed;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct Pool {
    pub name: String,
    pub annotations: Annotations,
    pub replicas: u32,
    /// Resolved to a count as Cluster API resolves it; 0 under `OnDelete`.
    pub max_surge: u32,
    pub max_unavailable: u32,
    pub on_delete: bool,
    pub version: Option<String>,
    /// `spec.paused`: Cluster API still resizes the pool, but does not roll it.
    pub paused: bool,
    /// Paused by annotation, or being deleted: Cluster API does not scale it at all.
    pub frozen: bool,
    /// Cluster API has yet to act on the latest edit, so the sets do not show it.
    pub behind: bool,
    /// Left to another manager by `--namespace` or `--watch-filter`. It is still counted.
    pub out_of_scope: bool,
    pub from_topology: bool,
    /// Its topology has opted it out, but its sets go on calling the webhook until it gets its version.
    pub is_opting_out: bool,
    /// The version that its topology gives it for good, in place of the Cluster's.
    pub pinned_version: Option<String>,
    /// By rising revision: the last is the new set.
    pub sets: Vec<MachineSet>,
    /// When the last Machine beyond `replicas` was gone.
    pub shrunk_at: Option<Timestamp>,
    pub held: Option<Condition>,
    pub stalled: Option<Condition>,
    /// The latest result of the pool's `wait-for` query.
    pub answer: Option<Answer>,
    /// Why the manager's last write for this pool failed, until one succeeds.
    pub write_failure: Option<String>,
    /// For a forecast: how long its own rebuilds have taken.
    pub times: OwnTimes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OwnTimes {
    pub drain: Option<SignedDuration>,
    pub clean: Option<SignedDuration>,
    pub provision: Option<SignedDuration>,
    pub join: Option<SignedDuration>,
}

/// One of our conditions, as it stands on the pool.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Condition {
    pub is_true: bool,
    pub reason: String,
    pub message: String,
    pub since: Timestamp,
    pub observed_generation: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    pub query: String,
    pub asked_at: Timestamp,
    /// Why the query is not met. It holds no sample values, or a held pool would keep writing.
    pub unmet: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct MachineSet {
    pub name: String,
    /// The precondition of any write that is planned from this snapshot.
    pub resource_version: String,
    pub revision: u64,
    pub replicas: u32,
    pub marks: Marks,
    pub removed: Removed,
    pub failures: Failures,
    pub lineage: Option<Lineage>,
    /// The set's own copy of `enabled` is on, so the webhook paces it.
    pub enabled: bool,
    /// Paused by annotation: it creates and deletes nothing until that is removed.
    pub paused: bool,
    /// An in-place update: when it is lowered, it hands a Machine to the new set instead of deleting it.
    pub moves_machines: bool,
    /// Its extension says that the update leaves a Machine Available, so Cluster API makes no room for it.
    pub moves_without_surge: bool,
    pub deletion_order: DeletionOrder,
    pub template: Template,
    /// Its infrastructure and bootstrap templates, each as "Kind name".
    pub made_from: Vec<String>,
    pub machines: Vec<Machine>,
    /// The serving Machines that a forecast has set aside. They are in no other count, here or in the pool.
    pub shelved: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeletionOrder {
    /// Upstream's `Random`, which in fact goes by name.
    #[default]
    ByName,
    Newest,
    Oldest,
}

/// What a set makes its Machines from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template {
    pub version: Option<String>,
    /// Of the content of its infrastructure and bootstrap templates.
    pub digest: u64,
    /// The bootstrap template is a `KubeadmConfigTemplate`.
    pub kubeadm: bool,
    /// The names in upstream's `skip-preflight-checks` annotation.
    pub skipped_checks: Vec<String>,
    /// The referenced templates that do not exist, as "Kind name".
    pub missing: Vec<String>,
    /// Why a referenced template cannot be read.
    pub unreadable: Option<String>,
    /// Why its host selector, or the inventory that it draws on, cannot be read.
    pub unreadable_hosts: Option<String>,
    /// The hosts that its Machines may take, where we know the provider.
    pub claim: Option<Claim>,
}

impl Pool {
    pub fn is_enabled(&self) -> bool {
        names::is_enabled(self.annotations.get(names::ENABLED).map(String::as_str))
    }

    /// Whether this manager paces it.
    pub fn is_paced(&self) -> bool {
        self.is_enabled() && !self.out_of_scope
    }

    pub fn new_set(&self) -> Option<&MachineSet> {
        self.sets.last()
    }

    pub fn old_sets(&self) -> &[MachineSet] {
        self.sets.split_last().map_or(&[], |(_, old)| old)
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.sets.iter().flat_map(|set| &set.machines)
    }

    /// Whether old Machines, or old replicas, remain.
    pub fn has_old(&self) -> bool {
        self.old_sets().iter().any(|set| set.replicas > 0 || !set.machines.is_empty())
    }

    pub fn updates_in_place(&self) -> bool {
        self.sets.iter().any(|set| set.moves_machines) || self.machines().any(|machine| machine.updating_in_place)
    }

    /// Whether a rollout is pending or under way. It ends when its last Machine is Available.
    pub fn is_rolling(&self) -> bool {
        self.has_old()
            || self.new_set().is_some_and(|new| {
                let up = new.machines.iter().filter(|m| m.is_live() && !new.is_building(m));
                new.marks.rollout.is_some() && super::count(up) < self.replicas
            })
    }
}

impl MachineSet {
    /// Whether the Machine's rebuild has yet to end well: it is on its way up, or this rollout built it and it has failed.
    pub fn is_building(&self, machine: &Machine) -> bool {
        let is_coming = machine.unavailable_since.is_none() || machine.updating_in_place;
        machine.is_live() && !machine.is_available() && (is_coming || self.has_built(machine))
    }

    /// Whether the Machine was created in the present rollout. Creation times have whole seconds only.
    pub fn has_built(&self, machine: &Machine) -> bool {
        self.marks.rollout.is_some_and(|began| machine.created.as_second() >= began.as_second())
    }

    /// Whether lowering the set can take this Machine. One that moves its Machines passes over any
    /// that has no Node or is still updating, however it is marked, and deletes only the condemned.
    pub fn can_give_up(&self, machine: &Machine) -> bool {
        !self.moves_machines || machine.is_condemned() || (machine.node_name.is_some() && !machine.updating_in_place)
    }

    /// The live Machines, in the order in which the set's controller gives them up.
    pub fn deletion_order(&self) -> Vec<&Machine> {
        let mut live: Vec<_> = self.machines.iter().filter(|machine| machine.is_live()).collect();
        // Stable, so that ties stay in the snapshot's order, by name.
        live.sort_by_key(|machine| match machine {
            _ if !self.can_give_up(machine) => (4, 0),
            _ if machine.delete_mark.is_some() => (0, 0),
            _ if machine.updating_in_place => (1, 0),
            _ if machine.ranks_unhealthy || machine.node_name.is_none() => (2, 0),
            _ => match self.deletion_order {
                DeletionOrder::ByName => (3, 0),
                DeletionOrder::Oldest => (3, machine.created.as_second()),
                DeletionOrder::Newest => (3, -machine.created.as_second()),
            },
        });
        live
    }
}

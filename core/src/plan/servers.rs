//! A pool's servers by name, for those who show them.

use jiff::Timestamp;

use super::facts::{MachineFacts, SetFacts};
use super::planned::{Planned, PoolIndex};
use super::queue;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Servers {
    /// All its live Machines.
    pub all: Vec<Server>,
    /// Its old Machines that are still to go, in the order in which they would. The kept are not among them.
    pub to_go: Vec<Server>,
    /// The new Machines, while their revision awaits approval.
    pub canaries: Vec<Server>,
    /// Its rollout counts as finished: all else is replaced.
    pub has_only_kept_left: bool,
    /// Among all the pools that share its `domain`.
    pub domains_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub machine: String,
    pub node: Option<String>,
    pub host: Option<String>,
    pub domain: Option<String>,
    pub rank: i32,
    /// `Timestamp::MAX` if it is kept for good.
    pub kept_until: Option<Timestamp>,
}

impl Servers {
    pub(super) fn of(planned: &Planned, pool: PoolIndex) -> Self {
        let (facts, removals) = (planned.intent(pool).facts, planned.removals(pool));
        let server = |facts: &MachineFacts| Server {
            machine: facts.machine.name.clone(),
            node: facts.machine.node_name.clone(),
            host: facts.machine.host(&planned.site.hosts).map(|host| host.name.clone()),
            domain: facts.domain.map(str::to_owned),
            rank: facts.rank,
            kept_until: facts.kept_until,
        };
        let mut to_go: Vec<_> = facts.old().filter(|machine| removals.stays(machine) && !machine.is_kept()).collect();
        let position = queue::of(planned, pool);
        to_go.sort_by_cached_key(|machine| position(machine));
        let on_trial = |new: &&SetFacts| {
            facts.settings.canary.is_some() && facts.settings.approved != Some(new.set.revision) && !to_go.is_empty()
        };
        let mut domains_out: Vec<_> = planned.domains_out(pool).map(|(_, domain, _)| domain.to_owned()).collect();
        domains_out.sort();
        domains_out.dedup();
        Self {
            all: facts.live().map(server).collect(),
            canaries: facts.sets.last().filter(on_trial).into_iter().flat_map(|new| &new.live).map(server).collect(),
            to_go: to_go.into_iter().map(server).collect(),
            has_only_kept_left: facts.has_only_kept_left,
            domains_out,
        }
    }
}

//! The gates of one pool at one moment, as the docs describe them and as things really stand.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::world::World;
use pacer_core::model::{Machine, count};

use super::choice::{Choice, Wiped};
use super::facts::Facts;
use super::fleet;
use super::oracle::{Verdict, none_of};
use super::servers::Servers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Link,
    Hold,
    ControlPlane,
    Preflight,
    Settle,
    Window,
    Order,
    Soak,
    WaitFor,
    Wave,
}

pub struct Sighting {
    pub at: Timestamp,
    pub closed: Vec<Gate>,
    /// The Machines that have a hold of their own, are kept, or are down and forgiven.
    protected: BTreeSet<String>,
    pub condemned: BTreeSet<String>,
    /// The budget already counts these.
    updating: BTreeSet<String>,
    /// The pool has a surge, and a control plane or an earlier pool may need that host.
    may_give_back: bool,
    /// The revision, and its canaries, while it is not approved.
    pub unapproved: Option<(u64, u32)>,
    pub kept: u32,
    choice: Choice,
    budget: Option<u32>,
    /// For each pool that the budget counts: whether it is this one, how many workers it is short
    /// of, and since when each of its Machines has been away.
    pools: Vec<(bool, i64, BTreeMap<String, Timestamp>)>,
}

/// What the oracle has seen happen.
#[derive(Default)]
pub struct History {
    /// When a worker last became Available, by Cluster.
    pub joined: BTreeMap<usize, Timestamp>,
    /// Since when each Machine that had been Available has not been.
    pub away: BTreeMap<String, Timestamp>,
    pub wiped: Wiped,
    /// Since when each Cluster has had a Machine to replace.
    pub rolling: BTreeMap<usize, Timestamp>,
}

impl History {
    /// Another Cluster is known from a cache, which may lag by seconds.
    pub fn awaits_wave(&self, world: &World, cluster: usize) -> bool {
        let since = fleet::earlier(world, cluster).and_then(|earlier| self.rolling.get(&earlier));
        since.is_some_and(|since| *since + SignedDuration::from_secs(15) < world.now)
    }
}

impl Sighting {
    pub fn of(facts: Facts, servers: &Servers, history: &History) -> Self {
        let (world, pool, now) = (facts.world, facts.pool, facts.world.now);
        // Times on objects are by other clocks than ours.
        let slack = world.clock_skew.abs();
        let has_surplus = facts.machines(Machine::is_live) > pool.replicas;
        let storage = servers.storage.get(&facts.id).copied().unwrap_or_default();
        let soak = facts.duration("soak").zip(history.joined.get(&facts.id.0));
        let settle = facts.duration("settle").unwrap_or(SignedDuration::from_secs(30));
        let lacks_replacements =
            count(facts.new.machines.iter().filter(|m| m.is_available())) + facts.kept() < pool.replicas;
        let gates = [
            (Gate::Link, facts.cluster.disconnected),
            (Gate::Hold, facts.is_held()),
            (Gate::ControlPlane, facts.control_plane_is_changing()),
            (Gate::Preflight, facts.new.paused || (facts.fails_preflight() && lacks_replacements)),
            (Gate::Settle, facts.new.marks.rollout.is_some_and(|began| now + world.clock_skew < began + settle)),
            (Gate::Window, facts.is_outside_window(now + world.clock_skew)),
            (Gate::Order, facts.earlier_pools().any(|earlier| !earlier.has_only_kept_left())),
            (Gate::Soak, !has_surplus && soak.is_some_and(|(soak, joined)| now + slack < *joined + soak)),
            (Gate::WaitFor, facts.setting("wait-for").is_some() && storage.is_known_to_be_unwell(now)),
            (Gate::Wave, history.awaits_wave(world, facts.id.0)),
        ];
        let is_awaited = facts.earlier_pools().any(|earlier| !earlier.is_finished())
            || (0..world.site.clusters.len()).any(|cluster| facts.control_plane_may_need_host(cluster));
        let counted = facts.siblings().filter(|other| !other.awaits_version()).map(|other| {
            let live = other.pool.machines().filter(|machine| machine.is_live() && !machine.updating_in_place);
            let away = live.filter_map(|machine| Some((machine.name.clone(), *history.away.get(&machine.name)?)));
            let short = i64::from(other.pool.replicas) - i64::from(other.machines(Machine::is_available));
            (other.id == facts.id, short, away.collect())
        });
        Self {
            at: now,
            closed: gates.into_iter().filter_map(|(gate, is_closed)| is_closed.then_some(gate)).collect(),
            protected: pool.machines().filter(|m| facts.protects(m, servers)).map(|m| m.name.clone()).collect(),
            condemned: pool.machines().filter(|m| m.is_condemned()).map(|m| m.name.clone()).collect(),
            updating: pool.machines().filter(|m| m.updating_in_place).map(|m| m.name.clone()).collect(),
            may_give_back: has_surplus && is_awaited,
            unapproved: facts.canary().map(|canary| (facts.new.revision, canary)),
            kept: facts.kept(),
            choice: Choice::of(facts, servers, &history.wiped),
            budget: facts.budget(),
            pools: counted.collect(),
        }
    }

    /// Whether the operator was told that this Machine could be wiped now, other than for a shrink.
    pub fn lets_go(&self, machine: &str, served_since: Option<Timestamp>) -> Verdict {
        let has_served = served_since.is_some_and(|since| since <= self.at);
        let is_protected = self.protected.contains(machine);
        let is_condemned = self.condemned.contains(machine) && !is_protected;
        let waits = |gate: &&Gate| match gate {
            Gate::Link => true,
            _ if is_condemned => false,
            Gate::ControlPlane | Gate::Preflight | Gate::Order if self.may_give_back => false,
            Gate::Settle | Gate::Window if self.may_give_back => has_served,
            Gate::Hold | Gate::ControlPlane | Gate::Preflight | Gate::Settle | Gate::Window => true,
            Gate::Soak | Gate::WaitFor if self.choice.has_begun_rack_of(machine) => false,
            Gate::Order | Gate::Soak | Gate::WaitFor | Gate::Wave => has_served,
        };
        self.closed.iter().find(waits).map_or(Ok(()), |gate| Err(format!("{gate:?} is closed")))?;
        none_of(&[
            (is_protected, "it is held, kept or forgiven"),
            (has_served && !is_condemned && self.budget_is_spent(machine), "the budget is spent"),
        ])?;
        if is_condemned { Ok(()) } else { self.choice.lets_go(machine) }
    }

    /// Whether the budget had no room for this Machine. One that is away is judged by the moment when it went.
    fn budget_is_spent(&self, machine: &str) -> bool {
        let went = self.pools.iter().find_map(|(.., away)| away.get(machine));
        let short = |(_, short, away): &(bool, i64, BTreeMap<String, Timestamp>)| {
            short - i64::from(count(away.values().filter(|since| went.is_some_and(|went| *since >= went))))
        };
        let costs_worker = !self.updating.contains(machine) && self.pools.iter().any(|pool| pool.0 && short(pool) >= 0);
        let missing: i64 = self.pools.iter().map(|pool| short(pool).max(0)).sum();
        costs_worker && self.budget.is_some_and(|budget| missing >= budget.into())
    }
}

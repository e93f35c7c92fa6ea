//! Judges each change by what it does to Machines. It shares no code with the planner.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::Group;
use pacer_core::forecast::world::{Change, MachineId, Phase, World};
use pacer_core::model::{Machine, SetBy, Stage, count};

use super::facts::{Facts, in_flight};

/// A step that was permitted just before a gate closed may still be taken, but no later than this.
const GRACE: SignedDuration = SignedDuration::from_secs(25);

pub type Verdict = Result<(), String>;

pub struct Oracle {
    phases: BTreeMap<MachineId, Phase>,
    /// When a person or a fault last changed something.
    upset: Timestamp,
    /// When a Machine last moved that no gate could have stopped.
    ungated: Timestamp,
    /// When a worker last became Available, by Cluster.
    joined: BTreeMap<usize, Timestamp>,
    /// Nothing but the planner's own steps has asked for a host, or taken one away.
    pub answers_for_hosts: bool,
    /// Sets may be larger than their pools now allow, and a set refills itself with no permit.
    pub sets_may_be_too_large: bool,
}

pub fn ensure(holds: bool, or_else: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(or_else()) }
}

impl Oracle {
    pub fn new(world: &World) -> Self {
        let phases = world.groups().flat_map(|group| world.machines(group)).map(|id| (id, Phase::Serving)).collect();
        let long_ago = Timestamp::UNIX_EPOCH;
        Self {
            phases,
            upset: long_ago,
            ungated: long_ago,
            joined: BTreeMap::new(),
            answers_for_hosts: true,
            sets_may_be_too_large: false,
        }
    }

    pub fn excuse(&mut self, now: Timestamp) {
        self.upset = now;
    }

    pub fn judge(&mut self, world: &World, change: &Change) -> Verdict {
        match change {
            Change::Set { pool, from, to, .. } if to > from => self.raise(Facts::of(world, *pool)),
            Change::Machine(id, phase) => {
                let before = self.phases.insert(id.clone(), *phase);
                let (created, deleted) =
                    (before.is_none(), *phase == Phase::In(Stage::Drain) && before != Some(*phase));
                let paced = match id.group {
                    Group::Pool(pool) => Some(Facts::of(world, pool)).filter(|facts| facts.is_paced()),
                    Group::ControlPlane(_) => None,
                };
                if *phase == Phase::Serving && before != Some(*phase) {
                    self.joined.insert(id.group.cluster(), world.now);
                }
                // A Machine that is no longer Available does not say when it was.
                if before == Some(Phase::Serving) && *phase == Phase::Down {
                    self.joined.remove(&id.group.cluster());
                }
                // A step that was free because this old Machine was not up may be under way.
                if *phase == Phase::Serving
                    && before != Some(*phase)
                    && paced.is_some_and(|facts| facts.new.name != id.set)
                {
                    self.excuse(world.now);
                }
                match paced {
                    Some(facts) if created => self.creation(facts),
                    Some(facts) if deleted => self.removal(facts, id, before == Some(Phase::Serving)),
                    None if created || deleted => {
                        (self.ungated, self.answers_for_hosts) = (world.now, false);
                        Ok(())
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// The Machine has looked for a host.
    pub fn judge_claim(&self, world: &World, id: &MachineId) -> Verdict {
        let found_none = world.phase(id) == Phase::In(Stage::WaitingForHost);
        let is_looking = !world.site.clusters[id.group.cluster()].paused;
        ensure(!(found_none && is_looking && self.answers_for_hosts), || format!("{} finds no host", id.name))
    }

    fn creation(&self, facts: Facts) -> Verdict {
        let (machines, pool) = (facts.machines(|_| true), facts.pool);
        let is_within = machines <= pool.replicas + pool.max_surge || self.sets_may_be_too_large;
        ensure(is_within, || format!("strict surge: {} has {machines} Machines", pool.name))
    }

    fn raise(&mut self, facts: Facts) -> Verdict {
        let (pool, new) = (facts.pool, facts.new);
        let unfilled = new.replicas.saturating_sub(count(&new.machines));
        let is_surge = pool.has_old() && facts.machines(|_| true) + unfilled > pool.replicas;
        let is_within = facts.machines(|_| true) + unfilled <= pool.replicas + pool.max_surge || !is_surge;
        ensure(is_within || !facts.is_paced() || self.is_excused(facts), || {
            format!("strict surge: {} is raised", pool.name)
        })?;
        if !facts.is_paced() || facts.old_machines().any(|machine| machine.condemned) {
            self.ungated = facts.world.now;
        } else if is_surge && !self.is_excused(facts) {
            let has_host = facts.free_hosts() >= unfilled || self.is_crowded(facts);
            let old: u32 = pool.old_sets().iter().map(|set| set.replicas).sum();
            let dead = count(facts.old_machines().filter(|machine| machine.is_live() && !machine.is_serving()));
            let started = if new.replicas + old > pool.replicas + dead { new.replicas } else { 0 };
            ensure(has_host, || "no host is free".into())
                .and_then(|()| self.gates(facts, started, unfilled))
                .map_err(|why| format!("{} surges though {why}", pool.name))?;
        }
        Ok(())
    }

    fn removal(&mut self, facts: Facts, id: &MachineId, was_serving: bool) -> Verdict {
        let (pool, new, machine) = (facts.pool, facts.new, facts.world.machine(id).unwrap());
        let live = facts.machines(Machine::is_live);
        let is_shrink = id.set == new.name
            || (self.sets_may_be_too_large && live >= pool.replicas)
            || machine.delete_mark == Some(SetBy::Another);
        let is_awaited = facts.earlier_pools().any(|earlier| !earlier.is_finished())
            || (0..facts.world.site.clusters.len()).any(|cluster| facts.world.control_plane_has_work(cluster));
        let gives_back_surge = facts.missing() == 0;
        if is_shrink || !was_serving || facts.world.control_plane_has_work(facts.id.0) {
            self.ungated = facts.world.now;
        }
        if is_shrink || machine.condemned || self.is_excused(facts) {
            return Ok(());
        }
        let forgiven = machine.unhealthy_since.zip(facts.duration("forgive"));
        let verdict = if forgiven.is_some_and(|(since, time)| facts.world.now < since + time) {
            Err("it is forgiven".into())
        } else if gives_back_surge && is_awaited {
            none_of(&[(facts.is_held(), "it is held")])
        } else if !was_serving {
            first_gates(facts)
        } else if gives_back_surge {
            standing_gates(facts)
        } else {
            let floor = pool.max_unavailable.max(facts.setting("replace").is_some().into());
            let removed = pool.replicas.saturating_sub(count(facts.old_machines().filter(|m| m.is_live())));
            let is_in_budget = facts.budget_left().is_none_or(|left| left >= 0) || self.is_crowded(facts);
            ensure(is_in_budget, || "the budget is spent".into())
                .and(ensure(facts.missing() <= floor, || "the pool's own maxUnavailable is spent".into()))
                .and_then(|()| self.gates(facts, if removed > new.replicas { removed } else { 0 }, 0))
        };
        verdict.map_err(|why| format!("{} is removed though {why}", id.name))
    }

    /// The gates of a surge or removal that brings the replacements to `started`, and that has
    /// `unseen` Machines yet to be created.
    fn gates(&self, facts: Facts, started: u32, unseen: u32) -> Verdict {
        let (world, now) = (facts.world, facts.world.now);
        let soak = facts.duration("soak");
        let soaked = self.joined.get(&facts.id.0).zip(soak).is_none_or(|(at, soak)| *at + soak <= now);
        let in_cluster = unseen + facts.siblings().map(|pool| rebuilds(world, Group::Pool(pool.id))).sum::<u32>();
        let in_site = unseen + world.groups().map(|group| rebuilds(world, group)).sum::<u32>();
        let is_crowded = self.is_crowded(facts);
        standing_gates(facts).and(none_of(&[
            (facts.fails_preflight(), "its replacement would fail preflight"),
            (facts.canary().is_some_and(|canary| started > canary), "it is not approved"),
            (soak.is_some() && (!soaked || in_cluster > 1) && !is_crowded, "the Cluster soaks"),
            (world.site.max_rebuilds.is_some_and(|limit| in_site > limit) && !is_crowded, "the site is busy"),
        ]))
    }

    fn is_excused(&self, facts: Facts) -> bool {
        facts.world.now < self.upset + GRACE
    }

    /// Whether something that we do not pace may just have taken what a permit counted on.
    fn is_crowded(&self, facts: Facts) -> bool {
        facts.world.now < self.ungated + GRACE
    }
}

/// The gates that even the removal of a dead Machine waits for.
fn first_gates(facts: Facts) -> Verdict {
    let now = facts.world.now;
    let settle = facts.duration("settle").unwrap_or(SignedDuration::from_secs(30));
    none_of(&[
        (facts.is_held(), "it is held"),
        (facts.control_plane_is_changing(), "the control plane is changing"),
        (now < facts.new.marks.rollout.unwrap_or(now) + settle, "the edit has not settled"),
        (facts.is_outside_window(now) && facts.is_outside_window(now - GRACE), "the window is closed"),
    ])
}

fn standing_gates(facts: Facts) -> Verdict {
    let may_jump_queue = facts.budget_left().is_some() && facts.old_machines().any(|m| m.is_live() && !m.is_serving());
    first_gates(facts).and(none_of(&[
        (facts.earlier_pools().any(|earlier| earlier.pool.has_old()) && !may_jump_queue, "an earlier pool still rolls"),
        (facts.query_is_unmet(), "wait-for is not met"),
    ]))
}

/// Nobody waits for an old set's Machine to come up, or for one that has no host to find.
fn rebuilds(world: &World, group: Group) -> u32 {
    let Group::Pool(pool) = group else { return in_flight(world, group) };
    let facts = Facts::of(world, pool);
    let abandoned = |id: &&MachineId| {
        let is_starved = world.phase(id) == Phase::In(Stage::WaitingForHost) && facts.free_hosts() == 0;
        is_starved
            || (id.set != facts.new.name
                && matches!(world.phase(id), Phase::In(_))
                && world.machine(id).unwrap().is_live())
    };
    facts.in_flight() - count(world.machines(group).iter().filter(abandoned))
}

fn none_of(closed: &[(bool, &str)]) -> Verdict {
    closed.iter().try_for_each(|(is_closed, why)| ensure(!is_closed, || (*why).into()))
}

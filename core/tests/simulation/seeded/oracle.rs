//! Judges each Machine that comes or goes by what the operator was told, and by what really happened
//! to that server. It shares no code with the planner, and knows nothing of its kinds of step.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::world::{Change, MachineId, Webhook, World};
use pacer_core::forecast::{Group, PoolId};
use pacer_core::model::{Machine, MachineSet, SetBy, State, count};

use super::facts::{Facts, has_hold, in_flight};
use super::health_check::is_tripped;
use super::servers::Servers;
use super::sighting::{Gate, History, Sighting};
use super::{control_plane, fleet};
use crate::sites::{RACK, pools};

/// A step that was permitted just before a gate closed may still be taken, but no later than this.
const GRACE: SignedDuration = SignedDuration::from_secs(25);

pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Oracle {
    states: BTreeMap<String, Option<State>>,
    history: History,
    /// The gates, each time that the manager went on to write something.
    sightings: BTreeMap<PoolId, Vec<Sighting>>,
    /// By Cluster, the same for its control plane.
    plane_sightings: BTreeMap<usize, Vec<(Timestamp, Verdict)>>,
    /// By set: its decreases for which a Machine has yet to go.
    lowerings: BTreeMap<String, Lowering>,
    /// By pool: its replicas, and how many Machines its owner has given up by shrinking it.
    shrinks: BTreeMap<PoolId, (u32, u32)>,
    /// By pool: all the replicas that it was ever shrunk by. A canary that is never replaced has gone for those.
    shrunk: BTreeMap<PoolId, u32>,
    /// A remediation that has been ordered cannot be taken back.
    ever_condemned: BTreeSet<String>,
    /// By pool and revision: the servers that were wiped without approval.
    unapproved: BTreeMap<(PoolId, u64), u32>,
    /// By pool and revision: the surge of earlier revisions, whose replacements began under their own canaries.
    inherited: BTreeMap<(PoolId, u64), u32>,
    /// By Cluster: since when `triggerIf` would stop a health check that saw every Machine.
    tripped: BTreeMap<usize, Timestamp>,
    /// By Machine: when a person last marked, held or deleted it.
    pub touched: BTreeMap<String, Timestamp>,
    pub deleted_by_hand: BTreeSet<String>,
    /// When a person or a fault last changed something, or a Machine moved that no gate could have stopped.
    upset: Timestamp,
    /// When we were last unable to protect a Machine: we were down, or its Cluster was paused.
    pub absent: Timestamp,
    /// Something other than the planner's own steps has asked for a host, or taken one away.
    pub hosts_are_upset: bool,
    /// Sets may be larger than their pools now allow, and a set refills itself with no permit.
    pub sets_may_be_too_large: bool,
}

#[derive(Clone, Copy)]
struct Lowering {
    at: Timestamp,
    was_paced: bool,
    for_shrink: u32,
}

pub fn ensure(holds: bool, or_else: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(or_else()) }
}

impl Oracle {
    pub fn new(world: &World) -> Self {
        let machines = world.site.clusters.iter().flat_map(pacer_core::model::Cluster::machines);
        let states = machines.map(|machine| (machine.name.clone(), Some(State::Serving))).collect();
        Self { states, ..Self::default() }
    }

    pub fn excuse(&mut self, now: Timestamp) {
        self.upset = now;
    }

    pub fn look(&mut self, world: &World, servers: &Servers, cluster: usize) {
        let verdict = control_plane::lets_one_go(world, servers, &self.history, cluster);
        self.plane_sightings.entry(cluster).or_default().push((world.now, verdict));
        for id in pools(&world.site).into_iter().filter(|id| id.0 == cluster) {
            self.sightings.entry(id).or_default().push(Sighting::of(Facts::of(world, id), servers, &self.history));
        }
    }

    /// Judges all that one actor has done.
    pub fn judge(&mut self, world: &World, servers: &Servers, changes: &[Change]) -> Verdict {
        for id in pools(&world.site) {
            let replicas = world.pool(id).replicas;
            let (last, owed) = self.shrinks.entry(id).or_insert((replicas, 0));
            let shrunk_by = std::mem::replace(last, replicas).saturating_sub(replicas);
            *owed += shrunk_by;
            *self.shrunk.entry(id).or_default() += shrunk_by;
            let old: u32 = world.pool(id).old_sets().iter().map(|set| set.replicas).sum();
            self.inherited.entry((id, Facts::of(world, id).new.revision)).or_insert(old.saturating_sub(replicas));
        }
        changes.iter().try_for_each(|change| self.judge_change(world, servers, change))?;
        for id in pools(&world.site) {
            let pool = world.pool(id);
            if pool.sets.iter().map(|set| set.replicas).sum::<u32>() <= pool.replicas {
                self.shrinks.insert(id, (pool.replicas, 0));
            }
            for set in pool.sets.iter().filter(|set| count(set.machines.iter().filter(|m| m.is_live())) <= set.replicas)
            {
                self.lowerings.remove(&set.name);
            }
        }
        self.history.wiped.forget_replaced(world);
        for cluster in 0..world.site.clusters.len() {
            if is_tripped(world, servers, cluster, |_| true) {
                self.tripped.entry(cluster).or_insert(world.now);
            } else {
                self.tripped.remove(&cluster);
            }
            if fleet::is_rolling(world, cluster) {
                self.history.rolling.entry(cluster).or_insert(world.now);
            } else {
                self.history.rolling.remove(&cluster);
            }
        }
        Ok(())
    }

    /// The Machine has looked for a host.
    pub fn judge_claim(&self, world: &World, id: &MachineId) -> Verdict {
        let found_none = world.state_of(id) == Some(State::WaitingForHost);
        let is_looking = !world.site.clusters[id.group.cluster()].paused;
        // A rival may take the first of two hosts that are on their way back.
        let mut deleting =
            world.site.clusters.iter().flat_map(pacer_core::model::Cluster::machines).filter(|m| !m.is_live());
        let is_second = matches!(id.group, Group::Pool(pool) if Facts::of(world, pool).machines(|_| true) <= world.pool(pool).replicas)
            && deleting.any(|machine| machine.host.is_some());
        ensure(!found_none || !is_looking || is_second || self.hosts_are_upset, || format!("{} finds no host", id.name))
    }

    /// A health check has ordered the Machine's remediation, which cannot be taken back.
    pub fn judge_condemnation(&self, world: &World, servers: &Servers, id: &MachineId) -> Verdict {
        let (Group::Pool(pool), machine) = (id.group, world.machine(id).unwrap()) else { return Ok(()) };
        let (facts, had_time) = (Facts::of(world, pool), |since: Timestamp| since.max(self.absent) + GRACE < world.now);
        let protected_since = self.touched.get(&id.name).max(servers.down.get(&id.name)).copied().unwrap_or_default();
        none_of(&[
            (
                facts.is_paced()
                    && facts.protects(machine, servers)
                    && had_time(protected_since)
                    && !self.ever_condemned.contains(&id.name),
                "it is held, kept or forgiven",
            ),
            (self.tripped.get(&pool.0).is_some_and(|since| had_time(*since)), "triggerIf would have stopped that"),
        ])
        .map_err(|why| format!("{} is condemned though {why}", id.name))
    }

    fn judge_change(&mut self, world: &World, servers: &Servers, change: &Change) -> Verdict {
        match change {
            Change::Set { pool, from, to, .. } if to > from => self.raise(Facts::of(world, *pool), servers),
            Change::Set { pool, name, from, to, .. } if to < from => {
                let (replicas, owed) = self.shrinks.get_mut(pool).unwrap();
                // An update in place leaves the pool no smaller. But a Machine that is condemned is deleted.
                let moves = |set: &MachineSet| set.moves_machines && !set.machines.iter().any(Machine::is_condemned);
                let moves = world.pool(*pool).sets.iter().any(|set| set.name == *name && moves(set));
                // A set that is larger than its pool is excused only if a person made it so.
                let is_excused = self.shrunk[pool] > 0 || self.sets_may_be_too_large;
                let excess = if is_excused { from.saturating_sub(*replicas) } else { 0 };
                let for_shrink = if moves { 0 } else { (*owed).max(excess).min(from - to) };
                *owed = owed.saturating_sub(for_shrink);
                let lowering = Lowering { at: world.now, was_paced: true, for_shrink: 0 };
                let lowering = self.lowerings.entry(name.clone()).or_insert(lowering);
                lowering.was_paced &= Facts::of(world, *pool).is_paced();
                lowering.for_shrink += for_shrink;
                if for_shrink > 0 || world.pool(*pool).machines().any(Machine::is_condemned) {
                    self.upset = world.now;
                }
                Ok(())
            }
            Change::Moved(id) => self.removal(world, servers, id),
            Change::Machine(id, state) => {
                let before = self.states.insert(id.name.clone(), *state);
                self.note_availability(world, id);
                if world.machine(id).is_some_and(Machine::is_condemned) && self.ever_condemned.insert(id.name.clone()) {
                    self.upset = world.now;
                }
                match before {
                    None => self.creation(world, id),
                    Some(before) if *state == Some(State::Draining) && before != *state => {
                        self.removal(world, servers, id)
                    }
                    Some(_) => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn note_availability(&mut self, world: &World, id: &MachineId) {
        let Some(machine) = world.machine(id).filter(|machine| machine.is_live()) else { return };
        match (machine.available_since, machine.unavailable_since) {
            (Some(since), _) => {
                self.history.away.remove(&id.name);
                self.history.joined.entry(id.group.cluster()).and_modify(|at| *at = since.max(*at)).or_insert(since);
            }
            (_, Some(since)) => drop(self.history.away.insert(id.name.clone(), since)),
            _ => {}
        }
    }

    fn creation(&mut self, world: &World, id: &MachineId) -> Verdict {
        let Some(facts) = paced(world, id) else {
            (self.upset, self.hosts_are_upset) = (world.now, true);
            return Ok(());
        };
        // An old set refills itself with no permit.
        if id.set != facts.new.name {
            self.upset = world.now;
        }
        let (machines, pool) = (facts.machines(|_| true), facts.pool);
        let is_within = machines <= pool.replicas + pool.max_surge || self.sets_may_be_too_large;
        ensure(is_within, || format!("strict surge: {} has {machines} Machines", pool.name))
    }

    /// A surge wipes nothing, but it takes a host and starts a replacement.
    fn raise(&mut self, facts: Facts, servers: &Servers) -> Verdict {
        let (world, pool, new) = (facts.world, facts.pool, facts.new);
        let unfilled = new.replicas.saturating_sub(count(&new.machines));
        let size = facts.machines(|_| true) + unfilled;
        if !facts.is_paced() || facts.old_machines().any(Machine::is_condemned) {
            self.upset = world.now;
        }
        // A rollout that began unpaced is paced from when we have noted it.
        let is_unnoted = new.marks.rollout.is_none() && self.sets_may_be_too_large;
        if is_unnoted || !pool.has_old() || size <= pool.replicas || unfilled == 0 || world.now < self.upset + GRACE {
            return Ok(());
        }
        let is_dead = |machine: &&Machine| machine.is_live() && !machine.is_available();
        let may_jump_queue = facts.budget().is_some() && facts.old_machines().any(|machine| is_dead(&machine));
        let staying = |set: &MachineSet| set.replicas.min(count(set.machines.iter().filter(|m| m.is_live())));
        let removed = pool.replicas.saturating_sub(pool.old_sets().iter().map(staying).sum());
        let now = Sighting::of(facts, servers, &self.history);
        let sightings = self.sightings_since(facts.id, world.now - GRACE).chain([&now]);
        any_of(sightings, |seen| {
            let waits = |gate: &&Gate| **gate != Gate::Order || !may_jump_queue;
            seen.closed.iter().find(waits).map_or(Ok(()), |gate| Err(format!("{gate:?} is closed")))?;
            ensure(seen.kept == 0 || new.replicas + seen.kept <= pool.replicas, || {
                "the Machine to be replaced is kept".into()
            })?;
            ensure(seen.unapproved.is_none_or(|(_, canary)| new.replicas <= canary.max(removed)), || {
                "it is not approved".into()
            })
        })
        .and(none_of(&[
            (size > pool.replicas + pool.max_surge, "that passes maxSurge"),
            (facts.free_hosts() < unfilled, "no host is free"),
        ]))
        .and(rebuild_limits(facts, unfilled))
        .map_err(|why| format!("{} surges though {why}", pool.name))
    }

    /// The fourth promise, with its exceptions. An update in place is judged as a wipe is.
    fn removal(&mut self, world: &World, servers: &Servers, id: &MachineId) -> Verdict {
        let Group::Pool(pool) = id.group else {
            (self.upset, self.hosts_are_upset) = (world.now, true);
            return self.removal_from_control_plane(world, servers, id);
        };
        let facts = Facts::of(world, pool);
        let machine = facts.pool.machines().find(|machine| machine.name == id.name).unwrap();
        let is_remediated = machine.is_condemned() && id.set == facts.new.name;
        let lowering = self.lowerings.get(&id.set).filter(|lowering| lowering.was_paced).copied();
        let Some(lowering) = lowering.filter(|_| !is_remediated && !self.deleted_by_hand.contains(&id.name)) else {
            (self.upset, self.hosts_are_upset) = (world.now, true);
            return Ok(());
        };
        let decided = lowering.at - GRACE;
        let is_touched_late = |machine: &Machine| self.touched.get(&machine.name) >= Some(&decided);
        let is_marked = machine.delete_mark == Some(SetBy::Another);
        let served_since = servers.served.get(&id.name).copied();
        let set = facts.pool.sets.iter().find(|set| set.name == id.set).unwrap();
        // Whoever marks a Machine once a decrease is decided sends it in another's place. And a set that
        // fills a replica just as it is dropped must give up one of its new Machines.
        let was_filled = set.machines.iter().any(|other| other.created >= decided)
            && served_since.is_none_or(|since| since >= decided);
        if (is_marked && is_touched_late(machine)) || was_filled {
            self.upset = world.now;
            return Ok(());
        }
        let mut verdict = any_of(self.sightings_since(pool, decided), |seen| seen.lets_go(&id.name, served_since));
        let was_condemned = self.sightings_since(pool, decided).any(|seen| seen.condemned.contains(&id.name));
        if lowering.for_shrink > 0 && !machine.is_live() {
            let is_guarded = |machine: &Machine| {
                has_hold(machine) || facts.is_kept(&Machine { deleting_since: None, ..machine.clone() })
            };
            let had_choice = set.machines.iter().any(|other| other.is_live() && !is_guarded(other));
            let could_know = self.absent < decided && !set.machines.iter().any(is_touched_late);
            self.lowerings.get_mut(&id.set).unwrap().for_shrink -= u32::from(verdict.is_err());
            verdict = none_of(&[(
                is_guarded(machine) && !is_marked && had_choice && could_know,
                "it is held or kept, and a shrink could take another",
            )]);
        } else if served_since.is_some_and(|since| since < decided) && !was_condemned {
            self.history.wiped.note(facts, machine);
            return verdict
                .and_then(|()| self.limits(facts, id, decided))
                .map_err(|why| format!("{} is removed though {why}", id.name));
        }
        self.upset = world.now;
        verdict.map_err(|why| format!("{} is removed though {why}", id.name))
    }

    fn removal_from_control_plane(&self, world: &World, servers: &Servers, id: &MachineId) -> Verdict {
        let (cluster, machine) = (id.group.cluster(), world.machine(id).unwrap());
        let has_served = servers.served.contains_key(&id.name);
        // It holds without us only once we have seen the Machine serve.
        let is_unnoted = world.webhook == Webhook::Down && machine.marks.as_ref().is_none_or(|marks| !marks.guarded);
        if control_plane::paced(world, cluster).is_none() || machine.is_condemned() || !has_served || is_unnoted {
            return Ok(());
        }
        let sightings = self.plane_sightings.get(&cluster).into_iter().flatten().rev();
        let verdicts = sightings.take_while(|(at, _)| *at >= world.now - GRACE).map(|(_, verdict)| verdict.clone());
        let verdict = verdicts.reduce(|latest, earlier| earlier.or(latest)).unwrap_or(Err("nobody decided so".into()));
        verdict.map_err(|why| format!("{} is removed though {why}", id.name))
    }

    /// The gates that count. Several steps may be decided at once, so these are judged by their sum.
    fn limits(&mut self, facts: Facts, id: &MachineId, decided: Timestamp) -> Verdict {
        let revisions: BTreeSet<_> = self.sightings_since(facts.id, decided).map(|seen| seen.unapproved).collect();
        if let [Some((revision, canary))] = Vec::from_iter(revisions)[..] {
            let wiped = self.unapproved.entry((facts.id, revision)).or_default();
            *wiped += 1;
            let inherited = if canary > 0 { self.inherited[&(facts.id, revision)] } else { 0 };
            ensure(*wiped <= canary + inherited + self.shrunk[&facts.id], || "it is not approved".into())?;
        }
        let was_up = !self.history.away.contains_key(&id.name);
        if self.upset >= decided || facts.missing() == 0 || (!was_up && facts.unreplaced() == 0) {
            return Ok(());
        }
        let floor = facts.pool.max_unavailable.max(facts.setting("replace").is_some().into());
        let counted = || facts.siblings().filter(|pool| !pool.awaits_version());
        let goes_by_rack = facts.pool.machines().any(|machine| facts.rack(machine).is_some());
        let lost: u32 = counted().map(|pool| if was_up { pool.missing() } else { pool.unreplaced() }).sum();
        none_of(&[
            (facts.budget().is_some_and(|budget| lost > budget), "the budget is overspent"),
            (was_up && facts.missing() > floor, "the pool's own maxUnavailable is spent"),
            (goes_by_rack && self.history.wiped.racks(facts).len() > 1, "that leaves two racks short"),
        ])
        .and(rebuild_limits(facts, 0))
    }

    fn sightings_since(&self, pool: PoolId, since: Timestamp) -> impl Iterator<Item = &Sighting> {
        self.sightings.get(&pool).into_iter().flatten().rev().take_while(move |seen| seen.at >= since)
    }
}

fn paced<'a>(world: &'a World, id: &MachineId) -> Option<Facts<'a>> {
    let Group::Pool(pool) = id.group else { return None };
    Some(Facts::of(world, pool)).filter(|facts| facts.is_paced())
}

/// `soak` and `--max-rebuilds`, for a step that has `unseen` Machines yet to be created.
fn rebuild_limits(facts: Facts, unseen: u32) -> Verdict {
    let world = facts.world;
    let in_cluster = unseen + facts.siblings().map(|pool| rebuilds(world, Group::Pool(pool.id))).sum::<u32>();
    let in_site = unseen + world.groups().map(|group| rebuilds(world, group)).sum::<u32>();
    // A removal that frees a host for a control plane does not wait for a slot.
    let mut members = world.site.clusters.iter().flat_map(|cluster| &cluster.control_plane).flat_map(|p| &p.machines);
    let in_site = in_site - u32::from(unseen == 0 && members.any(Machine::lacks_host));
    none_of(&[
        (
            facts.setting("soak").is_some() && in_cluster > 1 && (unseen > 0 || facts.setting("domain") != Some(RACK)),
            "the Cluster soaks",
        ),
        (world.site.max_rebuilds.is_some_and(|limit| in_site > limit), "the site is busy"),
    ])
}

/// Nobody waits for an old set's Machine to come up, or for one that has no host to find.
fn rebuilds(world: &World, group: Group) -> u32 {
    let Group::Pool(pool) = group else { return in_flight(world, group) };
    let facts = Facts::of(world, pool);
    let abandoned = |id: &&MachineId| match world.state_of(id).unwrap() {
        State::WaitingForHost if facts.free_hosts() == 0 => true,
        state => state.is_coming() && id.set != facts.new.name,
    };
    facts.in_flight() - count(world.machines(group).iter().filter(abandoned))
}

/// A step is in order if it was so at any moment at which it may have been decided.
fn any_of<'a>(sightings: impl Iterator<Item = &'a Sighting>, judge: impl Fn(&Sighting) -> Verdict) -> Verdict {
    sightings
        .map(judge)
        .reduce(|latest, earlier| latest.clone().or(earlier).or(latest))
        .unwrap_or(Err("nobody decided so".into()))
}

pub fn none_of(closed: &[(bool, &str)]) -> Verdict {
    closed.iter().try_for_each(|(is_closed, why)| ensure(!is_closed, || (*why).into()))
}

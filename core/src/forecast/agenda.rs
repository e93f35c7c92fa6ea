//! Virtual time: who is woken by each change, and how long they take.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::world::{Actor, Change, Group, MachineId, World};
use crate::model::{State, count};

/// Cluster API reconciles an object at most this often. That is most of what asks and permits cost.
const RATE_LIMIT: SignedDuration = SignedDuration::from_secs(1);
/// A set that fails preflight tries again every 15 s, so it loses half of that on average.
const PREFLIGHT_RETRY: SignedDuration = SignedDuration::from_millis(7500);
/// Every Machine with no host races for one that is freed. Only one wins, so thousands need not try.
const MOST_RACERS: usize = 16;

/// How long an actor takes: a Machine in its state, or else a controller to notice a change.
pub type Delay<'a> = dyn FnMut(Option<State>) -> SignedDuration + 'a;

#[derive(Default)]
pub struct Agenda {
    queue: BTreeSet<(Timestamp, Actor)>,
    due: BTreeMap<Actor, Timestamp>,
    last_run: BTreeMap<Actor, Timestamp>,
    hostless: BTreeSet<MachineId>,
}

impl Agenda {
    /// Wakes every controller, and every Machine in flight. Those keep the time that they have spent.
    pub fn wake_all(&mut self, world: &World, delay: &mut dyn FnMut(Option<Group>, Option<State>) -> SignedDuration) {
        for actor in world.controllers() {
            self.wake(actor, world.now + delay(None, None));
        }
        for id in world.groups().flat_map(|group| world.machines(group)) {
            let delay = &mut |state| delay(Some(id.group), state);
            let (Some(state), Some(machine)) = (world.state_of(&id), world.machine(&id)) else { continue };
            let earlier = match state {
                State::Joining => delay(Some(State::Provisioning)),
                State::Cleaning => delay(Some(State::Draining)),
                _ => SignedDuration::ZERO,
            };
            let began = machine.since(state).unwrap_or(world.now).min(world.now) + earlier;
            self.follow_machine(world, &id, Some(state), began.min(world.now), delay);
        }
    }

    /// Wakes those who watch for this change.
    pub fn follow(&mut self, world: &World, change: &Change, delay: &mut Delay) {
        let soon = world.now + delay(None);
        match change {
            Change::Edited(group) | Change::Observed(group) => {
                self.wake(Actor::Topology(group.cluster()), soon);
                match *group {
                    Group::Pool(pool) => self.wake(Actor::Deployment(pool), soon),
                    Group::ControlPlane(cluster) => {
                        self.wake(Actor::ControlPlane(cluster), soon);
                        self.retry_preflight(world, cluster);
                    }
                }
            }
            Change::Set { pool, name, .. } => {
                self.wake(Actor::Deployment(*pool), soon);
                self.wake(Actor::Set(*pool, name.clone()), soon);
            }
            Change::Counted(pool) => {
                self.wake(Actor::Deployment(*pool), soon);
                self.wake(Actor::Topology(pool.0), soon);
            }
            Change::HealthCheck(_) => {}
            Change::Moved(id) => self.follow(world, &Change::Machine(id.clone(), None), delay),
            Change::Machine(id, state) => {
                self.follow_machine(world, id, *state, world.now, delay);
                match id.group {
                    Group::ControlPlane(cluster) => self.wake(Actor::ControlPlane(cluster), soon),
                    Group::Pool(pool) => self.wake(Actor::Set(pool, id.set.clone()), soon),
                }
            }
            Change::HostFreed(host) => {
                let sleeping = self.hostless.iter().filter(|id| world.fits(id, *host)).cloned().map(Actor::Machine);
                let woken: Vec<_> = sleeping.filter(|actor| !self.due.contains_key(actor)).take(MOST_RACERS).collect();
                for actor in woken {
                    self.wake(actor, world.now + delay(Some(State::WaitingForHost)));
                }
            }
        }
    }

    pub fn wake_hostless(&mut self, now: Timestamp) {
        for id in self.hostless.clone() {
            self.wake(Actor::Machine(id), now);
        }
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.queue.first().map(|(due, _)| *due)
    }

    /// Takes the next actor that is due by `now`.
    pub fn pop(&mut self, now: Timestamp) -> Option<Actor> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, actor) = self.queue.pop_first()?;
        self.due.remove(&actor);
        if !matches!(actor, Actor::Machine(_)) {
            self.last_run.insert(actor.clone(), now);
        }
        Some(actor)
    }

    fn follow_machine(
        &mut self,
        world: &World,
        id: &MachineId,
        state: Option<State>,
        since: Timestamp,
        delay: &mut Delay,
    ) {
        let actor = Actor::Machine(id.clone());
        if let Some(due) = self.due.remove(&actor) {
            self.queue.remove(&(due, actor.clone()));
        }
        self.hostless.remove(id);
        if state == Some(State::WaitingForHost) {
            self.hostless.insert(id.clone());
        }
        if state.is_some() && world.moves_on(id) {
            self.wake(actor, world.now.max(since + delay(state)));
        }
    }

    fn retry_preflight(&mut self, world: &World, cluster: usize) {
        for (index, pool) in world.site.clusters[cluster].pools.iter().enumerate() {
            for set in &pool.sets {
                if count(set.machines.iter().filter(|machine| !machine.is_condemned())) < set.replicas {
                    self.wake(Actor::Set((cluster, index), set.name.clone()), world.now + PREFLIGHT_RETRY);
                }
            }
        }
    }

    fn wake(&mut self, actor: Actor, at: Timestamp) {
        let at = self.last_run.get(&actor).map_or(at, |last| at.max(*last + RATE_LIMIT));
        match self.due.get(&actor) {
            Some(due) if *due <= at => return,
            Some(due) => drop(self.queue.remove(&(*due, actor.clone()))),
            None => {}
        }
        self.due.insert(actor.clone(), at);
        self.queue.insert((at, actor));
    }
}

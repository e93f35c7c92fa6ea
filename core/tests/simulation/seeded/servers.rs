//! What really happens to the servers, their link and their storage, and what the objects then show of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::world::{MachineId, World};
use pacer_core::forecast::{Group, PoolId};
use pacer_core::model::{Answer, Check, Node, SetBy, State};

use super::facts::Facts;
use crate::sites::pools;

/// Tags a template whose Machines never get a Node.
pub const NEVER_BOOTS: &str = "never boots";
/// How often the manager asks its queries.
const ROUND: i64 = 5;

#[derive(Default)]
pub struct Servers {
    /// Since when each Machine has had a Node.
    pub served: BTreeMap<String, Timestamp>,
    /// Since when each of these Nodes has been away.
    pub down: BTreeMap<String, Timestamp>,
    pub storage: BTreeMap<PoolId, Storage>,
    /// The pools that may be held above their size: they update in place, or were given less surge.
    pub may_stay_large: BTreeSet<PoolId>,
    /// The bad images have been fixed in place.
    pub all_boot: bool,
    /// The Clusters whose Machines say nothing of their Nodes.
    blind: BTreeSet<usize>,
    timers: BTreeSet<(Timestamp, Timer)>,
}

/// What a pool's `wait-for` asks about.
#[derive(Clone, Copy, Default)]
pub struct Storage {
    pub sick_since: Option<Timestamp>,
    /// Prometheus has given no answer since then, so its last one ages.
    pub silent_since: Option<Timestamp>,
}

impl Storage {
    /// For longer than an answer counts.
    pub fn is_known_to_be_unwell(self, now: Timestamp) -> bool {
        let has_lasted = |since: Option<Timestamp>, seconds| {
            since.is_some_and(|since| since + SignedDuration::from_secs(seconds) < now)
        };
        has_lasted(self.sick_since, 35) || has_lasted(self.silent_since, 30)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    NodeBack(String),
    /// Cluster API stops believing what it last saw.
    LinkFades(usize),
    LinkBack(usize),
    StatusBack(usize),
}

impl Servers {
    pub fn of(world: &World) -> Self {
        let machines = world.site.clusters.iter().flat_map(pacer_core::model::Cluster::machines);
        let may_stay_large = pools(&world.site).into_iter().filter(|id| world.pool(*id).updates_in_place()).collect();
        Self {
            served: machines.map(|machine| (machine.name.clone(), machine.created)).collect(),
            may_stay_large,
            ..Self::default()
        }
    }

    /// `None` is for good.
    pub fn power_off(&mut self, world: &mut World, id: &MachineId, lasts: Option<SignedDuration>) {
        self.down.entry(id.name.clone()).or_insert(world.now);
        self.timers.extend(lasts.map(|lasts| (world.now + lasts, Timer::NodeBack(id.name.clone()))));
        self.report(world, id);
    }

    pub fn cut_link(&mut self, world: &mut World, cluster: usize, fades: SignedDuration, lasts: SignedDuration) {
        world.site.clusters[cluster].disconnected = true;
        self.timers
            .extend([(world.now + fades, Timer::LinkFades(cluster)), (world.now + lasts, Timer::LinkBack(cluster))]);
    }

    /// As in a move or a restore.
    pub fn lose_status(&mut self, world: &mut World, cluster: usize, lasts: SignedDuration) {
        let now = world.now;
        self.blind.insert(cluster);
        for id in self.workers(world, cluster) {
            world.change_machine(&id, |machine| {
                (machine.available_since, machine.unavailable_since) = (None, Some(now));
                (machine.node, machine.node_name, machine.check) = (Node::Unknown, None, Check::Passed);
                machine.ranks_unhealthy = false;
            });
        }
        self.timers.insert((now + lasts, Timer::StatusBack(cluster)));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn ring(&mut self, world: &mut World) -> Timer {
        let (_, timer) = self.timers.pop_first().unwrap();
        match timer {
            Timer::NodeBack(ref name) => {
                self.down.remove(name);
                let all: Vec<_> = world.groups().flat_map(|group| world.machines(group)).collect();
                all.iter().filter(|id| id.name == *name).for_each(|id| self.report(world, id));
            }
            Timer::LinkFades(cluster) if !world.site.clusters[cluster].disconnected => {}
            Timer::LinkFades(cluster) => self.set_blind(world, cluster, true),
            Timer::StatusBack(cluster) => self.set_blind(world, cluster, world.site.clusters[cluster].disconnected),
            Timer::LinkBack(index) => {
                let cluster = &mut world.site.clusters[index];
                (cluster.disconnected, cluster.connected_since) = (false, Some(world.now));
                self.set_blind(world, index, false);
            }
        }
        timer
    }

    /// Gives each pool the answer of the last round. Once the site is still, it is dated so that it never ages,
    /// which spares the run a plan every few seconds for days. Returns when the next round is.
    pub fn answer_queries(&self, world: &mut World, is_still: bool) -> Option<Timestamp> {
        let round = Timestamp::from_second(world.now.as_second() / ROUND * ROUND).unwrap();
        let mut next = None;
        for id in pools(&world.site) {
            let Some(query) = Facts::of(world, id).setting("wait-for").map(str::to_owned) else { continue };
            let storage = self.storage.get(&id).copied().unwrap_or_default();
            let at = storage.silent_since.map_or(round, |since| since.min(round));
            let unmet = storage.sick_since.filter(|since| *since <= at).map(|_| "it returned 0".into());
            let asked_at =
                if is_still && storage.silent_since.is_none() { Timestamp::MAX } else { at + world.clock_skew };
            let answer = Answer { query, asked_at, unmet };
            if let Some(plane) = &mut world.site.clusters[id.0].control_plane {
                plane.answer = Some(answer.clone());
            }
            world.pool_mut(id).answer = Some(answer);
            next = (!is_still).then(|| round + SignedDuration::from_secs(ROUND));
        }
        next
    }

    /// The Cluster's live workers that have had a Node.
    pub fn workers(&self, world: &World, cluster: usize) -> Vec<MachineId> {
        let groups = world.groups().filter(|group| matches!(group, Group::Pool(pool) if pool.0 == cluster));
        let is_up =
            |id: &MachineId| self.served.contains_key(&id.name) && !world.state_of(id).is_some_and(State::is_in_flight);
        groups.flat_map(|group| world.machines(group)).filter(is_up).collect()
    }

    fn set_blind(&mut self, world: &mut World, cluster: usize, is_blind: bool) {
        if is_blind {
            self.blind.insert(cluster);
        } else {
            self.blind.remove(&cluster);
        }
        let mut machines = self.workers(world, cluster);
        let has_rebooted = |id: &MachineId| !is_blind && world.machine(id).unwrap().unavailable_since.is_some();
        machines.extend(world.machines(Group::ControlPlane(cluster)).into_iter().filter(has_rebooted));
        for id in machines {
            self.report(world, &id);
        }
    }

    /// Writes the Machine's status. A Node that is back waits out `minReadySeconds`, which the model ends.
    fn report(&self, world: &mut World, id: &MachineId) {
        let (now, cluster) = (world.now, id.group.cluster());
        let is_blind = self.blind.contains(&cluster);
        if !world.machine(id).unwrap().is_live() || (world.site.clusters[cluster].disconnected && !is_blind) {
            return;
        }
        world.change_machine(id, |machine| {
            machine.node = match self.down.get(&id.name) {
                _ if is_blind => Node::Unknown,
                Some(since) => Node::NotReady(*since),
                None => Node::Ready,
            };
            if !is_blind {
                machine.node_name = Some(id.name.clone());
            }
            if machine.node != Node::Ready {
                machine.become_unavailable(now);
            } else if machine.check != Check::Passed && machine.remediate_mark != Some(SetBy::Another) {
                machine.check = Check::Outdated;
            }
            // A kubelet that says goodbye leaves False, and one that loses power Unknown.
            let said_goodbye = matches!(machine.node, Node::NotReady(since) if since.as_millisecond() % 2 == 0);
            machine.ranks_unhealthy = said_goodbye || machine.check != Check::Passed;
        });
    }
}

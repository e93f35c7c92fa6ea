//! The states and moves of the model check. Time stands still, and any actor may move at any moment.

use jiff::{SignedDuration, Timestamp};
use pacer_core::fleet::Ledger;
use pacer_core::forecast::world::{Actor, Change, MachineId, Webhook, World};
use pacer_core::forecast::{Edit, Group, PoolId, Revision};
use pacer_core::model::{Cluster, Machine, Node, Site, State as MachineState, count};
use pacer_core::names::WAVE;
use pacer_core::plan::{Basis, Write};

use crate::manager::{Lag, Lagging, Manager};
use crate::sites::{OLD, START, control_plane_roll, image, pools};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub world: World,
    pub manager: Manager,
    /// A write that a deposed leader had already sent.
    in_transit: Option<(PoolId, Write)>,
    pub faults: Vec<Fault>,
    /// The pools that have had a permit, stored or on its way, ever since the control plane's edit.
    cleared_earlier: Vec<PoolId>,
    /// What the last move did.
    pub overtook_control_plane: Option<Overtook>,
    pub lowered_new_set: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Overtook {
    ByEarlierPermit,
    Otherwise,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    Write,
    LateWrite,
    CatchUp,
    Act(Actor),
    NodeBack(MachineId),
    /// A pass over this Cluster alone.
    Plan(usize),
    /// The leader dies between two writes. This may happen any number of times.
    Crash,
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    LeaderChange,
    PermitsExpire,
    /// Cluster API is slow, so the permits are due to be renewed.
    PermitsAge,
    /// The pool's first Machine goes down, and comes back at any later moment.
    Reboot(PoolId),
    /// Of the first Cluster, and of the hosts.
    CacheLags(Lagging),
    ControlPlaneEdit,
    /// A person deletes the first Machine of this group.
    Lost(Group),
    NewImage(PoolId),
    Rollback(PoolId),
}

/// A safeguard that is taken out, to show that the check would notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Without {
    Precondition,
    CountingPermits,
    /// A Machine that is down is taken for one that never served.
    DoubtingTheDown,
    /// The hosts that a permit rests on are taken from the cache.
    ReadingHosts,
    /// A worker whose replacement waits for the control plane counts against it.
    SparingTheStranded,
    /// A Cluster is planned as if it had no wave.
    Waves,
}

impl State {
    /// These edits have just been made.
    pub fn new(site: Site, edits: &[Edit]) -> Self {
        let mut world = World::new(site, START, Webhook::Up);
        for edit in edits {
            world.edit(edit.clone());
        }
        let mut state = Self {
            world,
            manager: Manager::default(),
            in_transit: None,
            faults: Vec::new(),
            cleared_earlier: Vec::new(),
            overtook_control_plane: None,
            lowered_new_set: false,
        };
        state.forget_history();
        state
    }

    /// The moves that are no fault.
    pub fn moves(&self) -> impl Iterator<Item = Move> {
        let world = &self.world;
        let machines = world.groups().flat_map(|group| world.machines(group));
        let down = world
            .groups()
            .flat_map(|group| world.machines(group))
            .filter(|id| world.state_of(id) == Some(MachineState::Down));
        let machines = machines.filter(|id| world.moves_on(id)).map(Actor::Machine);
        let controllers = world.controllers().into_iter().filter(|actor| !matches!(actor, Actor::Topology(_)));
        let own = [
            (Move::Write, !self.manager.writes.is_empty()),
            (Move::LateWrite, self.in_transit.is_some()),
            (Move::CatchUp, self.manager.lag.is_some()),
        ];
        let plans = (0..world.site.clusters.len()).map(|cluster| (Move::Plan(cluster), self.manager.writes.is_empty()));
        let own = own.into_iter().chain(plans).filter_map(|(next, is_possible)| is_possible.then_some(next));
        machines.chain(controllers).map(Move::Act).chain(down.map(Move::NodeBack)).chain(own)
    }

    /// The state after the move, if that changes anything.
    pub fn after(&self, next: &Move, without: Option<Without>) -> Option<Self> {
        let mut state = self.clone();
        match next {
            Move::Write => drop(state.manager.write(&mut state.world)),
            Move::LateWrite => drop(state.in_transit.take().map(|(pool, write)| state.world.write(pool.0, &write))),
            Move::CatchUp => state.manager.lag = None,
            Move::Act(actor) => state.act(actor)?,
            Move::NodeBack(id) => state.world.change_machine(id, |machine| machine.become_available(START)),
            Move::Plan(cluster) => state.plan(*cluster, without)?,
            Move::Crash => state.manager = Manager::default(),
            Move::Fault(fault) => state.suffer(*fault)?,
        }
        state.note_steps();
        if without != Some(Without::Precondition) {
            state.outdate_writes();
        }
        state.forget_history();
        Some(state)
    }

    /// Stages that no decision tells apart are taken as one, and a set's status follows at once.
    fn act(&mut self, actor: &Actor) -> Option<()> {
        self.world.act(actor, 0);
        let goes_on = match actor {
            Actor::Machine(id) => {
                matches!(self.world.state_of(id), Some(MachineState::Joining | MachineState::Cleaning))
            }
            _ => true,
        };
        self.world.changes.first()?;
        if goes_on && !matches!(actor, Actor::Deployment(_)) {
            self.world.act(actor, 0);
        }
        Some(())
    }

    fn plan(&mut self, cluster: usize, without: Option<Without>) -> Option<()> {
        let mut seen = without.map(|_| self.world.clone());
        let pools = seen.iter_mut().flat_map(|world| &mut world.site.clusters).flat_map(|cluster| &mut cluster.pools);
        for set in pools.flat_map(|pool| &mut pool.sets) {
            match without {
                Some(Without::CountingPermits) => set.marks.permit = None,
                Some(Without::SparingTheStranded) => set.template.skipped_checks = vec!["All".into()],
                Some(Without::DoubtingTheDown) => {
                    for machine in set.machines.iter_mut().filter(|machine| machine.unavailable_since.is_some()) {
                        (machine.node, machine.unavailable_since) = (Node::NotFound, None);
                    }
                }
                _ => {}
            }
        }
        for cluster in seen.iter_mut().flat_map(|world| &mut world.site.clusters) {
            cluster.annotations.retain(|key, _| key != WAVE || without != Some(Without::Waves));
        }
        let (world, mut ledger) = (seen.as_ref().unwrap_or(&self.world), Ledger::default());
        let own = world.site.clusters[cluster].key();
        if world.site.clusters.len() > 1 {
            // The others are entered as the cache has them, with their permits and no further step.
            let mut cache = self.manager.view(world, &Basis::default()).into_owned();
            cache.clusters.iter_mut().flat_map(|other| &mut other.pools).for_each(|pool| pool.out_of_scope = true);
            cache.clusters.iter_mut().flat_map(|other| &mut other.control_plane).for_each(|p| p.out_of_scope = true);
            ledger.plan(&cache.clusters.iter().map(Cluster::key).collect(), &mut &cache, START);
        }
        self.manager.reads_no_hosts = without == Some(Without::ReadingHosts);
        self.manager.pass(world, &mut ledger, [own].into());
        self.manager.writes.front().map(drop)
    }

    fn suffer(&mut self, fault: Fault) -> Option<()> {
        let world = &mut self.world;
        match fault {
            Fault::LeaderChange => self.in_transit = Some(std::mem::take(&mut self.manager).writes.pop_front()?),
            Fault::Reboot(pool) => {
                let id = world
                    .machines(Group::Pool(pool))
                    .into_iter()
                    .find(|id| world.state_of(id) == Some(MachineState::Serving))?;
                world.change_machine(&id, |machine| {
                    machine.become_unavailable(START);
                    (machine.node, machine.ranks_unhealthy) = (Node::NotReady(START), true);
                });
            }
            Fault::PermitsExpire | Fault::PermitsAge => {
                let expires = START + SignedDuration::from_secs((fault == Fault::PermitsAge).into());
                let machines = world.site.clusters.iter_mut().flat_map(Cluster::machines_mut);
                let permits = machines.filter_map(|machine| machine.marks.as_mut()?.permit.as_mut());
                let of_planes = permits.map(|permit| permit.expires = expires).max();
                let pools = world.site.clusters.iter_mut().flat_map(|cluster| &mut cluster.pools);
                let permits = pools.flat_map(|pool| &mut pool.sets).filter_map(|set| set.marks.permit.as_mut());
                permits.map(|permit| permit.expires = expires).max().or(of_planes)?;
            }
            Fault::CacheLags(of) => self.manager.lag = Some(Lag::begin(&world.site, 0, of, Timestamp::MAX)),
            Fault::ControlPlaneEdit => {
                world.edit(control_plane_roll(0, OLD, true));
                self.cleared_earlier = pools(&world.site);
            }
            Fault::Lost(group) => world.delete(world.machines(group).first()?),
            Fault::NewImage(pool) => world.edit(image(&world.site, pool, OLD)),
            Fault::Rollback(pool) => {
                world.edit(Edit::Pool {
                    pool,
                    to: Revision::Existing(world.pool(pool).old_sets().first()?.name.clone()),
                });
            }
        }
        self.faults.push(fault);
        Some(())
    }

    fn note_steps(&mut self) {
        (self.overtook_control_plane, self.lowered_new_set) = (None, false);
        for change in std::mem::take(&mut self.world.changes) {
            let Change::Set { pool: id, name, from, to, .. } = change else { continue };
            let pool = self.world.pool(id);
            self.lowered_new_set |= to < from && pool.new_set().unwrap().name == name;
            let kept = |set: &pacer_core::model::MachineSet| {
                count(set.machines.iter().filter(|machine| machine.is_available())).min(set.replicas)
            };
            let surges = to > from && pool.sets.iter().map(|set| set.replicas).sum::<u32>() > pool.replicas;
            let leaves_hole = to < from && pool.sets.iter().map(kept).sum::<u32>() < pool.replicas;
            if (surges || leaves_hole) && self.world.control_plane_has_work(id.0) {
                let is_cleared = self.cleared_earlier.contains(&id);
                self.overtook_control_plane =
                    Some(if is_cleared { Overtook::ByEarlierPermit } else { Overtook::Otherwise });
            }
        }
        self.cleared_earlier.retain(|id| {
            let mut writes = self.manager.writes.iter().chain(&self.in_transit);
            writes.any(|(pool, _)| pool == id) || self.world.pool(*id).sets.iter().any(|set| set.marks.permit.is_some())
        });
    }

    /// Versions are reset after each move, so a write remembers here that its object has changed.
    fn outdate_writes(&mut self) {
        for (pool, write) in self.manager.writes.iter_mut().chain(&mut self.in_transit) {
            let cluster = &self.world.site.clusters[pool.0];
            let of_machine = |name: &str| cluster.machines().find(|m| m.name == name).map(|m| &m.resource_version);
            let (stored, version) = match write {
                Write::Set(write) => {
                    let set = cluster.pools[pool.1].sets.iter().find(|set| set.name == write.name);
                    (set.map(|set| &set.resource_version), &mut write.resource_version)
                }
                Write::HealthCheck(_) => continue,
                Write::Machine(write) => (of_machine(&write.name), &mut write.resource_version),
                Write::ControlPlane(write) => (of_machine(&write.name), &mut write.resource_version),
            };
            if stored != Some(version) {
                "outdated".clone_into(version);
            }
        }
    }

    /// Makes states equal that differ only in how they were reached.
    fn forget_history(&mut self) {
        let earlier = START - SignedDuration::from_hours(1);
        let forget = |machine: &mut Machine| {
            machine.resource_version.clear();
            machine.available_since = machine.available_since.and(Some(earlier));
        };
        self.world.changes.clear();
        for cluster in &mut self.world.site.clusters {
            cluster.control_plane.iter_mut().flat_map(|plane| &mut plane.machines).for_each(forget);
            cluster.control_plane.iter_mut().for_each(|plane| plane.shrunk_at = None);
            for pool in &mut cluster.pools {
                pool.shrunk_at = None;
                for set in &mut pool.sets {
                    set.resource_version.clear();
                    set.machines.iter_mut().for_each(forget);
                }
            }
        }
    }
}

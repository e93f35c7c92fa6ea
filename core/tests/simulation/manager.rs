//! The manager, with its weaknesses: caches that lag, and writes that are made one at a time.
//!
//! It plans from its caches. Clusters for which that plan has writes are read again live, with all
//! hosts; it plans again, and makes the writes of those Clusters. Its own writes reach its cache.

use std::collections::VecDeque;

use jiff::Timestamp;
use pacer_core::forecast::PoolId;
use pacer_core::forecast::world::{Conflict, World};
use pacer_core::model::{Cluster, MachineSet};
use pacer_core::plan::{ClusterPlan, Plan, Write, plan};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manager {
    pub writes: VecDeque<(PoolId, Write)>,
    pub lag: Option<Lag>,
}

/// One Cluster as the cache still has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lag {
    pub index: usize,
    pub cluster: Cluster,
    pub of_sets: bool,
    pub of_machines: bool,
    pub until: Timestamp,
}

impl Manager {
    /// Queues the writes of one pass.
    pub fn pass(&mut self, world: &mut World) -> Plan {
        self.lag.take_if(|lag| lag.until <= world.now);
        let mut planned = match &self.lag {
            Some(lag) => lag.plan(world),
            None => plan_now(world),
        };
        let confirmed: Vec<_> = planned.clusters.iter().map(ClusterPlan::has_writes).collect();
        if self.lag.as_ref().is_some_and(|lag| confirmed[lag.index]) {
            planned = plan_now(world);
        }
        for (index, cluster) in planned.clusters.iter().enumerate().filter(|(index, _)| confirmed[*index]) {
            // A health check's writes fail by themselves, as a pool's do.
            let owners = cluster.pools.iter().map(|pool| &pool.writes).enumerate();
            for (position, writes) in [(usize::MAX, &cluster.writes)].into_iter().chain(owners) {
                self.writes.extend(writes.iter().map(|write| ((index, position), write.clone())));
            }
        }
        planned
    }

    /// Makes the next write. One that fails voids the rest of its pool's.
    pub fn write(&mut self, world: &mut World) -> Option<Result<(), Conflict>> {
        let (pool, write) = self.writes.pop_front()?;
        let outcome = world.write(pool.0, &write);
        match (&write, &mut self.lag) {
            _ if outcome.is_err() => self.writes.retain(|(other, _)| *other != pool),
            (Write::Set(write), Some(lag)) if lag.index == pool.0 => {
                let stored = world.pool(pool).sets.iter().find(|set| set.name == write.name).unwrap();
                let sets = &mut lag.cluster.pools[pool.1].sets;
                let cached = sets.iter().position(|set| set.name == write.name).map(|index| sets.remove(index));
                sets.push(MachineSet {
                    machines: cached.map(|set| set.machines).unwrap_or_default(),
                    ..stored.clone()
                });
                sets.sort_by_key(|set| set.revision);
            }
            _ => {}
        }
        Some(outcome)
    }
}

impl Lag {
    fn plan(&self, world: &mut World) -> Plan {
        let live = &world.site.clusters[self.index];
        let mut seen = if self.of_sets { self.cluster.clone() } else { live.clone() };
        let source = if self.of_machines { &self.cluster } else { live };
        for (pool, source) in seen.pools.iter_mut().zip(&source.pools) {
            for set in &mut pool.sets {
                let source = source.sets.iter().find(|other| other.name == set.name);
                set.machines = source.map(|set| set.machines.clone()).unwrap_or_default();
            }
        }
        // A host names its Machine, so this much is always as fresh as the hosts are.
        let sets = seen.pools.iter_mut().flat_map(|pool| &mut pool.sets).map(|set| &mut set.machines);
        for machine in sets.chain(seen.control_plane.iter_mut().map(|plane| &mut plane.machines)).flatten() {
            machine.host = live.machines().find(|other| other.name == machine.name).and_then(|other| other.host);
        }
        std::mem::swap(&mut world.site.clusters[self.index], &mut seen);
        let planned = plan_now(world);
        world.site.clusters[self.index] = seen;
        planned
    }
}

/// The manager goes by its own clock.
pub fn plan_now(world: &World) -> Plan {
    let planned = plan(&world.site, world.now + world.clock_skew);
    Plan { wake_at: planned.wake_at.map(|at| at - world.clock_skew), ..planned }
}

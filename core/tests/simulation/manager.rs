//! The manager, with its weaknesses: caches that lag, and writes that are made one at a time.
//!
//! It runs the product's own [`Pass`]. Only its cache and its reads are played: whatever the pass has not
//! asked to read is as the cache has it. Its own writes to sets reach its cache.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use pacer_core::fleet::{Clusters, Ledger, Next, Pass};
use pacer_core::forecast::PoolId;
use pacer_core::forecast::world::{Conflict, World};
use pacer_core::model::{Cluster, Host, MachineSet, Site};
use pacer_core::plan::{Basis, ClusterPlan, Write};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manager {
    pub writes: VecDeque<(PoolId, Write)>,
    pub lag: Option<Lag>,
    /// A fault that is planted, to show that a check would notice.
    pub reads_no_hosts: bool,
}

/// One Cluster, and perhaps all hosts, as the cache still has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lag {
    index: usize,
    cluster: Cluster,
    /// Each with the name of its Machine.
    hosts: Vec<(Host, Option<String>)>,
    of: Lagging,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lagging {
    pub sets: bool,
    pub machines: bool,
    pub hosts: bool,
}

impl Manager {
    /// Queues the writes of one pass. Returns its plans, by the positions of their Clusters.
    pub fn pass(&mut self, world: &World, ledger: &mut Ledger, due: Clusters) -> BTreeMap<usize, ClusterPlan> {
        let mut read = Basis::default();
        let mut pass = Pass::over(due, ledger, &mut &*self.view(world, &read), |_| true);
        let (site, plan) = loop {
            match pass.decide(ledger, &mut &*self.view(world, &read), world.now + world.clock_skew) {
                Next::Write(site, plan) => break (site, plan),
                Next::Read(more) => {
                    read.clusters.extend(more.clusters);
                    read.hosts.extend(more.hosts.into_iter().filter(|_| !self.reads_no_hosts));
                }
            }
        };
        let position = |cluster: &Cluster| world.site.clusters.iter().position(|c| c.name == cluster.name).unwrap();
        let plans: BTreeMap<_, _> = site.clusters.iter().map(position).zip(plan.clusters).collect();
        for (&index, plan) in &plans {
            // A health check's writes and a control plane's fail by themselves, as a pool's do.
            let of_plane = plan.control_plane.iter().map(|plane| (usize::MAX - 1, &plane.writes));
            let owners = plan.pools.iter().map(|pool| &pool.writes).enumerate();
            for (position, writes) in [(usize::MAX, &plan.writes)].into_iter().chain(of_plane).chain(owners) {
                self.writes.extend(writes.iter().map(|write| ((index, position), write.clone())));
            }
        }
        plans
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

    /// The cache, with these read live.
    pub fn view<'w>(&self, world: &'w World, read: &Basis) -> Cow<'w, Site> {
        self.lag.as_ref().map_or(Cow::Borrowed(&world.site), |lag| Cow::Owned(lag.view(&world.site, read)))
    }
}

impl Lag {
    pub fn begin(site: &Site, index: usize, of: Lagging, until: Timestamp) -> Self {
        let hosts = site.hosts.iter().cloned().zip(holders(site)).filter(|_| of.hosts).collect();
        let cluster = if of.sets || of.machines { site.clusters[index].clone() } else { Cluster::default() };
        Self { index: if of.sets || of.machines { index } else { usize::MAX }, cluster, hosts, of, until }
    }

    fn view(&self, live: &Site, read: &Basis) -> Site {
        let (mut seen, mut holders) = (live.clone(), holders(live));
        if let Some(now) = live.clusters.get(self.index).filter(|cluster| !read.clusters.contains(&cluster.key())) {
            let cluster = &mut seen.clusters[self.index];
            if self.of.sets {
                cluster.clone_from(&self.cluster);
            }
            let source = if self.of.machines { &self.cluster } else { now };
            for (plane, source) in cluster.control_plane.iter_mut().zip(&source.control_plane) {
                plane.machines.clone_from(&source.machines);
            }
            for (pool, source) in cluster.pools.iter_mut().zip(&source.pools) {
                for set in &mut pool.sets {
                    let source = source.sets.iter().find(|other| other.name == set.name);
                    set.machines = source.map(|set| set.machines.clone()).unwrap_or_default();
                }
            }
        }
        for (index, cached) in self.hosts.iter().enumerate().filter(|(_, (host, _))| !read.hosts.contains(&host.key()))
        {
            (seen.hosts[index], holders[index]) = cached.clone();
        }
        // A host names its Machine, so this much is always as fresh as the hosts are.
        for machine in seen.clusters.iter_mut().flat_map(Cluster::machines_mut) {
            machine.host = holders.iter().position(|holder| holder.as_ref() == Some(&machine.name));
        }
        seen
    }
}

fn holders(site: &Site) -> Vec<Option<String>> {
    let mut holders = vec![None; site.hosts.len()];
    for machine in site.clusters.iter().flat_map(Cluster::machines) {
        machine.host.into_iter().for_each(|host| holders[host] = Some(machine.name.clone()));
    }
    holders
}

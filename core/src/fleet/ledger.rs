//! What each Cluster's last plan took of what is shared, and who must be planned again when that changes.
//!
//! A plan is entered as it is made, before its permits are written, so no two can spend the same spare. A
//! Cluster at rest has no entry but its standing. Nothing here is stored: a new leader plans every Cluster once, and writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::leads::Leads;
use super::waiters::{FEW, Waiters, most_urgent};
use super::waves::Waves;
use super::{Clusters, Source};
use crate::model::{Claim, Cluster, ClusterKey, Demand, Inventory, Provider, Site, Wave};
use crate::plan::{self, Interest, Plan};
use crate::settings::Settings;

#[derive(Debug, Default)]
pub struct Ledger {
    max_rebuilds: Option<u32>,
    rebuilds: BTreeMap<ClusterKey, u32>,
    demands: BTreeMap<ClusterKey, Arc<Demand>>,
    waves: Waves,
    waiters: Waiters,
    pub(super) leads: Leads,
}

impl Ledger {
    /// Plans these Clusters against all the others, and enters the plan.
    pub fn plan(&mut self, clusters: &Clusters, source: &mut impl Source, now: Timestamp) -> (Site, Plan) {
        let mut site = source.clusters(clusters);
        // No gate of a Cluster at rest looks beyond it.
        let moving = site.clusters.iter().filter(|cluster| is_moving(cluster));
        let waves: Vec<_> = moving.clone().filter_map(|c| Settings::of_cluster(c).wave_in(&c.namespace)).collect();
        let inventories = moving.flat_map(Cluster::claims).map(Claim::inventory).collect();
        site.others.standings = self.waves.before(&waves, clusters);
        self.add_others(&mut site, clusters, inventories, source);
        let plan = plan::plan(&site, now);
        self.enter(clusters, &site, &plan);
        (site, plan)
    }

    /// For each claim, the hosts that a new Machine could have now.
    pub fn spare_hosts(&self, claims: &[&Claim], source: &mut impl Source, now: Timestamp) -> Vec<u32> {
        let mut site = Site::default();
        self.add_others(&mut site, &Clusters::new(), claims.iter().map(|claim| claim.inventory()).collect(), source);
        plan::spare_hosts(&site, claims, now)
    }

    /// The Cluster's wave, if its fleet has no other.
    pub fn lone_wave(&self, cluster: &ClusterKey) -> Option<&Wave> {
        self.waves.lone(cluster)
    }

    /// A host of this provider and namespace has come, gone or changed.
    pub fn host_changed(&mut self, provider: Provider, namespace: &str) {
        self.waiters
            .outdate(|interest| interest.inventories.iter().any(|inventory| inventory.has(provider, namespace)));
    }

    /// The most urgent of those that wait for what these Clusters may take. Planned with them, they go first.
    pub fn rivals(
        &self,
        clusters: &Clusters,
        source: &mut impl Source,
        is_free: impl Fn(&ClusterKey) -> bool,
    ) -> Clusters {
        let contending = self.waiters.groups().filter(|(interest, _)| interest.contends());
        if most_urgent(contending.clone(), false, |key| !clusters.contains(key)).is_empty() {
            return Clusters::new();
        }
        let site = source.clusters(clusters);
        let rolling = || site.clusters.iter().filter(|cluster| cluster.is_rolling());
        let inventories: BTreeSet<_> = rolling().flat_map(Cluster::claims).map(Claim::inventory).collect();
        let takes_slots = rolling().next().is_some();
        let rivals = contending.filter(|(interest, _)| {
            (interest.lacks_slot && takes_slots) || !interest.inventories.is_disjoint(&inventories)
        });
        most_urgent(rivals, false, |key| !clusters.contains(key) && is_free(key)).into_iter().collect()
    }

    /// A few whose next step a change may have opened or closed, the most urgent first. Planning them may bring on more.
    pub fn woken(&self, is_free: impl Fn(&ClusterKey) -> bool) -> Vec<ClusterKey> {
        let groups = self.waiters.groups();
        let has_slot = self.max_rebuilds.is_none_or(|limit| self.rebuilds() < limit);
        let current = groups.clone().filter(|(_, group)| group.has_current());
        let refused: BTreeSet<_> = current.flat_map(|(interest, _)| &interest.lacks_spare).collect();
        let are_few = groups.clone().map(|(_, group)| group.count_stale()).sum::<usize>() <= FEW;
        let may_go = groups.filter(|(interest, _)| {
            let may_find_spare = || interest.lacks_spare.iter().any(|claim| !refused.contains(claim));
            are_few || interest.is_keen || if interest.lacks_slot { has_slot } else { may_find_spare() }
        });
        most_urgent(may_go, true, is_free)
    }

    /// Those that have been out of date the longest. They would wait on, but their messages should be true.
    pub fn stalest(&self) -> Clusters {
        self.waiters.stalest()
    }

    fn rebuilds(&self) -> u32 {
        self.rebuilds.values().copied().fold(0, u32::saturating_add)
    }

    fn add_others(&self, site: &mut Site, own: &Clusters, inventories: BTreeSet<Inventory>, source: &mut impl Source) {
        if site.max_rebuilds.is_some() {
            let others = self.rebuilds.iter().filter(|(key, _)| !own.contains(key));
            site.others.rebuilds = others.map(|(_, rebuilds)| *rebuilds).fold(0, u32::saturating_add);
        }
        if inventories.is_empty() {
            return;
        }
        let shares = |demand: &Demand| inventories.iter().any(|inventory| demand.touches(inventory));
        let others = self.demands.iter().filter(|(key, demand)| shares(demand) && !own.contains(key));
        site.others.demands = others.map(|(_, demand)| demand.clone()).collect();
        let returning = site.others.demands.iter().flat_map(|demand| &demand.returning);
        let mut hosts: Vec<_> = returning.filter_map(|back| source.host(&back.host)).collect();
        for inventory in inventories {
            let (in_all, idle) = source.idle_hosts(&inventory, site);
            site.others.hosts.insert(inventory, in_all);
            hosts.extend(idle);
        }
        // One that is listed twice would be counted twice.
        let mut listed = BTreeSet::new();
        let all =
            site.hosts.iter().chain(&hosts).map(|host| listed.insert((&host.name, &host.namespace, host.provider)));
        let is_new: Vec<_> = all.skip(site.hosts.len()).collect();
        site.hosts.extend(hosts.into_iter().zip(is_new).filter_map(|(host, is_new)| is_new.then_some(host)));
    }

    fn enter(&mut self, clusters: &Clusters, site: &Site, plan: &Plan) {
        let mut plans: BTreeMap<_, _> = clusters.iter().map(|key| (key.clone(), None)).collect();
        plans.extend(site.clusters.iter().map(Cluster::key).zip(plan.clusters.iter().map(Some)));
        let (mut changed, mut slots_changed, mut waves) = (Vec::new(), false, BTreeSet::new());
        for (key, plan) in plans {
            waves.extend(self.waves.enter(&key, plan.and_then(|plan| plan.standing.as_ref())));
            let rebuilds = plan.map(|plan| plan.rebuilds).filter(|rebuilds| *rebuilds > 0);
            slots_changed |= set(&mut self.rebuilds, &key, rebuilds) != rebuilds;
            let demand = plan.map(|plan| &plan.demand).filter(|demand| !demand.is_empty());
            if self.demands.get(&key).map(Arc::as_ref) != demand {
                let demand = demand.cloned().map(Arc::new);
                changed.extend(set(&mut self.demands, &key, demand.clone()).into_iter().chain(demand));
            }
            self.waiters.enter(&key, plan.and_then(|plan| plan.interest.clone()));
        }
        self.max_rebuilds = site.max_rebuilds;
        if slots_changed && self.max_rebuilds.is_some() {
            self.waiters.outdate(|_| true);
        } else if !changed.is_empty() {
            self.waiters.outdate(|interest| {
                interest.inventories.iter().any(|i| changed.iter().any(|demand| demand.touches(i)))
            });
        }
        if !waves.is_empty() {
            let follows =
                |interest: &Interest| interest.wave.as_ref().is_some_and(|own| waves.iter().any(|w| w.precedes(own)));
            self.waiters.rouse(follows);
        }
        // A lone Cluster knows its own plan. Of several, the first was decided before the last took its steps.
        if let (1, Some(own)) = (clusters.len(), clusters.first()) {
            self.waiters.note_current(own);
        }
    }
}

fn is_moving(cluster: &Cluster) -> bool {
    cluster.is_rolling() || cluster.machines().any(|machine| !machine.is_live())
}

/// Returns what was there.
fn set<T>(map: &mut BTreeMap<ClusterKey, T>, key: &ClusterKey, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}

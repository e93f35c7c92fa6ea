//! Finds the part of the model that one plan needs, without looking at the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Edit, Revision};
use crate::fleet::{Clusters, Source, cut};
use crate::model::{Claim, Cluster, ClusterKey, Host, HostKey, Inventory, Site, count};

pub struct Index {
    pub clusters: BTreeMap<ClusterKey, usize>,
    hosts: HashMap<HostKey, usize>,
    /// Every selection that a host may have to meet.
    claims: BTreeSet<Claim>,
    /// The hosts that have been vacant, sorted into those that no claim tells apart.
    vacant: BTreeMap<(Inventory, Likeness), BTreeSet<usize>>,
}

/// Whether it is free, whom it is kept for, and which claims would take it or be snagged by it.
type Likeness = (bool, Option<String>, Vec<usize>);

pub struct Indexed<'a>(pub &'a mut Index, pub &'a Site);

impl Index {
    pub fn of(site: &Site, edits: &[Edit]) -> Self {
        let edited = edits.iter().filter_map(|edit| match edit {
            Edit::Pool { to: Revision::New(template), .. } | Edit::WithVersion { template, .. } => {
                template.claim.as_ref()
            }
            _ => None,
        });
        let claims = site.clusters.iter().flat_map(Cluster::claims).chain(edited);
        let mut index = Self {
            clusters: site.clusters.iter().map(Cluster::key).zip(0..).collect(),
            hosts: site.hosts.iter().map(Host::key).zip(0..).collect(),
            claims: claims.map(|claim| Claim { owner: String::new(), ..claim.clone() }).collect(),
            vacant: BTreeMap::new(),
        };
        (0..site.hosts.len()).filter(|&host| !site.hosts[host].in_use).for_each(|host| index.vacate(site, host));
        index
    }

    pub fn vacate(&mut self, site: &Site, position: usize) {
        let host = &site.hosts[position];
        let mut selecting = BTreeMap::<_, Vec<_>>::new();
        for (number, claim) in self.claims.iter().enumerate() {
            if claim.sees(host) && claim.selector.matches(&host.labels) {
                selecting.entry(claim.inventory()).or_default().push(number);
            }
        }
        for (inventory, claims) in selecting {
            let likeness = (host.is_free(), host.reserved_for.clone(), claims);
            self.vacant.entry((inventory, likeness)).or_default().insert(position);
        }
    }
}

impl Source for Indexed<'_> {
    fn clusters(&mut self, clusters: &Clusters) -> Site {
        cut(self.1, clusters.iter().map(|key| &self.1.clusters[self.0.clusters[key]]))
    }

    /// Of hosts that are alike, no more than all could take. The counts in a message are then too low.
    fn idle_hosts(&mut self, inventory: &Inventory, site: &Site) -> (u32, Vec<Host>) {
        let planes = site.clusters.iter().filter_map(|cluster| cluster.control_plane.as_ref()?.replicas);
        let pools = site.clusters.iter().flat_map(|cluster| &cluster.pools);
        let own =
            pools.map(|pool| pool.replicas.saturating_add(pool.max_surge).max(count(pool.machines()))).chain(planes);
        let owed =
            site.others.demands.iter().flat_map(|demand| &demand.needs).map(|(_, need)| need.now.max(need.in_all));
        let most = own.chain(owed).fold(1, u32::saturating_add) as usize;

        let mut idle = Vec::new();
        let classes = self.0.vacant.range_mut((inventory.clone(), Likeness::default())..);
        for (_, alike) in classes.take_while(|((of, _), _)| of == inventory) {
            let mut found = Vec::new();
            // Those that have been taken since are dropped as they are met.
            while found.len() < most
                && let Some(next) = alike.pop_first()
            {
                found.extend((!self.1.hosts[next].in_use).then_some(next));
            }
            idle.extend(found.iter().map(|&host| self.1.hosts[host].clone()));
            alike.extend(found);
        }
        (0, idle)
    }

    fn host(&mut self, key: &HostKey) -> Option<Host> {
        Some(self.1.hosts[*self.0.hosts.get(key)?].clone())
    }
}

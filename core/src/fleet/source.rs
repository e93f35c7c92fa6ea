//! Where a pass gets its snapshot.

use std::collections::BTreeMap;

use super::Clusters;
use crate::model::{Cluster, Host, HostKey, Inventory, Site, count};

pub trait Source {
    /// Those of the Clusters that exist, with the hosts that their Machines hold.
    fn clusters(&mut self, clusters: &Clusters) -> Site;
    /// How many hosts the inventory has, and the [idle](Host::is_idle) ones, for a plan of this site.
    fn idle_hosts(&mut self, inventory: &Inventory, site: &Site) -> (u32, Vec<Host>);
    fn host(&mut self, key: &HostKey) -> Option<Host>;
}

/// A whole site, searched from end to end.
impl Source for &Site {
    fn clusters(&mut self, clusters: &Clusters) -> Site {
        cut(self, self.clusters.iter().filter(|cluster| clusters.contains(&cluster.key())))
    }

    fn idle_hosts(&mut self, inventory: &Inventory, _: &Site) -> (u32, Vec<Host>) {
        let hosts = self.hosts.iter().filter(|host| inventory.has(host.provider, &host.namespace));
        (count(hosts.clone()), hosts.filter(|host| host.is_idle()).cloned().collect())
    }

    fn host(&mut self, key: &HostKey) -> Option<Host> {
        self.hosts.iter().find(|host| host.name == key.name && host.key() == *key).cloned()
    }
}

/// Copies some of a site's Clusters, with the hosts that their Machines hold.
pub fn cut<'a>(whole: &Site, clusters: impl Iterator<Item = &'a Cluster>) -> Site {
    let mut site = Site { clusters: clusters.cloned().collect(), max_rebuilds: whole.max_rebuilds, ..Site::default() };
    let mut positions = BTreeMap::new();
    for host in site.clusters.iter_mut().flat_map(Cluster::machines_mut).flat_map(|machine| &mut machine.host) {
        *host = *positions.entry(*host).or_insert_with(|| {
            site.hosts.push(whole.hosts[*host].clone());
            site.hosts.len() - 1
        });
    }
    site
}

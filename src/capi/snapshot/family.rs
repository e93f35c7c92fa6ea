//! Sorts a namespace's pools, sets and Machines by Cluster and by owner.

use std::collections::BTreeMap;

use crate::capi::record::Record;
use crate::capi::views::{machine, pool, set};
use crate::capi::{Entry, Store, kind};

/// All that names one Cluster, which itself need not exist. Lists are by name.
#[derive(Default)]
pub struct Family<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub pools: Vec<&'a pool::View>,
    /// By pool.
    pub sets: BTreeMap<&'a str, Vec<(&'a Entry, &'a set::View)>>,
    /// By set.
    pub machines: BTreeMap<&'a str, Vec<(&'a Entry, &'a machine::View)>>,
    pub control_plane: Vec<(&'a Entry, &'a machine::View)>,
    pub undecodable: Vec<String>,
}

impl<'a> Family<'a> {
    pub fn all_in(store: &'a Store, namespace: &'a str) -> impl Iterator<Item = Self> {
        let empty = |name| Self { namespace, name, ..Self::default() };
        let mut families: BTreeMap<_, _> =
            store.entries(&kind::CLUSTER, namespace).map(|(name, _)| (name, empty(name))).collect();
        for kind in [kind::POOL, kind::SET, kind::MACHINE] {
            for (_, entry) in store.entries(&kind, namespace) {
                let Some(name) = entry.cluster.as_deref() else { continue };
                families.entry(name).or_insert_with(|| empty(name)).adopt(entry);
            }
        }
        families.into_values()
    }

    fn adopt(&mut self, entry: &'a Entry) {
        match &entry.record {
            Ok(Record::Pool(view)) => self.pools.push(view),
            Ok(Record::Set(view)) => {
                self.sets.entry(view.pool.as_deref().unwrap_or_default()).or_default().push((entry, view));
            }
            Ok(Record::Machine(view)) if view.of_control_plane => self.control_plane.push((entry, view)),
            Ok(Record::Machine(view)) => {
                self.machines.entry(view.set.as_deref().unwrap_or_default()).or_default().push((entry, view));
            }
            Ok(_) => {}
            Err(why) => self.undecodable.push(why.clone()),
        }
    }
}

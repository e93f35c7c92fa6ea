//! Sorts a namespace's pools, sets, Machines and health checks by Cluster and by owner.

use std::collections::BTreeMap;

use pacer_core::model::{HealthCheck, Problem};

use crate::capi::record::Record;
use crate::capi::views::{cluster, machine, pool, set};
use crate::capi::{Entry, Store, kind};

/// All that names one Cluster, which itself need not exist. Lists are by name.
#[derive(Default)]
pub struct Family<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub pools: Vec<pool::View>,
    /// By pool.
    pub sets: BTreeMap<String, Vec<set::View>>,
    /// By set.
    pub machines: BTreeMap<String, Vec<machine::View>>,
    pub control_plane: Vec<machine::View>,
    pub health_checks: Vec<HealthCheck>,
    pub problems: Vec<Problem>,
    /// From the Cluster's topology.
    pub workers: BTreeMap<String, cluster::Worker>,
    pub class: Option<String>,
    pub shows_v1_14: bool,
}

impl<'a> Family<'a> {
    /// Each is unpacked only when it is taken.
    pub fn all_in(store: &'a Store, namespace: &'a str) -> impl Iterator<Item = Self> {
        let mut members: BTreeMap<_, _> =
            store.entries(&kind::CLUSTER, Some(namespace)).map(|entry| (entry.name().1, Vec::new())).collect();
        for kind in kind::MEMBERS {
            for entry in store.entries(&kind, Some(namespace)) {
                if let Some(cluster) = entry.head().cluster {
                    members.entry(cluster).or_default().push((entry, kind != kind::HEALTH_CHECK));
                }
            }
        }
        members.into_iter().map(move |(name, entries)| {
            entries.into_iter().fold(Self { namespace, name, ..Self::default() }, Self::with)
        })
    }

    fn with(mut self, (entry, is_counted): (&Entry, bool)) -> Self {
        let version = || entry.resource_version().to_owned();
        match entry.record() {
            Ok(Record::Pool(view)) => self.pools.push(view),
            Ok(Record::Set(mut view)) => {
                view.set.resource_version = version();
                self.shows_v1_14 |= view.shows_v1_14;
                self.sets.entry(view.pool.take().unwrap_or_default()).or_default().push(view);
            }
            Ok(Record::Machine(mut view)) => {
                view.machine.resource_version = version();
                if view.of_control_plane {
                    self.control_plane.push(view);
                } else {
                    self.machines.entry(view.set.take().unwrap_or_default()).or_default().push(view);
                }
            }
            Ok(Record::HealthCheck(check)) => {
                self.health_checks.push(HealthCheck { resource_version: version(), ..check });
            }
            Ok(_) => {}
            Err(why) if is_counted => self.problems.push(Problem::Uncounted(why)),
            Err(why) => self.problems.push(Problem::Unreadable(why)),
        }
        self
    }
}

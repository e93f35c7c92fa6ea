//! Joins a store's records into the core's model. What cannot be read is said, never left out.

mod family;
mod providers;

use std::collections::BTreeSet;

use pacer_core::model::{Cluster, ControlPlane, Machine, MachineSet, Pool, Site};

use self::family::Family;
use self::providers::Providers;
use super::kind::{self, Kind, Reference};
use super::record::Record;
use super::{Entry, Listing, Store, views};
use crate::scope::Scope;

pub struct Snapshot {
    pub site: Site,
    /// The providers' kinds that it refers to. A Cluster is paused while one of its kinds is unread.
    pub kinds: BTreeSet<Kind>,
}

impl Snapshot {
    /// The site of all that is in the store.
    pub fn of(store: &Store, scope: &Scope) -> Self {
        let mut builder = Builder { store, scope, providers: Providers::of(store) };
        let clusters = store.namespaces().flat_map(|namespace| Family::all_in(store, namespace));
        let clusters = clusters.map(|family| builder.cluster(&family)).collect();
        let Providers { hosts, kinds, .. } = builder.providers;
        Self { site: Site { clusters, hosts, max_rebuilds: None }, kinds }
    }
}

struct Builder<'a> {
    store: &'a Store,
    scope: &'a Scope,
    providers: Providers<'a>,
}

impl Builder<'_> {
    fn cluster(&mut self, family: &Family) -> Cluster {
        let Family { namespace, name, .. } = *family;
        let mut uncounted = family.undecodable.clone();
        uncounted.extend([kind::POOL, kind::SET, kind::MACHINE].iter().filter_map(|kind| self.failure(kind)));
        let view = match self.store.entry(&kind::CLUSTER, namespace, name).map(|entry| &entry.record) {
            Some(Ok(Record::Cluster(view))) => self.failure(&kind::CLUSTER).map_or(Ok(view), Err),
            Some(Err(why)) => Err(why.clone()),
            _ => Err(self.failure(&kind::CLUSTER).unwrap_or_else(|| format!("Cluster {name} does not exist"))),
        };
        let mut cluster = match view {
            Ok(view) => {
                let mut cluster = view.cluster.clone();
                let pool = |name| family.pools.iter().find(|pool| pool.topology_name.as_ref() == Some(name));
                cluster.upgrade_order =
                    view.upgrade_order.iter().filter_map(pool).map(|view| view.pool.name.clone()).collect();
                match view.control_plane.as_ref().map(|reference| self.control_plane(family, reference)).transpose() {
                    Ok(plane) => cluster.control_plane = plane,
                    Err(why) => cluster.unreadable.push(why),
                }
                cluster
            }
            Err(why) => Cluster {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                unreadable: vec![why],
                ..Cluster::default()
            },
        };
        cluster.miscounted = !uncounted.is_empty();
        cluster.unreadable.append(&mut uncounted);
        cluster.pools = family.pools.iter().map(|view| self.pool(family, view)).collect();
        cluster.paused |= std::mem::take(&mut self.providers.met_unread_kind);
        cluster
    }

    fn control_plane(&mut self, family: &Family, reference: &Reference) -> Result<ControlPlane, String> {
        let Some(Record::ControlPlane(view)) = self.providers.find(family.namespace, reference)? else {
            return Err(format!("{reference} does not exist"));
        };
        let owner = format!("cp-{}", reference.name);
        let claim =
            view.template.as_ref().and_then(|template| self.providers.claim(family.namespace, template, owner).ok()?);
        Ok(ControlPlane { claim, machines: self.machines(family, &family.control_plane), ..view.plane.clone() })
    }

    fn pool(&mut self, family: &Family, view: &views::pool::View) -> Pool {
        let views = family.sets.get(view.pool.name.as_str()).map_or(&[][..], Vec::as_slice);
        let mut sets: Vec<_> = views.iter().map(|(entry, set)| self.set(family, &view.pool, entry, set)).collect();
        sets.sort_by_key(|set| set.revision);
        // The pool and its sets come by separate watches, so either may be ahead of the other.
        let sets_lag = view.revision.is_some_and(|revision| sets.last().is_none_or(|new| new.revision != revision));
        let in_scope = views.iter().any(|(_, set)| self.scope.includes(family.namespace, set.watch_filter.as_deref()));
        let out_of_scope = !in_scope && !self.scope.includes(family.namespace, None);
        Pool { behind: view.pool.behind || sets_lag, out_of_scope, sets, ..view.pool.clone() }
    }

    fn set(&mut self, family: &Family, pool: &Pool, entry: &Entry, view: &views::set::View) -> MachineSet {
        let mut set = view.set.clone();
        set.resource_version.clone_from(&entry.resource_version);
        set.machines = self.machines(family, family.machines.get(set.name.as_str()).map_or(&[], Vec::as_slice));
        let template = &mut set.template;
        for reference in std::iter::once(&view.infrastructure).chain(&view.bootstrap) {
            match self.providers.find(family.namespace, reference) {
                Ok(Some(Record::Template(found)))
                    if Some(reference) == view.bootstrap.as_ref() && template.skipped_checks.is_empty() =>
                {
                    template.skipped_checks.clone_from(&found.skipped_checks);
                }
                Ok(Some(_)) => {}
                Ok(None) => template.missing.push(reference.to_string()),
                Err(why) => template.unreadable = Some(why),
            }
        }
        match self.providers.claim(family.namespace, &view.infrastructure, format!("md-{}", pool.name)) {
            Ok(claim) => template.claim = claim,
            Err(why) => template.unreadable_hosts = Some(why),
        }
        set
    }

    fn machines(&self, family: &Family, views: &[(&Entry, &views::machine::View)]) -> Vec<Machine> {
        let machine = |(entry, view): &(&Entry, &views::machine::View)| Machine {
            resource_version: entry.resource_version.clone(),
            host: self.providers.host_of(family.namespace, &view.infrastructure),
            ..view.machine.clone()
        };
        views.iter().map(machine).collect()
    }

    fn failure(&self, kind: &Kind) -> Option<String> {
        match self.store.listing(kind) {
            Some(Listing::Complete) => None,
            Some(Listing::Failed(why)) => Some(why.clone()),
            None => Some(format!("{kind} objects have not been read")),
        }
    }
}

#[cfg(test)]
mod tests;

//! Joins a store's records into the core's model. What cannot be read is said, never left out.

mod family;
mod providers;
mod topology;

use std::collections::BTreeSet;
use std::mem::take;

use pacer_core::model::{Annotations, Cluster, ControlPlane, Machine, MachineSet, Pool, Problem, Site, Template};
use pacer_core::text::plain;

use self::family::Family;
use self::providers::Providers;
use super::kind::{self, Kind, Reference};
use super::record::Record;
use super::{Entry, Listing, Store, inventory, views};
use crate::scope::Scope;

pub struct Snapshot {
    pub site: Site,
    /// The providers' kinds that it refers to. A Cluster is left alone while one of its kinds is unread.
    pub kinds: BTreeSet<Kind>,
}

impl Snapshot {
    /// The site of all that is in the store.
    pub fn of(store: &Store, scope: &Scope) -> Self {
        let mut builder = Builder { store, scope, providers: Providers::of(store) };
        let clusters = store.namespaces().into_iter().flat_map(|namespace| Family::all_in(store, namespace));
        let clusters = clusters.map(|family| builder.cluster(family)).collect();
        let Providers { hosts, kinds, .. } = builder.providers;
        Self { site: Site { clusters, hosts, ..Site::default() }, kinds }
    }
}

struct Builder<'a> {
    store: &'a Store,
    scope: &'a Scope,
    providers: Providers<'a>,
}

impl Builder<'_> {
    fn cluster(&mut self, mut family: Family) -> Cluster {
        let mut cluster = self.bare_cluster(&mut family).unwrap_or_else(|why| Cluster {
            namespace: family.namespace.to_owned(),
            name: family.name.to_owned(),
            problems: vec![Problem::Unreadable(why)],
            ..Cluster::default()
        });
        cluster.problems.append(&mut family.problems);
        let failures = [kind::POOL, kind::SET, kind::MACHINE].into_iter().filter_map(|kind| self.failure(&kind));
        cluster.problems.extend(failures.map(Problem::Uncounted));
        // Only the manager steers health checks, so a command does not list them.
        if let Some(Listing::Failed(why)) = self.store.listing(&kind::HEALTH_CHECK) {
            cluster.problems.push(Problem::Unreadable(why.clone()));
        }
        cluster.health_checks = take(&mut family.health_checks);
        for mut view in take(&mut family.pools) {
            let worker = view.topology_name.as_ref().and_then(|name| family.workers.remove(name));
            let given = take(&mut view.from_topology);
            let mut pool = self.pool(&mut family, view);
            if let Some(worker) = worker {
                pool.pinned_version = worker.pinned_version;
                if cluster.has_version_to_come(&pool) {
                    let of_class = self.class_annotations(&family, &worker.class);
                    topology::pass_on(&mut pool, &given, &worker.annotations, of_class.as_ref());
                }
            }
            cluster.pools.push(pool);
        }
        cluster.problems.extend(take(&mut self.providers.met_unread_kind).then_some(Problem::Loading));
        cluster
    }

    /// The Cluster with its control plane and without its pools, or why it cannot be read.
    fn bare_cluster(&mut self, family: &mut Family) -> Result<Cluster, String> {
        let record = self.store.entry(&kind::CLUSTER, family.namespace, family.name).map(Entry::record).transpose()?;
        self.failure(&kind::CLUSTER).map_or(Ok(()), Err)?;
        let Some(Record::Cluster(views::cluster::View {
            mut cluster,
            control_plane,
            of_control_plane,
            upgrade_order,
            workers,
            class,
        })) = record
        else {
            return Err(format!("Cluster {} does not exist", plain(family.name)));
        };
        let pool = |name| family.pools.iter().find(|pool| pool.topology_name.as_ref() == Some(name));
        cluster.upgrade_order = upgrade_order.iter().filter_map(pool).map(|view| view.pool.name.clone()).collect();
        (family.workers, family.class) = (workers, class);
        match control_plane
            .map(|reference| self.control_plane(family, &reference, cluster.wants_control_plane_paced()))
            .transpose()
        {
            Ok(plane) => {
                cluster.control_plane = plane.map(|plane| of_control_plane.onto(plane, family.namespace, self.scope));
            }
            Err(why) => cluster.problems.push(Problem::Unreadable(why)),
        }
        Ok(cluster)
    }

    fn class_annotations(&mut self, family: &Family, of_pool: &str) -> Option<Annotations> {
        let reference = Reference { kind: kind::CLASS, name: family.class.clone()? };
        let Ok(Some(Record::Class(mut class))) = self.providers.find(family.namespace, &reference) else { return None };
        class.remove(of_pool)
    }

    fn control_plane(
        &mut self,
        family: &mut Family,
        reference: &Reference,
        is_paced: bool,
    ) -> Result<ControlPlane, String> {
        let namespace = family.namespace;
        let Some(Record::ControlPlane(view)) = self.providers.find(namespace, reference)? else {
            return Err(format!("{reference} does not exist"));
        };
        // Only a paced control plane needs a template that claims no hosts.
        let template = view.template.filter(|template| is_paced || inventory::with_template(&template.kind).is_some());
        let mut digest = view.plane.digest;
        let claim = template.and_then(|template| {
            let found = self.providers.find(namespace, &template).unwrap_or_default();
            digest ^= digest_of(found.as_ref());
            self.providers.claim(&template.kind, found, format!("cp-{}", reference.name)).ok()?
        });
        let machines = self.machines(namespace, take(&mut family.control_plane));
        let mut plane = ControlPlane { claim, machines, digest, ..view.plane };
        // Cluster API calls no Machine without a Node Available, and k0s counts by that.
        if view.is_nodeless && !plane.machines.is_empty() {
            plane.counters.available = None;
            for machine in plane.machines.iter_mut().filter(|m| m.provisioned && m.node_name.is_none()) {
                (machine.available_since, machine.unavailable_since) = (Some(machine.created), None);
            }
        }
        Ok(plane)
    }

    fn pool(&mut self, family: &mut Family, view: views::pool::View) -> Pool {
        let views = family.sets.remove(&view.pool.name).unwrap_or_default();
        let in_scope = views.iter().any(|set| self.scope.includes(family.namespace, set.watch_filter.as_deref()));
        let out_of_scope = !in_scope && !self.scope.includes(family.namespace, None);
        let mut sets: Vec<_> = views.into_iter().map(|set| self.set(family, &view.pool, set)).collect();
        sets.sort_by_key(|set| set.revision);
        // The pool and its sets come by separate watches, so either may be ahead of the other.
        let sets_lag = view.revision.is_some_and(|revision| sets.last().is_none_or(|new| new.revision != revision));
        Pool { behind: view.pool.behind || sets_lag, out_of_scope, sets, ..view.pool }
    }

    fn set(&mut self, family: &mut Family, pool: &Pool, view: views::set::View) -> MachineSet {
        let views::set::View { mut set, infrastructure, bootstrap, .. } = view;
        set.made_from = [&infrastructure].into_iter().chain(&bootstrap).map(ToString::to_string).collect();
        let (namespace, template) = (family.namespace, &mut set.template);
        let found = self.referenced(namespace, &infrastructure, template);
        let of_bootstrap = bootstrap.and_then(|other| self.referenced(namespace, &other, template));
        template.digest = digest_of(found.as_ref()) ^ digest_of(of_bootstrap.as_ref()).rotate_left(1);
        match self.providers.claim(&infrastructure.kind, found, format!("md-{}", pool.name)) {
            Ok(claim) => template.claim = claim,
            Err(why) => template.unreadable_hosts = Some(why),
        }
        // v1.13 ignores the annotation there, so its preflight would refuse the replacement.
        if let Some(Record::Template(found)) = of_bootstrap
            && template.skipped_checks.is_empty()
            && family.shows_v1_14
        {
            template.skipped_checks = found.skipped_checks;
        }
        set.machines = self.machines(namespace, family.machines.remove(&set.name).unwrap_or_default());
        set
    }

    /// The record that a set's template refers to. If there is none, the template is told why.
    fn referenced(&mut self, namespace: &str, reference: &Reference, template: &mut Template) -> Option<Record> {
        match self.providers.find(namespace, reference) {
            Ok(Some(found)) => return Some(found),
            Ok(None) => template.missing.push(reference.to_string()),
            Err(why) => template.unreadable = Some(why),
        }
        None
    }

    fn machines(&self, namespace: &str, views: Vec<views::machine::View>) -> Vec<Machine> {
        let with_host = |view: views::machine::View| Machine {
            host: self.providers.host_of(namespace, &view.infrastructure),
            ..view.machine
        };
        views.into_iter().map(with_host).collect()
    }

    fn failure(&self, kind: &Kind) -> Option<String> {
        match self.store.listing(kind) {
            Some(Listing::Complete) => None,
            Some(Listing::Failed(why)) => Some(why.clone()),
            None => Some(format!("{kind} objects have not been read")),
        }
    }
}

fn digest_of(template: Option<&Record>) -> u64 {
    if let Some(Record::Template(view)) = template { view.digest } else { 0 }
}

#[cfg(test)]
mod tests;

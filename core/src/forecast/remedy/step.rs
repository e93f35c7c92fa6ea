//! What an operator can do about an obstacle, as a change to the site or its edits.

use jiff::Timestamp;

use crate::forecast::{Edit, PoolId, Revision};
use crate::model::{Annotations, Claim, Cluster, Host, Machine, Site, Test};
use crate::names::{ENABLED, HOLD_PREFIX, PREFIX};
use crate::settings::{DomainKey, Settings};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    AddHost(Claim),
    DeleteFirst(PoolId),
    ControlPlaneDeletesFirst(usize),
    UpgradeControlPlane(usize, String),
    /// With the names of those that are missing.
    CreateTemplates(PoolId, Vec<String>),
    /// Lifts all holds on the object.
    Release(Object),
    /// Removes the annotation with this key.
    Unset(Object, String),
    /// Mends an `enabled` that is neither true nor false. To remove it would switch pacing off.
    Enable(PoolId),
    Unpause(Object),
    Resume(PoolId),
    /// Of all the pools of a Cluster.
    EndStalls(usize),
    RollingUpdate(PoolId),
    /// With the names of the Cluster's broken Machines.
    MendMachines(usize, Vec<String>),
}

/// What has annotations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Cluster(usize),
    Pool(PoolId),
    Machine(PoolId, String),
}

impl Object {
    /// The pool's Cluster, the pool and its Machines, each with its annotations.
    pub(super) fn around(site: &Site, id: PoolId) -> impl Iterator<Item = (Self, &Annotations)> {
        let (cluster, pool) = (&site.clusters[id.0], &site.clusters[id.0].pools[id.1]);
        let machines =
            pool.machines().map(move |machine| (Self::Machine(id, machine.name.clone()), &machine.annotations));
        [(Self::Cluster(id.0), &cluster.annotations), (Self::Pool(id), &pool.annotations)].into_iter().chain(machines)
    }

    /// Removes annotations from it. A ClusterClass copies a pool's to its Machines, and takes them back too.
    fn unset(&self, site: &mut Site, goes: impl Fn(&str) -> bool) {
        let (Self::Cluster(cluster) | Self::Pool((cluster, _)) | Self::Machine((cluster, _), _)) = *self;
        let cluster = &mut site.clusters[cluster];
        let (Self::Pool((_, pool)) | Self::Machine((_, pool), _)) = *self else {
            return cluster.annotations.retain(|key, _| !goes(key));
        };
        let pool = &mut cluster.pools[pool];
        for machine in pool.sets.iter_mut().flat_map(|set| &mut set.machines) {
            machine.annotations.retain(|key, value| match self {
                Self::Machine(_, name) => !(goes(key) && *name == machine.name),
                _ => !(goes(key) && pool.from_topology && pool.annotations.get(key) == Some(value)),
            });
        }
        pool.annotations.retain(|key, _| !(goes(key) && matches!(self, Self::Pool(_))));
    }
}

impl Step {
    pub(super) fn take(&self, site: &mut Site, edits: &mut Vec<Edit>, now: Timestamp) {
        match *self {
            Self::AddHost(ref claim) => {
                let mut host = Host { name: format!("new-{}", site.hosts.len()), ..host_for(claim) };
                for key in domain_labels(site) {
                    host.labels.entry(key).or_insert_with(|| "new".to_owned());
                }
                site.hosts.push(host);
            }
            Self::Resume((cluster, pool)) => {
                let pool = &mut site.clusters[cluster].pools[pool];
                let number = pool.new_set().map(|new| new.failures.halt_number().to_string());
                pool.annotations.extend(number.map(|number| (crate::names::RESUMED.to_owned(), number)));
            }
            Self::DeleteFirst((cluster, pool)) => {
                let annotations = &mut site.clusters[cluster].pools[pool].annotations;
                annotations.insert(format!("{PREFIX}replace"), "delete-first-if-no-spare".to_owned());
            }
            Self::ControlPlaneDeletesFirst(index) => {
                site.clusters[index]
                    .control_plane
                    .iter_mut()
                    .for_each(|plane| (plane.deletes_first, plane.updates_in_place) = (true, false));
                for edit in edits {
                    if let Edit::ControlPlane { cluster, surges, .. } = edit {
                        *surges &= *cluster != index;
                    }
                }
            }
            Self::UpgradeControlPlane(cluster, ref version) => {
                let surges = site.clusters[cluster].control_plane.as_ref().is_some_and(|plane| !plane.deletes_first);
                edits.push(Edit::ControlPlane { cluster, version: Some(version.clone()), surges });
            }
            Self::CreateTemplates(id, _) => {
                site.clusters[id.0].pools[id.1].sets.iter_mut().for_each(|set| set.template.missing.clear());
                for edit in edits {
                    match edit {
                        Edit::Pool { pool, to: Revision::New(template) } if *pool == id => template.missing.clear(),
                        _ => {}
                    }
                }
            }
            Self::Release(ref object) => object.unset(site, |key| key.starts_with(HOLD_PREFIX)),
            Self::Unset(ref object, ref unwanted) => object.unset(site, |key| key == unwanted),
            Self::Enable((cluster, pool)) => {
                site.clusters[cluster].pools[pool].annotations.insert(ENABLED.to_owned(), "true".to_owned());
            }
            Self::Unpause(Object::Cluster(cluster)) => site.clusters[cluster].paused = false,
            Self::Unpause(Object::Pool((cluster, pool)) | Object::Machine((cluster, pool), _)) => {
                let pool = &mut site.clusters[cluster].pools[pool];
                (pool.paused, pool.frozen) = (false, false);
            }
            Self::EndStalls(cluster) => site.clusters[cluster].pools.iter_mut().for_each(|pool| pool.stalled = None),
            Self::RollingUpdate((cluster, pool)) => {
                let pool = &mut site.clusters[cluster].pools[pool];
                (pool.on_delete, pool.max_surge) = (false, 1);
            }
            Self::MendMachines(cluster, _) => {
                for machine in site.clusters[cluster].machines_mut() {
                    if is_broken(machine, &site.hosts) {
                        machine.host.into_iter().for_each(|host| site.hosts[host].fault = None);
                        if machine.is_live() && machine.node_name.is_some() {
                            machine.become_available(now);
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn is_broken(machine: &Machine, hosts: &[Host]) -> bool {
    let has_faulty_host = machine.host.is_some_and(|host| hosts[host].fault.is_some());
    !machine.is_available() && (has_faulty_host || (machine.is_live() && machine.node_name.is_some()))
}

/// A host that lacks one of these would hold the pool that takes it.
fn domain_labels(site: &Site) -> Vec<String> {
    let of_cluster = |cluster: &Cluster| {
        let defaults = Settings::of_cluster(cluster);
        let keys = cluster.pools.iter().filter_map(|pool| defaults.for_pool(pool).domain);
        keys.filter_map(|key| if let DomainKey::Label(key) = key { Some(key) } else { None }).collect::<Vec<_>>()
    };
    site.clusters.iter().flat_map(of_cluster).collect()
}

/// A free host with just the labels that the claim asks for.
fn host_for(claim: &Claim) -> Host {
    let labels = claim.selector.terms.first().into_iter().flatten().filter_map(|requirement| {
        let value = match &requirement.test {
            Test::In(values) => values.first()?.clone(),
            Test::Exists => String::new(),
            Test::Above(bound) => bound.saturating_add(1).to_string(),
            Test::Below(bound) => bound.saturating_sub(1).to_string(),
            Test::NotIn(_) | Test::Absent => return None,
        };
        Some((requirement.key.clone(), value))
    });
    let namespace = claim.namespace.clone().unwrap_or_default();
    Host { provider: claim.provider, namespace, labels: labels.collect(), ..Host::default() }
}

//! What an operator can do about an obstacle, as a change to the site or its edits.

use jiff::Timestamp;

use crate::forecast::{Edit, Group, PoolId, Revision};
use crate::model::{Claim, Host, Machine, Site, Test};
use crate::names::{FORGIVE, HOLD_PREFIX, PREFIX};
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    AddHost(Claim),
    DeleteFirst(PoolId),
    ControlPlaneDeletesFirst(usize),
    UpgradeControlPlane(usize, String),
    /// With the names of those that are missing.
    CreateTemplates(PoolId, Vec<String>),
    Release(PoolId),
    MendSettings(PoolId),
    Unpause(Group),
    RollingUpdate(PoolId),
    /// With the names of the Cluster's broken Machines.
    MendMachines(usize, Vec<String>),
}

impl Step {
    pub(super) fn take(&self, site: &mut Site, edits: &mut Vec<Edit>, now: Timestamp) {
        match *self {
            Self::AddHost(ref claim) => site.hosts.push(host_for(claim)),
            Self::DeleteFirst((cluster, pool)) => {
                let annotations = &mut site.clusters[cluster].pools[pool].annotations;
                annotations.insert(format!("{PREFIX}replace"), "delete-first-if-no-spare".to_owned());
            }
            Self::ControlPlaneDeletesFirst(index) => {
                site.clusters[index].control_plane.iter_mut().for_each(|plane| plane.deletes_first = true);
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
            Self::Release((cluster, pool)) => {
                let cluster = &mut site.clusters[cluster];
                let pool = &mut cluster.pools[pool];
                let machines = pool.sets.iter_mut().flat_map(|set| &mut set.machines).map(|m| &mut m.annotations);
                for annotations in machines.chain([&mut pool.annotations, &mut cluster.annotations]) {
                    annotations.retain(|key, _| !key.starts_with(HOLD_PREFIX) && key != FORGIVE);
                }
            }
            Self::MendSettings((cluster, pool)) => {
                let cluster = &mut site.clusters[cluster];
                let mistakes = Settings::of_cluster(cluster).for_pool(&cluster.pools[pool]).mistakes;
                for annotations in [&mut cluster.pools[pool].annotations, &mut cluster.annotations] {
                    annotations.retain(|key, _| !mistakes.iter().any(|mistake| mistake.key.is(key)));
                }
            }
            Self::Unpause(group) => {
                let cluster = &mut site.clusters[group.cluster()];
                cluster.paused = false;
                if let Group::Pool((_, pool)) = group {
                    (cluster.pools[pool].paused, cluster.pools[pool].frozen) = (false, false);
                }
            }
            Self::RollingUpdate((cluster, pool)) => {
                let pool = &mut site.clusters[cluster].pools[pool];
                (pool.on_delete, pool.max_surge) = (false, 1);
            }
            Self::MendMachines(cluster, _) => {
                let cluster = &mut site.clusters[cluster];
                let workers =
                    cluster.pools.iter_mut().flat_map(|pool| &mut pool.sets).flat_map(|set| &mut set.machines);
                for machine in workers.chain(cluster.control_plane.iter_mut().flat_map(|plane| &mut plane.machines)) {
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

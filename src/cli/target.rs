//! The object that a command is about: from what the user typed to what it names in the site.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use kube::Api;
use kube::api::{ApiResource, Patch, PatchParams};
use pacer_core::model::{Annotations, Cluster, Pool, Site};
use pacer_core::settings::{self, Place};
use pacer_core::text::{plain, some_of};
use serde::Serialize;
use serde_json::json;

use super::connection::Connection;
use crate::capi::call::call;
use crate::capi::{Object, kind, object_name};

/// Not the manager's name, so that an audit log tells a person's writes from its own.
const FIELD_MANAGER: &str = "capi-pacer-cli";

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub place: Place,
    pub name: &'a str,
    pub annotations: &'a Annotations,
    pub cluster: &'a Cluster,
    /// The pool itself, or the Machine's. A Cluster and a control plane's Machine have none.
    pub pool: Option<&'a Pool>,
}

/// A hold as it stands on an object.
pub struct StandingHold<'a> {
    pub on: Target<'a>,
    pub who: &'a str,
    pub why: &'a str,
}

/// What the commands that annotate print under `-o`.
#[derive(Serialize)]
pub struct Change {
    kind: String,
    namespace: String,
    name: String,
    /// Null stands for one that was removed.
    annotations: serde_json::Value,
}

impl<'a> Target<'a> {
    /// `typed` is a pool's name, or `KIND/NAME` as kubectl takes and prints it.
    pub fn find(site: &'a Site, typed: &str, searched: &str) -> Result<Self> {
        let (place, name) = parse(typed)?;
        ensure!(place != Place::Host, "only keep takes a host: name its Machine or its pool");
        let all = || site.clusters.iter().flat_map(Self::all_in);
        let (found, others): (Vec<_>, Vec<_>) = all().filter(|t| t.place == place).partition(|t| t.name == name);
        match found[..] {
            [target] => Ok(target),
            [] => {
                let hint = match all().find(|other| other.name == name) {
                    Some(other) => format!("but there is {}", other.argument()),
                    None if others.is_empty() => "nor any other: choose a namespace with -n".to_owned(),
                    None => format!("which has {}", some_of(nearest(&name, &others))),
                };
                bail!("no {place} is named {name} in {searched}, {hint}")
            }
            _ => {
                let namespaces = some_of(found.iter().map(|target| &target.cluster.namespace));
                bail!("there is a {place} {name} in the namespaces {namespaces}: choose one with -n")
            }
        }
    }

    pub fn find_pool(site: &'a Site, typed: &str, searched: &str) -> Result<(Self, &'a Pool)> {
        let target = Self::find(site, typed, searched)?;
        let pool = target.pool.filter(|_| target.place == Place::Pool);
        Ok((target, pool.with_context(|| format!("{target} is no pool: name a MachineDeployment"))?))
    }

    pub fn find_pool_or_cluster(site: &'a Site, typed: &str, searched: &str) -> Result<Self> {
        let target = Self::find(site, typed, searched)?;
        ensure!(target.place != Place::Machine, "{target} is no pool: name a MachineDeployment, or cluster/NAME");
        Ok(target)
    }

    pub fn of_cluster(cluster: &'a Cluster) -> Self {
        Self { place: Place::Cluster, name: &cluster.name, annotations: &cluster.annotations, cluster, pool: None }
    }

    /// The Cluster, and all in it.
    pub fn all_in(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        let target = move |place, name: &'a String, annotations, pool| Self { place, name, annotations, cluster, pool };
        let plane = cluster.control_plane.iter().flat_map(|plane| &plane.machines);
        let pools = cluster.pools.iter().flat_map(move |pool| {
            let machines = pool.machines().map(move |m| target(Place::Machine, &m.name, &m.annotations, Some(pool)));
            std::iter::once(target(Place::Pool, &pool.name, &pool.annotations, Some(pool))).chain(machines)
        });
        std::iter::once(Self::of_cluster(cluster))
            .chain(plane.map(move |m| target(Place::Machine, &m.name, &m.annotations, None)))
            .chain(pools)
    }

    /// As it is typed.
    pub fn argument(&self) -> String {
        match self.place {
            Place::Pool => self.name.to_owned(),
            Place::Cluster => format!("cluster/{}", self.name),
            Place::Machine | Place::Host => format!("{}/{}", self.place.to_string().to_lowercase(), self.name),
        }
    }

    pub async fn annotate(&self, connection: &Connection, changes: &[(String, Option<String>)]) -> Result<Change> {
        let kind = match self.place {
            Place::Pool => kind::POOL,
            Place::Cluster => kind::CLUSTER,
            Place::Machine | Place::Host => kind::MACHINE,
        };
        annotate(connection, &kind.resource(), &self.cluster.namespace, self.name, changes).await
    }
}

/// Sets or removes these annotations and touches no other, so no party can undo another's hold.
pub async fn annotate(
    connection: &Connection,
    resource: &ApiResource,
    namespace: &str,
    name: &str,
    changes: &[(String, Option<String>)],
) -> Result<Change> {
    let (kind, annotations) = (resource.kind.clone(), changes.iter().cloned().collect());
    if !changes.is_empty() {
        let api = Api::<Object>::namespaced_with(connection.client.clone(), namespace, resource);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let patched = call(api.patch(name, &params, &patch)).await;
        patched.with_context(|| format!("cannot annotate {kind} {namespace}/{}", plain(name)))?;
    }
    Ok(Change { kind, namespace: namespace.to_owned(), name: name.to_owned(), annotations })
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.place, self.cluster.namespace, plain(self.name))
    }
}

/// The holds in a Cluster, but for the copies of a pool's that ClusterClass puts on its Machines.
pub fn standing_holds(cluster: &Cluster) -> impl Iterator<Item = StandingHold<'_>> {
    Target::all_in(cluster).flat_map(|on| {
        let holds: Vec<_> = match (on.place, on.pool) {
            (Place::Machine, Some(pool)) => settings::own_holds(pool, on.annotations).collect(),
            _ => settings::holds(on.annotations).collect(),
        };
        holds.into_iter().map(move |(who, why)| StandingHold { on, who, why })
    })
}

/// A pool's name, or that of a control plane which stands in the shape of one.
pub fn rollout_name(cluster: &str, pool: &str) -> String {
    if pool == pacer_core::names::CONTROL_PLANE_POOL { format!("{cluster} (control plane)") } else { pool.to_owned() }
}

pub fn parse(typed: &str) -> Result<(Place, String)> {
    let (kind, name) = typed.split_once('/').unwrap_or(("pool", typed));
    let place = match kind.trim().to_ascii_lowercase().trim_end_matches(".cluster.x-k8s.io").trim_end_matches('s') {
        "pool" | "md" | "machinedeployment" => Place::Pool,
        "cluster" | "cl" => Place::Cluster,
        "machine" | "ma" => Place::Machine,
        "host" | "bmh" | "baremetalhost" | "baremetalhost.metal3.io" | "hardware" => Place::Host,
        _ => bail!("\"{}\" is not POOL, machine/NAME or cluster/NAME; a namespace goes after -n", plain(typed)),
    };
    Ok((place, object_name(name)?))
}

/// The names, those that begin most like `name` first.
fn nearest<'a>(name: &str, others: &[Target<'a>]) -> Vec<&'a str> {
    let mut names: Vec<_> = others.iter().map(|other| other.name).collect();
    let shared = |other: &str| other.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
    names.sort_by_key(|other| (std::cmp::Reverse(shared(other)), *other));
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_named_as_kubectl_takes_or_prints_it() {
        for typed in ["workers", " Workers\r", "md/workers", "machinedeployment.cluster.x-k8s.io/workers"] {
            assert_eq!(parse(typed).unwrap(), (Place::Pool, "workers".to_owned()));
        }
        assert_eq!(parse("Machines/a").unwrap().0, Place::Machine);
        for typed in ["", "prod/workers", "md/../secrets", "a?b", &"a".repeat(254)] {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }
}

//! Finds everything that `cleanup` would change, and the rollouts that this would set off.

use anyhow::{Context, Result};
use json_patch::PatchOperation;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use pacer_core::model::{Cluster, Pool, SetBy, Site, count};
use pacer_core::names;
use pacer_core::names::US;
use serde::Serialize;

use super::traces;
use crate::capi::PAGE_SIZE;
use crate::capi::call::call;
use crate::capi::{Kind, inventory, kind};
use crate::cli::connection::{Connection, api};

/// Cluster API copies annotations down this list, so each is cleaned before those that it would mark again.
/// A health check that we paused goes on last, once it can count every Machine.
const MARKED: [Kind; 6] = [kind::CLASS, kind::CLUSTER, kind::POOL, kind::SET, kind::MACHINE, kind::HEALTH_CHECK];

const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Serialize)]
pub struct Rollout {
    pub namespace: String,
    pub pool: String,
    #[serde(rename = "oldMachines")]
    pub old_machines: u32,
    /// The reason for which it was last held.
    pub held: Option<String>,
    /// It will start only once it, or its Cluster, is no longer paused.
    pub paused: bool,
}

/// An object to patch or delete.
#[derive(Serialize)]
pub struct Found {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip)]
    pub api: Api<DynamicObject>,
    #[serde(skip)]
    pub annotations: Vec<PatchOperation>,
    #[serde(skip)]
    pub conditions: Vec<PatchOperation>,
}

/// The Machines that only we keep from their health check, as "namespace/name".
pub fn forgiven(site: &Site) -> Vec<String> {
    let machines = site.clusters.iter().flat_map(|cluster| cluster.machines().map(move |machine| (cluster, machine)));
    let spared = machines.filter(|(_, machine)| machine.is_live() && machine.skip_mark == Some(SetBy::Us));
    spared.map(|(cluster, machine)| format!("{}/{}", cluster.namespace, machine.name)).collect()
}

pub fn rollouts(site: &Site) -> Vec<Rollout> {
    let of_cluster = |cluster: &Cluster| {
        let is_paced = |pool: &Pool| pool.is_enabled() || pool.sets.iter().any(|set| set.enabled);
        // While the webhook is down, Cluster API cannot even create the new set, so the pool stays behind.
        let plane = cluster.control_plane_as_pool();
        let waiting =
            plane.iter().chain(&cluster.pools).filter(|pool| is_paced(pool) && (pool.is_rolling() || pool.behind));
        let rollout = |pool: &Pool| Rollout {
            namespace: cluster.namespace.clone(),
            pool: crate::cli::target::rollout_name(&cluster.name, &pool.name),
            old_machines: if pool.behind {
                count(pool.machines())
            } else {
                count(pool.old_sets().iter().flat_map(|set| &set.machines))
            },
            held: pool.held.as_ref().filter(|held| held.is_true).map(|held| held.reason.clone()),
            paused: cluster.freezes(pool) || pool.paused,
        };
        waiting.map(rollout).collect::<Vec<_>>()
    };
    site.clusters.iter().flat_map(of_cluster).collect()
}

/// The objects that bear our annotations or conditions.
pub async fn marked(connection: &Connection) -> Result<Vec<Found>> {
    let mut marked = Vec::new();
    let hosts = inventory::all().filter_map(|inventory| inventory::host_resource(inventory.provider()));
    for (resource, is_optional) in
        MARKED.map(|kind| (kind.resource(), false)).into_iter().chain(hosts.map(|hosts| (hosts, true)))
    {
        let client = &connection.client;
        let api = api(client, connection.namespace.as_deref(), &resource);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = match call(api.list(&params)).await {
                // That provider is not installed, or its hosts are not this user's.
                Err(error) if is_optional && matches!(error.code(), Some(403 | 404)) => break,
                page => page.with_context(|| format!("cannot list {}", resource.plural))?,
            };
            for object in &page.items {
                let json = serde_json::to_value(object)?;
                let (annotations, conditions) = (traces::annotations(&json), traces::conditions(&json));
                if !annotations.is_empty() || !conditions.is_empty() {
                    marked.push(Found { annotations, conditions, ..Found::of(client, &resource, object) });
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    Ok(marked)
}

/// What uninstalling has left of the add-on itself, or `None` while it is installed.
pub async fn leftovers(client: &Client) -> Result<Option<Vec<Found>>> {
    let find = async |group, name, params: &ListParams| {
        let resource = Kind::of(group, name).resource_at("v1");
        let list = call(api(client, None, &resource).list(params)).await;
        let list = list.with_context(|| format!("cannot list {}", resource.plural))?;
        anyhow::Ok(list.iter().map(|object| Found::of(client, &resource, object)).collect::<Vec<_>>())
    };
    let named = |name| ListParams::default().fields(&format!("metadata.name={name}"));
    if !find(ADMISSION, "MutatingWebhookConfiguration", &named(US)).await?.is_empty() {
        return Ok(None);
    }
    // clusterctl leaves these behind when it installed us with --target-namespace.
    let labelled = ListParams::default().labels(&format!("cluster.x-k8s.io/provider={}", names::PROVIDER));
    let mut leftovers = Vec::new();
    for (group, kind, params) in [
        (ADMISSION, "ValidatingAdmissionPolicyBinding", &named(names::BACKSTOP)),
        (ADMISSION, "ValidatingAdmissionPolicy", &named(names::BACKSTOP)),
        (ADMISSION, "ValidatingAdmissionPolicyBinding", &named(names::CONTROL_PLANE_BACKSTOP)),
        (ADMISSION, "ValidatingAdmissionPolicy", &named(names::CONTROL_PLANE_BACKSTOP)),
        (RBAC, "Role", &named(names::BACKSTOP)),
        (RBAC, "ClusterRoleBinding", &labelled),
        (RBAC, "ClusterRole", &labelled),
        ("coordination.k8s.io", "Lease", &named(US)),
    ] {
        leftovers.extend(find(group, kind, params).await?);
    }
    Ok(Some(leftovers))
}

impl Found {
    fn of(client: &Client, resource: &ApiResource, object: &DynamicObject) -> Self {
        Self {
            kind: resource.kind.clone(),
            namespace: object.namespace(),
            name: object.name_any(),
            api: api(client, object.namespace().as_deref(), resource),
            annotations: Vec::new(),
            conditions: Vec::new(),
        }
    }
}

impl std::fmt::Display for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, pacer_core::text::plain(&self.name))
    }
}

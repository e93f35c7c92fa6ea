//! A Cluster under ClusterClass. The class has the Cluster's name, and one worker class for each pool.

use anyhow::Result;
use serde_json::{Value, json};

use super::{ClusterSpec, FIRST_IMAGE, PoolSpec, Site};
use crate::Kind;
use crate::kinds::{CLUSTER, CLUSTER_CLASS};
use crate::stand_in::{self, CONFIG, CONFIG_TEMPLATE, CONTROL_PLANE_TEMPLATE};

pub fn create(site: &Site, spec: &ClusterSpec, pools: &[PoolSpec]) -> Result<()> {
    site.watch(CONFIG)?;
    site.watch(CLUSTER_CLASS)?;
    site.run(stand_in::bootstrap)?;

    site.apply(CLUSTER_CLASS, &spec.name, class(site, &spec.name, pools)?)?;
    site.wait("the ClusterClass is reconciled", |state| {
        let class = state.get(CLUSTER_CLASS, &spec.name);
        class.is_some_and(crate::Object::is_observed)
    })?;

    let worker = |pool: &PoolSpec| {
        json!({
            "class": pool.name, "name": pool.name,
            "metadata": pool.manifest["metadata"],
            "replicas": pool.manifest.replicas(),
            "rollout": pool.manifest["spec"]["rollout"],
        })
    };
    let cluster = json!({
        "metadata": {"annotations": spec.annotations},
        "spec": {"topology": {
            "classRef": {"name": spec.name},
            "version": spec.control_plane["version"],
            "controlPlane": {"replicas": spec.control_plane["replicas"]},
            "workers": {"machineDeployments": pools.iter().map(worker).collect::<Vec<_>>()},
        }},
    });
    site.apply(CLUSTER, &spec.name, cluster).map(drop)
}

fn class(site: &Site, name: &str, pools: &[PoolSpec]) -> Result<Value> {
    let kinds = site.hardware.provider.kinds();
    let template = |kind: Kind, name: &str, spec: Value| {
        site.apply(kind, name, json!({"spec": {"template": {"spec": spec}}}))?;
        anyhow::Ok(json!({"templateRef": {"apiVersion": kind.api_version, "kind": kind.name, "name": name}}))
    };
    let worker = |pool: &PoolSpec| {
        let machine = site.hardware.provider.machine_spec(FIRST_IMAGE, &pool.host_labels);
        anyhow::Ok(json!({
            "class": pool.name,
            "naming": {"template": "{{ .machineDeployment.topologyName }}"},
            "bootstrap": template(CONFIG_TEMPLATE, &pool.name, json!({}))?,
            "infrastructure": template(kinds.machine_template, &pool.name, machine)?,
        }))
    };
    let workers: Vec<_> = pools.iter().map(worker).collect::<Result<_>>()?;
    let endpoint = json!({"controlPlaneEndpoint": site.endpoint()});
    Ok(json!({"spec": {
        "infrastructure": template(kinds.cluster_template, name, endpoint)?,
        "controlPlane": template(CONTROL_PLANE_TEMPLATE, name, json!({}))?,
        "workers": {"machineDeployments": workers},
    }}))
}

//! A Cluster.

use std::collections::BTreeMap;

use pacer_core::model::{Cluster, Topology};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::capi::kind::Reference;
use crate::capi::object::{Conditions, Decoded, Object};

const UPGRADE_STEP: &str = "topology.internal.cluster.x-k8s.io/upgrade-step";
const CONCURRENCY: &str = "topology.cluster.x-k8s.io/upgrade-concurrency";
const DEFER: &str = "topology.cluster.x-k8s.io/defer-upgrade";
const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

#[derive(Serialize, Deserialize)]
pub struct View {
    pub cluster: Cluster,
    pub control_plane: Option<Reference>,
    /// The topology's own names for the pools that get its version, in order.
    pub upgrade_order: Vec<String>,
    /// By the same names: the versions of the pools that have one of their own.
    pub pinned_versions: BTreeMap<String, String>,
}

pub fn read(object: &Object) -> Decoded<View> {
    let step = object.annotation(UPGRADE_STEP).filter(|step| !step.is_empty()).map(str::to_owned);
    let conditions: Conditions = object.or_default("status.conditions")?;
    let cluster = Cluster {
        namespace: object.namespace().to_owned(),
        name: object.name().to_owned(),
        annotations: object.our_annotations(),
        paused: object.or_default("spec.paused")?
            || object.is_paused_by_annotation()
            || object.deleting_since().is_some(),
        disconnected: conditions.is("RemoteConnectionProbe", "False"),
        connected_since: conditions.since("RemoteConnectionProbe", "True"),
        topology: object.text("spec.topology.version")?.map(|version| Topology { version, step }),
        upgrade_concurrency: object.annotation(CONCURRENCY).and_then(|text| text.parse().ok()).unwrap_or(1),
        ..Cluster::default()
    };
    let workers: Vec<Value> = object.or_default("spec.topology.workers.machineDeployments")?;
    let lacks = |key| move |worker: &&Value| worker["metadata"]["annotations"][key].is_null();
    let upgraded = workers.iter().take_while(lacks(HOLD_SEQUENCE)).filter(lacks(DEFER));
    let upgrade_order = upgraded.filter_map(|worker| worker["name"].as_str().map(str::to_owned)).collect();
    let pinned = |worker: &Value| Some((worker["name"].as_str()?.to_owned(), worker["version"].as_str()?.to_owned()));
    let pinned_versions = workers.iter().filter_map(pinned).collect();
    Ok(View { cluster, upgrade_order, pinned_versions, control_plane: object.get("spec.controlPlaneRef")? })
}

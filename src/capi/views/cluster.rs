//! A Cluster.

use std::collections::BTreeMap;

use pacer_core::model::{Annotations, Cluster, Condition, ControlPlane, Topology};
use pacer_core::names::CONTROL_PLANE_CONDITIONS;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::capi::kind::Reference;
use crate::capi::object::{Conditions, Decoded, Object, ours_in};
use crate::scope::{Scope, WATCH_FILTER_LABEL};

const UPGRADE_STEP: &str = "topology.internal.cluster.x-k8s.io/upgrade-step";
const CONCURRENCY: &str = "topology.cluster.x-k8s.io/upgrade-concurrency";
pub const DEFER: &str = "topology.cluster.x-k8s.io/defer-upgrade";
pub const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

#[derive(Serialize, Deserialize)]
pub struct View {
    pub cluster: Cluster,
    pub control_plane: Option<Reference>,
    pub of_control_plane: OfControlPlane,
    /// The topology's own names for the pools that get its version, in order.
    pub upgrade_order: Vec<String>,
    /// By the same names.
    pub workers: BTreeMap<String, Worker>,
    /// Its ClusterClass, if that is in the same namespace.
    pub class: Option<String>,
}

/// What stands on the Cluster, and concerns its control plane.
#[derive(Serialize, Deserialize)]
pub struct OfControlPlane {
    deleting: bool,
    watch_filter: Option<String>,
    conditions: [Option<Condition>; 2],
}

impl OfControlPlane {
    pub fn onto(self, plane: ControlPlane, namespace: &str, scope: &Scope) -> ControlPlane {
        let ([held, stalled], deleting) = (self.conditions, plane.deleting || self.deleting);
        ControlPlane {
            held,
            stalled,
            deleting,
            out_of_scope: !scope.includes(namespace, self.watch_filter.as_deref()),
            ..plane
        }
    }
}

/// What the topology says of one pool.
#[derive(Serialize, Deserialize)]
pub struct Worker {
    pub class: String,
    pub annotations: Annotations,
    pub pinned_version: Option<String>,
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
    let named = |worker: &Value| {
        let text = |field| worker[field].as_str().map(str::to_owned);
        let class = text("class").unwrap_or_default();
        Some((text("name")?, Worker { class, annotations: ours_in(worker), pinned_version: text("version") }))
    };
    let is_near = object.text("spec.topology.classRef.namespace")?.is_none_or(|other| other == object.namespace());
    let class = object.text("spec.topology.classRef.name")?.filter(|_| is_near);
    Ok(View {
        cluster,
        upgrade_order,
        workers: workers.iter().filter_map(named).collect(),
        class,
        of_control_plane: OfControlPlane {
            deleting: object.deleting_since().is_some(),
            watch_filter: object.label(WATCH_FILTER_LABEL).map(str::to_owned),
            conditions: CONTROL_PLANE_CONDITIONS.map(|name| conditions.ours(name)),
        },
        control_plane: object.get("spec.controlPlaneRef")?,
    })
}

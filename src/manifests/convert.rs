//! Brings an object to one spelling, so that equal objects compare equal: v1beta1's fields go where
//! v1beta2 has them, as Cluster API's conversion and defaulting webhooks would put them.

use pacer_core::settings::parse_duration;
use serde_json::{Value, json};

use super::fields::{get, set, take};
use super::is_control_plane;
use crate::capi::{Kind, Object, kind};

/// Where a control plane of any provider has its machine template, once it is converted.
pub const CONTROL_PLANE_TEMPLATE: &str = "machineTemplate.spec.infrastructureRef";

const POOL_MOVES: [(&str, &str); 7] = [
    ("strategy.rollingUpdate.deletePolicy", "deletion.order"),
    ("strategy.remediation", "remediation"),
    ("strategy", "rollout.strategy"),
    ("rolloutAfter", "rollout.after"),
    ("deletePolicy", "deletion.order"),
    ("minReadySeconds", "template.spec.minReadySeconds"),
    ("machineNamingStrategy", "machineNaming"),
];
const CONTROL_PLANE_MOVES: [(&str, &str); 8] = [
    ("rolloutStrategy", "rollout.strategy"),
    ("upgradeAfter", "rollout.after"),
    ("rolloutAfter", "rollout.after"),
    ("rolloutBefore", "rollout.before"),
    ("remediationStrategy", "remediation"),
    ("machineNamingStrategy", "machineNaming"),
    ("machineTemplate.infrastructureRef", CONTROL_PLANE_TEMPLATE),
    ("machineTemplate.readinessGates", "machineTemplate.spec.readinessGates"),
];
const CLUSTER_MOVES: [(&str, &str); 2] =
    [("topology.class", "topology.classRef.name"), ("topology.classNamespace", "topology.classRef.namespace")];
const CLASS_MOVES: [(&str, &str); 3] = [
    ("infrastructure.ref", "infrastructure.templateRef"),
    ("controlPlane.ref", "controlPlane.templateRef"),
    ("controlPlane.machineInfrastructure.ref", "controlPlane.machineInfrastructure.templateRef"),
];
const WORKER_CLASS_MOVES: [(&str, &str); 3] = [
    ("template.metadata", "metadata"),
    ("template.bootstrap.ref", "bootstrap.templateRef"),
    ("template.infrastructure.ref", "infrastructure.templateRef"),
];
const TIMEOUTS: [&str; 3] = ["nodeDrainTimeout", "nodeVolumeDetachTimeout", "nodeDeletionTimeout"];
const REFERENCES: [&str; 4] = ["infrastructureRef", "infrastructureTemplate", "configRef", "controlPlaneRef"];
/// Where a spec may have a Kubernetes version.
pub const VERSIONS: [&str; 3] = ["version", "template.spec.version", "topology.version"];

/// v1beta2 has no such fields.
const DROPPED: [&str; 14] = [
    "progressDeadlineSeconds",
    "revisionHistoryLimit",
    "kubeadmConfigSpec.useExperimentalRetryJoin",
    "kubeadmConfigSpec.clusterConfiguration.apiServer.timeoutForControlPlane",
    "kubeadmConfigSpec.clusterConfiguration.clusterName",
    "kubeadmConfigSpec.clusterConfiguration.kubernetesVersion",
    "kubeadmConfigSpec.clusterConfiguration.networking",
    "kubeadmConfigSpec.clusterConfiguration.apiVersion",
    "kubeadmConfigSpec.clusterConfiguration.kind",
    "kubeadmConfigSpec.initConfiguration.apiVersion",
    "kubeadmConfigSpec.initConfiguration.kind",
    "kubeadmConfigSpec.joinConfiguration.apiVersion",
    "kubeadmConfigSpec.joinConfiguration.kind",
    "topology.rolloutAfter",
];
/// The API server or an earlier release writes these defaults, and setting one rolls nothing.
const DEFAULTS: [(&str, &str); 5] = [
    ("kubeadmConfigSpec.format", "cloud-config"),
    ("kubeadmConfigSpec.initConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
    ("kubeadmConfigSpec.joinConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
    ("agentConfig.format", "cloud-config"),
    ("updateStrategy", "InPlace"),
];

pub const KUBEADM: Kind = Kind::of("controlplane.cluster.x-k8s.io", "KubeadmControlPlane");

/// A template stays as it is written, since a ClusterClass's patches go by its paths.
pub fn to_current(kind: &Kind, object: &mut Object) {
    let Object { spec, status, .. } = object;
    if is_control_plane(kind) {
        return control_plane(kind, spec);
    }
    if kind.group != kind::GROUP {
        return;
    }
    respell(spec, false);
    tidy(spec, true);
    if *kind == kind::CLUSTER {
        cluster(spec);
    } else if *kind == kind::CLASS {
        shift(spec, &CLASS_MOVES);
        for worker in workers(spec) {
            shift(worker, &WORKER_CLASS_MOVES);
            shift(worker, &POOL_MOVES[..3]);
        }
    } else {
        shift(spec, &POOL_MOVES);
        shift_timeouts(spec, "template.spec", "template.spec");
    }
    shift(
        status,
        &[("v1beta2.conditions", "conditions"), ("infrastructureReady", "initialization.infrastructureProvisioned")],
    );
}

pub fn control_plane(kind: &Kind, spec: &mut Value) {
    respell(spec, *kind == KUBEADM);
    tidy(spec, *kind == KUBEADM);
    shift(spec, &CONTROL_PLANE_MOVES);
    shift_timeouts(spec, "machineTemplate", "machineTemplate.spec");
    shift_timeouts(spec, "", "machineTemplate.spec");
    // As RKE2, and as Talos and k3s, name their template.
    for path in ["infrastructureRef", "infrastructureTemplate"] {
        if let Some(reference) = take(spec, path).filter(|_| get(spec, CONTROL_PLANE_TEMPLATE)["name"].is_null()) {
            set(spec, CONTROL_PLANE_TEMPLATE, reference);
        }
    }
    // Null, so that a fragment which goes back to the default still undoes another value.
    for (path, default) in DEFAULTS {
        if get(spec, path) == default {
            set(spec, path, Value::Null);
        }
    }
}

/// The spec of a template in one spelling, for comparing it.
pub fn template(kind: &Kind, spec: &Value) -> Value {
    let mut spec = spec.clone();
    if let Some(inner) = spec.pointer_mut("/template/spec") {
        if kind.name == "KubeadmControlPlaneTemplate" {
            control_plane(&KUBEADM, inner);
        } else if kind.name == "KubeadmConfigTemplate" {
            let mut plane = json!({"kubeadmConfigSpec": inner.take()});
            control_plane(&KUBEADM, &mut plane);
            *inner = plane["kubeadmConfigSpec"].take();
        }
    }
    spec
}

/// kubeadm's v1beta1 cannot tell these flags from unset when they are false. v1beta2 can.
pub fn drop_false_flags(value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(drop_false_flags),
        Value::Object(map) => {
            map.retain(|key, value| *value != false || !["append", "readOnly"].contains(&key.as_str()));
            map.values_mut().for_each(drop_false_flags);
        }
        _ => {}
    }
}

fn cluster(spec: &mut Value) {
    shift(spec, &CLUSTER_MOVES);
    let Some(topology) = spec.get_mut("topology") else { return };
    by_name(topology, "variables");
    by_name(topology, "controlPlane.variables.overrides");
    for worker in workers(topology) {
        shift(worker, &POOL_MOVES[..3]);
        by_name(worker, "variables.overrides");
    }
}

fn workers(root: &mut Value) -> impl Iterator<Item = &mut Value> {
    root.pointer_mut("/workers/machineDeployments").and_then(Value::as_array_mut).into_iter().flatten()
}

/// Variables become a map, which merges and compares by name as the API server's list does.
fn by_name(root: &mut Value, path: &str) {
    if let Value::Array(variables) = get(root, path) {
        let entry = |variable: &Value| Some((variable["name"].as_str()?.to_owned(), variable["value"].clone()));
        set(root, path, Value::Object(variables.iter().filter_map(entry).collect()));
    }
}

fn tidy(spec: &mut Value, prefixes_versions: bool) {
    for path in DROPPED {
        take(spec, path);
    }
    for path in VERSIONS.iter().filter(|_| prefixes_versions) {
        if let Some(bare) = get(spec, path).as_str().filter(|text| text.starts_with(|c: char| c.is_ascii_digit())) {
            set(spec, path, format!("v{bare}").into());
        }
    }
}

fn shift(root: &mut Value, moves: &[(&str, &str)]) {
    for (from, to) in moves {
        if let Some(value) = take(root, from) {
            set(root, to, value);
        }
    }
}

fn shift_timeouts(spec: &mut Value, from: &str, to: &str) {
    for name in TIMEOUTS {
        let timeout = take(spec, format!("{from}.{name}").trim_start_matches('.'));
        if let Some(Ok(timeout)) = timeout.as_ref().and_then(Value::as_str).map(parse_duration) {
            set(spec, &format!("{to}.deletion.{name}Seconds"), timeout.as_secs().into());
        }
    }
}

/// What may stand at any depth: references, kubeadm's arguments, and the nulls that templates leave.
fn respell(value: &mut Value, is_kubeadm: bool) {
    for item in value.as_array_mut().into_iter().flatten() {
        respell(item, is_kubeadm);
    }
    let Some(map) = value.as_object_mut() else { return };
    map.retain(|key, value| !value.is_null() || key == "failureDomain");
    for (key, value) in map {
        match value {
            Value::Object(reference) if REFERENCES.contains(&key.as_str()) => {
                if let Some(Value::String(api_version)) = reference.remove("apiVersion") {
                    reference.insert("apiGroup".to_owned(), api_version.split('/').next().into());
                }
                reference.retain(|key, _| ["apiGroup", "kind", "name"].contains(&key.as_str()));
            }
            Value::Object(arguments) if is_kubeadm && ["extraArgs", "kubeletExtraArgs"].contains(&key.as_str()) => {
                arguments.sort_keys();
                *value = arguments.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            }
            _ => respell(value, is_kubeadm),
        }
    }
}

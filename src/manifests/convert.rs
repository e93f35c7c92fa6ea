//! Brings an object to one spelling, so that equal objects compare equal: v1beta1's fields go where
//! v1beta2 has them, as Cluster API's conversion and defaulting webhooks would put them.

use pacer_core::settings::parse_duration;
use serde_json::{Value, json};

use super::fields::{get, set, take};
use super::is_control_plane;
use crate::capi::{Kind, Object, kind};

const POOL_MOVES: [(&str, &str); 7] = [
    ("strategy.rollingUpdate.deletePolicy", "deletion.order"),
    ("strategy.remediation", "remediation"),
    ("strategy", "rollout.strategy"),
    ("rolloutAfter", "rollout.after"),
    ("deletePolicy", "deletion.order"),
    ("minReadySeconds", "template.spec.minReadySeconds"),
    ("machineNamingStrategy", "machineNaming"),
];
const CONTROL_PLANE_MOVES: [(&str, &str); 7] = [
    ("rolloutStrategy", "rollout.strategy"),
    ("rolloutAfter", "rollout.after"),
    ("rolloutBefore", "rollout.before"),
    ("remediationStrategy", "remediation"),
    ("machineNamingStrategy", "machineNaming"),
    ("machineTemplate.infrastructureRef", "machineTemplate.spec.infrastructureRef"),
    ("machineTemplate.readinessGates", "machineTemplate.spec.readinessGates"),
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
/// Earlier releases wrote these defaults, and setting one rolls nothing.
const KUBEADM_DEFAULTS: [(&str, &str); 3] = [
    ("kubeadmConfigSpec.format", "cloud-config"),
    ("kubeadmConfigSpec.initConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
    ("kubeadmConfigSpec.joinConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent"),
];

pub fn to_current(kind: &Kind, object: &mut Object) {
    let Object { spec, status, .. } = object;
    let is_kubeadm = kind.name == "KubeadmControlPlane";
    if kind.group != kind::GROUP && !is_control_plane(kind) {
        return;
    }
    respell(spec, is_kubeadm);
    for path in DROPPED {
        take(spec, path);
    }
    for path in VERSIONS.iter().filter(|_| is_kubeadm || kind.group == kind::GROUP) {
        if let Some(bare) = get(spec, path).as_str().filter(|text| text.starts_with(|c: char| c.is_ascii_digit())) {
            set(spec, path, format!("v{bare}").into());
        }
    }
    if is_control_plane(kind) {
        shift(spec, &CONTROL_PLANE_MOVES);
        shift_timeouts(spec, "machineTemplate", "machineTemplate.spec");
        for (path, default) in KUBEADM_DEFAULTS {
            if get(spec, path) == default {
                take(spec, path);
            }
        }
        return;
    }
    if *kind == kind::CLUSTER {
        shift(spec, &[("topology.class", "topology.classRef.name")]);
        let workers = spec.pointer_mut("/topology/workers/machineDeployments").and_then(Value::as_array_mut);
        workers.into_iter().flatten().for_each(|worker| shift(worker, &POOL_MOVES[..3]));
    } else {
        shift(spec, &POOL_MOVES);
        shift_timeouts(spec, "template.spec", "template.spec");
    }
    shift(
        status,
        &[("v1beta2.conditions", "conditions"), ("infrastructureReady", "initialization.infrastructureProvisioned")],
    );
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
        let timeout = take(spec, &format!("{from}.{name}"));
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

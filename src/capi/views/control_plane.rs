//! A control plane of any provider. A contract does not fix every path, so each known one is tried.

use pacer_core::model::{ControlPlane, Counters};
use serde::{Deserialize, Serialize};

use crate::capi::kind::{Kind, Reference};
use crate::capi::object::{Conditions, Decoded, Object, digest};

const UP_TO_DATE: [&str; 3] = ["status.upToDateReplicas", "status.v1beta2.upToDateReplicas", "status.updatedReplicas"];
const AVAILABLE: [&str; 3] = ["status.availableReplicas", "status.v1beta2.availableReplicas", "status.readyReplicas"];
const TEMPLATE: [&str; 4] = [
    "spec.machineTemplate.spec.infrastructureRef",
    "spec.machineTemplate.infrastructureRef",
    "spec.infrastructureTemplate",
    "spec.infrastructureRef",
];
const MAX_SURGE: [&str; 2] =
    ["spec.rollout.strategy.rollingUpdate.maxSurge", "spec.rolloutStrategy.rollingUpdate.maxSurge"];
/// The fields of its spec that say nothing of what a Machine is made from, or that name its template.
const NOT_CONTENT: [&str; 10] = [
    "version",
    "replicas",
    "rollout",
    "rolloutStrategy",
    "rolloutAfter",
    "remediation",
    "controlPlaneEndpoint",
    "machineTemplate",
    "infrastructureTemplate",
    "infrastructureRef",
];
const ROLLING: [(&str, &str); 2] = [("RollingOut", "True"), ("MachinesSpecUpToDate", "False")];

/// These leave a counter out when it is 0, which is just when it matters most.
const OMIT_ZERO_UP_TO_DATE: [&str; 2] = ["KThreesControlPlane", "RKE2ControlPlane"];
const OMIT_ZERO_AVAILABLE: [&str; 3] = ["KThreesControlPlane", "RKE2ControlPlane", "TalosControlPlane"];

#[derive(Serialize, Deserialize)]
pub struct View {
    pub plane: ControlPlane,
    pub template: Option<Reference>,
    /// It has no Nodes. If it has Machines all the same, as k0s does, they run no kubelet.
    pub is_nodeless: bool,
}

#[derive(Deserialize)]
struct RunningVersion {
    version: String,
}

pub fn read(kind: &Kind, object: &Object) -> Decoded<View> {
    let total = object.get("status.replicas")?;
    let zero_for = |kinds: &[&str]| total.and(kinds.contains(&&*kind.name).then_some(0));
    let conditions: [Conditions; 2] =
        [object.or_default("status.conditions")?, object.or_default("status.v1beta2.conditions")?];
    let rolling = ROLLING.iter().find(|(name, status)| conditions.iter().any(|list| list.is(name, status)));
    let versions: Vec<RunningVersion> = object.or_default("status.versions")?;
    // As k0s says it.
    let strategy = object.spec["updateStrategy"].as_str();
    let replicas = object.get("spec.replicas")?;
    let content =
        object.spec.as_object().into_iter().flatten().filter(|(field, _)| !NOT_CONTENT.contains(&field.as_str()));
    let plane = ControlPlane {
        digest: digest(&content.map(|(field, value)| (field.clone(), value.clone())).collect()),
        deleting: object.deleting_since().is_some(),
        shrunk_at: conditions[0].since("ScalingDown", "False"),
        kind: kind.to_string(),
        name: object.name().to_owned(),
        behind: object.is_behind()?.unwrap_or(false),
        replicas,
        deletes_first: object.first::<serde_json::Value>(&MAX_SURGE)?.is_some_and(|surge| surge == 0 || surge == "0")
            || (strategy == Some("RecreateDeleteFirst") && replicas >= Some(3)),
        updates_in_place: kind.name == "K0sControlPlane" && strategy.is_none_or(|strategy| strategy == "InPlace"),
        counters: Counters {
            total,
            up_to_date: object.first(&UP_TO_DATE)?.or(zero_for(&OMIT_ZERO_UP_TO_DATE)),
            available: object.first(&AVAILABLE)?.or(zero_for(&OMIT_ZERO_AVAILABLE)),
        },
        version: object.text("spec.version")?,
        running_versions: if versions.is_empty() {
            object.text("status.version")?.into_iter().collect()
        } else {
            versions.into_iter().map(|running| running.version).collect()
        },
        rolling: rolling.map(|(name, status)| format!("{name}={status}")),
        ..ControlPlane::default()
    };
    let is_nodeless = object.or_default("status.externalManagedControlPlane")?;
    Ok(View { plane, template: object.first(&TEMPLATE)?, is_nodeless })
}

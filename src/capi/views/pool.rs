//! A MachineDeployment.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use pacer_core::model::{Annotations, Pool};
use pacer_core::names;
use serde::{Deserialize, Serialize};

use crate::capi::kind::{TOPOLOGY_NAME_LABEL, TOPOLOGY_OWNED_LABEL};
use crate::capi::object::{Conditions, Decoded, Object, Undecodable, ours_in};

#[derive(Serialize, Deserialize)]
pub struct View {
    pub pool: Pool,
    /// The revision of the set that Cluster API last took for the new one.
    pub revision: Option<u64>,
    pub topology_name: Option<String>,
    /// Those of our annotations that its topology last gave it, which it also puts in its template.
    pub from_topology: Annotations,
}

pub fn read(object: &Object) -> Decoded<View> {
    let deleting = object.deleting_since().is_some();
    let replicas = if deleting { 0 } else { object.require("spec.replicas")? };
    let on_delete = object.text("spec.rollout.strategy.type")?.as_deref() == Some("OnDelete");
    let (max_surge, max_unavailable) = if on_delete { (0, 0) } else { limits(object, replicas)? };
    let conditions: Conditions = object.or_default("status.conditions")?;
    let pool = Pool {
        name: object.name().to_owned(),
        annotations: object.our_annotations(),
        replicas,
        max_surge,
        max_unavailable,
        on_delete,
        version: object.text("spec.template.spec.version")?,
        paused: object.or_default("spec.paused")?,
        frozen: deleting || object.is_paused_by_annotation(),
        behind: object.is_behind()?.unwrap_or(true),
        from_topology: object.label(TOPOLOGY_OWNED_LABEL).is_some(),
        shrunk_at: conditions.since("ScalingDown", "False"),
        held: conditions.ours(names::HELD_CONDITION),
        stalled: conditions.ours(names::STALLED_CONDITION),
        ..Pool::default()
    };
    let topology_name = object.label(TOPOLOGY_NAME_LABEL).map(str::to_owned);
    let from_topology = if pool.from_topology { ours_in(&object.spec["template"]) } else { Annotations::new() };
    Ok(View {
        pool,
        topology_name,
        from_topology,
        revision: object.annotation(names::REVISION).and_then(|text| text.parse().ok()),
    })
}

/// maxSurge rounds up and maxUnavailable down; if both come to 0, one Machine may be unavailable.
fn limits(object: &Object, replicas: u32) -> Decoded<(u32, u32)> {
    let surge =
        hundredths(object, "spec.rollout.strategy.rollingUpdate.maxSurge", replicas)?.unwrap_or(100).div_ceil(100);
    let unavailable =
        hundredths(object, "spec.rollout.strategy.rollingUpdate.maxUnavailable", replicas)?.unwrap_or(0) / 100;
    Ok((surge, unavailable.max((surge == 0).into()).min(replicas)))
}

fn hundredths(object: &Object, path: &str, replicas: u32) -> Decoded<Option<u32>> {
    let Some(limit) = object.get(path)? else { return Ok(None) };
    let scaled = match limit {
        IntOrString::Int(count) => u32::try_from(count).ok().map(|count| count.saturating_mul(100)),
        IntOrString::String(text) => text
            .strip_suffix('%')
            .and_then(|percent| percent.parse().ok())
            .map(|percent| replicas.saturating_mul(percent)),
    };
    scaled.map(Some).ok_or_else(|| Undecodable::at(path, "it is neither a count nor a percentage"))
}

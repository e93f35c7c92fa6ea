//! A MachineSet.

use pacer_core::failures::Failures;
use pacer_core::lineage::Lineage;
use pacer_core::marks::Marks;
use pacer_core::model::{DeletionOrder, MachineSet, Template};
use pacer_core::names;
use pacer_core::removed::Removed;
use serde::{Deserialize, Serialize};

use super::template::skipped_checks;
use crate::capi::kind::{Kind, POOL_LABEL, Reference};
use crate::capi::object::{Decoded, Object, Undecodable};
use crate::scope::WATCH_FILTER_LABEL;

const KUBEADM_TEMPLATE: Kind = Kind::of("bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate");

#[derive(Serialize, Deserialize)]
pub struct View {
    pub set: MachineSet,
    pub pool: Option<String>,
    pub watch_filter: Option<String>,
    pub infrastructure: Reference,
    pub bootstrap: Option<Reference>,
    /// Its status has `versions`, which Cluster API writes from v1.14 on, while the set has Machines.
    pub shows_v1_14: bool,
}

pub fn read(object: &Object) -> Decoded<View> {
    let bootstrap: Option<Reference> = object.get("spec.template.spec.bootstrap.configRef")?;
    let revision = object.annotation(names::REVISION).unwrap_or("0").parse();
    let set = MachineSet {
        name: object.name().to_owned(),
        revision: revision.map_err(|cause| Undecodable::at(names::REVISION, cause))?,
        replicas: if object.deleting_since().is_some() { 0 } else { object.require("spec.replicas")? },
        marks: Marks::read(|key| object.annotation(key)),
        removed: Removed::read(object.annotation(names::REMOVED)),
        failures: Failures::read(object.annotation(names::FAILURES)),
        lineage: Lineage::read(object.annotation(names::LINEAGE)),
        enabled: names::is_enabled(object.annotation(names::ENABLED)),
        paused: object.is_paused_by_annotation(),
        moves_machines: object.annotation(names::MOVE_MACHINES).is_some_and(|target| !target.is_empty()),
        moves_without_surge: moves_without_surge(object)?,
        deletion_order: match object.text("spec.deletion.order")?.as_deref() {
            Some("Newest") => DeletionOrder::Newest,
            Some("Oldest") => DeletionOrder::Oldest,
            _ => DeletionOrder::ByName,
        },
        template: Template {
            version: object.text("spec.template.spec.version")?,
            kubeadm: bootstrap.as_ref().is_some_and(|reference| reference.kind == KUBEADM_TEMPLATE),
            skipped_checks: skipped_checks(object),
            ..Template::default()
        },
        ..MachineSet::default()
    };
    Ok(View {
        set,
        pool: object.owner("MachineDeployment", POOL_LABEL),
        watch_filter: object.label(WATCH_FILTER_LABEL).map(str::to_owned),
        infrastructure: object.require("spec.template.spec.infrastructureRef")?,
        bootstrap,
        shows_v1_14: !object.status["versions"].is_null(),
    })
}

/// Up to v1.14 the annotation is a set's name. Later it is a JSON object, which can say more.
fn moves_without_surge(object: &Object) -> Decoded<bool> {
    let Some(json) = object.annotation(names::MOVE_MACHINES).filter(|value| value.starts_with('{')) else {
        return Ok(false);
    };
    let details: serde_json::Value =
        serde_json::from_str(json).map_err(|cause| Undecodable::at(names::MOVE_MACHINES, cause))?;
    Ok(details["affectsAvailability"] == false)
}

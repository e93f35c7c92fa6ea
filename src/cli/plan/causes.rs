//! Which edits replace Machines, by the rules of Cluster API and of KubeadmControlPlane.

use jiff::Timestamp;
use pacer_core::model::{Machine, MachineSet, Pool};
use pacer_core::{names, text};
use serde_json::json;

use super::objects::rolls_after;
use crate::capi::{Object, kind};
use crate::manifests::fields::{Difference, differences};
use crate::manifests::{Id, Objects};

/// All that upstream's `MachineTemplateUpToDate` compares.
const POOL_ROLLS_FOR: [&str; 4] = [
    "spec.template.spec.version",
    "spec.template.spec.bootstrap",
    "spec.template.spec.infrastructureRef",
    "spec.template.spec.failureDomain",
];

/// Any other field of a control plane is taken to roll it, which errs on the safe side for a
/// provider that we do not know.
const CONTROL_PLANE_KEEPS_FOR: [&str; 13] = [
    "spec.replicas",
    "spec.rollout",
    "spec.remediation",
    "spec.machineNaming",
    "spec.machineTemplate.metadata",
    "spec.machineTemplate.spec.deletion",
    "spec.machineTemplate.spec.readinessGates",
    "spec.machineTemplate.spec.taints",
    "spec.kubeadmConfigSpec.clusterConfiguration.controlPlaneEndpoint",
    "spec.kubeadmConfigSpec.clusterConfiguration.dns",
    "spec.kubeadmConfigSpec.initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
    "spec.kubeadmConfigSpec.joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
    "spec.kubeadmConfigSpec.joinConfiguration.discovery",
];

/// What the edits do to a control plane or a pool.
#[derive(Default)]
pub struct Change {
    /// The fields for which its Machines are replaced.
    pub causes: Vec<Difference>,
    pub in_place: Vec<Difference>,
}

/// The name of the set that is up to date, if any is, and why the Machines of the others are not.
pub fn of_pool(pool: &Pool, object: &Object, objects: &Objects, start: Timestamp) -> (Option<String>, Vec<Difference>) {
    let outdated = |set: &MachineSet| {
        let Some(set) = objects.get(&Id::new(&kind::SET, object.namespace(), &set.name)) else { return Vec::new() };
        let mut causes = differences("spec.template", &set.spec["template"], &object.spec["template"]);
        causes.retain(|difference| difference.is_within(&POOL_ROLLS_FOR));
        causes.extend(expiry(object, set.metadata.creation_timestamp.as_ref().map(|time| time.0), start));
        causes
    };
    let target = pool.sets.iter().filter(|set| outdated(set).is_empty()).max_by_key(|set| set.replicas);
    let mut causes = Vec::<Difference>::new();
    for cause in pool.sets.iter().rev().filter(|set| set.machines.iter().any(Machine::is_live)).flat_map(outdated) {
        if causes.iter().all(|known| known.field != cause.field) {
            causes.push(cause);
        }
    }
    (target.map(|set| set.name.clone()), causes)
}

/// The edits of a pool that replace no Machine.
pub fn in_place(before: &Object, after: &Object) -> Vec<Difference> {
    let mut changed = differences("spec", &before.spec, &after.spec);
    changed
        .retain(|difference| !difference.is_within(&POOL_ROLLS_FOR) && !difference.is_within(&["spec.rollout.after"]));
    let [old, new] = [before, after].map(|pool| json!(pool.our_annotations()));
    let settings = differences("", &old, &new).into_iter();
    changed.extend(settings.map(|setting| Difference { field: setting.field[1..].to_owned(), ..setting }));
    changed.retain(|difference| difference.field != names::APPROVED);
    changed
}

pub fn of_control_plane(before: &Object, after: &Object, machines: &[Machine], start: Timestamp) -> Change {
    let changed = differences("spec", &before.spec, &after.spec).into_iter();
    let changed = changed.filter(|difference| !difference.is_within(&["spec.rollout.after"]));
    let (in_place, mut causes): (Vec<_>, Vec<_>) = changed.partition(|field| field.is_within(&CONTROL_PLANE_KEEPS_FOR));
    if rolls_after(before) != rolls_after(after) || rolls_after(after).is_some_and(|after| after > Timestamp::now()) {
        causes.extend(expiry(after, machines.iter().map(|machine| machine.created).min(), start));
    }
    Change { causes, in_place }
}

fn expiry(object: &Object, created: Option<Timestamp>, start: Timestamp) -> Option<Difference> {
    let after =
        rolls_after(object).filter(|after| *after <= start && created.is_none_or(|created| created < *after))?;
    Some(Difference { field: "spec.rollout.after".to_owned(), from: None, to: Some(text::time(after)) })
}

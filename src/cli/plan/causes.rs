//! Which edits replace Machines, by the rules of Cluster API and of the control-plane providers.

use jiff::Timestamp;
use pacer_core::model::{ControlPlane, Machine, MachineSet, Pool};
use pacer_core::{names, text};
use serde_json::{Value, json};

use super::document::Fate;
use super::objects::rolls_after;
use crate::capi::{Object, kind};
use crate::manifests::fields::{Difference, differences, get};
use crate::manifests::{Id, KUBEADM, Objects};

/// All that upstream's `MachineTemplateUpToDate` compares.
const POOL_ROLLS_FOR: [&str; 4] = [
    "spec.template.spec.version",
    "spec.template.spec.bootstrap",
    "spec.template.spec.infrastructureRef",
    "spec.template.spec.failureDomain",
];

/// Any other field of a control plane is taken to roll it, which errs on the safe side for a
/// provider that we do not know.
const CONTROL_PLANE_KEEPS_FOR: [&str; 15] = [
    "spec.replicas",
    "spec.updateStrategy",
    "spec.kubeconfigSecretMetadata",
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

const INIT: &str = "spec.kubeadmConfigSpec.initConfiguration";
const JOIN: &str = "spec.kubeadmConfigSpec.joinConfiguration";

/// What the edits do to a control plane or a pool.
#[derive(Clone, Default)]
pub struct Change {
    pub fate: Fate,
    /// The fields for which its Machines are replaced.
    pub causes: Vec<Difference>,
    pub in_place: Vec<Difference>,
    /// Why the causes may not roll it after all.
    pub doubt: Option<String>,
    /// How many replicas it gains.
    pub growth: u32,
}

impl Change {
    /// With its fate and its growth. `before` is `None` for one that is added.
    pub fn of(before: Option<&Object>, after: &Object, is_removed: bool) -> Self {
        let replicas =
            |object: &Object| object.spec["replicas"].as_u64().and_then(|n| u32::try_from(n).ok()).unwrap_or(0);
        let fate = match before {
            None => Fate::Added,
            Some(_) if is_removed => Fate::Removed,
            Some(_) => Fate::Stays,
        };
        Self { fate, growth: replicas(after).saturating_sub(before.map_or(0, replicas)), ..Self::default() }
    }

    /// Adds the version that a topology will hand out, and says whether that is a new one.
    pub fn upgrade(&mut self, from: Option<&str>, to: Option<&str>) -> bool {
        let is_new = to.is_some() && to != from;
        if is_new {
            self.causes.extend(differences("spec.topology.version", &json!(from), &json!(to)));
            self.doubt = None;
        }
        is_new
    }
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
    changed.extend(settings.map(Difference::unrooted));
    changed.retain(|difference| difference.field != names::APPROVED);
    changed
}

pub fn of_control_plane(id: &Id, before: &Object, after: &Object, plane: &ControlPlane, start: Timestamp) -> Change {
    let mut changed = differences("spec", &before.spec, &after.spec);
    // Only kubeadm's types are known to tell a flag that is false from one that is not set.
    let is_false = |value: &Option<String>| value.as_deref() == Some("false");
    let is_flag =
        |field: &Difference| (is_false(&field.from) && field.removed) || (is_false(&field.to) && field.from.is_none());
    changed.retain(|field| !field.is_within(&["spec.rollout.after"]) && (id.kind == KUBEADM || !is_flag(field)));
    let (in_place, causes) = changed.into_iter().partition(|field| field.is_within(&CONTROL_PLANE_KEEPS_FOR));
    let mut change = Change { causes, in_place, ..Change::of(Some(before), after, false) };
    if rolls_after(before) != rolls_after(after) || rolls_after(after).is_some_and(|after| after > Timestamp::now()) {
        change.causes.extend(expiry(after, plane.machines.iter().map(|machine| machine.created).min(), start));
    }

    let only = |path| !change.causes.is_empty() && change.causes.iter().all(|cause| cause.is_within(&[path]));
    if (only("spec.version") && plane.updates_in_place) || (only(INIT) && inits_as_it_joins(&before.spec, &after.spec))
    {
        change.in_place.append(&mut change.causes);
    } else if only(INIT) {
        change.doubt = Some("only the Machine that founded the Cluster has this, and it may be gone".to_owned());
    } else if only(JOIN) && plane.machines.len() == 1 {
        change.doubt = Some("the Machine that founded the Cluster does not have this".to_owned());
    }
    change
}

/// The Machine that ran `kubeadm init` is up to date if that gave it all that joining now would.
fn inits_as_it_joins(before: &Value, after: &Value) -> bool {
    let (init, join) = (get(before, &INIT[5..]), get(after, &JOIN[5..]));
    let shared = ["nodeRegistration", "patches", "skipPhases", "timeouts"].map(|key| (key, key));
    let mut pairs = shared.into_iter().chain([("localAPIEndpoint", "controlPlane.localAPIEndpoint")]);
    pairs.all(|(ours, theirs)| differences(&format!("{INIT}.{ours}"), &init[ours], get(join, theirs)).is_empty())
}

fn expiry(object: &Object, created: Option<Timestamp>, start: Timestamp) -> Option<Difference> {
    let after =
        rolls_after(object).filter(|after| *after <= start && created.is_none_or(|created| created < *after))?;
    Some(Difference { field: "spec.rollout.after".to_owned(), from: None, to: Some(text::time(after)), removed: false })
}

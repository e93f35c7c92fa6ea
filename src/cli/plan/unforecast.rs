//! The edits that reach no lane. None is passed over in silence.

use std::collections::BTreeSet;

use pacer_core::version::Version;
use serde_json::Value;

use super::change::Changed;
use super::document::{Fate, Findings};
use crate::capi::{Object, kind};
use crate::manifests::class::{class_of, template_references};
use crate::manifests::fields::differences;
use crate::manifests::{MACHINE_POOL, is_control_plane, is_template};

pub fn tell(changed: &Changed, findings: &mut Findings) {
    let Changed { before, after, removed, .. } = changed;
    let clusters = || after.of_kind(&kind::CLUSTER);
    let planes: BTreeSet<_> = clusters().filter_map(|(id, cluster)| id.control_plane(cluster)).collect();
    let classes: BTreeSet<_> = clusters().filter_map(|(id, cluster)| class_of(id, cluster)).collect();
    let templates =
        after.of_kind(&kind::CLASS).flat_map(|(id, class)| template_references(class).filter_map(|r| id.follow(r)));
    let of_classes: BTreeSet<_> = templates.collect();
    let of_pools: BTreeSet<_> = after.iter().flat_map(|(id, object)| id.templates(object)).collect();
    let lacks_a_class = classes.iter().any(|class| !after.contains(class));

    for (id, object) in after.iter() {
        let edits = |pointer| {
            let old = before.get(id).map(|old| &old.spec);
            let [old, new] =
                [old.unwrap_or(&object.spec), &object.spec].map(|spec| spec.pointer(pointer).unwrap_or(&Value::Null));
            !differences("spec", old, new).is_empty()
        };
        let minor = |object: &Object| Some(Version::parse(object.spec["topology"]["version"].as_str()?)?.minor());
        let skips =
            before.get(id).and_then(minor).zip(minor(object)).is_some_and(|(from, to)| to.saturating_sub(from) > 1);
        if skips && class_of(id, object).is_none_or(|class| !after.contains(&class)) {
            findings.doubts.push(format!(
                "{id} skips a minor, which is refused unless its class lists kubernetesVersions. Add the class."
            ));
        }
        let is_touched = edits("") || changed.fate(id) != Fate::Stays;
        if (id.kind == MACHINE_POOL && is_touched) || edits("/topology/workers/machinePools") {
            let what = if id.kind == MACHINE_POOL { id.to_string() } else { format!("A MachinePool of {id}") };
            findings.notes.push(format!("{what} changes too, and is left out of the forecast."));
            findings.leaves_out_machines = true;
        } else if is_control_plane(&id.kind) && !planes.contains(id) && !removed.contains(id) {
            let list = if is_touched { &mut findings.doubts } else { &mut findings.notes };
            list.push(format!("No Cluster has {id}, so it is left out."));
        } else if !edits("") || of_classes.contains(id) {
        } else if id.kind == kind::CLASS && !classes.contains(id) {
            findings.doubts.push(format!("{id} changes, and no Cluster here has it. Add those that do, or give -A."));
        } else if is_template(&id.kind) && lacks_a_class && !of_pools.contains(id) {
            findings
                .doubts
                .push(format!("{id} changes, which rolls all that a ClusterClass makes from it. Add the class."));
        } else if is_template(&id.kind) || id.kind == kind::MACHINE {
            findings.notes.push(format!("{id} changes under the same name, which rolls nothing."));
        }
    }
}

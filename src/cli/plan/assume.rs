//! What files do not tell of a site is taken to be at rest, and a note says so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pacer_core::text::{plain, some_of};
use serde_json::json;

use super::objects::{assumed, at_rest, check_size, resting_set};
use super::topology;
use crate::capi::{Object, kind};
use crate::manifests::fields::take;
use crate::manifests::{
    CONTROL_PLANE_NAME_LABEL, Id, Manifest, Objects, Server, autoscaler_limits, class, is_control_plane, is_saved,
    is_template,
};

pub fn present(server: &mut Server, edits: &[&Manifest], notes: &mut Vec<String>) -> Result<()> {
    let objects = &mut server.objects;
    class::store_defaults(objects);
    notes.extend(clusters(objects, edits));
    notes.extend(topology::assume_members(objects));
    check_size(objects)?;
    for (_, plane) in objects.those_mut(|id, object| is_control_plane(&id.kind) && object.status.is_null()) {
        plane.status = at_rest(&plane.spec);
    }
    notes.extend(sets(objects));
    notes.extend(machines(objects));
    notes.extend(sizes(server));
    Ok(())
}

/// What the site still refers to in vain, once it has been changed.
pub fn references(before: &Objects, after: &mut Objects, notes: &mut Vec<String>) {
    notes.extend(control_planes(after));
    notes.extend(templates(before, after));
}

fn note(what: &str, about: impl IntoIterator<Item = impl AsRef<str>>, so: &str) -> Option<String> {
    let about = some_of(about.into_iter().map(|name| plain(name.as_ref())).collect::<BTreeSet<_>>());
    (!about.is_empty()).then(|| format!("The files have no {what} {about}, so {so}."))
}

/// In a namespace that has no Cluster, each that is named exists, and each control plane has one.
fn clusters(objects: &mut Objects, edits: &[&Manifest]) -> Option<String> {
    let edited: Objects = edits.iter().map(|edit| (edit.id(), edit.object.clone())).collect();
    let known = objects.of_kind(&kind::CLUSTER).chain(edited.of_kind(&kind::CLUSTER));
    let homes: BTreeSet<_> = known.map(|(id, _)| id.namespace.clone()).collect();
    let named = objects.iter().chain(edited.iter().filter(|(id, _)| !homes.contains(&id.namespace)));
    let named = named.filter_map(|(id, object)| id.cluster(object)).filter(|id| !objects.contains(id));
    let mut missing: BTreeMap<_, _> = named.map(|id| (id, json!({}))).collect();
    for plane in objects.ids().filter(|id| is_control_plane(&id.kind) && !homes.contains(&id.namespace)) {
        let headless = missing.iter().filter(|(id, spec)| id.namespace == plane.namespace && **spec == json!({}));
        let headless: Vec<_> = headless.map(|(id, _)| id.clone()).collect();
        let own = Id { kind: kind::CLUSTER, ..plane.clone() };
        let cluster = if let [only] = &headless[..] { only.clone() } else { own };
        missing.insert(cluster, json!({"controlPlaneRef": plane.reference()}));
    }
    objects.extend(missing.iter().map(|(id, spec)| (id.clone(), assumed(id, &[], spec.clone()))));
    note("Cluster", missing.keys().map(|id| &id.name), "it is taken to have no settings")
}

fn control_planes(objects: &mut Objects) -> Option<String> {
    let lacks_plane =
        |(id, cluster): &(&Id, &Object)| id.control_plane(cluster).is_some_and(|id| !objects.contains(&id));
    let headless: BTreeSet<_> = objects.of_kind(&kind::CLUSTER).filter(lacks_plane).map(|(id, _)| id.clone()).collect();
    for (_, cluster) in objects.those_mut(|id, _| headless.contains(id)) {
        take(&mut cluster.spec, "controlPlaneRef");
    }
    note("control plane of", headless.iter().map(|id| &id.name), "it is taken to be idle")
}

fn sizes(server: &Server) -> Option<String> {
    let is_autoscaled = |(id, pool): &(&Id, &Object)| {
        let has_size = is_saved(pool) || server.applied(id).is_some_and(|given| !given["spec"]["replicas"].is_null());
        !has_size && autoscaler_limits(pool).is_some()
    };
    let autoscaled = server.objects.of_kind(&kind::POOL).filter(is_autoscaled).map(|(id, _)| &id.name);
    note("replicas for", autoscaled, "it is taken to be at the autoscaler's minimum, and may be larger")
}

fn sets(objects: &mut Objects) -> Option<String> {
    let owner = |(id, set): (&Id, &Object)| {
        Some(Id::new(&kind::POOL, &id.namespace, &set.owner("MachineDeployment", kind::POOL_LABEL)?))
    };
    let owners: BTreeSet<_> = objects.of_kind(&kind::SET).filter_map(owner).collect();
    let bare: Vec<_> = objects.of_kind(&kind::POOL).filter(|(id, _)| !owners.contains(id)).collect();
    let note = note("MachineSet of", bare.iter().map(|(id, _)| &id.name), "no rollout is taken to be under way");
    let sets: Vec<_> = bare.into_iter().map(|(_, pool)| resting_set(pool)).collect();
    objects.extend(sets);
    note
}

fn machines(objects: &mut Objects) -> Option<String> {
    // Each owner, as its namespace, Cluster and set; a control plane has no set.
    let mut bare = BTreeMap::new();
    let cluster_of = |object: &Object| object.spec["clusterName"].as_str().unwrap_or_default().to_owned();
    for (id, set) in objects.of_kind(&kind::SET).filter(|(_, set)| set.spec["replicas"] != 0) {
        let pool = set.owner("MachineDeployment", kind::POOL_LABEL).unwrap_or_else(|| id.name.clone());
        bare.insert(
            (id.namespace.clone(), cluster_of(set), Some(id.name.clone())),
            (pool, set.spec["replicas"].as_u64()),
        );
    }
    for (id, cluster) in objects.of_kind(&kind::CLUSTER) {
        let plane = id.control_plane(cluster).and_then(|plane| objects.get(&plane));
        // A hosted control plane has replicas too, but no machine template.
        let has_machines = |plane: &&Object| id.templates(plane).next().is_some();
        if let Some(plane) = plane.filter(has_machines) {
            let replicas = plane.spec["replicas"].as_u64();
            bare.insert((id.namespace.clone(), id.name.clone(), None), (plane.name().to_owned(), replicas));
        }
    }
    for (id, machine) in objects.of_kind(&kind::MACHINE) {
        let set = machine.owner("MachineSet", kind::SET_LABEL);
        if set.is_some() || machine.label(kind::CONTROL_PLANE_LABEL).is_some() {
            bare.remove(&(id.namespace.clone(), cluster_of(machine), set));
        }
    }
    for ((namespace, cluster, set), (owner, replicas)) in &bare {
        for number in 1..=replicas.unwrap_or(1) {
            let id = Id::new(&kind::MACHINE, namespace, &format!("{}-{number}", set.as_ref().unwrap_or(owner)));
            let labels = match set {
                Some(set) => [(kind::SET_LABEL, &**set), (kind::POOL_LABEL, owner)],
                None => [(kind::CONTROL_PLANE_LABEL, ""), (CONTROL_PLANE_NAME_LABEL, owner)],
            };
            objects.insert(id.clone(), assumed(&id, &labels, json!({"clusterName": cluster})));
        }
    }
    let mut silent: BTreeSet<_> = bare.into_values().map(|(owner, _)| owner).collect();
    for (id, machine) in objects.those_mut(|id, object| id.kind == kind::MACHINE && object.status.is_null()) {
        silent.extend(machine.label(kind::POOL_LABEL).map(str::to_owned));
        machine.status = json!({"nodeRef": {"name": id.name}, "conditions": [{"type": "Available", "status": "True"}]});
    }
    note("Machine status for", silent, "every Machine is taken to be Available")
}

/// An edit that names a template which the files lack, though they have others of its kind, is a slip.
fn templates(before: &Objects, after: &mut Objects) -> Option<String> {
    let in_use = |objects: &Objects| -> BTreeSet<_> {
        objects.iter().filter(|(id, _)| !is_template(&id.kind)).flat_map(|(id, object)| id.templates(object)).collect()
    };
    let known: BTreeSet<_> = before.ids().map(|id| &id.kind).collect();
    let needed = in_use(after).into_iter().filter(|id| !known.contains(&id.kind)).chain(in_use(before));
    let missing: BTreeSet<_> = needed.filter(|id| !after.contains(id)).collect();
    after.extend(missing.iter().map(|id| (id.clone(), assumed(id, &[], json!({})))));
    let names: BTreeSet<_> = missing.iter().map(|id| &id.name).collect();
    note("template", names, "each is taken to exist, and to fit any host")
}

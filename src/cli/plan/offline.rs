//! The present, from files alone. What they do not tell is taken to be at rest, and the plan says so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pacer_core::model::{Claim, Cluster, HostPhase, Machine, Site};
use pacer_core::text::{plain, some_of};
use serde_json::json;

use super::objects::{assumed, at_rest, check_size, rolls_after, set_for, templates_of};
use super::{Present, topology};
use crate::capi::{Object, kind};
use crate::manifests::fields::take;
use crate::manifests::{Id, Manifest, Objects, is_control_plane, is_template, of_kind, overlay};

/// Takes from the manifests those that tell the present, and leaves the edits. An object's saved
/// copy is its present; failing that, its first.
pub fn read(manifests: &mut Vec<Manifest>, namespace: Option<String>) -> Result<Present> {
    let named: BTreeSet<_> = manifests.iter().filter_map(|m| m.object.metadata.namespace.clone()).collect();
    let default = namespace.as_ref().or(named.first().filter(|_| named.len() == 1)).map_or("default", String::as_str);
    for manifest in &mut *manifests {
        manifest.object.metadata.namespace.get_or_insert_with(|| default.to_owned());
    }
    manifests.sort_by_key(|manifest| !manifest.is_saved());
    let has_saved_pools = manifests.iter().any(|manifest| manifest.kind == kind::POOL && manifest.is_saved());

    let mut objects = Objects::new();
    for manifest in std::mem::take(manifests) {
        let is_new_pool = has_saved_pools && manifest.kind == kind::POOL && !manifest.is_saved();
        let is_edited_class = manifest.kind == kind::CLASS && !manifest.is_saved();
        if is_new_pool || is_edited_class || objects.contains_key(&manifest.id()) {
            manifests.push(manifest);
        } else if manifest.kind != kind::CLASS {
            overlay(&mut objects, &manifest)?;
        }
    }
    let mut notes = assume_clusters(&mut objects);
    notes.extend(topology::assume_members(&mut objects));
    check_size(&objects)?;
    notes.extend(assume_sets(&mut objects));
    notes.extend(assume_machines(&mut objects));
    notes.extend(assume_templates(&mut objects, manifests));
    let place = namespace.as_ref().map_or("the files".to_owned(), |namespace| format!("namespace {namespace}"));
    Ok(Present { objects, store: None, namespaces: namespace.into_iter().collect(), place, notes })
}

fn note(what: &str, about: impl IntoIterator<Item = impl AsRef<str>>, so: &str) -> Option<String> {
    let about = some_of(about.into_iter().map(|name| plain(name.as_ref())));
    (!about.is_empty()).then(|| format!("The files have no {what} {about}, so {so}."))
}

fn assume_clusters(objects: &mut Objects) -> Vec<String> {
    let named = of_kind(objects, &kind::POOL)
        .filter_map(|(id, pool)| Some(Id::new(&kind::CLUSTER, &id.namespace, pool.spec["clusterName"].as_str()?)));
    let missing: BTreeSet<_> = named.filter(|id| !objects.contains_key(id)).collect();
    objects.extend(missing.iter().map(|id| (id.clone(), assumed(id, &[], json!({})))));

    let planes: BTreeSet<_> = objects.keys().filter(|id| is_control_plane(&id.kind)).cloned().collect();
    let mut headless = Vec::new();
    for (id, object) in objects.iter_mut() {
        if id.kind == kind::CLUSTER
            && id.follow(&object.spec["controlPlaneRef"]).is_some_and(|id| !planes.contains(&id))
        {
            take(&mut object.spec, "controlPlaneRef");
            headless.extend(object.spec["topology"].is_null().then(|| id.name.clone()));
        } else if planes.contains(id) && object.status.is_null() {
            object.status = at_rest(&object.spec);
        }
    }
    let missing = note("Cluster", missing.iter().map(|id| &id.name), "it has no settings and no control plane");
    missing.into_iter().chain(note("control plane of", headless, "it is taken to be idle")).collect()
}

fn assume_sets(objects: &mut Objects) -> Option<String> {
    let owner = |(id, set): (&Id, &Object)| {
        Some(Id::new(&kind::POOL, &id.namespace, &set.owner("MachineDeployment", kind::POOL_LABEL)?))
    };
    let owners: BTreeSet<_> = of_kind(objects, &kind::SET).filter_map(owner).collect();
    let bare: Vec<_> = of_kind(objects, &kind::POOL).filter(|(id, _)| !owners.contains(id)).collect();
    let note = note("MachineSet of", bare.iter().map(|(id, _)| &id.name), "no rollout is taken to be under way");
    let sets: Vec<_> = bare
        .into_iter()
        .map(|(id, pool)| {
            let revision = pool.annotation(pacer_core::names::REVISION).and_then(|text| text.parse().ok()).unwrap_or(1);
            let mut set = set_for(pool, &format!("{}-r{revision}", id.name), revision);
            set.spec["replicas"] = pool.spec["replicas"].clone();
            let met = rolls_after(pool).filter(|after| *after <= jiff::Timestamp::now());
            set.metadata.creation_timestamp = met.map(Into::into);
            (Id::of(&kind::SET, &set), set)
        })
        .collect();
    objects.extend(sets);
    note
}

fn assume_machines(objects: &mut Objects) -> Option<String> {
    // Each owner, as its namespace, Cluster and set; a control plane has no set.
    let mut bare = BTreeMap::new();
    let cluster_of = |object: &Object| object.spec["clusterName"].as_str().unwrap_or_default().to_owned();
    for (id, set) in of_kind(objects, &kind::SET).filter(|(_, set)| set.spec["replicas"] != 0) {
        let pool = set.owner("MachineDeployment", kind::POOL_LABEL).unwrap_or_else(|| id.name.clone());
        bare.insert(
            (id.namespace.clone(), cluster_of(set), Some(id.name.clone())),
            (pool, set.spec["replicas"].as_u64()),
        );
    }
    for (id, cluster) in of_kind(objects, &kind::CLUSTER) {
        let plane = id.follow(&cluster.spec["controlPlaneRef"]).and_then(|plane| objects.get(&plane));
        // A hosted control plane has replicas too, but no machine template.
        let has_machines = |plane: &&Object| templates_of(id, plane).next().is_some();
        if let Some(plane) = plane.filter(has_machines) {
            let replicas = plane.spec["replicas"].as_u64();
            bare.insert((id.namespace.clone(), id.name.clone(), None), (plane.name().to_owned(), replicas));
        }
    }
    for (id, machine) in of_kind(objects, &kind::MACHINE) {
        let set = machine.owner("MachineSet", kind::SET_LABEL);
        bare.remove(&(id.namespace.clone(), cluster_of(machine), set));
    }
    for ((namespace, cluster, set), (owner, replicas)) in &bare {
        for number in 1..=replicas.unwrap_or(1) {
            let id = Id::new(&kind::MACHINE, namespace, &format!("{}-{number}", set.as_ref().unwrap_or(owner)));
            let label = set.as_ref().map_or((kind::CONTROL_PLANE_LABEL, ""), |set| (kind::SET_LABEL, set));
            objects.insert(id.clone(), assumed(&id, &[label], json!({"clusterName": cluster})));
        }
    }
    let mut silent: BTreeSet<_> = bare.into_values().map(|(owner, _)| owner).collect();
    for (id, machine) in objects.iter_mut().filter(|(id, object)| id.kind == kind::MACHINE && object.status.is_null()) {
        silent.extend(machine.label(kind::POOL_LABEL).map(str::to_owned));
        machine.status = json!({"nodeRef": {"name": id.name}, "conditions": [{"type": "Available", "status": "True"}]});
    }
    note("Machine status for", silent, "every Machine is taken to be Available")
}

/// An edit that names a template which the files lack, though they have others of its kind, is a slip.
fn assume_templates(objects: &mut Objects, edits: &[Manifest]) -> Option<String> {
    let known: BTreeSet<_> = objects.keys().filter(|id| is_template(&id.kind)).map(|id| &id.kind).collect();
    let in_use =
        objects.iter().filter(|(id, _)| !is_template(&id.kind)).flat_map(|(id, object)| templates_of(id, object));
    let edited = edits.iter().flat_map(|edit| {
        let mut object = objects.get(&edit.id()).cloned().unwrap_or_default();
        json_patch::merge(&mut object.spec, &edit.object.spec);
        templates_of(&edit.id(), &object)
    });
    let needed = in_use.chain(edited.filter(|id| !known.contains(&id.kind)));
    let missing: BTreeSet<_> = needed.filter(|id| !objects.contains_key(id)).collect();
    objects.extend(missing.iter().map(|id| (id.clone(), assumed(id, &[], json!({})))));
    let names: BTreeSet<_> = missing.iter().map(|id| &id.name).collect();
    note("template", names, "each is taken to exist, and to fit any host")
}

/// Seats each Machine that is up on a host, where the files have hosts but do not say who holds them.
pub fn assume_hosts(site: &mut Site) -> Option<String> {
    let Site { clusters, hosts, .. } = site;
    let mut taken: BTreeSet<_> = clusters.iter().flat_map(Cluster::machines).filter_map(|m| m.host).collect();
    let mut groups: Vec<(&Claim, &mut Vec<Machine>)> = Vec::new();
    for cluster in clusters {
        let plane = cluster.control_plane.iter_mut().map(|plane| (&plane.claim, &mut plane.machines));
        let sets = cluster.pools.iter_mut().flat_map(|pool| &mut pool.sets);
        let all = plane.chain(sets.map(|set| (&set.template.claim, &mut set.machines)));
        groups.extend(all.filter_map(|(claim, machines)| Some((claim.as_ref()?, machines))));
    }
    // The choosy go first.
    groups.sort_by_key(|(claim, _)| claim.selector.matches_everything());
    let (tells_use, mut seated) = (hosts.iter().any(|host| host.in_use), false);
    for (claim, machines) in groups {
        let fits = |&index: &usize| {
            let host = &hosts[index];
            host.in_use == tells_use
                && claim.sees(host)
                && claim.selector.matches(&host.labels)
                && !taken.contains(&index)
        };
        let seats: Vec<_> = (0..hosts.len()).filter(fits).collect();
        for (machine, seat) in machines.iter_mut().filter(|m| m.provisioned && m.host.is_none()).zip(seats) {
            (machine.host, hosts[seat].in_use, hosts[seat].phase) = (Some(seat), true, HostPhase::Provisioned);
            seated |= taken.insert(seat);
        }
    }
    seated.then(|| "The files do not say which Machine has which host, so each is given one that fits.".to_owned())
}

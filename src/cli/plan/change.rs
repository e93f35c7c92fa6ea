//! The objects before and after a change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use pacer_core::names;
use pacer_core::text::{plain, some_of};

use super::document::{Fate, Findings, OtherObject, namespace};
use super::objects::{at_rest, check_size, is_assumed};
use super::prune::{Prune, Reading};
use super::topology::{self, Patched};
use super::{Present, assume, problems, standalone, unforecast};
use crate::capi::{Object, kind};
use crate::manifests::fields::take;
use crate::manifests::{Id, Input, Objects, Shape};
use crate::manifests::{is_control_plane, is_generated};

pub struct Changed {
    pub before: Objects,
    /// It still has what is removed, so that the Machines of that can be forecast to go.
    pub after: Objects,
    pub removed: BTreeSet<Id>,
    /// What a ClusterClass changes in the templates of each pool and control plane.
    pub patched: BTreeMap<Id, Patched>,
}

impl Changed {
    pub fn of(present: &Present, inputs: &[Input], prune: Option<Prune>, findings: &mut Findings) -> Result<Self> {
        let mut changed = apply(present, inputs, prune, findings)?;
        topology::pass_on(&mut changed);
        changed.remove_dependents();
        problems::of_objects(&changed, findings);
        unforecast::tell(&changed, findings);
        standalone::as_pools(&mut changed);
        if present.store.is_none() {
            assume::references(&changed.before, &mut changed.after, &mut findings.notes);
        }
        let Self { before, after, removed, .. } = &mut changed;
        after.those_mut(|id, _| removed.contains(id)).for_each(|(id, object)| retire(id, object));
        let is_new_plane = |id: &Id| is_control_plane(&id.kind) && !before.contains(id) && !removed.contains(id);
        for (_, plane) in after.those_mut(|id, object| is_new_plane(id) && object.status.is_null()) {
            plane.status = at_rest(&plane.spec);
        }
        check_size(&changed.after)?;
        Ok(changed)
    }

    pub fn fate(&self, id: &Id) -> Fate {
        match (self.before.contains(id), self.removed.contains(id)) {
            (false, _) => Fate::Added,
            (true, true) => Fate::Removed,
            (true, false) => Fate::Stays,
        }
    }

    /// The objects that there are afterwards.
    pub fn remaining(&self) -> impl Iterator<Item = (&Id, &Object)> {
        self.after.iter().filter(|(id, _)| !self.removed.contains(id))
    }

    /// Those that come or go and have no lane, by their fate.
    pub fn other_objects(&self) -> Vec<OtherObject> {
        let has_lane =
            |id: &Id| [kind::POOL, kind::SET, kind::MACHINE].contains(&id.kind) || is_control_plane(&id.kind);
        let others = self.after.iter().filter(|(id, object)| !has_lane(id) && !is_assumed(object));
        let describe = |id: &Id| OtherObject {
            kind: id.kind.to_string(),
            namespace: namespace(&id.namespace),
            name: plain(&id.name),
            fate: self.fate(id),
        };
        let mut others: Vec<_> = others.map(|(id, _)| describe(id)).filter(|other| other.fate != Fate::Stays).collect();
        others.sort_by_key(|other| other.fate);
        others
    }

    /// All of a Cluster goes with it.
    fn remove_dependents(&mut self) {
        for (id, object) in self.after.iter() {
            let is_owned = id.kind != kind::POOL && is_generated(&id.kind, object);
            if !is_owned && id.cluster(object).is_some_and(|cluster| self.removed.contains(&cluster)) {
                self.removed.insert(id.clone());
            } else if self.removed.contains(id) {
                // Unless a renamed Cluster takes it over.
                let plane = id.control_plane(object);
                let users = self.after.of_kind(&kind::CLUSTER).filter(|(id, user)| id.control_plane(user) == plane);
                let is_used = users.into_iter().any(|(id, _)| !self.removed.contains(id));
                self.removed.extend(plane.filter(|_| !is_used));
            }
        }
    }
}

fn apply(present: &Present, inputs: &[Input], prune: Option<Prune>, findings: &mut Findings) -> Result<Changed> {
    let manifests = inputs.iter().flat_map(|input| &input.manifests);
    let manifests: Vec<_> = manifests.filter(|manifest| !is_generated(&manifest.kind, &manifest.object)).collect();
    let (reading, mut server) = (Reading::of(present, inputs, &manifests, prune), present.server.clone());
    for input in inputs {
        input.check_one_copy(|manifest| server.shape(manifest) != Shape::Whole)?;
        findings.doubts.extend(input.passed_over.iter().map(|file| format!("{file} is not read. Give -R.")));
    }
    for manifest in &manifests {
        let shape = server.shape(manifest);
        let kept = server.apply(manifest, reading.left_out(shape))?;
        if !kept.is_empty() && reading.guesses(shape) {
            let (id, kept) = (manifest.id(), some_of(kept));
            let how = "Give --prune=fields if your tool removes that, or --prune=none if it stays";
            findings.doubts.push(format!("{id} is taken to keep {kept}, which its manifest leaves out. {how}."));
        }
    }
    let removed = reading.removed(present, &manifests, findings);
    Ok(Changed { before: present.server.objects.clone(), after: server.objects, removed, patched: BTreeMap::new() })
}

/// Makes of a removed object one whose Machines all go, past every setting.
fn retire(id: &Id, object: &mut Object) {
    if id.kind == kind::POOL || id.kind == kind::CLUSTER || is_control_plane(&id.kind) {
        object.metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| !names::is_ours(key)));
        for path in ["topology", "rollout"] {
            take(&mut object.spec, path);
        }
        if let Some(replicas) = object.spec.get_mut("replicas") {
            *replicas = 0.into();
        }
    } else {
        object.metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
    }
}

//! Brings a Cluster's control plane and pools in line with its topology and its ClusterClass.
//!
//! Only what differs between the class's work before and after is carried over. So what we cannot work
//! out of a class, such as an extension's patches, never passes for a change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::causes::Change;
use super::change::Changed;
use super::objects::{assumed, assumed_pool};
use crate::capi::{Object, kind};
use crate::manifests::class::{Member, Template, Topology};
use crate::manifests::fields::{Difference, carry_over, differences, get, set};
use crate::manifests::{CONTROL_PLANE_TEMPLATE, Id, Objects, body, default_replicas, set_body};

const POOL_TEMPLATE: &str = "template.spec.infrastructureRef";
const DEFERRING: [&str; 2] = [crate::capi::DEFER, crate::capi::HOLD_SEQUENCE];

/// How the templates of a pool or a control plane change. Cluster API then makes new ones, which rolls it.
#[derive(Default)]
pub struct Patched {
    causes: Vec<Difference>,
    /// Changes to what we could not work out, and why we could not.
    suspects: Vec<Difference>,
    why: Vec<String>,
    /// We could work out more of it on one side, so that any difference may be of our making.
    is_lopsided: bool,
}

/// What one topology writes.
#[derive(Default)]
struct Writes {
    objects: BTreeMap<Id, Object>,
    removed: BTreeSet<Id>,
    patched: BTreeMap<Id, Patched>,
}

pub fn pass_on(changed: &mut Changed) {
    let Writes { objects, removed, patched } = Writes::of(&changed.before, &changed.after, &changed.removed);
    changed.after.extend(objects);
    changed.removed.extend(removed);
    changed.patched = patched;
}

/// Gives each Cluster the pools and the control plane that its topology asks for and the files lack.
pub fn assume_members(objects: &mut Objects) -> Vec<String> {
    let written = Writes::of(objects, objects, &BTreeSet::new()).objects;
    objects.extend(written);
    let topologies = objects.of_kind(&kind::CLUSTER).filter_map(|(id, _)| Topology::of(id, objects));
    let classless = topologies.filter(|topology| topology.class.is_none());
    let note = "so the strategies, settings and hosts that it gives are not known";
    classless.map(|topology| format!("The files have no ClusterClass for {}, {note}.", topology.id)).collect()
}

impl Writes {
    fn of(before: &Objects, after: &Objects, removed: &BTreeSet<Id>) -> Self {
        let mut pools = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (id, pool) in after.of_kind(&kind::POOL) {
            if let Some((cluster, name)) = id.cluster(pool).zip(pool.label(kind::TOPOLOGY_NAME_LABEL)) {
                pools.entry(cluster).or_default().insert(name, (id, pool));
            }
        }
        let mut writes = Self::default();
        let clusters = after.of_kind(&kind::CLUSTER).filter(|(id, _)| !removed.contains(id));
        for new in clusters.filter_map(|(id, _)| Topology::of(id, after)) {
            let (old, mut pools) = (Topology::of(new.id, before), pools.remove(new.id).unwrap_or_default());
            writes.control_plane(old.as_ref(), &new, after);
            let mut is_held = false;
            for worker in new.workers() {
                let name = worker["name"].as_str().unwrap_or_default();
                let [defers, holds] = DEFERRING.map(|key| !worker["metadata"]["annotations"][key].is_null());
                is_held |= holds;
                match pools.remove(name) {
                    None => writes.add_pool(&new, worker, name),
                    // A pool that waits for its version gets nothing else either, so as not to roll twice.
                    Some((_, pool))
                        if (defers || is_held) && get(&pool.spec, "template.spec.version") != new.field("version") => {}
                    Some((id, pool)) => {
                        let was =
                            old.as_ref().and_then(|old| Some((old, old.workers().iter().find(|w| w["name"] == name)?)));
                        let was = was.map(|(old, worker)| old.pool(worker, &id.name));
                        writes.update(id, pool, was.as_ref(), &new.pool(worker, &id.name), POOL_TEMPLATE);
                    }
                }
            }
            writes.removed.extend(pools.into_values().map(|(id, _)| id.clone()));
        }
        writes
    }

    fn control_plane(&mut self, old: Option<&Topology>, new: &Topology, objects: &Objects) {
        let known = new.id.control_plane(new.cluster);
        let name = known.as_ref().map_or(format!("{}-control-plane", new.id.name), |id| id.name.clone());
        let member = new.control_plane(&name);
        let id = known.unwrap_or_else(|| Id::new(&member.kind, &new.id.namespace, &name));
        if let Some(plane) = objects.get(&id) {
            let was = old.map(|old| old.control_plane(&name));
            return self.update(&id, plane, was.as_ref(), &member, CONTROL_PLANE_TEMPLATE);
        }
        let mut plane = assumed(&id, &[(kind::TOPOLOGY_OWNED_LABEL, "")], json!({"version": new.field("version")}));
        if let Some(template) = &member.infrastructure {
            set(&mut plane.spec, CONTROL_PLANE_TEMPLATE, self.add_template(&id, "", template).reference());
        }
        let mut cluster = new.cluster.clone();
        cluster.spec["controlPlaneRef"] = id.reference();
        self.objects.insert(new.id.clone(), cluster);
        self.write(&id, plane, None, &member);
    }

    fn add_pool(&mut self, topology: &Topology, worker: &Value, name: &str) {
        let id = Id::new(&kind::POOL, &topology.id.namespace, &format!("{}-{name}", topology.id.name));
        let member = topology.pool(worker, &id.name);
        let Some(template) = &member.infrastructure else { return };
        let labels = [(kind::TOPOLOGY_NAME_LABEL, name), (kind::TOPOLOGY_OWNED_LABEL, "")];
        let mut pool = assumed_pool(&id, &labels, &topology.id.name, &self.add_template(&id, "", template));
        set(&mut pool.spec, "template.spec.version", topology.field("version").clone());
        if let Some(template) = &member.bootstrap {
            set(&mut pool.spec, "template.spec.bootstrap.configRef", self.add_template(&id, "", template).reference());
        }
        self.write(&id, pool, None, &member);
    }

    fn update(&mut self, id: &Id, object: &Object, old: Option<&Member>, new: &Member, template_path: &str) {
        let Some(old) = old else { return };
        let (patched, mut object) = (Patched::between(old, new), object.clone());
        // Another template, since it may take other hosts.
        let template = new.infrastructure.as_ref();
        if let Some(template) = template.filter(|_| !changes(old.infrastructure.as_ref(), template).is_empty()) {
            set(&mut object.spec, template_path, self.add_template(id, " next", template).reference());
        }
        self.write(id, object, Some(old), new);
        self.patched.insert(id.clone(), patched);
    }

    fn write(&mut self, id: &Id, mut object: Object, old: Option<&Member>, new: &Member) {
        let written = |member: &Member| json!({"metadata": {"annotations": member.annotations}, "spec": member.spec});
        let (before, mut fields) = (object.clone(), body(&object));
        carry_over(&mut fields, &old.map(written).unwrap_or_default(), &written(new));
        set_body(&mut object, fields);
        default_replicas(&id.kind, &mut object, Some(&before));
        self.objects.insert(id.clone(), object);
    }

    fn add_template(&mut self, user: &Id, suffix: &str, template: &Template) -> Id {
        let id = Id::new(&template.kind, &user.namespace, &format!("{} {}{suffix}", user.kind, user.name));
        self.objects.insert(id.clone(), assumed(&id, &[], template.spec.clone()));
        id
    }
}

impl Patched {
    fn between(old: &Member, new: &Member) -> Self {
        let mut causes = changes(old.infrastructure.as_ref(), new.infrastructure.as_ref());
        causes.extend(changes(old.bootstrap.as_ref(), new.bootstrap.as_ref()));
        let mut patched = Self { causes, is_lopsided: !old.unknowns.keys().eq(new.unknowns.keys()), ..Self::default() };
        for why in old.unknowns.keys().chain(new.unknowns.keys()).collect::<BTreeSet<_>>() {
            let [from, to] = [old, new].map(|member| json!(member.unknowns.get(why)));
            let found = differences("", &from, &to);
            patched.why.extend((!found.is_empty()).then(|| why.clone()));
            patched.suspects.extend(found.into_iter().map(Difference::unrooted));
        }
        patched
    }

    pub fn is_empty(&self) -> bool {
        self.causes.is_empty() && self.suspects.is_empty()
    }

    /// Puts what changes in the templates in the place of their made-up names.
    pub fn add_to(&self, change: &mut Change) {
        if self.is_empty() {
            return;
        }
        change.causes.retain(|cause| !cause.field.contains(".infrastructureRef."));
        change.causes.extend(self.causes.iter().cloned());
        if !self.suspects.is_empty() && (change.causes.is_empty() || self.is_lopsided) {
            change.doubt = Some(self.why.join("; "));
        }
        if change.causes.is_empty() {
            change.causes.clone_from(&self.suspects);
        }
    }
}

/// Each field under the kind of its template.
fn changes(old: Option<&Template>, new: Option<&Template>) -> Vec<Difference> {
    let Some((old, new)) = old.zip(new) else { return Vec::new() };
    let mut found = differences("template.kind", &json!(old.kind.name), &json!(new.kind.name));
    found.extend(differences(&format!("{}.spec", new.kind), &old.spec, &new.spec));
    found
}

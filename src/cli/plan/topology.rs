//! What ClusterClass makes of a Cluster's topology. Its patches are not run, so a variable that
//! changes is taken to roll all that it could.

use serde_json::{Value, json};

use super::objects::{assumed, at_rest};
use crate::capi::{Kind, Object, kind};
use crate::manifests::fields::{Difference, differences, get, items, set};
use crate::manifests::{Id, Objects, of_kind};

const CLASS_PLANE: Kind = Kind::of("controlplane.cluster.x-k8s.io", "ControlPlane");
/// Stands for the template that a class would make for a new pool.
pub const CLASS_TEMPLATE: Kind = Kind::of("infrastructure.cluster.x-k8s.io", "MachineTemplate");

pub struct Topology<'a> {
    id: &'a Id,
    cluster: &'a Object,
}

impl<'a> Topology<'a> {
    pub fn of(id: &'a Id, cluster: &'a Object) -> Option<Self> {
        cluster.spec["topology"].is_object().then_some(Self { id, cluster })
    }

    fn field(&self, path: &str) -> &'a Value {
        get(&self.cluster.spec["topology"], path)
    }

    fn workers(&self) -> &'a [Value] {
        items(self.field("workers.machineDeployments"))
    }

    fn worker_of(&self, pool: &Object) -> Option<&'a Value> {
        let is_ours = pool.namespace() == self.id.namespace && pool.spec["clusterName"] == self.id.name;
        self.workers().iter().find(|worker| is_ours && worker["name"].as_str() == pool.label(kind::TOPOLOGY_NAME_LABEL))
    }

    /// Each worker entry, with its pool if that exists.
    fn pools(&self, objects: &Objects) -> Vec<(&'a Value, Option<Id>)> {
        let pool = |worker| of_kind(objects, &kind::POOL).find(|(_, pool)| self.worker_of(pool) == Some(worker));
        self.workers().iter().map(|worker| (worker, pool(worker).map(|(id, _)| id.clone()))).collect()
    }

    /// The edits that go through the class's patches: those for a pool, or else for the control plane.
    pub fn patched_since(&self, before: &Self, pool: Option<&Object>) -> Vec<Difference> {
        let class = "spec.topology.classRef.name";
        let mut found = differences(class, before.field("classRef.name"), self.field("classRef.name"));
        found.extend(variables("spec.topology.variables", before.field("variables"), self.field("variables")));
        let (path, from, to) = match pool.map(|pool| before.worker_of(pool).zip(self.worker_of(pool))) {
            Some(Some((from, to))) => ("spec.topology.workers.machineDeployments", from, to),
            Some(None) => return Vec::new(),
            None => ("spec.topology.controlPlane", before.field("controlPlane"), self.field("controlPlane")),
        };
        found.extend(differences(&format!("{path}.class"), &from["class"], &to["class"]));
        let overrides = "variables.overrides";
        found.extend(variables(&format!("{path}.{overrides}"), get(from, overrides), get(to, overrides)));
        found
    }

    /// Writes to the control plane and the pools what the topology passes on as it is.
    pub fn pass_on(&self, objects: &mut Objects) {
        let plane = self.id.follow(&self.cluster.spec["controlPlaneRef"]);
        if let Some(plane) = plane.and_then(|id| objects.get_mut(&id)) {
            copy(self.field("controlPlane"), plane, &[("replicas", "replicas"), ("rollout", "rollout")]);
        }
        let is_dropped = |pool: &Object| {
            pool.spec["clusterName"] == self.id.name
                && pool.label(kind::TOPOLOGY_NAME_LABEL).is_some()
                && self.worker_of(pool).is_none()
        };
        for (id, pool) in objects.iter_mut().filter(|(id, _)| id.kind == kind::POOL) {
            if id.namespace == self.id.namespace && is_dropped(pool) {
                pool.spec["replicas"] = 0.into();
            }
        }
        for (worker, id) in self.pools(objects) {
            if id.is_none() {
                let template = self.own(&CLASS_TEMPLATE, "template");
                objects.insert(template.clone(), assumed(&template, &[], json!({})));
            }
            let name = worker["name"].as_str().unwrap_or_default();
            let id = id.unwrap_or_else(|| self.own(&kind::POOL, name));
            let pool = objects.entry(id.clone()).or_insert_with(|| {
                let labels = [(kind::TOPOLOGY_NAME_LABEL, name), (kind::TOPOLOGY_OWNED_LABEL, "")];
                let machine = json!({"version": self.field("version"), "infrastructureRef": reference(&self.own(&CLASS_TEMPLATE, "template"))});
                assumed(&id, &labels, json!({"clusterName": self.id.name, "replicas": 1, "template": {"spec": machine}}))
            });
            let direct =
                [("replicas", "replicas"), ("rollout", "rollout"), ("failureDomain", "template.spec.failureDomain")];
            copy(worker, pool, &direct);
        }
    }

    fn own(&self, kind: &Kind, name: &str) -> Id {
        Id::new(kind, &self.id.namespace, &format!("{}-{name}", self.id.name))
    }
}

/// Gives each Cluster the pools and the control plane that its topology asks for and the files lack.
pub fn assume_members(objects: &mut Objects) -> Vec<String> {
    let clusters: Vec<_> =
        of_kind(objects, &kind::CLUSTER).map(|(id, cluster)| (id.clone(), cluster.clone())).collect();
    let mut notes = Vec::new();
    for (id, cluster) in &clusters {
        let (Some(topology), known) = (Topology::of(id, cluster), objects.len()) else { continue };
        topology.pass_on(objects);
        if cluster.spec["controlPlaneRef"].is_null() {
            let plane_id = topology.own(&CLASS_PLANE, "control-plane");
            let spec = json!({
                "version": topology.field("version"),
                "replicas": topology.field("controlPlane.replicas"),
                "infrastructureTemplate": reference(&topology.own(&CLASS_TEMPLATE, "template")),
            });
            let plane = Object { status: at_rest(&spec), ..assumed(&plane_id, &[], spec) };
            objects.entry(id.clone()).and_modify(|cluster| cluster.spec["controlPlaneRef"] = reference(&plane_id));
            objects.insert(plane_id, plane);
        }
        if objects.len() > known {
            notes.push(format!("What the files lack of {id} is made from its topology, without its ClusterClass."));
        }
    }
    notes
}

fn reference(id: &Id) -> Value {
    json!({"apiGroup": id.kind.group, "kind": id.kind.name, "name": id.name})
}

fn copy(entry: &Value, object: &mut Object, fields: &[(&str, &str)]) {
    for (from, to) in fields.iter().filter(|(from, _)| !entry[from].is_null()) {
        let mut patch = json!({});
        set(&mut patch, to, entry[from].clone());
        json_patch::merge(&mut object.spec, &patch);
    }
    let annotations = entry["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
    object.metadata.annotations.get_or_insert_default().extend(annotations);
}

/// The API server adds the class's defaults to a Cluster's variables, so only what is given counts.
fn variables(path: &str, from: &Value, to: &Value) -> Vec<Difference> {
    let changed = items(to).iter().flat_map(|variable| {
        let old =
            items(from).iter().find(|old| old["name"] == variable["name"]).map_or(&Value::Null, |old| &old["value"]);
        let mut new = old.clone();
        json_patch::merge(&mut new, &variable["value"]);
        differences(&format!("{path}.{}", variable["name"].as_str().unwrap_or_default()), old, &new)
    });
    changed.collect()
}

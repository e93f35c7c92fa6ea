//! What `plan` reads from whole objects, and the objects that it makes up where it has none.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use pacer_core::forecast::MOST_MACHINES;
use pacer_core::names;
use serde_json::{Value, json};

use crate::capi::{Object, kind};
use crate::manifests::fields::get;
use crate::manifests::{Id, Objects, is_control_plane};

const ASSUMED: &str = "assumed";

/// An object that no file has.
pub fn assumed(id: &Id, labels: &[(&str, &str)], spec: Value) -> Object {
    let mut object = Object { spec, ..Object::default() };
    (object.metadata.name, object.metadata.namespace) = (Some(id.name.clone()), Some(id.namespace.clone()));
    object.metadata.labels = Some(labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect());
    object.metadata.resource_version = Some(ASSUMED.to_owned());
    object
}

pub fn is_assumed(object: &Object) -> bool {
    object.metadata.resource_version.as_deref() == Some(ASSUMED)
}

/// A pool that no file has, whose Machines are made from this template.
pub fn assumed_pool(id: &Id, labels: &[(&str, &str)], cluster: &str, template: &Id) -> Object {
    let machine = json!({"spec": {"infrastructureRef": template.reference()}});
    assumed(id, labels, json!({"clusterName": cluster, "template": machine}))
}

/// The status of a control plane that is as its spec asks.
pub fn at_rest(spec: &Value) -> Value {
    let all = &spec["replicas"];
    json!({"version": spec["version"], "replicas": all, "upToDateReplicas": all, "availableReplicas": all})
}

pub fn rolls_after(object: &Object) -> Option<Timestamp> {
    get(&object.spec, "rollout.after").as_str()?.parse().ok()
}

/// The set that Cluster API would make for a pool.
pub fn set_for(pool: &Object, name: &str, revision: u64) -> Object {
    let spec = &pool.spec;
    let spec = json!({"clusterName": spec["clusterName"], "replicas": 0, "deletion": spec["deletion"], "template": spec["template"]});
    let mut set = assumed(&Id::new(&kind::SET, pool.namespace(), name), &[(kind::POOL_LABEL, pool.name())], spec);
    set.metadata.annotations.clone_from(&pool.metadata.annotations);
    set.metadata.annotations.get_or_insert_default().insert(names::REVISION.to_owned(), revision.to_string());
    set
}

/// The set of a pool at rest.
pub fn resting_set(pool: &Object) -> (Id, Object) {
    let revision = pool.annotation(names::REVISION).and_then(|text| text.parse().ok()).unwrap_or(1);
    let mut set = set_for(pool, &format!("{}-r{revision}", pool.name()), revision);
    set.spec["replicas"] = pool.spec["replicas"].clone();
    set.metadata.creation_timestamp = rolls_after(pool).filter(|after| *after <= Timestamp::now()).map(Into::into);
    (Id::of(&kind::SET, &set), set)
}

pub fn check_size(objects: &Objects) -> Result<()> {
    let total = |is_counted: &dyn Fn(&Id) -> bool| {
        let counted = objects.iter().filter(|(id, _)| is_counted(id));
        counted.filter_map(|(_, object)| object.spec["replicas"].as_u64()).fold(0, u64::saturating_add)
    };
    let machines =
        total(&|id| id.kind == kind::POOL || is_control_plane(&id.kind)).max(total(&|id| id.kind == kind::SET));
    ensure!(machines <= MOST_MACHINES, "the replicas come to {machines}, and a plan takes up to {MOST_MACHINES}");
    Ok(())
}

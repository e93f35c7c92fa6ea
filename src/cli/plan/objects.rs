//! What `plan` reads from whole objects, and the objects that it makes up where it has none.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use pacer_core::forecast::MOST_MACHINES;
use pacer_core::names;
use serde_json::{Value, json};

use crate::capi::{Object, kind};
use crate::manifests::fields::get;
use crate::manifests::{Id, Objects, is_control_plane};

/// An object that no file has.
pub fn assumed(id: &Id, labels: &[(&str, &str)], spec: Value) -> Object {
    let mut object = Object { spec, ..Object::default() };
    (object.metadata.name, object.metadata.namespace) = (Some(id.name.clone()), Some(id.namespace.clone()));
    object.metadata.labels = Some(labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect());
    object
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

/// The templates that a pool, a set or a control plane makes its Machines from.
pub fn templates_of(id: &Id, object: &Object) -> impl Iterator<Item = Id> + use<> {
    const PATHS: [&str; 4] = [
        "template.spec.infrastructureRef",
        "template.spec.bootstrap.configRef",
        "machineTemplate.spec.infrastructureRef",
        "infrastructureTemplate",
    ];
    PATHS.map(|path| id.follow(get(&object.spec, path))).into_iter().flatten()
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

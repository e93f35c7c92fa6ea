//! The fields that the user's tool last applied, which are those that it removes once a manifest
//! leaves them out. They are given as a [`body`] whose values do not count.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Map, Value, json};

use super::fields::withdraw;
use super::{Manifest, to_current};
use crate::capi::{Kind, Object};

const CLIENT_SIDE: &str = "kubectl-client-side-apply";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What an apply can change of an object.
pub fn body(object: &Object) -> Value {
    let (annotations, labels) = (&object.metadata.annotations, &object.metadata.labels);
    let [annotations, labels] = [annotations, labels].map(|map| map.clone().unwrap_or_default());
    let spec = if object.spec.is_null() { &json!({}) } else { &object.spec };
    json!({"metadata": {"annotations": annotations, "labels": labels}, "spec": spec})
}

pub fn set_body(object: &mut Object, mut body: Value) {
    let map = |name: &str| {
        let entries = body["metadata"][name].as_object()?.iter();
        Some(entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect())
    };
    (object.metadata.annotations, object.metadata.labels) = (map("annotations"), map("labels"));
    object.spec = body["spec"].take();
}

/// `None` where the object keeps no record of them.
pub fn fields(object: &Object, manifest: &Manifest) -> Option<Value> {
    let last_applied = object.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
    let last_applied = last_applied.map(|fields| converted(&manifest.kind, fields));
    let entries = || object.metadata.managed_fields.iter().flatten();
    let tools = entries().filter(|entry| is_tool(entry)).map(|entry| {
        let own_record = last_applied.clone().filter(|_| entry.manager.as_deref() == Some(CLIENT_SIDE));
        (entry, own_record.unwrap_or_else(|| owned_by(&manifest.kind, entry)))
    });
    // No manifest names its tool. It is the last to have written, of those that have applied much of the manifest.
    let given = body(&manifest.object);
    let tools: Vec<_> = tools.map(|(entry, applied)| (shared(&applied, &given), entry, applied)).collect();
    let most = tools.iter().map(|(share, ..)| *share).max().unwrap_or(0);
    let likely = tools.into_iter().filter(|(share, ..)| 2 * share > most);
    let Some((_, tool, mut applied)) = likely.max_by_key(|(share, entry, _)| (entry.time.clone(), *share)) else {
        return last_applied;
    };
    // The API server keeps a field for as long as anyone else owns it.
    for other in entries().filter(|other| is_server_side(tool) && *other != tool) {
        withdraw(&mut applied, &owned_by(&manifest.kind, other), &Value::Null);
    }
    Some(applied)
}

fn is_server_side(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

/// Helm 3 patches, and removes what its last release had. `kubectl edit` and controllers remove nothing.
fn is_tool(entry: &ManagedFieldsEntry) -> bool {
    let manager = entry.manager.as_deref().unwrap_or_default();
    let applies = is_server_side(entry) || manager.starts_with("helm") || manager == CLIENT_SIDE;
    applies && !manager.starts_with("capi-")
}

fn owned_by(kind: &Kind, entry: &ManagedFieldsEntry) -> Value {
    converted(kind, entry.fields_v1.as_ref().map(|fields| outline(&fields.0)).unwrap_or_default())
}

fn converted(kind: &Kind, fields: Value) -> Value {
    let mut object = Object::default();
    if fields.is_object() {
        set_body(&mut object, fields);
    }
    to_current(kind, &mut object);
    body(&object)
}

/// From the API server's notation, `f:field` and `k:{"name":"item"}`, to the shape of the object.
fn outline(fields: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else { return "owned".into() };
    let (mut map, mut list) = (Map::new(), Vec::new());
    for (key, within) in fields {
        match key.split_once(':') {
            Some(("f", name)) => drop(map.insert(name.to_owned(), outline(within))),
            Some((_, identity)) => {
                let mut item = outline(within);
                json_patch::merge(&mut item, &serde_json::from_str(identity).unwrap_or_default());
                list.push(item);
            }
            None => {}
        }
    }
    if list.is_empty() { map.into() } else { list.into() }
}

/// How many fields both have.
fn shared(ours: &Value, theirs: &Value) -> usize {
    match ours.as_object() {
        Some(ours) => ours.iter().map(|(key, within)| shared(within, &theirs[key])).sum(),
        None => usize::from(!theirs.is_null()),
    }
}

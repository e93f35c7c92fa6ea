//! What we leave on Cluster API's objects, and the patches that remove it.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{PatchOperation, RemoveOperation, TestOperation};
use pacer_core::names::{self, CONTROL_PLANE_CONDITIONS, HELD_CONDITION, STALLED_CONDITION, US};
use serde_json::Value;

/// Cluster API's own annotations, which are ours only when their value is our name.
const BORROWED: [&str; 4] = [names::DELETE_MACHINE, names::SKIP_REMEDIATION, names::REMEDIATE_MACHINE, names::PAUSED];

/// JSON patch operations that remove our annotations from an object and from every template in it.
/// Each removal is tested first, so that it fails if a list has shifted.
pub fn annotations(object: &Value) -> Vec<PatchOperation> {
    // A permit that the webhook took away is still listed as ours here.
    let mut operations = items(object, ["metadata", "managedFields"], "manager", &[US]);
    find_annotations(object, Pointer::root(), &mut operations);
    operations
}

fn find_annotations(value: &Value, path: &Pointer, operations: &mut Vec<PatchOperation>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_annotations(item, &path.with_trailing_token(index), operations);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let inner = path.with_trailing_token(key);
                if !path.as_str().ends_with("/metadata/annotations") {
                    find_annotations(field, &inner, operations);
                } else if names::is_ours(key) || (BORROWED.contains(&key.as_str()) && field == US) {
                    operations.extend(removal(inner.clone(), inner, field));
                }
            }
        }
        _ => {}
    }
}

/// The same for our conditions, whichever field manager a restore has left them with.
pub fn conditions(object: &Value) -> Vec<PatchOperation> {
    items(
        object,
        ["status", "conditions"],
        "type",
        &[[HELD_CONDITION, STALLED_CONDITION], CONTROL_PLANE_CONDITIONS].concat(),
    )
}

/// Removes the items of a list whose `key` is one of `ours`, the last first.
fn items(object: &Value, list: [&str; 2], key: &str, ours: &[&str]) -> Vec<PatchOperation> {
    let items = object[list[0]][list[1]].as_array().map_or(&[][..], Vec::as_slice).iter().enumerate().rev();
    let remove = |(index, item): (usize, &Value)| {
        let path = PointerBuf::from_tokens(list).with_trailing_token(index);
        removal(path.with_trailing_token(key), path, &item[key])
    };
    items.filter(|(_, item)| ours.iter().any(|name| item[key] == *name)).flat_map(remove).collect()
}

fn removal(tested: PointerBuf, removed: PointerBuf, value: &Value) -> [PatchOperation; 2] {
    let test = TestOperation { path: tested, value: value.clone() };
    [PatchOperation::Test(test), PatchOperation::Remove(RemoveOperation { path: removed })]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_ours_is_removed_wherever_it_stands() {
        let annotated = |annotations: Value| json!({ "metadata": { "annotations": annotations } });
        let object = |own: Value, template: Value, conditions: &[&str]| {
            let mut object = annotated(own);
            object["spec"] = json!({ "workers": [{}, annotated(template)], "variables": { "capi-pacer.io/x": "1" } });
            object["status"]["conditions"] = conditions.iter().map(|name| json!({ "type": name })).collect();
            object
        };
        let mut marked = object(
            json!({ "hold.capi-pacer.io/a~b": "", BORROWED[0]: "yes", BORROWED[1]: US, "owner": US }),
            json!({ "capi-pacer.io/enabled": "true", "not-capi-pacer.io/x": "1" }),
            &[HELD_CONDITION, "Available", STALLED_CONDITION],
        );

        let patch = [annotations(&marked), conditions(&marked)].concat();
        json_patch::patch(&mut marked, &patch).unwrap();

        let theirs = json!({ BORROWED[0]: "yes", "owner": US });
        assert_eq!(marked, object(theirs, json!({ "not-capi-pacer.io/x": "1" }), &["Available"]));
    }
}

//! Fields of an object by dotted path, and the fields in which two objects differ.

use std::collections::BTreeSet;

use pacer_core::text::plain;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub field: String,
    /// `None` where the field is not set, or is no single value.
    pub from: Option<String>,
    pub to: Option<String>,
}

pub fn get<'a>(root: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(root, |value, key| &value[key])
}

pub fn take(root: &mut Value, path: &str) -> Option<Value> {
    let mut keys = path.split('.');
    let last = keys.next_back()?;
    keys.try_fold(root, |value, key| value.get_mut(key))?.as_object_mut()?.remove(last)
}

pub fn set(root: &mut Value, path: &str, value: Value) {
    let place = path.split('.').fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *place = value;
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// An empty or false field is the same as none, since the API server may store either for the other.
pub fn differences(path: &str, from: &Value, to: &Value) -> Vec<Difference> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(from) && is_map(to) {
        let maps = [from, to].into_iter().filter_map(Value::as_object);
        let keys: BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
        return keys.into_iter().flat_map(|key| differences(&format!("{path}.{key}"), &from[key], &to[key])).collect();
    }
    let is_blank = |value: &Value| value.is_null() || *value == "" || *value == false || *value == json!([]);
    let is_same = match (from, to) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| differences(path, a, b).is_empty())
        }
        _ => from == to || (is_blank(from) && is_blank(to)),
    };
    let shown = |value: &Value| match value {
        Value::String(text) if !text.is_empty() => Some(plain(text)),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    if is_same { Vec::new() } else { vec![Difference { field: plain(path), from: shown(from), to: shown(to) }] }
}

impl Difference {
    /// Whether its field is one of these, or lies within one.
    pub fn is_within(&self, paths: &[&str]) -> bool {
        let mut rests = paths.iter().filter_map(|path| self.field.strip_prefix(path));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

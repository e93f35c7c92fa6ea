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
    /// It is no longer set.
    pub removed: bool,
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

/// Removes from `target` the fields that `owned` has and `kept` lacks, and the maps that this empties.
pub fn withdraw(target: &mut Value, owned: &Value, kept: &Value) {
    let (Some(target), Some(owned)) = (target.as_object_mut(), owned.as_object()) else { return };
    for (key, within) in owned {
        let Some(field) = target.get_mut(key) else { continue };
        withdraw(field, within, &kept[key]);
        let has_others = within.is_object() && field.as_object().is_some_and(|rest| !rest.is_empty());
        if kept.get(key).is_none() && !has_others {
            target.remove(key);
        }
    }
}

/// Makes in `target` the changes that lead from `from` to `to`, and no other.
pub fn carry_over(target: &mut Value, from: &Value, to: &Value) {
    withdraw(target, from, to);
    for (key, value) in to.as_object().into_iter().flatten().filter(|(key, value)| from[key] != **value) {
        if !target.is_object() {
            *target = json!({});
        }
        if value.is_object() {
            carry_over(&mut target[key], &from[key], value);
        } else {
            target[key] = value.clone();
        }
    }
}

/// An empty field is the same as none, since the API server may store either for the other. But
/// kubeadm gives a node with no `taints` its default ones, and many a flag is on unless it is false.
fn is_blank(path: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty() && !path.ends_with(".nodeRegistration.taints"),
        Value::Bool(is_on) => !is_on && path.ends_with(".paused"),
        Value::Number(_) | Value::Object(_) => false,
    }
}

pub fn differences(path: &str, from: &Value, to: &Value) -> Vec<Difference> {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(from) && is_map(to) {
        let maps = [from, to].into_iter().filter_map(Value::as_object);
        let keys: BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
        return keys.into_iter().flat_map(|key| differences(&format!("{path}.{key}"), &from[key], &to[key])).collect();
    }
    let is_same = match (from, to) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| differences(path, a, b).is_empty())
        }
        _ => from == to || (is_blank(path, from) && is_blank(path, to)),
    };
    let shown = |value: &Value| match value {
        Value::String(text) if !text.is_empty() => Some(plain(text)),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    if is_same {
        Vec::new()
    } else {
        vec![Difference { field: plain(path), from: shown(from), to: shown(to), removed: to.is_null() }]
    }
}

impl Difference {
    /// Without the dot with which the fields under an empty path begin.
    pub fn unrooted(self) -> Self {
        Self { field: self.field.trim_start_matches('.').to_owned(), ..self }
    }

    /// Whether its field is one of these, or lies within one.
    pub fn is_within(&self, paths: &[&str]) -> bool {
        let mut rests = paths.iter().filter_map(|path| self.field.strip_prefix(path));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

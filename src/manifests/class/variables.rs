//! A topology's variables: their defaults, their faults, and the values that a patch sees.

use serde_json::{Value, json};

use super::Topology;
use crate::capi::kind;
use crate::manifests::Objects;
use crate::manifests::fields::{get, items, set};

/// Cluster API writes a class's defaults into each Cluster, so a later default does not reach it.
pub fn store_defaults(objects: &mut Objects) {
    let topologies = objects.of_kind(&kind::CLUSTER).filter_map(|(id, _)| Topology::of(id, objects));
    let defaulted: Vec<_> = topologies.map(|topology| (topology.id.clone(), topology.defaulted())).collect();
    for (id, variables) in defaulted {
        if let Some(cluster) = objects.get_mut(&id) {
            set(&mut cluster.spec, "topology.variables", variables);
        }
    }
}

impl Topology<'_> {
    /// Those of the Cluster, under the overrides of one entry, and with the builtin ones.
    pub(super) fn variables(&self, entry: &Value, builtin: &Value) -> Value {
        let mut variables = self.defaulted();
        for (name, value) in get(entry, "variables.overrides").as_object().into_iter().flatten() {
            variables[name] = value.clone();
            fill(&mut variables[name], schema(self.definition(name)));
        }
        let (metadata, network) = (&self.cluster.metadata, &self.cluster.spec["clusterNetwork"]);
        let (class, home) = (self.field("classRef.name"), self.class.map(crate::capi::Object::namespace));
        variables["builtin"] = builtin.clone();
        variables["builtin"]["cluster"] = json!({
            "name": self.id.name, "namespace": self.id.namespace, "uid": metadata.uid,
            "metadata": {"labels": metadata.labels, "annotations": metadata.annotations},
            "topology": {
                "version": self.field("version"), "class": class, "classNamespace": home,
                "classRef": {"name": class, "namespace": home},
            },
            "network": {
                "serviceDomain": network["serviceDomain"],
                "services": network["services"]["cidrBlocks"], "pods": network["pods"]["cidrBlocks"],
            },
        });
        variables
    }

    /// A sentence for each variable that the class does not define, requires in vain, or takes in another form.
    pub fn variable_faults(&self) -> Vec<String> {
        let mut patches = items(self.class_field("patches")).iter();
        if self.class.is_none() || patches.any(|patch| !get(patch, "external.discoverVariablesExtension").is_null()) {
            return Vec::new();
        }
        let values = self.defaulted();
        let entries = self.workers().iter().chain([self.field("controlPlane")]);
        let given = entries.map(|entry| get(entry, "variables.overrides")).chain([&values]);
        let wrong =
            given.filter_map(Value::as_object).flatten().filter_map(|(name, value)| match self.definition(name) {
                Value::Null => Some(format!("its ClusterClass defines no variable {name}")),
                definition if !fits(value, schema(definition)) => {
                    Some(format!("the variable {name} does not fit its schema"))
                }
                _ => None,
            });
        let required = items(self.class_field("variables")).iter().filter(|definition| definition["required"] == true);
        let missing =
            required.filter_map(|definition| definition["name"].as_str()).filter(|name| values[name].is_null());
        wrong.chain(missing.map(|name| format!("its ClusterClass requires the variable {name}"))).collect()
    }

    fn defaulted(&self) -> Value {
        let mut values = json!(self.field("variables").as_object().cloned().unwrap_or_default());
        for definition in items(self.class_field("variables")) {
            fill_field(&mut values, definition["name"].as_str().unwrap_or_default(), schema(definition));
        }
        values
    }

    fn definition(&self, name: &str) -> &Value {
        items(self.class_field("variables")).iter().find(|variable| variable["name"] == name).unwrap_or(&Value::Null)
    }
}

fn schema(definition: &Value) -> &Value {
    get(definition, "schema.openAPIV3Schema")
}

fn fill(value: &mut Value, schema: &Value) {
    for item in value.as_array_mut().into_iter().flatten() {
        fill(item, &schema["items"]);
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        fill_field(value, name, property);
    }
}

fn fill_field(parent: &mut Value, name: &str, schema: &Value) {
    if parent.is_object() && parent[name].is_null() && !schema["default"].is_null() {
        parent[name] = schema["default"].clone();
    }
    if let Some(field) = parent.get_mut(name) {
        fill(field, schema);
    }
}

/// By its types and enums. Patterns, bounds and rules are left to the API server.
fn fits(value: &Value, schema: &Value) -> bool {
    let is_of_type = match (schema["type"].as_str(), value) {
        (None, _) | (_, Value::Null) | (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => true,
        (Some("integer" | "number"), value) => value.is_number(),
        (Some("array"), Value::Array(list)) => list.iter().all(|item| fits(item, &schema["items"])),
        (Some("object"), Value::Object(map)) => map.iter().all(|(key, field)| fits(field, &schema["properties"][key])),
        _ => false,
    };
    is_of_type && schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
}

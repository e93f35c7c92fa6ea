//! A Kubernetes object as plain JSON. The tests share no types with the product, so they cannot share its mistakes.

use std::ops::Deref;

use serde_json::Value;

/// Index it like any JSON value: `machine["spec"]["version"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(pub Value);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    /// The string at a JSON pointer, or the empty string.
    pub fn text(&self, pointer: &str) -> &str {
        let value = self.pointer(pointer).and_then(Value::as_str);
        value.unwrap_or_default()
    }

    /// The number at a JSON pointer, or 0.
    pub fn count(&self, pointer: &str) -> usize {
        let value = self.pointer(pointer).and_then(Value::as_u64);
        value.and_then(|n| n.try_into().ok()).unwrap_or_default()
    }

    /// The list at a JSON pointer, or an empty one.
    pub fn items(&self, pointer: &str) -> &[Value] {
        let value = self.pointer(pointer).and_then(Value::as_array);
        value.map_or(&[], Vec::as_slice)
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// The MachineDeployment that this Machine or MachineSet belongs to.
    pub fn pool(&self) -> Option<&str> {
        self.label("cluster.x-k8s.io/deployment-name")
    }

    pub fn is_control_plane(&self) -> bool {
        self.label("cluster.x-k8s.io/control-plane").is_some()
    }

    pub fn replicas(&self) -> usize {
        self.count("/spec/replicas")
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// Whether its controller has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        self["status"]["observedGeneration"] == self["metadata"]["generation"]
    }

    /// The condition of this type, or null.
    pub fn condition(&self, kind: &str) -> &Value {
        let conditions = self.items("/status/conditions");
        let found = conditions.iter().find(|c| c["type"] == kind);
        found.unwrap_or(&Value::Null)
    }

    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// One etcd holds every kind, so these order all the changes in a management cluster.
    pub(crate) fn resource_version(&self) -> u64 {
        let version = self.text("/metadata/resourceVersion");
        version.parse().unwrap_or_default()
    }
}

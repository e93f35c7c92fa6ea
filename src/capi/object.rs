//! Any Kubernetes object, held only until its few fields that we need have been read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::Hasher;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta};
use pacer_core::model::{self, Annotations, SetBy};
use pacer_core::names;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Decoding one cannot fail on what the API server stores, so no object can end a watch.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Object {
    #[serde(deserialize_with = "without_managed_fields")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Value,
}

#[derive(Debug, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Undecodable {
    field: String,
    cause: String,
}

pub type Decoded<T> = Result<T, Undecodable>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Timestamp,
    pub observed_generation: i64,
}

#[derive(Debug, Default, Deserialize)]
pub struct Conditions(Vec<Condition>);

impl Object {
    /// The value at a path such as `spec.rollout.strategy.type`, unless it is absent or null.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Decoded<Option<T>> {
        let mut keys = path.split('.');
        let root = if keys.next() == Some("status") { &self.status } else { &self.spec };
        Option::deserialize(keys.fold(root, |value, key| &value[key])).map_err(|cause| Undecodable::at(path, cause))
    }

    pub fn or_default<T: DeserializeOwned + Default>(&self, path: &str) -> Decoded<T> {
        Ok(self.get(path)?.unwrap_or_default())
    }

    pub fn require<T: DeserializeOwned>(&self, path: &str) -> Decoded<T> {
        self.get(path)?.ok_or_else(|| Undecodable::at(path, "it is not set"))
    }

    /// The value at the first of the paths that has one.
    pub fn first<T: DeserializeOwned>(&self, paths: &[&str]) -> Decoded<Option<T>> {
        paths.iter().find_map(|path| self.get(path).transpose()).transpose()
    }

    /// A string, unless it is absent or empty.
    pub fn text(&self, path: &str) -> Decoded<Option<String>> {
        Ok(self.get::<String>(path)?.filter(|text| !text.is_empty()))
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Who set one of Cluster API's own annotations. Ours have our name as their value.
    pub fn set_by(&self, key: &str) -> Option<SetBy> {
        self.annotation(key).map(|value| if value == names::US { SetBy::Us } else { SetBy::Another })
    }

    pub fn our_annotations(&self) -> Annotations {
        let ours = self.metadata.annotations.iter().flatten().filter(|(key, _)| names::is_meant_for_us(key));
        ours.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// The name of the owner of this kind, or else the label that names it, as after a restore.
    pub fn owner(&self, kind: &str, label: &str) -> Option<String> {
        let owner = self.metadata.owner_references.iter().flatten().find(|owner| owner.kind == kind);
        owner.map(|owner| owner.name.as_str()).or_else(|| self.label(label)).map(str::to_owned)
    }

    pub fn deleting_since(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp.as_ref().map(|time| time.0)
    }

    pub fn is_paused_by_annotation(&self) -> bool {
        self.annotation(names::PAUSED).is_some()
    }

    /// Whether its controller has yet to see the latest spec, if its status tells.
    pub fn is_behind(&self) -> Decoded<Option<bool>> {
        let observed = self.get::<i64>("status.observedGeneration")?;
        Ok(observed.map(|observed| observed < self.metadata.generation.unwrap_or(0)))
    }
}

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    /// Since when the condition has had this status, if it has.
    pub fn since(&self, name: &str, status: &str) -> Option<Timestamp> {
        self.get(name).filter(|condition| condition.status == status).map(|condition| condition.last_transition_time)
    }

    /// One of our own.
    pub fn ours(&self, name: &str) -> Option<model::Condition> {
        self.get(name).map(|condition| model::Condition {
            is_true: condition.status == "True",
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            since: condition.last_transition_time,
            observed_generation: condition.observed_generation,
        })
    }

    pub fn is(&self, name: &str, status: &str) -> bool {
        self.since(name, status).is_some()
    }
}

impl Undecodable {
    pub fn at(field: &str, cause: impl std::fmt::Display) -> Self {
        Self { field: field.to_owned(), cause: pacer_core::text::plain(&cause.to_string()) }
    }
}

/// It is stored, so unlike the standard library's hash it must be the same in every release.
pub fn digest(content: &Value) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(content.to_string().as_bytes());
    hasher.finish()
}

/// As much of a controller's report as is ever shown. It may have 32 kB.
pub fn bounded(report: &str) -> String {
    report.chars().take(pacer_core::text::MAX_REPORT_CHARS + 1).collect()
}

/// Our annotations in the `metadata` of a part of an object, such as a template.
pub fn ours_in(part: &Value) -> Annotations {
    let all = part["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours = all.filter(|(key, _)| names::is_meant_for_us(key));
    ours.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

/// Managed fields are half of an object, and skipping them is much cheaper than parsing them.
fn without_managed_fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Meta {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let meta = Meta::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: meta.name,
        namespace: meta.namespace,
        uid: meta.uid,
        resource_version: meta.resource_version,
        generation: meta.generation,
        creation_timestamp: meta.creation_timestamp,
        deletion_timestamp: meta.deletion_timestamp,
        labels: meta.labels,
        annotations: meta.annotations,
        owner_references: meta.owner_references,
        ..ObjectMeta::default()
    })
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

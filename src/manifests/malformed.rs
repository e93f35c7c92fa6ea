//! What no forecast can be made of, beyond what a snapshot fails to decode.

use pacer_core::text::plain;
use serde_json::Value;

use super::convert::VERSIONS;
use super::fields::{get, items};
use super::{Id, is_template};
use crate::capi::{Entry, Object, kind};

pub fn fault(id: &Id, object: &Object) -> Option<String> {
    Entry::of(&id.kind, object).fault().or_else(|| unread_fault(id, object))
}

fn unread_fault(id: &Id, object: &Object) -> Option<String> {
    let is_time =
        |value: &Value| value.is_null() || value.as_str().is_some_and(|t| t.parse::<jiff::Timestamp>().is_ok());
    let strategy = get(&object.spec, "rollout.strategy.type");
    let is_version = |text: &str| pacer_core::version::Version::parse(text).is_some();
    let version = VERSIONS.into_iter().find(|path| {
        let value = get(&object.spec, path);
        !is_template(&id.kind) && !value.is_null() && value.as_str().is_none_or(|t| !t.is_empty() && !is_version(t))
    });
    let wrong = if !is_time(get(&object.spec, "rollout.after")) {
        "spec.rollout.after is no time such as 2027-03-01T22:00:00Z".to_owned()
    } else if let Some(path) = version {
        format!("spec.{path} is no version such as v1.34.1")
    } else if let Some(wrong) = topology_fault(&object.spec["topology"]) {
        wrong
    } else if id.kind != kind::POOL {
        return None;
    } else if !object.spec["clusterName"].is_string() {
        "spec.clusterName is not set".to_owned()
    } else if id.follow(get(&object.spec, "template.spec.infrastructureRef")).is_none() {
        "spec.template.spec.infrastructureRef needs an apiGroup, a kind and a name".to_owned()
    } else if !strategy.is_null() && strategy != "RollingUpdate" && strategy != "OnDelete" {
        "spec.rollout.strategy.type is neither RollingUpdate nor OnDelete".to_owned()
    } else {
        return None;
    };
    Some(format!("in {id}, {wrong}"))
}

fn topology_fault(topology: &Value) -> Option<String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let workers = items(get(topology, "workers.machineDeployments"));
    if let Some(worker) = workers.iter().find(|worker| !worker["name"].as_str().is_some_and(is_name)) {
        return Some(format!(
            "a pool is named {}; write letters, digits, '-', '_' and '.'",
            plain(&worker["name"].to_string())
        ));
    }
    let mut entries = workers.iter().chain([&topology["controlPlane"]]);
    entries.find_map(|entry| {
        let (replicas, mut annotations) =
            (&entry["replicas"], get(entry, "metadata.annotations").as_object().into_iter().flatten());
        if !replicas.is_null() && !replicas.is_u64() {
            return Some(format!("replicas: {} in its topology is no count", plain(&replicas.to_string())));
        }
        let (key, _) = annotations.find(|(_, value)| !value.is_string())?;
        Some(format!("{} in its topology must be a string: put its value in quotes", plain(key)))
    })
}

//! Lays a manifest over the object that exists. What it leaves out stays as it is.

use anyhow::{Result, bail};
use pacer_core::names;
use pacer_core::text::some_of;
use serde_json::{Value, json};

use super::convert::VERSIONS;
use super::fields::{differences, get, set, take};
use super::{Manifest, Objects, is_host, is_template};
use crate::capi::{Entry, Object, kind};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const AUTOSCALER_MINIMUM: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";

/// What changes a forecast when it is removed. Whether leaving it out removes it depends on the tool.
const WEIGHTY: [&str; 4] =
    ["spec.paused", "spec.template.spec.failureDomain", "spec.template.spec.version", "spec.kubeadmConfigSpec"];

/// Returns a sentence if the outcome may not be what the manifest's author expects.
pub fn overlay(objects: &mut Objects, manifest: &Manifest) -> Result<Option<String>> {
    let id = manifest.id();
    let (object, note) = match objects.remove(&id) {
        None => (created(manifest), None),
        Some(object) => edited(object, manifest),
    };
    if let Some(fault) = Entry::of(&id.kind, &object).fault().or_else(|| fault(manifest, &object)) {
        bail!("{}: {fault}", manifest.origin);
    }
    objects.insert(id, object);
    Ok(note)
}

fn edited(mut object: Object, manifest: &Manifest) -> (Object, Option<String>) {
    let (id, given, before) = (manifest.id(), &manifest.object, object.spec.clone());
    let note = left_out(&object, manifest);
    // A host's spec says who holds it, which is its provider's to write.
    if !is_host(&id.kind) && !given.spec.is_null() {
        drop_other_bootstrap(&mut object.spec, &given.spec);
        json_patch::merge(&mut object.spec, &given.spec);
    }
    let annotations = object.metadata.annotations.get_or_insert_default();
    annotations.extend(given.metadata.annotations.clone().unwrap_or_default());
    annotations.retain(|key, _| !manifest.removed.contains(key));
    object.metadata.labels.get_or_insert_default().extend(given.metadata.labels.clone().unwrap_or_default());
    let is_rewritten = is_template(&id.kind) && !differences("spec", &before, &object.spec).is_empty();
    let rewritten = || format!("{id} changes under the same name, which rolls nothing unless a ClusterClass uses it.");
    (object, is_rewritten.then(rewritten).or(note))
}

fn created(manifest: &Manifest) -> Object {
    let mut object = manifest.object.clone();
    if manifest.kind == kind::POOL && object.spec["replicas"].is_null() {
        let minimum = object.annotation(AUTOSCALER_MINIMUM).and_then(|text| text.parse::<u32>().ok());
        set(&mut object.spec, "replicas", minimum.unwrap_or(1).into());
    }
    if is_host(&manifest.kind) && object.status.is_null() && object.spec["externallyProvisioned"] != true {
        object.status = json!({"provisioning": {"state": "available"}});
    }
    object
}

/// A Machine has a bootstrap template or a Secret, so naming one gives up the other.
fn drop_other_bootstrap(spec: &mut Value, given: &Value) {
    let path = |key| format!("template.spec.bootstrap.{key}");
    for (named, other) in [("configRef", "dataSecretName"), ("dataSecretName", "configRef")] {
        if !get(given, &path(named)).is_null() {
            take(spec, &path(other));
        }
    }
}

/// What the API server would refuse, and a snapshot does not look at.
fn fault(manifest: &Manifest, object: &Object) -> Option<String> {
    let id = manifest.id();
    let is_time =
        |value: &Value| value.is_null() || value.as_str().is_some_and(|t| t.parse::<jiff::Timestamp>().is_ok());
    let strategy = get(&object.spec, "rollout.strategy.type");
    let is_version = |text: &str| pacer_core::version::Version::parse(text).is_some();
    let version = VERSIONS.into_iter().find(|path| {
        !is_template(&id.kind)
            && get(&object.spec, path).as_str().is_some_and(|text| !text.is_empty() && !is_version(text))
    });
    let wrong = if !is_time(get(&object.spec, "rollout.after")) {
        "spec.rollout.after is no time such as 2027-03-01T22:00:00Z".to_owned()
    } else if let Some(path) = version {
        format!("spec.{path} is no version such as v1.34.1")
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

fn left_out(object: &Object, manifest: &Manifest) -> Option<String> {
    let given = &manifest.object;
    // A fragment is meant to leave things out.
    let required = ["selector", "machineTemplate", "infrastructureRef", "topology.classRef"];
    required.iter().find(|path| !get(&given.spec, path).is_null())?;

    let mut kept = object.spec.clone();
    json_patch::merge(&mut kept, &given.spec);
    let gone = differences("spec", &kept, &given.spec).into_iter().filter(|field| field.is_within(&WEIGHTY));
    let mut fields: Vec<_> = gone.map(|difference| difference.field).collect();
    let applied = object.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str::<Value>(text).ok());
    if applied.is_some_and(|applied| !applied["spec"]["replicas"].is_null()) && given.spec["replicas"].is_null() {
        fields.push("spec.replicas".to_owned());
    }
    let settings = object.our_annotations().into_keys().filter(|key| key.starts_with(names::PREFIX));
    let is_mentioned = |key: &String| given.annotation(key).is_some() || manifest.removed.contains(key);
    fields.extend(settings.filter(|key| key != names::APPROVED && !is_mentioned(key)));
    (!fields.is_empty()).then(|| {
        let (id, fields) = (manifest.id(), some_of(fields));
        format!("{id} keeps {fields}, which its manifest leaves out. Your tool may remove what it once applied.")
    })
}

//! Applies a manifest to the object that exists, as the user's tool and the API server would.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use pacer_core::names;
use serde_json::{Value, json};

use super::applied::{self, body, set_body};
use super::convert::CONTROL_PLANE_TEMPLATE;
use super::fields::{differences, get, set, take, withdraw};
use super::{Id, Manifest, Objects, is_control_plane, is_host, is_saved, is_template, malformed};
use crate::capi::{Kind, Object, kind};

const AUTOSCALER: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group";

/// What changes a forecast when it is removed, and no controller would have written.
const WEIGHTY: [&str; 8] = [
    "paused",
    "template.spec.failureDomain",
    "template.spec.version",
    "topology.workers",
    "patches",
    "preRKE2Commands",
    "postRKE2Commands",
    "files",
];
/// Where control planes configure their nodes. These are weighty too.
const NODE_CONFIGS: [&str; 4] = ["kubeadmConfigSpec", "controlPlaneConfig", "k0sConfigSpec", "kthreesConfigSpec"];

/// The objects, as an API server would hold them.
#[derive(Clone, Default)]
pub struct Server {
    pub objects: Objects,
    /// What the manifests so far have applied to each.
    applied: BTreeMap<Id, Value>,
}

/// Whether a manifest is all of its object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// It lacks a field that the API server requires.
    Fragment,
    Unclear,
    Whole,
}

/// What becomes of the fields that a manifest leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    Kept,
    /// Removed, if there is a record that the same tool applied them.
    RemovedIfApplied,
    /// Where there is no record, the weighty ones are removed too.
    Removed,
}

impl Server {
    pub fn of(objects: Objects) -> Self {
        Self { objects, ..Self::default() }
    }

    /// The [`body`] of the object's last manifest. A saved copy is none.
    pub fn applied(&self, id: &Id) -> Option<&Value> {
        self.applied.get(id)
    }

    pub fn shape(&self, manifest: &Manifest) -> Shape {
        let Some(object) = self.objects.get(&manifest.id()) else { return Shape::Whole };
        let has = |spec, path: &&str| !get(spec, path).is_null();
        let gives = |path: &&str| has(&manifest.object.spec, path);
        let lacks = |paths: &[&str]| paths.iter().any(|path| has(&object.spec, path) && !gives(path));
        let (topology, references) =
            (["topology.classRef.name", "topology.version"], ["controlPlaneRef.kind", "infrastructureRef.kind"]);
        let (is_fragment, is_whole) = match &manifest.kind {
            kind if *kind == kind::CLUSTER && topology.iter().all(gives) => (false, !lacks(&["topology.workers"])),
            kind if *kind == kind::CLUSTER && references.iter().any(gives) => (false, !lacks(&references)),
            kind if *kind == kind::CLUSTER => (lacks(&topology) || lacks(&references), false),
            kind if *kind == kind::CLASS => {
                (lacks(&["controlPlane.templateRef", "infrastructure.templateRef"]), !lacks(&["workers"]))
            }
            kind if is_control_plane(kind) => (
                lacks(&["version", &format!("{CONTROL_PLANE_TEMPLATE}.kind")]),
                gives(&CONTROL_PLANE_TEMPLATE) && !lacks(&NODE_CONFIGS),
            ),
            kind if kind.group == kind::GROUP => (
                lacks(&["clusterName", "selector", "template.spec.bootstrap", "template.spec.infrastructureRef.kind"]),
                true,
            ),
            kind if is_template(kind) => (lacks(&["template"]), true),
            _ => (false, false),
        };
        match (is_fragment, is_whole) {
            (true, _) => Shape::Fragment,
            (false, true) => Shape::Whole,
            (false, false) => Shape::Unclear,
        }
    }

    /// Returns the weighty fields that stay only because there is no telling whether they would go.
    pub fn apply(&mut self, manifest: &Manifest, left_out: LeftOut) -> Result<Vec<String>> {
        let id = manifest.id();
        let (mut object, in_doubt) = match self.objects.get(&id) {
            None => (created(manifest), Vec::new()),
            Some(object) => self.edited(object, manifest, left_out),
        };
        default_replicas(&id.kind, &mut object, self.objects.get(&id));
        if let Some(fault) = malformed::fault(&id, &object) {
            let is_new = !self.objects.contains(&id) && id.cluster(&object).is_none() && id.kind == kind::POOL;
            let advice = if is_new { ", and there is no such object for a fragment to edit" } else { "" };
            bail!("{}: {fault}{advice}", manifest.origin);
        }
        if !is_saved(&manifest.object) && (left_out != LeftOut::Kept || !self.objects.contains(&id)) {
            self.applied.insert(id.clone(), body(&manifest.object));
        }
        self.objects.insert(id, object);
        Ok(in_doubt)
    }

    fn edited(&self, object: &Object, manifest: &Manifest, left_out: LeftOut) -> (Object, Vec<String>) {
        let (mut fields, mut given) = (body(object), body(&manifest.object));
        let record = self.applied.get(&manifest.id()).cloned().or_else(|| applied::fields(object, manifest));
        let (suspects, is_recorded) = (record.clone().unwrap_or_else(|| weighty(object)), record.is_some());
        for key in &manifest.removed {
            given["metadata"]["annotations"][key] = Value::Null;
        }
        // These say who holds a host, which is its provider's to write.
        for path in ["spec.consumerRef", "spec.status"].into_iter().filter(|_| is_host(&manifest.kind)) {
            set(&mut given, path, get(&fields, path).clone());
        }
        drop_other_bootstrap(&mut fields["spec"], &given["spec"]);
        json_patch::merge(&mut fields, &given);

        let mut without = fields.clone();
        withdraw(&mut without, &suspects, &given);
        let is_removed = left_out == LeftOut::Removed || (left_out == LeftOut::RemovedIfApplied && is_recorded);
        let (mut edited, mut other) = (object.clone(), object.clone());
        set_body(&mut edited, if is_removed { without.clone() } else { fields });
        set_body(&mut other, without);
        let in_doubt = differences("", &weighty(&edited), &weighty(&other)).into_iter();
        (edited, in_doubt.map(|gone| gone.unrooted().field.replace("metadata.annotations.", "")).collect())
    }
}

/// The part of an object's [`body`] that is [`WEIGHTY`], or a setting of ours.
fn weighty(object: &Object) -> Value {
    let mut settings = object.our_annotations();
    settings.retain(|key, _| key.starts_with(names::PREFIX) && key != names::APPROVED);
    let mut part = json!({"metadata": {"annotations": settings}, "spec": {}});
    for path in WEIGHTY.into_iter().chain(NODE_CONFIGS).filter(|path| !get(&object.spec, path).is_null()) {
        set(&mut part["spec"], path, get(&object.spec, path).clone());
    }
    part
}

fn created(manifest: &Manifest) -> Object {
    let mut object = manifest.object.clone();
    if is_host(&manifest.kind) && object.status.is_null() && object.spec["externallyProvisioned"] != true {
        object.status = json!({"provisioning": {"state": "available"}});
    }
    object
}

/// As Cluster API's webhooks do: 1, unless the autoscaler's limits are given. Those keep the size that it had.
pub fn default_replicas(kind: &Kind, object: &mut Object, before: Option<&Object>) {
    let has_machines = is_control_plane(kind) && !get(&object.spec, CONTROL_PLANE_TEMPLATE).is_null();
    if !object.spec["replicas"].is_null() || !(*kind == kind::POOL || has_machines) {
        return;
    }
    let had = before.and_then(|before| before.spec["replicas"].as_u64()).unwrap_or(0);
    let replicas = autoscaler_limits(object).map_or(1, |(least, most)| had.min(most).max(least));
    set(&mut object.spec, "replicas", replicas.into());
}

pub fn autoscaler_limits(pool: &Object) -> Option<(u64, u64)> {
    let limit = |end| pool.annotation(&format!("{AUTOSCALER}-{end}-size"))?.parse().ok();
    limit("min").zip(limit("max"))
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

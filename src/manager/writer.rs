//! The one writer. It only patches Cluster API's objects, so it never drops a field that it does not know.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::ObjectMeta;
use kube::{Api, Client};
use pacer_core::lineage::Lineage;
use pacer_core::model::Cluster;
use pacer_core::names;
use pacer_core::plan::{MarkWrite, SetWrite, Write};
use serde_json::{Map, Value, json};

use super::lease::Leadership;
use super::metrics::Metrics;
use crate::capi::call::{CallError, call, in_turn};
use crate::capi::{Cache, Kind, Object, Store, kind};

/// The API server's limit on an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
const MOST_TRIES: u32 = 3;

pub struct Writer {
    client: Client,
    cache: Arc<Cache>,
    leadership: Leadership,
    metrics: Arc<Metrics>,
    instance: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Normal,
    Warning,
}

impl Writer {
    pub fn new(client: Client, cache: Arc<Cache>, leadership: Leadership, metrics: Arc<Metrics>) -> Self {
        Self { client, cache, leadership, metrics, instance: super::pod_name() }
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Makes one pool's writes in order, and none after one that fails. Returns whether it made them all.
    pub async fn carry_out(&self, planned: &Store, cluster: &Cluster, writes: &[Write]) -> Result<bool> {
        let namespace = &cluster.namespace;
        for write in writes {
            let (kind, name, patch) = match write {
                Write::Set(write) => (kind::SET, &write.name, set_patch(write)),
                Write::Machine(write) => (kind::MACHINE, &write.name, mark_patch(write)),
                Write::HealthCheck(write) => (kind::HEALTH_CHECK, &write.name, mark_patch(write)),
                Write::ControlPlane(write) => {
                    (kind::MACHINE, &write.name, annotate(&write.resource_version, write.marks.annotations()))
                }
            };
            match self.patch(planned, &kind, namespace, name, patch.clone()).await {
                Ok(()) => tracing::info!(namespace, %kind, name, %patch, "patched"),
                // It has changed or gone since the snapshot, so this plan is void for the pool.
                Err(error) if matches!(error.code(), Some(404 | 409)) => {
                    self.cache.touch(cluster.key());
                    return Ok(false);
                }
                Err(error) => return Err(error).with_context(|| format!("The manager cannot patch {kind} {name}")),
            }
            if let Write::Set(write) = write {
                self.metrics.written(&cluster.key(), write);
            }
        }
        Ok(true)
    }

    /// A conflict costs one read of that object. If only such fields have changed as no plan reads, as in
    /// its status or another tool's annotations, the plan stands and the patch is sent again.
    async fn patch(
        &self,
        planned: &Store,
        kind: &Kind,
        namespace: &str,
        name: &str,
        mut patch: Value,
    ) -> Result<(), CallError> {
        let api = self.api(kind, namespace);
        let params = PatchParams { field_manager: Some(names::US.to_owned()), ..PatchParams::default() };
        let mut tries = 1;
        loop {
            let conflict = match self.send(api.patch(name, &params, &Patch::Merge(&patch))).await {
                Err(error) if error.code() == Some(409) && tries < MOST_TRIES => error,
                outcome => return outcome.map(|object| drop(self.cache.refresh(kind, &object))),
            };
            let object = call(api.get(name)).await?;
            let found = self.cache.refresh(kind, &object);
            if !planned.entry(kind, namespace, name).is_some_and(|was| was.says_the_same_as(&found)) {
                return Err(conflict);
            }
            patch["metadata"]["resourceVersion"] = object.metadata.resource_version.into();
            tries += 1;
        }
    }

    /// Makes these our only conditions on the object. Those of other field managers stay.
    pub async fn set_conditions(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        conditions: &[Condition],
    ) -> Result<()> {
        let resource = kind.resource();
        let status = if conditions.is_empty() { json!({}) } else { json!({ "conditions": conditions }) };
        let patch =
            Patch::Apply(json!({ "apiVersion": resource.api_version, "kind": resource.kind, "status": status }));
        match self
            .send(self.api(kind, namespace).patch_status(name, &PatchParams::apply(names::US).force(), &patch))
            .await
        {
            Ok(object) => drop(self.cache.refresh(kind, &object)),
            Err(error) if error.code() == Some(404) => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot set the conditions of {kind} {namespace}/{name}"));
            }
        }
        Ok(())
    }

    /// An Event is a courtesy: one that is lost is logged, and not tried again.
    pub async fn emit(&self, regarding: ObjectReference, severity: Severity, reason: &str, note: &str) {
        let (namespace, name) =
            (regarding.namespace.clone().unwrap_or_default(), regarding.name.clone().unwrap_or_default());
        tracing::info!(namespace, name, reason, "{note}");
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("capi-pacer.io/manager".to_owned()),
            reporting_instance: Some(self.instance.clone()),
            action: Some("Pace".to_owned()),
            type_: Some(format!("{severity:?}")),
            reason: Some(reason.to_owned()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()),
            regarding: Some(regarding),
            ..Event::default()
        };
        let events = Api::<Event>::namespaced(self.client.clone(), &namespace);
        if let Err(error) = self.send(events.create(&PostParams::default(), &event)).await {
            tracing::warn!(namespace, name, %error, "cannot create an Event");
        }
    }

    /// Every write passes here, so none begins after our term, however long we were frozen.
    pub async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
        in_turn(async { if self.leadership.holds() { call(request).await } else { Err(CallError::Deposed) } }).await
    }

    fn api(&self, kind: &Kind, namespace: &str) -> Api<Object> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.resource())
    }
}

fn set_patch(write: &SetWrite) -> Value {
    let memory = [
        (names::REMOVED, write.removed.annotation()),
        (names::FAILURES, write.failures.annotation()),
        (names::LINEAGE, write.lineage.as_ref().and_then(Lineage::annotation)),
    ];
    let disable = write.disable.then_some((names::ENABLED, None));
    let mut patch =
        annotate(&write.resource_version, write.marks.annotations().into_iter().chain(memory).chain(disable));
    if let Some(replicas) = write.replicas {
        patch["spec"] = json!({ "replicas": replicas });
    }
    patch
}

fn mark_patch(write: &MarkWrite) -> Value {
    annotate(&write.resource_version, [(write.annotation, write.present.then(|| names::US.to_owned()))])
}

/// A merge patch that fails with a conflict if the object is no longer the one that was planned for.
fn annotate(resource_version: &str, annotations: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Value {
    let annotations: Map<_, _> = annotations.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect();
    json!({ "metadata": { "resourceVersion": resource_version, "annotations": annotations } })
}

//! An `AdmissionReview` into the rule's request, and the rule's decision into a JSON patch.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use pacer_core::admission::{self, Decision, Request, Writer};
use pacer_core::marks::Marks;
use pacer_core::model::{self, ClusterKey};
use pacer_core::names;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::probe::{self, Probe, Probed};
use crate::capi::object_name;
use crate::scope::{Scope, WATCH_FILTER_LABEL};

#[derive(Debug, thiserror::Error)]
#[error("not an AdmissionReview that we know: {}", pacer_core::text::plain(&.0.to_string()))]
pub struct Malformed(#[from] serde_json::Error);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a> {
    uid: String,
    #[serde(default)]
    namespace: String,
    options: Option<Options>,
    #[serde(default)]
    dry_run: bool,
    #[serde(borrow)]
    object: Set<'a>,
    #[serde(borrow)]
    old_object: Option<Set<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

#[derive(Deserialize)]
struct Set<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    cluster_name: Option<String>,
    replicas: Option<u32>,
}

pub(super) fn request_in<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Malformed> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        request: T,
    }
    Ok(serde_json::from_slice::<Envelope<T>>(body)?.request)
}

pub(super) fn envelope(response: &Value) -> Value {
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        request_in(body)
    }

    pub fn request(&self) -> Request {
        let (new, old) = (&self.object, self.old_object.as_ref());
        let stored = |key: &str| old?.annotation(key);
        let have = old.map(|old| old.spec.replicas.unwrap_or(0));
        let names_in = |list: Option<&'_ str>| {
            list.unwrap_or_default().split_terminator(',').map(str::to_owned).collect::<BTreeSet<_>>()
        };
        let [moved, known] = [new.annotation(names::ACKNOWLEDGED_MOVE), stored(names::ACKNOWLEDGED_MOVE)].map(names_in);
        Request {
            writer: match self.options.as_ref().and_then(|options| options.field_manager.as_deref()) {
                Some(names::ROLLOUT_PLANNER) => Writer::RolloutPlanner,
                Some(names::US) => Writer::Us,
                _ => Writer::Other,
            },
            enabled: names::is_enabled(new.annotation(names::ENABLED)),
            deleting: new.metadata.deletion_timestamp.is_some(),
            have,
            want: new.spec.replicas.or(have).unwrap_or(0),
            desired: new.annotation(names::DESIRED_REPLICAS).and_then(|text| text.parse().ok()).unwrap_or(0),
            begins: new.annotation(names::REVISION).unwrap_or("1") != stored(names::REVISION).unwrap_or("1"),
            changes_method: new.annotation(names::MOVE_MACHINES) != stored(names::MOVE_MACHINES),
            acknowledged: model::count(moved.difference(&known)),
            marks: Marks::read(stored),
        }
    }

    pub fn probe(&self, scope: &Scope) -> Option<Probe<'_>> {
        let query = self.object.annotation(probe::QUESTION).filter(|_| self.dry_run && self.is_in(scope))?;
        let [namespace, name] =
            [&self.namespace, self.object.spec.cluster_name.as_ref()?].map(|name| object_name(name).ok());
        Some(Probe { cluster: ClusterKey { namespace: namespace?, name: name? }, query })
    }

    fn is_in(&self, scope: &Scope) -> bool {
        scope.includes(&self.namespace, self.object.metadata.labels.get(WATCH_FILTER_LABEL).map(String::as_str))
    }

    /// The response. A write is never denied: that would put Cluster API into error back-off.
    /// `now` is by the leader's clock. While that is unknown, so is whether a permit has expired.
    pub fn answer(&self, scope: &Scope, now: Option<Timestamp>, probed: Option<&Probed>) -> Value {
        let mut response = json!({ "uid": self.uid, "allowed": true });
        let mut request = self.request();
        request.marks.permit.take_if(|_| now.is_none());
        let now = now.unwrap_or_else(Timestamp::now);
        if let Some(decision) = admission::decide(&request, now).filter(|_| self.is_in(scope)) {
            let (set, have) = (&self.object.metadata.name, request.have);
            tracing::debug!(
                namespace = self.namespace,
                set,
                have,
                want = request.want,
                got = decision.replicas,
                "admitted"
            );
            response["patchType"] = "JSONPatch".into();
            response["patch"] = json!(ByteString(self.patch(&request, &decision, probed).to_string().into_bytes()));
        }
        envelope(&response)
    }

    fn patch(&self, request: &Request, decision: &Decision, probed: Option<&Probed>) -> Value {
        let mut operations = vec![json!({ "op": "add", "path": "/spec/replicas", "value": decision.replicas })];
        let probed = probed.map(|probed| (probe::ANSWER, Some(json!(probed).to_string())));
        for (key, value) in decision.marks.annotations().into_iter().chain(probed) {
            let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
            match value {
                Some(value) => operations.push(json!({ "op": "add", "path": path, "value": value })),
                None if self.object.annotation(key).is_some() => {
                    operations.push(json!({ "op": "remove", "path": path }));
                }
                None => {}
            }
        }
        // A refused patch would still take `spec.replicas` from the applier, which is a write, which
        // wakes Cluster API to apply and patch again.
        if decision.marks.wanted.is_some_and(|ask| ask.by_patch)
            && request.have == Some(decision.replicas)
            && let Some(fields) = self.old_object.as_ref().and_then(|old| old.metadata.managed_fields)
            && let Ok(fields) = serde_json::from_str::<Value>(fields.get())
        {
            operations.push(json!({ "op": "add", "path": "/metadata/managedFields", "value": fields }));
        }
        operations.into()
    }
}

impl Set<'_> {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }
}

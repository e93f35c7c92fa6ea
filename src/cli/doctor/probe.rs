//! The dry run by which `doctor` asks the webhook: the first step of a rollout, as Cluster API would write it.

use std::time::Duration;

use kube::Api;
use kube::api::{DynamicObject, PostParams};
use pacer_core::model::ClusterKey;
use pacer_core::names::{ENABLED, REVISION, ROLLOUT_PLANNER};
use serde_json::json;

use super::add_on::AddOn;
use crate::capi::call::{CallError, call_within};
use crate::capi::kind;
use crate::scope::WATCH_FILTER_LABEL;
use crate::webhook::probe::{ANSWER, Probed, QUESTION};

/// Longer than the API server waits for the webhook, so that it is the one to say what went wrong.
const PATIENCE: Duration = Duration::from_secs(15);

pub enum Failure {
    Refused(CallError),
    NotPaced,
    /// It held the step, and knows no probe.
    TooOld,
}

impl AddOn<'_> {
    pub async fn probe(&self, cluster: &ClusterKey, query: &str) -> Result<Probed, Failure> {
        let (resource, labels) = (kind::SET.resource(), json!({"capi-pacer.io/doctor": ""}));
        let machine = json!({
            "clusterName": cluster.name,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "NoneMachineTemplate", "name": "none"},
        });
        let spec = json!({
            "clusterName": cluster.name, "replicas": 1, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": machine},
        });
        let mut set = DynamicObject::new("capi-pacer-doctor", &resource).data(json!({"spec": spec}));
        let annotations = [(ENABLED, "true"), (REVISION, "2"), (QUESTION, query)];
        set.metadata.annotations = Some(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        set.metadata.labels =
            self.scope.watch_filter.clone().map(|value| [(WATCH_FILTER_LABEL.to_owned(), value)].into());

        let api = Api::<DynamicObject>::namespaced_with(self.connection.client.clone(), &cluster.namespace, &resource);
        let params = PostParams { dry_run: true, field_manager: Some(ROLLOUT_PLANNER.to_owned()) };
        let admitted = call_within(PATIENCE, api.create(&params, &set)).await.map_err(Failure::Refused)?;
        if admitted.data["spec"]["replicas"] != 0 {
            return Err(Failure::NotPaced);
        }
        let answer = admitted.metadata.annotations.unwrap_or_default().remove(ANSWER);
        answer.and_then(|json| serde_json::from_str(&json).ok()).ok_or(Failure::TooOld)
    }
}

//! The creation or deletion of a control plane's Machine by its controller.
//!
//! A step cannot be clamped, so it is denied. Machines are counted live: from a cache that lags, a refill
//! would look like a surge.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use pacer_core::admission::control_plane::{Request, admits};
use pacer_core::model::ClusterKey;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Malformed;
use crate::capi::{Cache, Object, control_plane, object_name};
use crate::scope::Scope;

#[derive(Clone)]
pub struct Reader {
    pub client: Client,
    pub cache: Arc<Cache>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineReview {
    uid: String,
    namespace: String,
    object: Option<Object>,
    old_object: Option<Object>,
}

impl MachineReview {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        super::review::request_in(body)
    }

    pub async fn answer(&self, reader: &Reader, scope: &Scope, now: impl Fn() -> Option<Timestamp>) -> Value {
        let mut response = json!({ "uid": self.uid, "allowed": true });
        if let Some(message) = self.objection(reader, scope, now).await {
            tracing::debug!(namespace = self.namespace, message, "denied");
            (response["allowed"], response["status"]) = (false.into(), json!({ "code": 403, "message": message }));
        }
        super::review::envelope(&response)
    }

    async fn objection(&self, reader: &Reader, scope: &Scope, now: impl Fn() -> Option<Timestamp>) -> Option<String> {
        let machine = self.old_object.as_ref().or(self.object.as_ref())?;
        let [namespace, name] =
            [&*self.namespace, machine.spec["clusterName"].as_str()?].map(|name| object_name(name).ok());
        let key = ClusterKey { namespace: namespace?, name: name? };
        let request = if self.old_object.is_some() { Request::Delete(machine.name()) } else { Request::Create };
        match control_plane::read(&reader.client, &reader.cache, scope, &key).await {
            Ok(cluster) => (!admits(&cluster, request, now())).then(|| {
                format!(
                    "the control plane is paced, and this step waits; see why with: capi-pacer status cluster/{} -n {}",
                    key.name, key.namespace
                )
            }),
            // As if we were down.
            Err(error) => self
                .old_object
                .as_ref()
                .is_some_and(control_plane::needs_us)
                .then(|| format!("capi-pacer cannot read Cluster {key}: {error:#}")),
        }
    }
}

//! Our one CRD, as the manager writes it and the commands read it.

use kube::api::ListParams;
use kube::core::ApiResource;
use kube::{Api, Client};
use pacer_core::history::Record;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::CallError;
use super::collection::{Collection, Freshness};
use super::{Kind, Object, kind};

pub const KIND: Kind = Kind::of("capi-pacer.io", "RolloutRecord");
/// On those whose rollout has not ended, which are all that a new leader reads.
pub const OPEN_LABEL: &str = "capi-pacer.io/open";

/// One that was read.
pub struct Stored {
    pub namespace: String,
    pub name: String,
    /// Or why it cannot be decoded, as after an edit by hand.
    pub record: Result<Record, String>,
}

pub fn resource() -> ApiResource {
    KIND.resource_at("v1alpha1")
}

pub fn api(client: &Client, namespace: &str) -> Api<Object> {
    Api::namespaced_with(client.clone(), namespace, &resource())
}

pub async fn list(
    client: &Client,
    namespace: Option<&str>,
    labels: &str,
    mut each: impl FnMut(Stored),
) -> Result<(), CallError> {
    let records = Collection::new(client, &KIND, &resource(), namespace);
    records
        .list(ListParams::default().labels(labels), Freshness::Live, |object| each(Stored::of(&object)))
        .await
        .map(drop)
}

/// All of it is in `spec`, since a move keeps no status. Its owner makes it move and go with its Cluster.
pub fn manifest(record: &Record, cluster_uid: &str) -> Value {
    let (ours, cluster) = (resource(), kind::CLUSTER.resource());
    let owner = json!({"apiVersion": cluster.api_version, "kind": cluster.kind, "name": record.cluster_name, "uid": cluster_uid});
    let labels = json!({kind::CLUSTER_LABEL: record.cluster_name, kind::POOL_LABEL: record.pool, OPEN_LABEL: record.is_open().to_string()});
    let metadata = json!({"name": record.name(), "labels": labels, "ownerReferences": [owner]});
    json!({"apiVersion": ours.api_version, "kind": ours.kind, "metadata": metadata, "spec": record})
}

impl Stored {
    pub fn of(object: &Object) -> Self {
        let record = Record::deserialize(&object.spec).map_err(|error| pacer_core::text::plain(&error.to_string()));
        Self { namespace: object.namespace().to_owned(), name: object.name().to_owned(), record }
    }
}

//! Reads from the API server into a store: all at once for a command, or again before a write.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use futures::future::try_join_all;
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, Client, Resource};
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde::de::DeserializeOwned;

use super::kind::{self, Kind};
use super::record::Record;
use super::{Entry, Listing, Object, Snapshot, Store, inventory};
use crate::scope::Scope;

/// Small pages keep the peak of memory low: only one is ever held whole.
pub const PAGE_SIZE: u32 = 200;
/// The client would retry for minutes, and has no time-out of its own.
const DEADLINE: Duration = Duration::from_secs(10);

/// Gateway Timeout, which also stands for our own deadline and for a broken connection.
const NO_ANSWER: u16 = 504;

/// A CRD without its schema.
pub type CrdMetadata = PartialObjectMeta<DynamicObject>;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error(transparent)]
    Failed(Box<kube::Error>),
    #[error("the API server did not answer within {} s", DEADLINE.as_secs())]
    TimedOut,
    #[error("this replica is no longer the leader")]
    Deposed,
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Failed(other.into()),
        }
    }
}

/// Makes one call to the API server, with a deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let answer = tokio::time::timeout(DEADLINE, request).await.map_err(|_| CallError::TimedOut);
    answer.and_then(|answer| Ok(answer?)).inspect_err(|error| count_error(error.code()))
}

/// Failures by HTTP status, with 0 for no answer.
pub static API_ERRORS: LazyLock<Family<[(&str, u16); 1], Counter>> = LazyLock::new(Family::default);

/// That an object has gone or changed is an answer that we expect, and no failure.
pub fn count_error(code: Option<u16>) {
    if !matches!(code, Some(404 | 409)) {
        API_ERRORS.get_or_create(&[("code", code.unwrap_or(0))]).inc();
    }
}

/// The listing of a kind that the API server refuses. It has no detail that changes between tries.
pub fn refusal(kind: &Kind, code: u16) -> Listing {
    let why = match code {
        401 | 403 => "it is forbidden; grant get, list and watch".to_owned(),
        404 => "the API server does not serve them".to_owned(),
        NO_ANSWER => "the API server does not answer".to_owned(),
        code => format!("the API server answers {code}"),
    };
    Listing::Failed(format!("{kind} objects in {} cannot be read: {why}", pacer_core::text::plain(&kind.group)))
}

/// Whether a plan for one namespace needs this kind from all of them.
pub(super) fn spans_namespaces(kind: &Kind) -> bool {
    *kind == kind::CRD || inventory::with_hosts(kind).is_some_and(inventory::Inventory::spans_namespaces)
}

/// Everything that a plan needs, in one namespace or in all.
pub async fn everything(client: &Client, namespace: Option<&str>) -> Result<Store, CallError> {
    let mut store = Store::default();
    let mut unread = kind::FIXED.to_vec();
    while !unread.is_empty() {
        let parts: Vec<_> = unread.into_iter().map(|kind| Part::all(kind, namespace)).collect();
        read(client, &mut store, &parts).await?;
        let kinds = Snapshot::of(&store, &Scope::default()).kinds.into_iter();
        unread = kinds.filter(|kind| store.listing(kind).is_none() && store.resource(kind).is_ok()).collect();
    }
    Ok(store)
}

/// Lists a kind into the store, and returns its objects whole. There are none where it is refused.
pub async fn whole(
    client: &Client,
    store: &mut Store,
    kind: &Kind,
    namespace: Option<&str>,
) -> Result<Vec<Object>, CallError> {
    let (part, Ok(resource)) = (Part::all(kind.clone(), namespace), store.resource(kind)) else {
        return Ok(Vec::new());
    };
    match part.list(client, &resource, |object| object).await? {
        Ok(objects) => {
            part.replace(store, objects.iter().map(|object| part.entry(object)).collect());
            Ok(objects)
        }
        Err(refusal) => {
            store.set_listing(kind, refusal);
            Ok(Vec::new())
        }
    }
}

/// Reads anew what a write to these Clusters rests on, each given by namespace and name.
pub async fn again(client: &Client, store: &mut Store, clusters: &[(&str, &str)]) -> Result<(), CallError> {
    let mut parts = Vec::new();
    for &(namespace, name) in clusters {
        let part = |kind, filter| Part { kind, namespace: Some(namespace), filter };
        parts.push(part(kind::CLUSTER, Filter::Named(name.to_owned())));
        parts.extend([kind::POOL, kind::MACHINE].map(|kind| part(kind, Filter::OfCluster(name))));
        // All sets: the permits of other Clusters are claims on the same hosts.
        parts.push(part(kind::SET, Filter::All));
        parts.extend(inventory::all().map(|inventory| Part::all(inventory.host_kind().0, Some(namespace))));
        if let Some(Ok(Record::Cluster(view))) = store.entry(&kind::CLUSTER, namespace, name).map(|entry| &entry.record)
        {
            parts.extend(view.control_plane.clone().map(|plane| part(plane.kind, Filter::Named(plane.name))));
        }
    }
    parts.sort();
    parts.dedup();
    // A read that failed may have taken long to, so the others are then made once more.
    loop {
        parts.retain(|part| store.listing(&part.kind) == Some(&Listing::Complete));
        read(client, store, &parts).await?;
        if parts.iter().all(|part| store.listing(&part.kind) == Some(&Listing::Complete)) {
            return Ok(());
        }
    }
}

/// Some objects of one kind.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Part<'a> {
    kind: Kind,
    namespace: Option<&'a str>,
    filter: Filter<'a>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Filter<'a> {
    All,
    Named(String),
    OfCluster(&'a str),
}

type Listed = Vec<(String, String, Entry)>;

async fn read(client: &Client, store: &mut Store, parts: &[Part<'_>]) -> Result<(), CallError> {
    const AT_ONCE: usize = 16;
    let served: Vec<_> = parts.iter().filter_map(|part| Some((part, store.resource(&part.kind).ok()?))).collect();
    for batch in served.chunks(AT_ONCE) {
        let results = try_join_all(
            batch.iter().map(|(part, resource)| part.list(client, resource, |object| part.entry(&object))),
        )
        .await?;
        for ((part, _), result) in batch.iter().zip(results) {
            match result {
                Ok(listed) => part.replace(store, listed),
                Err(refusal) => store.set_listing(&part.kind, refusal),
            }
        }
    }
    Ok(())
}

impl<'a> Part<'a> {
    fn all(kind: Kind, namespace: Option<&'a str>) -> Self {
        Self { namespace: namespace.filter(|_| !spans_namespaces(&kind)), kind, filter: Filter::All }
    }

    /// A refusal is an answer, which the snapshot reports. So is any failure of a provider's kind, as
    /// when its conversion webhook is down: that must hold only the Clusters that use it.
    async fn list<T>(
        &self,
        client: &Client,
        resource: &ApiResource,
        keep: impl Fn(Object) -> T,
    ) -> Result<Result<Vec<T>, Listing>, CallError> {
        let listed = if self.kind == kind::CRD {
            self.pages::<CrdMetadata, T>(client, resource, keep).await
        } else {
            self.pages::<Object, T>(client, resource, keep).await
        };
        match listed {
            Err(CallError::Refused(status)) if matches!(status.code, 403 | 404) => {
                Ok(Err(refusal(&self.kind, status.code)))
            }
            Err(error) if !kind::FIXED.contains(&self.kind) => {
                Ok(Err(refusal(&self.kind, error.code().unwrap_or(NO_ANSWER))))
            }
            other => other.map(Ok),
        }
    }

    async fn pages<K, T>(
        &self,
        client: &Client,
        resource: &ApiResource,
        keep: impl Fn(Object) -> T,
    ) -> Result<Vec<T>, CallError>
    where
        K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>
            + Into<Object>
            + Clone
            + DeserializeOwned
            + Debug,
    {
        let api: Api<K> = match self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        let mut params = match &self.filter {
            Filter::All => ListParams::default(),
            Filter::Named(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Filter::OfCluster(name) => ListParams::default().labels(&format!("{}={name}", kind::CLUSTER_LABEL)),
        }
        .limit(PAGE_SIZE);
        let mut listed = Vec::new();
        loop {
            let page = call(api.list(&params)).await?;
            listed.extend(page.items.into_iter().map(|item| keep(item.into())));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(listed);
            }
        }
    }

    fn entry(&self, object: &Object) -> (String, String, Entry) {
        (object.namespace().to_owned(), object.name().to_owned(), Entry::of(&self.kind, object))
    }

    fn replace(&self, store: &mut Store, listed: Listed) {
        match self.namespace {
            None => store.forget(&self.kind),
            Some(namespace) => store.remove_where(&self.kind, namespace, |name, entry| match &self.filter {
                Filter::All => true,
                Filter::Named(wanted) => name == wanted,
                Filter::OfCluster(cluster) => entry.cluster.as_deref() == Some(cluster),
            }),
        }
        for (namespace, name, entry) in listed {
            store.put(&self.kind, &namespace, &name, entry);
        }
        // One namespace that can be read does not make up for another that cannot.
        if store.listing(&self.kind).is_none() {
            store.set_listing(&self.kind, Listing::Complete);
        }
    }
}

//! Reads from the API server into a store: all at once for a command, or again before a write.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::Client;
use kube::api::ListParams;
use kube::core::ApiResource;

use super::call::CallError;
use super::collection::{Collection, Freshness};
use super::kind::{self, Kind};
use super::record::Record;
use super::{Entry, Listing, Object, Snapshot, Store, inventory};
use crate::scope::Scope;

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
pub async fn again(client: &Client, store: &mut Store, clusters: &BTreeSet<(String, String)>) -> Result<(), CallError> {
    let mut parts = Vec::new();
    for (namespace, name) in clusters {
        let part = |kind, filter| Part { kind, namespace: Some(namespace), filter };
        parts.push(part(kind::CLUSTER, Filter::Named(name.to_owned())));
        parts.extend([kind::POOL, kind::MACHINE].map(|kind| part(kind, Filter::OfCluster(name))));
        // All sets: the permits of other Clusters are claims on the same hosts.
        parts.push(part(kind::SET, Filter::All));
        parts.extend(inventory::all().map(|inventory| Part::all(inventory.host_kind().0, Some(namespace))));
        if let Some(Ok(Record::Cluster(view))) = store.entry(&kind::CLUSTER, namespace, name).map(Entry::record) {
            parts.extend(view.control_plane.map(|plane| part(plane.kind, Filter::Named(plane.name))));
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
        Self { namespace: namespace.filter(|_| !inventory::spans_namespaces(&kind)), kind, filter: Filter::All }
    }

    /// A refusal is an answer, which the snapshot reports. So is any failure of a provider's kind, as
    /// when its conversion webhook is down: that must hold only the Clusters that use it.
    async fn list<T>(
        &self,
        client: &Client,
        resource: &ApiResource,
        keep: impl Fn(Object) -> T,
    ) -> Result<Result<Vec<T>, Listing>, CallError> {
        let params = match &self.filter {
            Filter::All => ListParams::default(),
            Filter::Named(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Filter::OfCluster(name) => ListParams::default().labels(&format!("{}={name}", kind::CLUSTER_LABEL)),
        };
        let (collection, mut listed) = (Collection::new(client, &self.kind, resource, self.namespace), Vec::new());
        match collection.list(params, Freshness::Live, |object| listed.push(keep(object))).await {
            Ok(_) => Ok(Ok(listed)),
            Err(error) if matches!(error.code(), Some(403 | 404)) || !kind::FIXED.contains(&self.kind) => {
                Ok(Err(Listing::refused(&self.kind, error.code().unwrap_or(Listing::NO_ANSWER))))
            }
            Err(error) => Err(error),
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
                Filter::OfCluster(cluster) => entry.head().cluster == Some(cluster),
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

//! One watch for each kind that is wanted and served, started and stopped as CRDs come and go.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use kube::Client;
use kube::core::ApiResource;
use tokio::task::{AbortHandle, JoinSet};

use super::collection::Collection;
use super::watch::Watch;
use super::{Cache, Kind, inventory, kind};

/// Keeps the cache current, in one namespace or in all.
pub async fn run(client: Client, namespace: Option<String>, cache: Arc<Cache>) -> Result<()> {
    let mut tasks = JoinSet::new();
    let mut running = BTreeMap::<Kind, (ApiResource, AbortHandle)>::new();
    loop {
        for kind in cache.wanted().into_iter().chain(kind::FIXED) {
            let served = cache.read(|store| store.resource(&kind).ok());
            if served.as_ref() == running.get(&kind).map(|(resource, _)| resource) {
                continue;
            }
            if let Some((_, task)) = running.remove(&kind) {
                task.abort();
                cache.change_all(|store| {
                    store.forget(&kind);
                    true
                });
            }
            let Some(resource) = served else { continue };
            tracing::info!(%kind, version = resource.api_version, "watching");
            let namespace = namespace.as_deref().and_then(|namespace| inventory::reach(&kind, namespace));
            let collection = Collection::new(&client, &kind, &resource, namespace);
            let task = tasks.spawn(Watch::new(kind.clone(), collection, cache.clone()).run());
            running.insert(kind, (resource, task));
        }
        tokio::select! {
            () = cache.kinds_changed.notified() => {}
            Some(Err(ended)) = tasks.join_next() => if ended.is_panic() { return Err(ended.into()) },
        }
    }
}

//! One watch for each kind that is wanted and served, started and stopped as CRDs come and go.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::core::ApiResource;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::task::{AbortHandle, JoinSet};

use super::read::{self, CrdMetadata};
use super::{Cache, Entry, Kind, Listing, Object, Store, kind};

pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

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
                cache.change("", |store| {
                    store.forget(&kind);
                    true
                });
            }
            let Some(resource) = served else { continue };
            tracing::info!(%kind, version = resource.api_version, "watching");
            let task = if kind == kind::CRD {
                tasks.spawn(watch::<CrdMetadata>(Api::all_with(client.clone(), &resource), kind.clone(), cache.clone()))
            } else {
                let api = match namespace.as_deref().filter(|_| !read::spans_namespaces(&kind)) {
                    Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
                    None => Api::all_with(client.clone(), &resource),
                };
                tasks.spawn(watch::<Object>(api, kind.clone(), cache.clone()))
            };
            running.insert(kind, (resource, task));
        }
        tokio::select! {
            () = cache.kinds_changed.notified() => {}
            Some(Err(ended)) = tasks.join_next() => if ended.is_panic() { return Err(ended.into()) },
        }
    }
}

async fn watch<K>(api: Api<K>, kind: Kind, cache: Arc<Cache>)
where
    K: Resource + Into<Object> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let start = || watcher(api.clone(), watcher::Config::default().page_size(read::PAGE_SIZE)).boxed();
    let (mut events, mut listed, mut delays) = (start(), Store::default(), BACKOFF.build());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed = Store::default(),
            Ok(Event::InitApply(object)) => {
                let object = object.into();
                listed.put(&kind, object.namespace(), object.name(), Entry::of(&kind, &object));
            }
            Ok(Event::InitDone) => cache.change("", |store| {
                store.replace(&kind, std::mem::take(&mut listed));
                true
            }),
            Ok(Event::Apply(object)) => {
                cache.put(&kind, &object.into());
                delays = BACKOFF.build();
            }
            Ok(Event::Delete(object)) => {
                let object = object.into();
                cache.change(object.namespace(), |store| {
                    store.remove(&kind, object.namespace(), object.name());
                    true
                });
            }
            Err(error) => {
                tracing::warn!(%kind, %error, "a watch failed");
                read::count_error(status_code(&error));
                if let Some(failure) = refusal(&kind, &error, &cache) {
                    cache.change("", |store| {
                        let is_news = store.listing(&kind) != Some(&failure);
                        store.set_listing(&kind, failure);
                        is_news
                    });
                    // Only a new list makes the kind complete again.
                    events = start();
                }
                tokio::time::sleep(delays.next().unwrap_or_default()).await;
            }
        }
    }
}

fn status_code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::WatchError(status)
        | watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

/// Whether the error leaves the kind unreadable. After a passing fault the store is only stale,
/// which the re-read before each write makes harmless.
fn refusal(kind: &Kind, error: &watcher::Error, cache: &Cache) -> Option<Listing> {
    let (watcher::Error::InitialListFailed(kube::Error::Api(status))
    | watcher::Error::WatchStartFailed(kube::Error::Api(status))) = error
    else {
        return None;
    };
    let was_listed = cache.read(|store| store.listing(kind) == Some(&Listing::Complete));
    (status.code == 403 || !was_listed).then(|| read::refusal(kind, status.code))
}

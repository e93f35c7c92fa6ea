//! Keeps one kind current in the cache: a list, and then the changes since.
//!
//! kube's own watcher holds each page of a list whole. At 10,000 Machines that adds 4 MiB to our peak with pages
//! of 100, and 36 MiB with its usual 500. Its streaming lists add only 0.5 MiB, but Kubernetes serves them by
//! default only in 1.32 and from 1.34 on.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};
use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent};

use super::call::{BACKOFF, CallError, DEADLINE, call_within};
use super::collection::{Collection, Freshness, WATCH_SECONDS};
use super::table::Table;
use super::{Cache, Entry, Kind, Listing, Object};

/// A watch that outlasts its time in silence is on a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64).saturating_add(DEADLINE);

pub struct Watch {
    kind: Kind,
    collection: Collection,
    cache: Arc<Cache>,
    /// Up to where the cache is current, unless it needs a new list.
    version: Option<String>,
    pauses: ExponentialBackoff,
}

impl Watch {
    pub fn new(kind: Kind, collection: Collection, cache: Arc<Cache>) -> Self {
        Self { kind, collection, cache, version: None, pauses: BACKOFF.build() }
    }

    pub async fn run(mut self) {
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.follow(&version).await,
            };
            if let Err(error) = outcome {
                tracing::warn!(kind = %self.kind, %error, "a watch failed");
                self.note(&error);
                self.pause().await;
            }
        }
    }

    async fn list(&mut self) -> Result<(), CallError> {
        let (kind, mut listed) = (&self.kind, Table::default());
        // A lagging list must not take back what we have seen.
        let is_first = self.cache.read(|store| store.listing(kind).is_none());
        let freshness = if is_first { Freshness::Cached } else { Freshness::Live };
        let keep = |object: Object| listed.insert(Entry::of(kind, &object));
        self.version = Some(self.collection.list(ListParams::default(), freshness, keep).await?);
        self.cache.change_all(|store| {
            store.replace(kind, listed);
            true
        });
        Ok(())
    }

    /// Returns when the API server ends the watch.
    async fn follow(&mut self, since: &str) -> Result<(), CallError> {
        let mut events = self.collection.watch(since).await?;
        loop {
            let next = async {
                match events.try_next().await? {
                    Some(WatchEvent::Error(status)) => Err(kube::Error::Api(status)),
                    other => Ok(other),
                }
            };
            self.version = match call_within(LONGEST_SILENCE, next).await? {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    self.cache.put(&self.kind, &object);
                    object.metadata.resource_version
                }
                Some(WatchEvent::Deleted(object)) => {
                    self.cache.remove(&self.kind, &object);
                    object.metadata.resource_version
                }
                Some(WatchEvent::Bookmark(bookmark)) => Some(bookmark.metadata.resource_version),
                Some(WatchEvent::Error(_)) | None => break,
            };
            self.pauses = BACKOFF.build();
        }
        // A proxy that ends every watch at once must not make us spin.
        self.pause().await;
        Ok(())
    }

    /// After a passing fault the cache is only stale, which the live read before each write makes harmless.
    fn note(&mut self, error: &CallError) {
        let code = match error {
            CallError::Refused(status) => status.code,
            // The client hides 429 and 503 behind its retries, so those end here too.
            CallError::TimedOut(_) if self.version.is_none() => Listing::NO_ANSWER,
            _ => return,
        };
        // Our version may have become too old to watch from.
        self.version = None;
        self.cache.change_all(|store| {
            let (listing, refusal) = (store.listing(&self.kind), Listing::refused(&self.kind, code));
            let is_news = (code == 403 || listing != Some(&Listing::Complete)) && listing != Some(&refusal);
            if is_news {
                store.set_listing(&self.kind, refusal);
            }
            is_news
        });
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use axum::Router;
    use kube::Client;
    use kube::core::Status;

    use super::*;
    use crate::capi::kind;

    /// A watch whose server has no objects, and the queries that it is sent.
    fn watch(kind: Kind) -> (Watch, Receiver<String>) {
        let (note, queries) = channel();
        let server = Router::new().fallback(async move |uri: http::Uri| {
            note.send(uri.to_string()).unwrap();
            r#"{"items": [], "metadata": {"resourceVersion": "7"}}"#
        });
        let collection = Collection::new(&Client::new(server, "default"), &kind, &kind.resource(), None);
        (Watch::new(kind, collection, Arc::default()), queries)
    }

    #[tokio::test]
    async fn only_a_first_list_may_lag() {
        let (mut watch, queries) = watch(kind::MACHINE);
        watch.list().await.unwrap();
        watch.list().await.unwrap();
        assert_eq!(queries.try_iter().map(|uri| uri.contains("resourceVersion=0")).collect::<Vec<_>>(), [true, false]);
    }

    #[tokio::test]
    async fn a_kind_is_unreadable_until_it_has_been_listed_and_then_only_if_it_is_forbidden() {
        let refused = |code| CallError::Refused(Status { code, ..Status::default() }.into());
        let (mut watch, _queries) = watch(kind::MACHINE);
        let listing = |watch: &Watch| watch.cache.read(|store| store.listing(&kind::MACHINE).cloned());

        watch.note(&CallError::TimedOut(DEADLINE));
        assert_eq!(listing(&watch), Some(Listing::refused(&kind::MACHINE, Listing::NO_ANSWER)));
        watch.list().await.unwrap();
        watch.note(&CallError::TimedOut(DEADLINE));
        assert_eq!((listing(&watch), watch.version.as_deref()), (Some(Listing::Complete), Some("7")));
        watch.note(&refused(410));
        assert_eq!((listing(&watch), watch.version.as_deref()), (Some(Listing::Complete), None));
        watch.note(&refused(403));
        assert_eq!(listing(&watch), Some(Listing::refused(&kind::MACHINE, 403)));
    }
}

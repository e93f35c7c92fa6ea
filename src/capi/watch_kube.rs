//! TRIAL
use super::table::Table;
use super::{Cache, Entry, Kind, Object};
use futures::StreamExt;
use kube::Api;
use kube::runtime::watcher::{self, Event};
use std::sync::Arc;
pub async fn run(kind: Kind, api: Api<Object>, cache: Arc<Cache>, how: String) {
    let config = match how.parse() {
        Ok(size) => watcher::Config::default().page_size(size),
        Err(_) => watcher::Config::default().streaming_lists(),
    };
    let (mut events, mut listed) = (watcher::watcher(api, config).boxed(), Table::default());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed = Table::default(),
            Ok(Event::InitApply(object)) => listed.insert(object.namespace(), object.name(), Entry::of(&kind, &object)),
            Ok(Event::InitDone) => cache.change_all(|store| {
                store.replace(&kind, std::mem::take(&mut listed));
                true
            }),
            Ok(Event::Apply(object)) => cache.put(&kind, &object),
            Ok(Event::Delete(object)) => cache.remove(&kind, &object),
            Err(error) => tracing::warn!(%error, "watch"),
        }
    }
}

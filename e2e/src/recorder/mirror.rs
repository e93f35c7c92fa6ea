//! The live copy of a namespace. Its writes return once the copy shows them, so no wait can be met by the old state.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::history::Change;
use super::{History, Mark, State};
use crate::kinds::NAMESPACE;
use crate::wait::{PATIENCE, RUNTIME, lock};
use crate::{Api, Kind, Object};

/// Says which namespace a Node belongs to: all the workload clusters share the management cluster's API server.
pub const SITE_LABEL: &str = "e2e/site";

type Watched = kube::core::Object<Option<Value>, Value>;

pub struct Mirror {
    api: Api,
    namespace: String,
    seen: Arc<Seen>,
    watches: Mutex<BTreeMap<Kind, AbortHandle>>,
}

#[derive(Default)]
struct Seen {
    log: Mutex<Log>,
    changed: Condvar,
}

#[derive(Default)]
struct Log {
    now: State,
    changes: Vec<Change>,
    /// The newest resourceVersion seen of each kind that has been listed.
    newest: BTreeMap<Kind, u64>,
}

impl Mirror {
    pub(crate) fn new(api: &Api, namespace: &str) -> Self {
        Self {
            api: api.within(namespace),
            namespace: namespace.to_owned(),
            seen: Arc::default(),
            watches: Mutex::default(),
        }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Records one more kind from now on.
    pub fn watch(&self, kind: Kind) -> Result<()> {
        lock(&self.watches).entry(kind).or_insert_with(|| {
            let (client, resource) = (self.api.client(), kind.resource());
            let mut config = watcher::Config::default();
            let api = if kind.namespaced {
                kube::Api::namespaced_with(client, &self.namespace, &resource)
            } else {
                config = config.labels(&format!("{SITE_LABEL}={}", self.namespace));
                kube::Api::all_with(client, &resource)
            };
            let follow = self.seen.clone().follow(kind, api, config);
            RUNTIME.spawn(follow).abort_handle()
        });
        self.seen
            .wait(*PATIENCE, |log| log.newest.get(&kind).copied())
            .map(drop)
            .with_context(|| format!("could not list {}", kind.plural))
    }

    pub fn now(&self) -> State {
        lock(&self.seen.log).now.clone()
    }

    pub fn history(&self) -> History {
        History::new(lock(&self.seen.log).changes.clone())
    }

    /// Waits until `find` finds something in the current state.
    pub fn wait_for<T>(&self, what: &str, mut find: impl FnMut(&State) -> Option<T>) -> Result<T> {
        // `find` runs with no lock held, so that it may itself ask for the state or the history.
        let (deadline, mut last) = (Instant::now() + *PATIENCE, self.next(0, Duration::ZERO));
        loop {
            if let Some(found) = find(&last.0) {
                return Ok(found);
            }
            let left = deadline.checked_duration_since(Instant::now());
            last = self.next(last.1, left.with_context(|| format!("gave up waiting until {what}"))?);
        }
    }

    pub fn wait(&self, what: &str, mut holds: impl FnMut(&State) -> bool) -> Result<()> {
        self.wait_for(what, |state| holds(state).then_some(()))
    }

    /// The state, once it has had more than `changes` changes or `timeout` has passed, and its own count of them.
    pub(crate) fn next(&self, changes: usize, timeout: Duration) -> (State, usize) {
        let more = |log: &Log| (log.changes.len() > changes).then_some(());
        self.seen.wait(timeout, more);
        let log = lock(&self.seen.log);
        (log.now.clone(), log.changes.len())
    }

    /// Puts a line in the timeline, and returns the moment.
    pub fn mark(&self, note: &str) -> Result<Mark> {
        let notes = json!({"e2e/note": note, "e2e/nonce": fastrand::u64(..).to_string()});
        let patch = json!({"metadata": {"annotations": notes}});
        Ok(Mark::of(&self.patch(NAMESPACE, &self.namespace, &patch)?))
    }

    pub fn apply(&self, kind: Kind, name: &str, body: Value) -> Result<Object> {
        self.shown(kind, self.api.apply(kind, name, body)?)
    }

    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Object> {
        self.shown(kind, self.api.patch(kind, name, patch)?)
    }

    pub fn patch_status(&self, kind: Kind, name: &str, status: &Value) -> Result<Object> {
        self.shown(kind, self.api.patch_status(kind, name, status)?)
    }

    /// A merge patch that is part of the story: it goes in the timeline.
    pub fn edit(&self, kind: Kind, name: &str, patch: &Value) -> Result<Mark> {
        let mark = self.mark(&format!("{} {name} gets {patch}", kind.name))?;
        self.patch(kind, name, patch)?;
        Ok(mark)
    }

    /// Sets an annotation, or with `None` removes it.
    pub fn annotate(&self, kind: Kind, name: &str, key: &str, value: Option<&str>) -> Result<Mark> {
        self.edit(kind, name, &json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        self.api.delete(kind, name)?;
        self.wait(&format!("{name} is deleting"), |state| state.get(kind, name).is_none_or(Object::is_deleting))
    }

    fn shown(&self, kind: Kind, written: Object) -> Result<Object> {
        let version = written.resource_version();
        let shown = |log: &Log| {
            let newest = log.newest.get(&kind);
            newest.is_none_or(|newest| *newest >= version).then_some(())
        };
        self.seen
            .wait(*PATIENCE, shown)
            .with_context(|| format!("the watch never showed the write to {}", written.name()))?;
        Ok(written)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        lock(&self.watches).values().for_each(AbortHandle::abort);
    }
}

impl Seen {
    fn wait<T>(&self, timeout: Duration, mut find: impl FnMut(&Log) -> Option<T>) -> Option<T> {
        let mut found = None;
        let waited = self.changed.wait_timeout_while(lock(&self.log), timeout, |log| {
            found = find(log);
            found.is_none()
        });
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        found
    }

    async fn follow(self: Arc<Self>, kind: Kind, api: kube::Api<Watched>, config: watcher::Config) {
        let mut events = pin!(watcher(api, config));
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(object)) => lock(&self.log).add(kind, plain(object), false),
                Ok(Event::Delete(object)) => lock(&self.log).add(kind, plain(object), true),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(plain(object)),
                Ok(Event::InitDone) => lock(&self.log).replace(kind, std::mem::take(&mut listed)),
                // The API server may be restarting.
                Err(_) => tokio::time::sleep(Duration::from_millis(300)).await,
            }
            self.changed.notify_all();
        }
    }
}

impl Log {
    fn add(&mut self, kind: Kind, object: Object, gone: bool) {
        let version = object.resource_version();
        let newest = self.newest.entry(kind).or_default();
        *newest = version.max(*newest);
        let change = Change { mark: Mark::of(&object), at: Instant::now(), kind, object: Arc::new(object), gone };
        self.now.absorb(&change);
        self.changes.push(change);
    }

    /// Takes in a full list. What vanished while the watch was broken is taken to have gone first.
    fn replace(&mut self, kind: Kind, listed: Vec<Object>) {
        self.newest.entry(kind).or_default();
        let names: BTreeSet<_> = listed.iter().map(Object::name).collect();
        let known = self.now.clone();
        for vanished in known.all(kind).filter(|o| !names.contains(o.name())) {
            let mut vanished = vanished.clone();
            vanished.0["metadata"]["resourceVersion"] = self.newest[&kind].to_string().into();
            self.add(kind, vanished, true);
        }
        for object in listed {
            if known.get(kind, object.name()) != Some(&object) {
                self.add(kind, object, false);
            }
        }
    }
}

fn plain(mut watched: Watched) -> Object {
    watched.metadata.managed_fields = None;
    let mut object = json!({"metadata": watched.metadata});
    object["spec"] = watched.spec.unwrap_or_default();
    object["status"] = watched.status.unwrap_or_default();
    Object(object)
}

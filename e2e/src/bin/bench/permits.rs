//! One watch on all MachineSets, which notes when each step is granted and wakes whoever waits for it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use e2e::kinds::SET;
use e2e::{Api, block_on};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Permits {
    seen: Mutex<Seen>,
    changed: Condvar,
}

/// When each set first had a permit for each count of replicas, or was lowered to it.
type Seen = HashMap<(String, u64), Instant>;

impl Permits {
    /// Watches until the process ends.
    pub fn watch(api: &Api) -> Arc<Self> {
        let (permits, sets) = (Arc::<Self>::default(), kube::Api::all_with(api.client(), &SET.resource()));
        let noting = permits.clone();
        std::thread::spawn(move || {
            let mut sets = watcher(sets, watcher::Config::default()).applied_objects().boxed();
            while let Some(event) = block_on(sets.next()) {
                if let Ok(set) = event {
                    noting.note(&set);
                }
            }
        });
        permits
    }

    /// Waits until the set may have, or has, these replicas, and returns since when.
    pub fn wait(&self, set: &str, replicas: usize) -> Result<Instant> {
        let step = (set.to_owned(), replicas as u64);
        let waited = self.changed.wait_timeout_while(self.lock(), PATIENCE, |seen| !seen.contains_key(&step));
        let (seen, _) = waited.unwrap_or_else(PoisonError::into_inner);
        seen.get(&step).copied().with_context(|| format!("{set} got no permit for {replicas}"))
    }

    fn note(&self, set: &DynamicObject) {
        let (now, mut seen) = (Instant::now(), self.lock());
        let permit =
            set.annotations().get("capi-pacer.io/permit").and_then(|text| text.split(' ').next()?.parse().ok());
        for replicas in permit.into_iter().chain(set.data["spec"]["replicas"].as_u64()) {
            if let Entry::Vacant(step) = seen.entry((set.name_any(), replicas)) {
                step.insert(now);
                self.changed.notify_all();
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

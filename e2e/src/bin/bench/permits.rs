//! One watch on all MachineSets, which times each ask to its permit and wakes whoever asked.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::kinds::SET;
use e2e::{Api, block_on};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::{WatchStreamExt, watcher};

const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Permits {
    seen: Mutex<Seen>,
    changed: Condvar,
}

#[derive(Default)]
struct Seen {
    /// By set, since when it has had an ask.
    asked: HashMap<String, Instant>,
    /// By set, how long its last ask took. Whoever asked takes it.
    granted: HashMap<String, Duration>,
}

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

    /// Waits for the permit that answers the set's ask, and returns how long after the ask it came.
    pub fn wait(&self, set: &str) -> Result<Duration> {
        let waited = self.changed.wait_timeout_while(self.lock(), PATIENCE, |seen| !seen.granted.contains_key(set));
        let (mut seen, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        ensure!(!waited.timed_out(), "{set} got no permit");
        Ok(seen.granted.remove(set).unwrap_or_default())
    }

    fn note(&self, set: &DynamicObject) {
        let (now, name, mut seen) = (Instant::now(), set.name_any(), self.lock());
        let count = |mark| set.annotations().get(mark)?.split(' ').next();
        let Some(wanted) = count("capi-pacer.io/wanted") else { return };
        if count("capi-pacer.io/permit") != Some(wanted) {
            seen.asked.entry(name).or_insert(now);
        } else if let Some(asked) = seen.asked.remove(&name) {
            seen.granted.insert(name, now - asked);
            self.changed.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Decides when each site is planned: on a change, at its plan's alarm, and after a failure.
//! Sites run side by side, but none beside itself, so every decision sees the permits before it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBackoff};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::reconcile::{Reconciler, SiteKey, Wake};
use crate::capi::call::BACKOFF;

const SITES_AT_ONCE: usize = 8;
/// After an outage of the webhook, Cluster API can be 1,000 s into back-off. It is woken more
/// than once, because providers' kinds take a moment to list, and our Service to reach us.
const WAKE_UPS: [(u64, Wake); 4] = [(1, Wake::Silent), (5, Wake::AllRolling), (15, Wake::Silent), (45, Wake::Silent)];
/// Timers run on the monotonic clock and alarms on the wall clock, which may be set in between.
const LONGEST_SLEEP: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Queue {
    due: BTreeMap<SiteKey, Instant>,
    running: BTreeSet<SiteKey>,
    delays: BTreeMap<SiteKey, ExponentialBackoff>,
    wakes: BTreeMap<SiteKey, Wake>,
}

pub async fn run(reconciler: Arc<Reconciler>) -> Result<()> {
    let cache = reconciler.cache();
    while !cache.is_filled() {
        cache.namespaces_changed.notified().await;
    }
    let began = Instant::now();
    let mut wake_ups = WAKE_UPS.map(|(after, wake)| (began + Duration::from_secs(after), wake)).into_iter().peekable();
    let (mut queue, mut passes) = (Queue::default(), FuturesUnordered::new());
    loop {
        let now = Instant::now();
        for namespace in cache.take_changed() {
            queue.schedule(reconciler.site_of(&namespace), now);
        }
        if let Some((_, wake)) = wake_ups.next_if(|(time, _)| *time <= now) {
            for namespace in cache.read(|store| store.namespaces().map(str::to_owned).collect::<Vec<_>>()) {
                queue.wakes.entry(reconciler.site_of(&namespace)).or_insert(wake);
                queue.schedule(reconciler.site_of(&namespace), now);
            }
        }
        while let Some(site) = queue.start(now) {
            let (reconciler, wake) = (&reconciler, queue.wakes.remove(&site));
            passes.push(async move { (reconciler.reconcile(&site, wake).await, site) });
        }
        let next = queue.next().map(|(_, time)| time).into_iter().chain(wake_ups.peek().map(|(time, _)| *time)).min();
        tokio::select! {
            Some((outcome, site)) = passes.next() => queue.finish(site, outcome),
            () = cache.namespaces_changed.notified() => {}
            () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
        }
    }
}

impl Queue {
    fn schedule(&mut self, site: SiteKey, time: Instant) {
        self.due.entry(site).and_modify(|due| *due = time.min(*due)).or_insert(time);
    }

    /// The site that has been due longest, of those that may start.
    fn next(&self) -> Option<(&SiteKey, Instant)> {
        let may_start = |site: &SiteKey| {
            self.running.len() < SITES_AT_ONCE && !self.running.iter().any(|other| other.overlaps(site))
        };
        self.due
            .iter()
            .filter(|(site, _)| may_start(site))
            .map(|(site, time)| (site, *time))
            .min_by_key(|(_, time)| *time)
    }

    fn start(&mut self, now: Instant) -> Option<SiteKey> {
        let site = self.next().filter(|(_, time)| *time <= now)?.0.clone();
        self.due.remove(&site);
        self.running.insert(site.clone());
        Some(site)
    }

    fn finish(&mut self, site: SiteKey, outcome: Result<Option<Timestamp>>) {
        self.running.remove(&site);
        let delay = match outcome {
            Ok(alarm) => {
                self.delays.remove(&site);
                alarm.map(|alarm| {
                    Duration::try_from(alarm.duration_since(Timestamp::now())).unwrap_or_default().min(LONGEST_SLEEP)
                })
            }
            Err(error) => {
                tracing::warn!(?site, "will plan again: {error:#}");
                self.delays.entry(site.clone()).or_insert_with(|| BACKOFF.build()).next()
            }
        };
        if let Some(delay) = delay {
            self.schedule(site, Instant::now() + delay);
        }
    }
}

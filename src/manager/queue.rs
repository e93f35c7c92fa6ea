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
use pacer_core::plan::Wake;
use tokio::time::{Instant, sleep_until};

use super::reconcile::Reconciler;
use super::site_key::SiteKey;
use crate::capi::call::BACKOFF;

const SITES_AT_ONCE: usize = 8;
/// Seconds into a leader's term. Cluster API is woken more than once, because providers' kinds take
/// a moment to list, and our Service to reach us.
const WAKE_UPS: [(u64, Wake); 4] = [(1, Wake::Silent), (5, Wake::AllRolling), (15, Wake::Silent), (45, Wake::Silent)];
/// Timers run on the monotonic clock and alarms on the wall clock, which may be set in between.
const LONGEST_SLEEP: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Queue {
    due: BTreeMap<SiteKey, Instant>,
    /// The same, soonest first.
    in_order: BTreeSet<(Instant, SiteKey)>,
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
            for namespace in cache.read(|store| store.namespaces().into_iter().map(str::to_owned).collect::<Vec<_>>()) {
                queue.wakes.entry(reconciler.site_of(&namespace)).or_insert(wake);
                queue.schedule(reconciler.site_of(&namespace), now);
            }
        }
        while let Some(site) = queue.start(now) {
            let (reconciler, wake) = (&reconciler, queue.wakes.remove(&site));
            passes.push(async move { (reconciler.reconcile(&site, wake).await, site) });
        }
        let next = queue.next().map(|(time, _)| *time).into_iter().chain(wake_ups.peek().map(|(time, _)| *time)).min();
        tokio::select! {
            Some((outcome, site)) = passes.next() => queue.finish(site, outcome),
            () = cache.namespaces_changed.notified() => {}
            () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
        }
    }
}

impl Queue {
    fn schedule(&mut self, site: SiteKey, time: Instant) {
        let due = self.due.entry(site.clone()).or_insert(time);
        self.in_order.remove(&(*due, site.clone()));
        *due = time.min(*due);
        self.in_order.insert((*due, site));
    }

    /// The site that has been due longest, of those that may start.
    fn next(&self) -> Option<&(Instant, SiteKey)> {
        let may_start = |site| !self.running.iter().any(|other| other.overlaps(site));
        self.in_order.iter().find(|(_, site)| may_start(site)).filter(|_| self.running.len() < SITES_AT_ONCE)
    }

    fn start(&mut self, now: Instant) -> Option<SiteKey> {
        let next = self.next().filter(|(time, _)| *time <= now)?.clone();
        let (_, site) = self.in_order.take(&next)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn site(name: impl std::fmt::Display) -> SiteKey {
        SiteKey::Namespace(name.to_string())
    }

    #[test]
    fn a_site_starts_once_at_the_soonest_of_its_times() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let after = |seconds| now + Duration::from_secs(seconds);
        for (name, seconds) in [("a", 3), ("b", 2), ("a", 1), ("a", 4)] {
            queue.schedule(site(name), after(seconds));
        }
        let started = [0, 1, 1, 2].map(|seconds| queue.start(after(seconds)));
        assert_eq!(started, [None, Some(site("a")), None, Some(site("b"))]);
        queue.finish(site("a"), Ok(None));
        assert_eq!(queue.start(after(9)), None);
    }

    #[test]
    fn no_site_runs_beside_itself_or_beside_everything() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.schedule(site("a"), now);
        assert_eq!(queue.start(now), Some(site("a")));
        for key in [site("a"), SiteKey::Everything, site("b")] {
            queue.schedule(key, now);
        }
        assert_eq!([queue.start(now), queue.start(now)], [Some(site("b")), None]);
    }

    #[test]
    fn only_so_many_sites_run_at_once() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..2 * SITES_AT_ONCE).for_each(|number| queue.schedule(site(number), now));
        assert_eq!(std::iter::from_fn(|| queue.start(now)).count(), SITES_AT_ONCE);
    }
}

//! Decides when each Cluster is planned: on a change, at its plan's alarm, after a failure, and when what
//! it waits for may have come free. Passes run side by side, but no Cluster is in two.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBackoff};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use pacer_core::fleet::{Clusters, Ledger};
use pacer_core::model::ClusterKey;
use pacer_core::plan::Wake;
use tokio::time::{Instant, sleep, sleep_until};

use super::reconcile::{Outcomes, Reconciler};
use crate::capi::call::BACKOFF;
use crate::capi::{Changes, Store};

const PASSES_AT_ONCE: usize = 16;
/// A burst of changes is planned in passes of so many Clusters, which bounds the size of a snapshot.
const CLUSTERS_IN_A_PASS: usize = 8;
/// Once so many are in passes, each further pass gets one. A snapshot takes 40 kB for a Cluster of 10 Machines.
const CLUSTERS_AT_ONCE: usize = 16;
/// A Cluster rests this many times as long as its plan took, so that one of thousands of Machines, which
/// change all the time, cannot take the whole core.
const REST: u32 = 4;
/// How often a few of the Clusters that wait for others have their messages brought up to date.
const REFRESH: Duration = Duration::from_secs(1);
/// Seconds into a leader's term. Cluster API is woken more than once, because providers' kinds take
/// a moment to list, and our Service to reach us.
const WAKE_UPS: [(u64, Wake); 4] = [(1, Wake::Silent), (5, Wake::AllRolling), (15, Wake::Silent), (45, Wake::Silent)];
/// Timers run on the monotonic clock and alarms on the wall clock, which may be set in between.
const LONGEST_SLEEP: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Queue {
    due: BTreeMap<ClusterKey, Instant>,
    /// The same, soonest first.
    in_order: BTreeSet<(Instant, ClusterKey)>,
    running: Clusters,
    delays: BTreeMap<ClusterKey, ExponentialBackoff>,
    wakes: BTreeMap<ClusterKey, Wake>,
}

pub async fn run(reconciler: Arc<Reconciler>) -> Result<()> {
    catch_up(&reconciler).await;
    tokio::select! {
        biased;
        never = reconciler.keep_records() => match never {},
        never = plan(&reconciler) => match never {},
    }
}

async fn plan(reconciler: &Reconciler) -> Infallible {
    let fleet = reconciler.fleet();
    *fleet.ledger() = Ledger::default();
    fleet.cache.change_all(|_| true);

    let (began, mut queue, mut passes) = (Instant::now(), Queue::default(), FuturesUnordered::new());
    let mut wake_ups = WAKE_UPS.map(|(after, wake)| (began + Duration::from_secs(after), wake)).into_iter().peekable();
    let mut refresh = began;
    loop {
        queue.take_in(reconciler, fleet.cache.take_changes());
        let now = Instant::now();
        if let Some((_, wake)) = wake_ups.next_if(|(time, _)| *time <= now) {
            for cluster in fleet.cache.read(Store::clusters) {
                queue.wakes.entry(cluster.clone()).or_insert(wake);
                queue.schedule(cluster, now);
            }
        }
        if refresh <= now {
            fleet.ledger().stalest().into_iter().for_each(|cluster| queue.schedule(cluster, now));
            refresh = now + REFRESH;
        }
        while passes.len() < PASSES_AT_ONCE {
            // One whose pass has failed is tried again by its own timer.
            let woken = fleet.ledger().woken(|cluster| queue.is_free(cluster));
            let due =
                if woken.is_empty() { queue.next_batch(now) } else { woken.into_iter().take(queue.room()).collect() };
            if due.is_empty() {
                break;
            }
            let started = Instant::now();
            let draft = reconciler.begin(due, |cluster| queue.is_free(cluster));
            let (wakes, rested) = (queue.start(&draft.pass.clusters), started + started.elapsed() * REST);
            passes.push(async move {
                let outcomes = reconciler.finish(draft, wakes).await;
                if rested > Instant::now() + Duration::from_millis(5) {
                    sleep_until(rested).await;
                }
                outcomes
            });
        }
        let next = queue.waiting().next().map(|(time, _)| *time).filter(|_| passes.len() < PASSES_AT_ONCE);
        let next = next.into_iter().chain(wake_ups.peek().map(|(time, _)| *time)).fold(refresh, Instant::min);
        tokio::select! {
            Some(outcomes) = passes.next() => queue.finish(outcomes),
            () = fleet.cache.changed.notified() => {}
            () = sleep_until(next) => {}
        }
    }
}

async fn catch_up(reconciler: &Reconciler) {
    while !reconciler.is_filled() {
        reconciler.fleet().cache.changed.notified().await;
    }
    for pause in BACKOFF.build() {
        match reconciler.catch_up().await {
            Ok(true) => return,
            Ok(false) => tracing::info!("waiting for the watch of MachineSets"),
            Err(error) => tracing::warn!(%error, "cannot list MachineSets"),
        }
        sleep(pause).await;
    }
}

impl Queue {
    fn take_in(&mut self, reconciler: &Reconciler, Changes { everything, mut clusters, hosts }: Changes) {
        let fleet = reconciler.fleet();
        if everything {
            // What every Cluster is owed must be known before any takes a step.
            clusters.extend(fleet.cache.read(Store::clusters));
            let idle: Vec<_> = clusters.difference(&self.running).cloned().collect();
            idle.chunks(CLUSTERS_IN_A_PASS).for_each(|chunk| reconciler.survey(&chunk.iter().cloned().collect()));
        }
        for (provider, namespace) in hosts {
            fleet.ledger().host_changed(provider, &namespace);
        }
        let now = Instant::now();
        for cluster in clusters {
            self.schedule(cluster, now);
        }
    }

    fn schedule(&mut self, cluster: ClusterKey, time: Instant) {
        let due = self.due.entry(cluster.clone()).or_insert(time);
        self.in_order.remove(&(*due, cluster.clone()));
        *due = time.min(*due);
        self.in_order.insert((*due, cluster));
    }

    fn is_free(&self, cluster: &ClusterKey) -> bool {
        !self.running.contains(cluster) && !self.delays.contains_key(cluster)
    }

    /// How many Clusters the next pass may have, beside their rivals.
    fn room(&self) -> usize {
        CLUSTERS_AT_ONCE.saturating_sub(self.running.len()).clamp(1, CLUSTERS_IN_A_PASS)
    }

    /// Those that may start, the longest due first.
    fn waiting(&self) -> impl Iterator<Item = &(Instant, ClusterKey)> {
        self.in_order.iter().filter(|(_, cluster)| !self.running.contains(cluster))
    }

    /// Of one namespace, so that a tenant whose reads fail or hang delays no other.
    fn next_batch(&self, now: Instant) -> Clusters {
        let mut due = self.waiting().take_while(|(time, _)| *time <= now).map(|(_, cluster)| cluster).peekable();
        let namespace = due.peek().map(|first| &first.namespace);
        due.take(self.room()).filter(|cluster| Some(&cluster.namespace) == namespace).cloned().collect()
    }

    fn start(&mut self, clusters: &Clusters) -> BTreeMap<ClusterKey, Wake> {
        for cluster in clusters {
            if let Some(time) = self.due.remove(cluster) {
                self.in_order.remove(&(time, cluster.clone()));
            }
            self.running.insert(cluster.clone());
        }
        clusters.iter().filter_map(|cluster| self.wakes.remove_entry(cluster)).collect()
    }

    fn finish(&mut self, outcomes: Outcomes) {
        for (cluster, outcome) in outcomes {
            self.running.remove(&cluster);
            let delay = if let Ok(alarm) = outcome {
                self.delays.remove(&cluster);
                alarm.map(|alarm| {
                    Duration::try_from(alarm.duration_since(Timestamp::now())).unwrap_or_default().min(LONGEST_SLEEP)
                })
            } else {
                self.delays.entry(cluster.clone()).or_insert_with(|| BACKOFF.build()).next()
            };
            if let Some(delay) = delay {
                self.schedule(cluster, Instant::now() + delay);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started(queue: &mut Queue, now: Instant) -> Vec<String> {
        let batch = queue.next_batch(now);
        queue.start(&batch);
        batch.into_iter().map(|cluster| cluster.name).collect()
    }

    #[test]
    fn a_cluster_starts_once_at_the_soonest_of_its_times_and_never_beside_itself() {
        let (mut queue, now, key) = (Queue::default(), Instant::now(), |name| ClusterKey::new("site", name));
        let after = |seconds| now + Duration::from_secs(seconds);
        for (name, seconds) in [("a", 3), ("b", 2), ("a", 1), ("a", 4)] {
            queue.schedule(key(name), after(seconds));
        }
        assert_eq!([0, 1, 1, 2].map(|seconds| started(&mut queue, after(seconds)).concat()), ["", "a", "", "b"]);
        queue.schedule(key("b"), now);
        queue.finish([(key("a"), Ok(None))].into());
        assert_eq!(started(&mut queue, after(9)), [""; 0]);
        queue.finish([(key("b"), Ok(None))].into());
        assert_eq!(started(&mut queue, after(9)), ["b"]);
    }

    #[test]
    fn a_burst_is_planned_in_few_passes_that_each_keep_to_one_namespace() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..10).for_each(|number| queue.schedule(ClusterKey::new("a", &number.to_string()), now));
        queue.schedule(ClusterKey::new("b", "other"), now);
        assert_eq!([(); 4].map(|()| started(&mut queue, now).len()), [CLUSTERS_IN_A_PASS, 2, 1, 0]);
    }

    #[test]
    fn a_long_burst_keeps_few_snapshots_and_never_stops_the_queue() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..1000).for_each(|number| queue.schedule(ClusterKey::new("a", &number.to_string()), now));
        assert_eq!([(); 4].map(|()| started(&mut queue, now).len()), [8, 8, 1, 1]);
    }
}

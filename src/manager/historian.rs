//! Keeps the record of each rollout. A pass only changes it in memory; a task of its own stores it, one write at
//! a time, so a record that cannot be read or written changes no decision and delays no permit.

use std::collections::{BTreeMap, btree_map};
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use pacer_core::fleet::Clusters;
use pacer_core::history::{MOST_RECORDS_OF_A_POOL, News, Outcome, Record, Sighting};
use pacer_core::model::{Cluster, ClusterKey, Pool, Site};
use pacer_core::names::{CONTROL_PLANE_POOL, US};
use pacer_core::plan::{Plan, PoolPlan, Report};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::writer::Writer;
use crate::capi::call::{CallError, call};
use crate::capi::rollout_record::{self, OPEN_LABEL, Stored};
use crate::capi::{Cache, kind};

/// Between two calls. However many pools roll, the records then take a fixed share of the API server.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Historian {
    /// Those of the rollouts under way, and those that have yet to be stored, by Cluster and name.
    records: Mutex<BTreeMap<ClusterKey, BTreeMap<String, Kept>>>,
    has_work: Notify,
}

struct Kept {
    record: Record,
    /// Until then, an earlier leader may have stored one of this name, which must not be overwritten.
    is_read: bool,
    follows_on: bool,
    /// When it is to be read or stored.
    due: Option<Instant>,
}

impl Historian {
    /// Returns the news of each pool, by its Cluster's position and its name.
    pub fn observe(&self, clusters: &Clusters, site: &Site, plan: &Plan) -> Vec<(usize, String, News)> {
        let (mut all, mut news) = (self.lock(), Vec::new());
        let mut before: BTreeMap<_, _> = clusters.iter().filter_map(|cluster| all.remove_entry(cluster)).collect();
        for (index, (cluster, plan)) in site.clusters.iter().zip(&plan.clusters).enumerate() {
            let mut records = before.remove(&cluster.key()).unwrap_or_default();
            let plane = cluster.control_plane_as_pool();
            let rollouts = || cluster.pools.iter().chain(&plane).zip(plan.rollouts());
            let paced = rollouts().filter(|(_, plan)| matches!(plan.report, Report::Paced { .. }));
            let current: BTreeMap<_, _> =
                paced.filter_map(|(pool, _)| Record::open(cluster, pool)).map(|r| (r.name(), r)).collect();
            for (name, record) in &current {
                let fresh =
                    || Kept { record: record.clone(), is_read: false, follows_on: false, due: Some(Instant::now()) };
                records.entry(name.clone()).or_insert_with(fresh);
            }
            records.retain(|name, kept| {
                let pool = kept.record.pool.clone();
                let found = rollouts().find(|(other, _)| other.name == pool);
                news.extend(kept.observe(site, cluster, found).into_iter().map(|news| (index, pool.clone(), news)));
                let is_anothers = found.is_some_and(|(other, _)| other.out_of_scope);
                // One that has ended stays while its pool may still look as if it rolled.
                !is_anothers && (kept.record.is_open() || kept.due.is_some() || current.contains_key(name))
            });
            if records.values().any(|kept| kept.due.is_some()) {
                self.has_work.notify_one();
            }
            all.extend((!records.is_empty()).then(|| (cluster.key(), records)));
        }
        news
    }

    /// For one leader's term.
    pub async fn run(&self, client: &Client, writer: &Writer, cache: &Cache) -> Infallible {
        self.lock().clear();
        let mut next_list = Some(Instant::now());
        loop {
            if next_list.is_some_and(|time| time <= Instant::now()) {
                let take_in = |stored: Stored| self.take_in(stored, cache);
                let listed = rollout_record::list(client, None, &format!("{OPEN_LABEL}=true"), take_in).await;
                next_list = listed
                    .inspect_err(|error| tracing::warn!(%error, "cannot list RolloutRecords"))
                    .err()
                    .map(|_| Instant::now() + RETRY * 10);
            }
            match self.next() {
                Some((due, cluster, name)) if due <= Instant::now() => {
                    if let Err(error) = self.store(client, writer, cache, &cluster, &name).await {
                        tracing::warn!(namespace = cluster.namespace, name, %error, "cannot keep a RolloutRecord");
                        self.change(&cluster, &name, |kept| {
                            kept.due = kept.record.is_open().then(|| Instant::now() + RETRY);
                        });
                    }
                    sleep(PAUSE).await;
                }
                next => match next.map(|(due, ..)| due).into_iter().chain(next_list).min() {
                    Some(due) => drop(timeout_at(due, self.has_work.notified()).await),
                    None => self.has_work.notified().await,
                },
            }
        }
    }

    fn next(&self) -> Option<(Instant, ClusterKey, String)> {
        let all = self.lock();
        let dues = all.iter().flat_map(|(cluster, records)| {
            records.iter().filter_map(move |(name, kept)| Some((kept.due?, cluster, name)))
        });
        dues.min().map(|(due, cluster, name)| (due, cluster.clone(), name.clone()))
    }

    async fn store(
        &self,
        client: &Client,
        writer: &Writer,
        cache: &Cache,
        cluster: &ClusterKey,
        name: &str,
    ) -> Result<(), CallError> {
        let api = rollout_record::api(client, &cluster.namespace);
        if self.change(cluster, name, |kept| !kept.is_read) == Some(true) {
            let found = call(api.get_opt(name)).await?;
            if let Some(object) = found {
                self.take_in(Stored::of(&object), cache);
            }
            self.change(cluster, name, |kept| kept.is_read = true);
        }
        let record = self.change(cluster, name, |kept| kept.due.take().map(|_| kept.record.clone())).flatten();
        let uid = cache
            .read(|store| Some(store.entry(&kind::CLUSTER, &cluster.namespace, &cluster.name)?.head().uid?.to_owned()));
        let Some((record, uid)) = record.zip(uid) else { return Ok(()) };
        let manifest = Patch::Apply(rollout_record::manifest(&record, &uid));
        writer.send(api.patch_metadata(name, &PatchParams::apply(US).force(), &manifest)).await?;
        if !record.is_open() {
            cache.touch(cluster.clone());
            prune(client, writer, cache, cluster).await?;
        }
        Ok(())
    }

    /// What is stored goes before what we have made up since. One that cannot be decoded is started afresh.
    fn take_in(&self, Stored { namespace, name, record }: Stored, cache: &Cache) {
        let Some(record) = record.ok().filter(|record| record.name() == name) else { return };
        let cluster = ClusterKey::new(&namespace, &record.cluster_name);
        let stored = Kept { record, is_read: true, follows_on: false, due: None };
        match self.lock().entry(cluster.clone()).or_default().entry(name) {
            btree_map::Entry::Occupied(kept) if kept.get().is_read => {}
            entry => drop(entry.insert_entry(stored)),
        }
        cache.touch(cluster);
    }

    fn change<T>(&self, cluster: &ClusterKey, name: &str, change: impl FnOnce(&mut Kept) -> T) -> Option<T> {
        self.lock().get_mut(cluster)?.get_mut(name).map(change)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<ClusterKey, BTreeMap<String, Kept>>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    fn observe(&mut self, site: &Site, cluster: &Cluster, found: Option<(&Pool, &PoolPlan)>) -> Vec<News> {
        let (before, now) = (self.record.clone(), Timestamp::now());
        let mut news = Vec::new();
        match found.map(|(pool, plan)| (pool, &plan.report)) {
            _ if !before.is_open() => {}
            // In a move its objects come and go one by one.
            _ if cluster.paused || cluster.is_miscounted() || (found.is_none() && !cluster.problems.is_empty()) => {
                self.follows_on = false;
            }
            Some((pool, Report::Unchanged)) => self.follows_on &= pool.behind,
            Some((pool, Report::Paced { held, .. })) => {
                let follows_on = std::mem::replace(&mut self.follows_on, true);
                news = self.record.observe(&Sighting {
                    cluster,
                    pool,
                    hosts: &site.hosts,
                    held: held.as_ref(),
                    now,
                    follows_on,
                });
            }
            Some((_, Report::Unpaced)) | None => self.record.end(Outcome::Abandoned, self.follows_on.then_some(now)),
        }
        if self.record != before {
            self.due.get_or_insert_with(Instant::now);
        }
        news
    }
}

/// Deletes the oldest. The pools that are gone count as one.
async fn prune(client: &Client, writer: &Writer, cache: &Cache, cluster: &ClusterKey) -> Result<(), CallError> {
    let api = rollout_record::api(client, &cluster.namespace);
    let labels = format!("{}={},{OPEN_LABEL}=false", kind::CLUSTER_LABEL, cluster.name);
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    for record in call(api.list_metadata(&ListParams::default().labels(&labels))).await? {
        let pool = record.metadata.labels.and_then(|mut labels| labels.remove(kind::POOL_LABEL));
        let pool = pool.filter(|pool| {
            pool == CONTROL_PLANE_POOL
                || cache.read(|store| store.entry(&kind::POOL, &cluster.namespace, pool).is_some())
        });
        by_pool.entry(pool).or_default().extend(record.metadata.name);
    }
    for mut names in by_pool.into_values() {
        names.sort_by_cached_key(|name| std::cmp::Reverse(Record::start_in(name).to_owned()));
        for name in names.iter().skip(MOST_RECORDS_OF_A_POOL) {
            writer.send(api.delete(name, &DeleteParams::default())).await?;
        }
    }
    Ok(())
}

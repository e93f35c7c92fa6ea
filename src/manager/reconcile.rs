//! One pass over a few Clusters: plan, read again, plan, write, report.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use pacer_core::fleet::{Clusters, Next, Pass};
use pacer_core::model::{Cluster, ClusterKey, Pool, Site};
use pacer_core::plan::{Basis, ClusterPlan, PoolPlan, Wake};

use super::faults::{Act, Failures, Faults};
use super::fleet::{Fleet, View};
use super::historian::Historian;
use super::prometheus::Prober;
use super::report::{Subject, Warnings};
use super::writer::Writer;
use crate::capi::call::CallError;
use crate::capi::live::{self, Live};
use crate::capi::{Store, kind};

/// When the cache asks for a write that the live objects do not, no event may come to say why.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

pub struct Reconciler {
    client: Client,
    fleet: Arc<Fleet>,
    writer: Writer,
    prober: Prober,
    warnings: Warnings,
    historian: Historian,
    faults: Arc<Faults>,
}

/// A pass whose first plan is in the ledger.
pub struct Draft {
    pub pass: Pass,
    failures: Failures,
    next: Next,
    /// What that plan was made from.
    store: Store,
}

/// For each Cluster of a pass, when it is due again if nothing changes.
pub type Outcomes = BTreeMap<ClusterKey, Result<Option<Timestamp>, Failed>>;

/// It has been logged.
#[derive(Clone, Copy, Debug)]
pub struct Failed;

impl Reconciler {
    pub fn new(client: Client, fleet: Arc<Fleet>, writer: Writer, prober: Prober) -> Self {
        fleet.cache.want([kind::HEALTH_CHECK].into());
        Self {
            client,
            fleet,
            writer,
            prober,
            warnings: Warnings::default(),
            historian: Historian::default(),
            faults: Arc::default(),
        }
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
    }

    /// Without the health checks, a plan would lift the skips that rest on them.
    pub fn is_filled(&self) -> bool {
        self.fleet.cache.is_filled() && self.fleet.cache.read(|store| store.listing(&kind::HEALTH_CHECK).is_some())
    }

    /// Whether a new leader's cache has all the permits of the last.
    pub async fn catch_up(&self) -> Result<bool, CallError> {
        live::catch_up_with_sets(&self.client, &self.fleet.cache).await
    }

    pub async fn keep_records(&self) -> Infallible {
        self.historian.run(&self.client, &self.writer, &self.fleet.cache).await
    }

    /// Enters these Clusters in the ledger, and writes nothing.
    pub fn survey(&self, clusters: &Clusters) {
        let live = Live::default();
        self.fleet.ledger().plan(clusters, &mut self.fleet.view(&live, &|_| {}), Timestamp::now());
    }

    pub fn begin(&self, due: Clusters, is_free: impl Fn(&ClusterKey) -> bool) -> Draft {
        let live = Live::default();
        let mut pass = Pass::over(due, &self.fleet.ledger(), &mut self.fleet.view(&live, &|_| {}), is_free);
        let failures = self.faults.begin_pass(&pass.clusters);
        let (next, store) = self.decide(&mut pass, &live, &failures);
        Draft { pass, failures, next, store }
    }

    pub async fn finish(
        &self,
        Draft { mut pass, mut failures, mut next, mut store }: Draft,
        wakes: BTreeMap<ClusterKey, Wake>,
    ) -> Outcomes {
        let mut live = Live::default();
        // A read that has failed is tried again until it works, whether or not it is still needed.
        let unconfirmed = Basis { clusters: failures.unconfirmed(), ..Basis::default() };
        if matches!(next, Next::Write(..)) && !unconfirmed.is_empty() {
            pass.note_read(&unconfirmed);
            next = Next::Read(unconfirmed);
        }
        let (site, plan) = loop {
            match next {
                Next::Write(site, plan) => break (site, plan),
                Next::Read(basis) => {
                    if let Err(error) = live.read(&self.client, &self.fleet.cache, &basis).await {
                        let error =
                            anyhow!(error).context("The manager cannot make the live read that comes before each step");
                        for cluster in pass.give_up() {
                            failures.note(cluster, Act::Confirm, &error);
                        }
                        live = Live::default();
                    }
                }
            }
            (next, store) = self.decide(&mut pass, &live, &failures);
        };
        self.writer.metrics().planned(&pass.clusters, &site, &plan, failures.began);
        let questions = self.prober.ask(&pass.clusters, &site, &plan);
        let clusters = || site.clusters.iter().zip(&plan.clusters);
        let writes =
            clusters().map(|(cluster, plan)| self.write(&store, cluster, plan, wakes.get(&cluster.key()).copied()));
        for ((cluster, _), failed) in clusters().zip(join_all(writes).await) {
            for (act, error) in failed {
                failures.note(cluster.key(), act, &error);
            }
        }

        let mut outcomes: Outcomes = pass.clusters.iter().map(|key| (key.clone(), Ok(None))).collect();
        let reports = join_all(clusters().map(|(cluster, plan)| self.report(&store, cluster, plan))).await;
        for ((cluster, plan), reported) in clusters().zip(reports) {
            let (key, now) = (cluster.key(), Timestamp::now());
            let recheck = now.checked_add(RECHECK).ok().filter(|_| pass.has_read(&key));
            // The report still tells of a failure that has now ended.
            let recovered = failures.has_recovered(&key).then_some(now);
            let alarms = [plan.wake_at(), questions.get(&key).copied(), recheck, recovered].into_iter().flatten();
            let outcome = if failures.has_failed(&key) { Err(Failed) } else { reported.map(|()| alarms.min()) };
            outcomes.insert(key, outcome);
        }
        for (cluster, pool, news) in self.historian.observe(&pass.clusters, &site, &plan) {
            let cluster = &site.clusters[cluster];
            self.subject(&store, cluster, cluster.pools.iter().find(|own| own.name == pool)).news(&news).await;
        }
        self.warnings.raise(&self.writer, &pass.clusters, &store, &site, &self.fleet).await;
        self.faults.end_pass(failures);
        outcomes
    }

    fn decide(&self, pass: &mut Pass, live: &Live, failures: &Failures) -> (Next, Store) {
        let complete = |site: &mut Site| {
            self.prober.answer(site);
            self.faults.tell(site, failures);
        };
        let mut view: View = self.fleet.view(live, &complete);
        (pass.decide(&mut self.fleet.ledger(), &mut view, Timestamp::now()), view.store)
    }

    /// Returns what has failed. A pool whose write fails holds up no other.
    async fn write(
        &self,
        store: &Store,
        cluster: &Cluster,
        plan: &ClusterPlan,
        wake: Option<Wake>,
    ) -> Vec<(Act, anyhow::Error)> {
        let mut failed = Vec::new();
        if let Err(error) = self.writer.carry_out(store, cluster, &plan.writes).await {
            failed.push((Act::Write(None), error));
        }
        for (pool, plan) in rollouts(cluster, plan) {
            let touch = wake.zip(pool).and_then(|(wake, pool)| wake.write(cluster, pool, Timestamp::now()));
            let writes = if plan.writes.is_empty() { touch.as_slice() } else { &plan.writes };
            match self.writer.carry_out(store, cluster, writes).await {
                Ok(true) => self.subject(store, cluster, pool).exceptions(&plan.exceptions).await,
                Ok(false) => {}
                Err(error) => failed
                    .push((pool.map_or(Act::WriteControlPlane, |pool| Act::Write(Some(pool.name.clone()))), error)),
            }
        }
        failed
    }

    async fn report(&self, store: &Store, cluster: &Cluster, plan: &ClusterPlan) -> Result<(), Failed> {
        let mut outcome = Ok(());
        for (pool, plan) in rollouts(cluster, plan) {
            if let Err(error) = self.subject(store, cluster, pool).publish(&plan.report).await {
                tracing::warn!("will plan again: {error:#}");
                outcome = Err(Failed);
            }
        }
        outcome
    }

    fn subject<'a>(&'a self, store: &'a Store, cluster: &'a Cluster, pool: Option<&'a Pool>) -> Subject<'a> {
        Subject { writer: &self.writer, store, cluster, pool }
    }
}

/// The control plane's plan, which has no pool, and then the pools'.
fn rollouts<'a>(cluster: &'a Cluster, plan: &'a ClusterPlan) -> Vec<(Option<&'a Pool>, &'a PoolPlan)> {
    let pools = cluster.pools.iter().map(Some).zip(&plan.pools);
    plan.control_plane.iter().map(|plan| (None, plan)).chain(pools).collect()
}

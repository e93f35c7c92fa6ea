//! One pass over one site: snapshot, plan, read again, plan again, write.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use pacer_core::model::{Cluster, Pool, Site};
use pacer_core::plan::{self, Plan};

use super::prometheus::Prober;
use super::report::{self, Warnings};
use super::writer::Writer;
use crate::capi::{Cache, Snapshot, Store, read};
use crate::scope::Scope;

/// When the cache asks for a write that the live objects do not, no event may come to say why.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

pub struct Reconciler {
    client: Client,
    cache: Arc<Cache>,
    writer: Writer,
    prober: Prober,
    scope: Scope,
    max_rebuilds: Option<u32>,
    warnings: Warnings,
}

/// What is planned together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiteKey {
    Namespace(String),
    /// All namespaces, when they share hosts or `--max-rebuilds`.
    Everything,
}

/// The pools for which Cluster API is to be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    AllRolling,
    /// Those that have not asked for anything.
    Silent,
}

impl Reconciler {
    pub fn new(
        client: Client,
        cache: Arc<Cache>,
        writer: Writer,
        prober: Prober,
        scope: Scope,
        max_rebuilds: Option<u32>,
    ) -> Self {
        Self { client, cache, writer, prober, scope, max_rebuilds, warnings: Warnings::default() }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn site_of(&self, namespace: &str) -> SiteKey {
        if self.max_rebuilds.is_some() || self.cache.read(Store::has_hosts_for_all_namespaces) {
            SiteKey::Everything
        } else {
            SiteKey::Namespace(namespace.to_owned())
        }
    }

    /// Returns when the site is due again if nothing changes.
    pub async fn reconcile(&self, key: &SiteKey, wake: Option<Wake>) -> Result<Option<Timestamp>> {
        let began = Instant::now();
        let mut store = match key {
            // Its alarm was set before the namespaces became one site.
            SiteKey::Namespace(namespace) if self.site_of(namespace) != *key => return Ok(None),
            SiteKey::Namespace(namespace) => self.cache.read(|store| store.only(namespace)),
            SiteKey::Everything => self.cache.read(Store::clone),
        };
        let (mut site, mut plan) = self.plan(&store);
        let confirmed: Vec<_> =
            clusters_with_writes(&site, &plan).map(|c| (c.namespace.clone(), c.name.clone())).collect();
        if !confirmed.is_empty() {
            let names: Vec<_> = confirmed.iter().map(|(namespace, name)| (namespace.as_str(), name.as_str())).collect();
            read::again(&self.client, &mut store, &names).await.context("cannot confirm a plan")?;
            (site, plan) = self.plan(&store);
            plan.wake_at = plan.wake_at.into_iter().chain(Timestamp::now().checked_add(RECHECK)).min();
        }
        self.writer.metrics().planned(key, &site, &plan, began);
        plan.wake_at = plan.wake_at.into_iter().chain(self.prober.ask(key, &site, &plan)).min();

        // A pool whose write fails holds up no other.
        let mut outcome = Ok(());
        for (cluster, cluster_plan) in site.clusters.iter().zip(&plan.clusters) {
            let is_confirmed =
                confirmed.iter().any(|(namespace, name)| *namespace == cluster.namespace && *name == cluster.name);
            for (pool, pool_plan) in cluster.pools.iter().zip(&cluster_plan.pools) {
                let touch = wake.filter(|_| pool_plan.writes.is_empty()).and_then(|wake| wake.touch(cluster, pool));
                let writes = if is_confirmed && touch.is_none() { &pool_plan.writes } else { touch.as_slice() };
                outcome = outcome.and(self.writer.carry_out(&cluster.namespace, writes).await);
                outcome = outcome.and(report::publish(&self.writer, &store, cluster, pool, &pool_plan.report).await);
            }
        }
        self.warnings.raise(&self.writer, key, &store, &site).await;
        outcome.map(|()| plan.wake_at)
    }

    fn plan(&self, store: &Store) -> (Site, Plan) {
        let Snapshot { mut site, kinds } = Snapshot::of(store, &self.scope);
        self.cache.want(kinds);
        site.max_rebuilds = self.max_rebuilds;
        self.prober.answer(&mut site);
        let plan = plan::plan(&site, Timestamp::now());
        (site, plan)
    }
}

impl SiteKey {
    pub fn overlaps(&self, other: &Self) -> bool {
        self == other || *self == Self::Everything || *other == Self::Everything
    }
}

impl Wake {
    fn touch(self, cluster: &Cluster, pool: &Pool) -> Option<plan::Write> {
        let has_asked = pool.sets.iter().any(|set| set.marks.wanted.is_some());
        let may_be_stuck = pool.behind || (pool.is_rolling() && (self == Self::AllRolling || !has_asked));
        let is_ours = pool.is_enabled() && !pool.out_of_scope && !pool.frozen && !cluster.paused;
        let set = pool.new_set().filter(|set| is_ours && may_be_stuck && set.marks.permit.is_none())?;
        Some(plan::touch(set, Timestamp::now()))
    }
}

fn clusters_with_writes<'a>(site: &'a Site, plan: &'a Plan) -> impl Iterator<Item = &'a Cluster> {
    let planned = site.clusters.iter().zip(&plan.clusters);
    planned.filter(|(_, plan)| plan.pools.iter().any(|pool| !pool.writes.is_empty())).map(|(cluster, _)| cluster)
}

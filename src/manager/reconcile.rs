//! One pass over one site: plan, confirm, write, report.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use pacer_core::model::{Cluster, Pool, Site};
use pacer_core::plan::{self, Plan, PoolPlan, Wake};

use super::faults::{Act, Faults, Pass};
use super::prometheus::Prober;
use super::report::{self, Warnings};
use super::site_key::SiteKey;
use super::writer::Writer;
use crate::capi::{Cache, Snapshot, Store, kind, read};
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
    faults: Arc<Faults>,
}

/// A plan, and what it was made from.
struct Decision {
    store: Store,
    site: Site,
    plan: Plan,
    /// The Clusters that were read live, by namespace and name. No other is written to.
    confirmed: BTreeSet<(String, String)>,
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
        cache.want([kind::HEALTH_CHECK].into());
        Self {
            client,
            cache,
            writer,
            prober,
            scope,
            max_rebuilds,
            warnings: Warnings::default(),
            faults: Arc::default(),
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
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
        let Some(store) = self.cached(key) else { return Ok(None) };
        let mut pass = self.faults.begin_pass(key);
        let decision = self.confirm(key, self.decide(store, &pass), &mut pass).await;
        let Decision { site, plan, .. } = &decision;
        self.writer.metrics().planned(key, site, plan, pass.began);
        let next_question = self.prober.ask(key, site, plan);
        self.write(&decision, wake, &mut pass).await;
        let reported = self.report(key, &decision).await;

        // The report still tells of a failure that has now ended.
        let recovered = pass.has_recovered().then(Timestamp::now);
        let alarms = [plan.wake_at, next_question, recovered].into_iter().flatten();
        self.faults.end_pass(key, pass).and(reported).map(|()| alarms.min())
    }

    fn cached(&self, key: &SiteKey) -> Option<Store> {
        // Without the health checks, a plan would lift the skips that rest on them. Their list brings on a pass.
        self.cache.read(|store| store.listing(&kind::HEALTH_CHECK).map(drop))?;
        match key {
            // Its alarm was set before the namespaces became one site.
            SiteKey::Namespace(namespace) if self.site_of(namespace) != *key => None,
            SiteKey::Namespace(namespace) => Some(self.cache.read(|store| store.only(namespace))),
            SiteKey::Everything => Some(self.cache.read(Store::clone)),
        }
    }

    fn decide(&self, store: Store, pass: &Pass) -> Decision {
        let Snapshot { mut site, kinds } = Snapshot::of(&store, &self.scope);
        self.cache.want(kinds);
        site.max_rebuilds = self.max_rebuilds;
        self.prober.answer(&mut site);
        self.faults.tell(&mut site, pass);
        let plan = plan::plan(&site, Timestamp::now());
        Decision { store, site, plan, confirmed: BTreeSet::new() }
    }

    /// Decides anew from live objects, if there is anything to write. If they cannot be read, the decision
    /// is only for the report, and the read is tried again until it works, whether or not it is still needed.
    async fn confirm(&self, key: &SiteKey, draft: Decision, pass: &mut Pass) -> Decision {
        let clusters = draft.site.clusters.iter().zip(&draft.plan.clusters);
        let due = clusters.filter(|(cluster, plan)| plan.has_writes() || pass.could_not_confirm(cluster));
        let confirmed: BTreeSet<_> = due.map(|(cluster, _)| id(cluster)).collect();
        if confirmed.is_empty() {
            return draft;
        }
        let mut store = draft.into_store();
        if let Err(error) = read::again(&self.client, &mut store, &confirmed).await {
            let error = anyhow!(error).context("The manager cannot make the live read that comes before each step");
            pass.fail(confirmed, &Act::Confirm, error);
            return self.decide(self.cached(key).unwrap_or(store), pass);
        }
        let mut decision = Decision { confirmed, ..self.decide(store, pass) };
        decision.plan.wake_at = decision.plan.wake_at.into_iter().chain(Timestamp::now().checked_add(RECHECK)).min();
        decision
    }

    /// A pool whose write fails holds up no other.
    async fn write(&self, decision: &Decision, wake: Option<Wake>, pass: &mut Pass) {
        for (cluster, plan) in decision.site.clusters.iter().zip(&decision.plan.clusters) {
            if decision.confirmed.contains(&id(cluster))
                && let Err(error) = self.writer.carry_out(&cluster.namespace, &plan.writes).await
            {
                pass.fail([id(cluster)], &Act::Write(None), error);
            }
        }
        for (cluster, pool, plan) in decision.pools() {
            let touch = wake.and_then(|wake| wake.write(cluster, pool, Timestamp::now()));
            let writes = match &plan.writes[..] {
                [] => touch.as_slice(),
                writes if decision.confirmed.contains(&id(cluster)) => writes,
                _ => continue,
            };
            match self.writer.carry_out(&cluster.namespace, writes).await {
                Ok(true) => report::exceptions(&self.writer, &decision.store, cluster, pool, &plan.exceptions).await,
                Ok(false) => {}
                Err(error) => pass.fail([id(cluster)], &Act::Write(Some(pool.name.clone())), error),
            }
        }
    }

    async fn report(&self, key: &SiteKey, decision: &Decision) -> Result<()> {
        let mut outcome = Ok(());
        for (cluster, pool, plan) in decision.pools() {
            outcome = outcome.and(report::publish(&self.writer, &decision.store, cluster, pool, &plan.report).await);
        }
        self.warnings.raise(&self.writer, key, &decision.store, &decision.site).await;
        outcome
    }
}

impl Decision {
    fn pools(&self) -> impl Iterator<Item = (&Cluster, &Pool, &PoolPlan)> {
        self.site.clusters.iter().zip(&self.plan.clusters).flat_map(|(cluster, plan)| {
            cluster.pools.iter().zip(&plan.pools).map(move |(pool, plan)| (cluster, pool, plan))
        })
    }

    /// Frees the snapshot, so that a large site never holds two.
    fn into_store(self) -> Store {
        self.store
    }
}

fn id(cluster: &Cluster) -> (String, String) {
    (cluster.namespace.clone(), cluster.name.clone())
}

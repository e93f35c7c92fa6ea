//! The metrics of paced pools and their Clusters. Each plan replaces those of its site, so a series
//! goes with its object, and there are never more than a few for each pool.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use pacer_core::model::{Cluster, MachineSet, Pool, Site, count};
use pacer_core::plan::{ClusterPlan, Plan, PoolPlan, Reason};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::reconcile::SiteKey;

/// A name and its help.
type Family = (&'static str, &'static str);

const POOLS_HELD: Family = ("pools_held", "Pools that are held, by `reason`.");
const HELD: Family = ("pool_held_seconds", "How long the pool has been held for its present `reason`.");
const ROLLING: Family = ("pool_rolling", "1 while a rollout is pending or under way.");
const STALLED: Family = ("pool_stalled", "1 while RolloutStalled is True.");
const REPLICAS: Family = ("pool_replicas", "The Machines that the pool should have.");
const MACHINES: Family = ("pool_machines", "The pool's Machines by `set`, old or new, deleting ones included.");
const SPARES: Family = ("pool_spare_hosts", "Hosts that a new Machine could have now, if the provider is known.");
const MISSING: Family = ("cluster_missing_workers", "Workers that count against the Cluster's budget.");
const BUDGET: Family = ("cluster_budget_workers", "The Cluster's max-unavailable as a count, if it has one.");
const FAMILIES: [Family; 8] = [HELD, ROLLING, STALLED, REPLICAS, MACHINES, SPARES, MISSING, BUDGET];

#[derive(Debug, Default)]
pub struct Gauges(Mutex<BTreeMap<String, Namespace>>);

#[derive(Debug, Default)]
struct Namespace {
    samples: Vec<Sample>,
    /// When we first saw the ask of each set that has no permit.
    asks: BTreeMap<String, Instant>,
}

#[derive(Debug)]
struct Sample {
    family: Family,
    labels: Vec<(&'static str, String)>,
    value: Value,
}

#[derive(Clone, Copy, Debug)]
enum Value {
    Count(u32),
    /// A held pool is not planned again, so its age is worked out at each scrape.
    SecondsSince(Timestamp),
}

impl Gauges {
    /// Returns how many of the site's asks are new.
    pub fn replace(&self, key: &SiteKey, site: &Site, plan: &Plan, now: Instant) -> u64 {
        let mut namespaces = self.lock();
        let before: BTreeMap<_, _> = match key {
            SiteKey::Everything => std::mem::take(&mut namespaces),
            SiteKey::Namespace(name) => namespaces.remove_entry(name).into_iter().collect(),
        };
        let mut new_asks = 0;
        for (cluster, plan) in site.clusters.iter().zip(&plan.clusters) {
            let namespace = namespaces.entry(cluster.namespace.clone()).or_default();
            namespace.samples.extend(of_cluster(cluster, plan));
            let sets = cluster.pools.iter().filter(|pool| is_paced(pool)).flat_map(|pool| &pool.sets);
            for set in sets.filter(|set| set.marks.wanted.is_some()) {
                let known = before.get(&cluster.namespace).and_then(|old| old.asks.get(&set.name)).copied();
                if known.is_some() || set.marks.permit.is_none() {
                    new_asks += u64::from(known.is_none());
                    namespace.asks.insert(set.name.clone(), known.unwrap_or(now));
                }
            }
        }
        new_asks
    }

    pub fn take_ask(&self, namespace: &str, set: &str) -> Option<Instant> {
        self.lock().get_mut(namespace)?.asks.remove(set)
    }

    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Namespace>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_paced(pool: &Pool) -> bool {
    pool.is_enabled() && !pool.out_of_scope
}

fn of_cluster(cluster: &Cluster, plan: &ClusterPlan) -> Vec<Sample> {
    let pools = cluster.pools.iter().zip(&plan.pools).filter(|(pool, _)| is_paced(pool));
    let mut samples: Vec<_> = pools.flat_map(|(pool, plan)| of_pool(pool, plan)).collect();
    if !samples.is_empty() {
        samples.push(Sample::count(MISSING, plan.missing));
        samples.extend(plan.budget.map(|budget| Sample::count(BUDGET, budget)));
    }
    samples.into_iter().map(|s| s.with("cluster", &cluster.name).with("namespace", &cluster.namespace)).collect()
}

fn of_pool(pool: &Pool, plan: &PoolPlan) -> impl Iterator<Item = Sample> {
    let machines = |sets: &[MachineSet]| count(sets.iter().flat_map(|set| &set.machines));
    let old = machines(pool.old_sets());
    let always = [
        Sample::count(ROLLING, pool.is_rolling().into()),
        Sample::count(STALLED, pool.stalled.as_ref().is_some_and(|stalled| stalled.is_true).into()),
        Sample::count(REPLICAS, pool.replicas),
        Sample::count(MACHINES, old).with("set", "old"),
        Sample::count(MACHINES, machines(&pool.sets) - old).with("set", "new"),
    ];
    let held = pool.held.as_ref().filter(|held| held.is_true).map(|held| Sample {
        family: HELD,
        labels: vec![("reason", held.reason.clone())],
        value: Value::SecondsSince(held.since),
    });
    let spares = plan.spare_hosts.map(|spares| Sample::count(SPARES, spares));
    always.into_iter().chain(held).chain(spares).map(|sample| sample.with("pool", &pool.name))
}

impl Sample {
    fn count(family: Family, count: u32) -> Self {
        Self { family, labels: Vec::new(), value: Value::Count(count) }
    }

    fn with(mut self, label: &'static str, value: &str) -> Self {
        self.labels.insert(0, (label, value.to_owned()));
        self
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (namespaces, now) = (self.lock(), Timestamp::now());
        let of = |family| namespaces.values().flat_map(|n| &n.samples).filter(move |sample| sample.family == family);

        let mut totals = encoder.encode_descriptor(POOLS_HELD.0, POOLS_HELD.1, None, MetricType::Gauge)?;
        for reason in Reason::ALL {
            let label = ("reason", reason.to_string());
            let pools = count(of(HELD).filter(|sample| sample.labels.contains(&label)));
            totals.encode_family(&[label])?.encode_gauge(&pools)?;
        }
        for family @ (name, help) in FAMILIES {
            let mut series = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for sample in of(family) {
                let value = match sample.value {
                    Value::Count(count) => count.into(),
                    Value::SecondsSince(time) => now.duration_since(time).as_secs().max(0),
                };
                series.encode_family(&sample.labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

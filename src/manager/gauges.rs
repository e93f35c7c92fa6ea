//! The metrics of paced pools and their Clusters. Each plan replaces those of its Clusters, so a series
//! goes with its object, and there are never more than a few for each pool.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jiff::Timestamp;
use pacer_core::fleet::Clusters;
use pacer_core::model::{Claim, Cluster, ClusterKey, MachineSet, Pool, Site, count};
use pacer_core::plan::{ClusterPlan, Figures, Plan, PoolPlan, Reason, Report};
use pacer_core::settings::{holds, own_holds};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::fleet::Fleet;

/// A name and its help.
type Family = (&'static str, &'static str);

const POOLS_HELD: Family = ("pools_held", "Pools that are held, by `reason`.");
const HELD: Family = ("pool_held_seconds", "How long the pool has been held for its present `reason`.");
const UNANSWERED: Family =
    ("pool_unanswered_seconds", "How long Cluster API has asked for a step, with no step taken and no reason shown.");
const ROLLING: Family = ("pool_rolling", "1 while a rollout is pending or under way.");
const STALLED: Family = ("pool_stalled", "1 while RolloutStalled is True.");
const APPROVAL: Family = ("pool_awaiting_approval", "1 while AwaitingApproval is among the pool's closed gates.");
const HOLDS: Family =
    ("pool_holds", "The holds on the pool, its Machines and its Cluster, if it has any, rolling or not.");
const REPLICAS: Family = ("pool_replicas", "The Machines that the pool should have.");
const MACHINES: Family = ("pool_machines", "The pool's Machines by `set`, old or new, deleting ones included.");
const SPARES: Family = ("pool_spare_hosts", "Hosts that a new Machine could have now, if the provider is known.");
const MISSING: Family = ("cluster_missing_workers", "Workers that count against the Cluster's budget.");
const BUDGET: Family = ("cluster_budget_workers", "The Cluster's max-unavailable as a count, if it has one.");

pub struct Gauges {
    clusters: Mutex<BTreeMap<ClusterKey, ClusterFigures>>,
    /// Spares come and go with no plan of the pools that could take them, so each scrape counts them.
    fleet: Arc<Fleet>,
}

#[derive(Debug)]
struct ClusterFigures {
    missing: u32,
    budget: Option<u32>,
    pools: Box<[PoolFigures]>,
    /// When we first saw the ask of each set that has no permit.
    asks: BTreeMap<String, Instant>,
}

#[derive(Debug)]
struct PoolFigures {
    name: String,
    /// The reason, and since when. A held pool is not planned again, so each scrape works out the age.
    held: Option<Box<(String, Timestamp)>>,
    unanswered: Option<Box<Unanswered>>,
    rolling: bool,
    stalled: bool,
    awaits_approval: bool,
    holds: u32,
    replicas: u32,
    old: u32,
    new: u32,
    claim: Option<Claim>,
}

/// An ask for which the pool shows no reason. A permit does not answer it until the permit is used.
#[derive(Clone, Debug)]
struct Unanswered {
    /// Each set's replicas. Any step changes them, and starts the count again.
    replicas: Box<[u32]>,
    since: Instant,
}

/// One series of a pool: the label that tells it from the pool's others, if any, and its value.
type Sample<'a> = (Option<(&'a str, &'a str)>, i64);

impl Gauges {
    pub fn new(fleet: Arc<Fleet>) -> Self {
        Self { clusters: Mutex::default(), fleet }
    }

    /// Returns how many of these Clusters' asks are new.
    pub fn replace(&self, clusters: &Clusters, site: &Site, plan: &Plan, now: Instant) -> u64 {
        let mut all = self.lock();
        let before: BTreeMap<_, _> = clusters.iter().filter_map(|cluster| all.remove_entry(cluster)).collect();
        let mut new_asks = 0;
        for (cluster, plan) in site.clusters.iter().zip(&plan.clusters) {
            let earlier = before.get(&cluster.key());
            let Some(mut figures) = ClusterFigures::of(cluster, plan, earlier, now) else { continue };
            let sets = cluster.pools.iter().filter(|pool| pool.is_paced()).flat_map(|pool| &pool.sets);
            for set in sets.filter(|set| set.marks.wanted.is_some()) {
                let known = earlier.and_then(|earlier| earlier.asks.get(&set.name)).copied();
                if known.is_some() || set.marks.permit.is_none() {
                    new_asks += u64::from(known.is_none());
                    figures.asks.insert(set.name.clone(), known.unwrap_or(now));
                }
            }
            all.insert(cluster.key(), figures);
        }
        new_asks
    }

    pub fn take_ask(&self, cluster: &ClusterKey, set: &str) -> Option<Instant> {
        self.lock().get_mut(cluster)?.asks.remove(set)
    }

    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<ClusterKey, ClusterFigures>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clusters.fmt(f)
    }
}

impl ClusterFigures {
    fn of(cluster: &Cluster, plan: &ClusterPlan, earlier: Option<&Self>, now: Instant) -> Option<Self> {
        let plane = cluster.control_plane_as_pool();
        let paced = cluster.pools.iter().chain(&plane).zip(plan.rollouts()).filter(|(pool, _)| pool.is_paced());
        let figures = |(pool, plan): (&Pool, _)| {
            let earlier = earlier.and_then(|earlier| earlier.pools.iter().find(|known| known.name == pool.name));
            let unanswered = Unanswered::of(cluster, pool, earlier.and_then(|known| known.unanswered.as_deref()), now);
            PoolFigures::of(cluster, pool, plan, unanswered)
        };
        let pools: Box<[_]> = paced.map(figures).collect();
        let Figures { missing, budget, .. } = plan.figures;
        (!pools.is_empty()).then_some(Self { missing, budget, pools, asks: BTreeMap::new() })
    }
}

impl Unanswered {
    fn of(cluster: &Cluster, pool: &Pool, earlier: Option<&Self>, now: Instant) -> Option<Self> {
        let has_reason = cluster.freezes(pool) || pool.held.as_ref().is_some_and(|held| held.is_true);
        // `replace: delete-first` leaves the ask for a surge open while the rebuild that takes its place lasts.
        let is_moving = cluster.states(pool).any(|(.., state)| state.is_in_flight());
        if has_reason || is_moving || pool.sets.iter().all(|set| set.marks.wanted.is_none()) {
            return None;
        }
        let replicas = pool.sets.iter().map(|set| set.replicas).collect();
        let since = earlier.filter(|earlier| earlier.replicas == replicas).map_or(now, |earlier| earlier.since);
        Some(Self { replicas, since })
    }
}

impl PoolFigures {
    fn of(cluster: &Cluster, pool: &Pool, plan: &PoolPlan, unanswered: Option<Unanswered>) -> Self {
        let machines = |sets: &[MachineSet]| count(sets.iter().flat_map(|set| &set.machines));
        let old = machines(pool.old_sets());
        let of_machines = pool.machines().flat_map(|machine| own_holds(pool, &machine.annotations));
        Self {
            name: pool.name.clone(),
            held: held(pool, plan).map(Box::new),
            unanswered: unanswered.map(Box::new),
            rolling: pool.is_rolling(),
            stalled: pool.stalled.as_ref().is_some_and(|stalled| stalled.is_true),
            awaits_approval: plan
                .held()
                .is_some_and(|held| held.gates().iter().any(|gate| gate.reason() == Reason::AwaitingApproval)),
            holds: count(holds(&cluster.annotations).chain(holds(&pool.annotations)).chain(of_machines)),
            replicas: pool.replicas,
            old,
            new: machines(&pool.sets) - old,
            claim: pool.new_set().and_then(|new| new.template.claim.clone()),
        }
    }

    fn samples(&self, now: Timestamp) -> impl Iterator<Item = (Family, Sample<'_>)> {
        let held = self.held.as_deref().map(|(reason, since)| {
            (HELD, (Some(("reason", reason.as_str())), now.duration_since(*since).as_secs().max(0)))
        });
        let always = [
            (ROLLING, (None, self.rolling.into())),
            (STALLED, (None, self.stalled.into())),
            (REPLICAS, (None, self.replicas.into())),
            (MACHINES, (Some(("set", "old")), self.old.into())),
            (MACHINES, (Some(("set", "new")), self.new.into())),
        ];
        let unanswered = self.unanswered.as_ref().map(|ask| ask.since.elapsed().as_secs().cast_signed());
        let holds = (self.holds > 0).then_some(self.holds.into());
        let sometimes =
            [(UNANSWERED, unanswered), (APPROVAL, self.awaits_approval.then_some(1)), (HOLDS, holds)].into_iter();
        always.into_iter().chain(held).chain(sometimes.filter_map(|(family, value)| Some((family, (None, value?)))))
    }
}

/// The plan's reason goes before the condition's, which is stale if we cannot write it.
fn held(pool: &Pool, plan: &PoolPlan) -> Option<(String, Timestamp)> {
    let shown = pool.held.as_ref().filter(|held| held.is_true).map(|held| (held.reason.clone(), held.since));
    if plan.report == Report::Unchanged {
        return shown;
    }
    let reason = plan.held()?.reason().to_string();
    shown.filter(|(shown, _)| *shown == reason).or_else(|| Some((reason, Timestamp::now())))
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (all, now) = (self.lock(), Timestamp::now());
        let clusters =
            all.iter().map(|(key, figures)| ([("namespace", &*key.namespace), ("cluster", &*key.name)], figures));
        let pools = clusters.clone().flat_map(|(labels, cluster)| cluster.pools.iter().map(move |pool| (labels, pool)));

        let mut totals = encoder.encode_descriptor(POOLS_HELD.0, POOLS_HELD.1, None, MetricType::Gauge)?;
        let reasons: Vec<_> = pools.clone().filter_map(|(_, pool)| Some(&pool.held.as_ref()?.0)).collect();
        for reason in Reason::ALL.map(|reason| reason.to_string()) {
            let held = count(reasons.iter().filter(|held| ***held == reason));
            totals.encode_family(&[("reason", reason)])?.encode_gauge(&held)?;
        }
        for family @ (name, help) in [HELD, UNANSWERED, ROLLING, STALLED, APPROVAL, HOLDS, REPLICAS, MACHINES] {
            let mut series = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, pool) in pools.clone() {
                for (_, (own, value)) in pool.samples(now).filter(|(of, _)| *of == family) {
                    let labels: Vec<_> = labels.into_iter().chain([("pool", &*pool.name)]).chain(own).collect();
                    series.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        let claiming = pools.filter_map(|(labels, pool)| Some((labels, &*pool.name, pool.claim.as_ref()?)));
        let spares = self.fleet.spare_hosts(&claiming.clone().map(|(.., claim)| claim).collect::<Vec<_>>());
        let mut series = encoder.encode_descriptor(SPARES.0, SPARES.1, None, MetricType::Gauge)?;
        for (([namespace, cluster], pool, _), spares) in claiming.zip(spares) {
            series.encode_family(&[namespace, cluster, ("pool", pool)])?.encode_gauge(&spares)?;
        }
        for family @ (name, help) in [MISSING, BUDGET] {
            let mut series = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, cluster) in clusters.clone() {
                if let Some(value) = if family == MISSING { Some(cluster.missing) } else { cluster.budget } {
                    series.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use pacer_core::marks::{Ask, Marks, Permit};
    use pacer_core::model::Condition;

    use super::*;

    #[test]
    fn only_a_step_or_a_reason_answers_an_ask() {
        let (cluster, began) = (Cluster::default(), Instant::now());
        let marks = Marks { wanted: Some(Ask { replicas: 0, by_patch: false }), ..Marks::default() };
        let mut pool =
            Pool { sets: vec![MachineSet { replicas: 2, marks, ..MachineSet::default() }], ..Pool::default() };
        let (first, later) = (Unanswered::of(&cluster, &pool, None, began), began + Duration::from_secs(1));
        let since = |pool: &Pool| Unanswered::of(&cluster, pool, first.as_ref(), later).map(|ask| ask.since);

        pool.sets[0].marks.permit = Some(Permit { replicas: 1, expires: Timestamp::MAX });
        assert_eq!(since(&pool), Some(began));
        pool.sets[0].replicas = 1;
        assert_eq!(since(&pool), Some(later));
        let (reason, message) = (String::new(), String::new());
        pool.held = Some(Condition { is_true: true, reason, message, since: Timestamp::MIN, observed_generation: 1 });
        assert_eq!(since(&pool), None);
    }
}

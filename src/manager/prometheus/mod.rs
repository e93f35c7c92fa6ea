//! Keeps fresh answers to the pools' `wait-for` queries. Each is asked in a task of its own, so no
//! plan ever waits for Prometheus.

mod client;
mod reply;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use pacer_core::fleet::Clusters;
use pacer_core::model::{Answer, Cluster, ClusterKey, Site};
use pacer_core::plan::Plan;
use pacer_core::settings::Settings;

pub use self::client::Flags;
pub use self::reply::{NO_DATA, ZERO, judge};
use crate::capi::Cache;

/// Questions are repeated on the multiples of this, so that one plan serves all those of a Cluster.
const ROUND_SECONDS: i64 = 5;

#[derive(Clone)]
pub struct Prober {
    prometheus: Arc<Flags>,
    cache: Arc<Cache>,
    probes: Arc<Mutex<BTreeMap<Question, Probe>>>,
}

/// Pools of one Cluster with the same query share its answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    namespace: String,
    cluster: String,
    query: String,
}

#[derive(Default)]
struct Probe {
    in_flight: bool,
    latest: Option<Heard>,
}

struct Heard {
    answer: Answer,
    /// The Cluster's workers, and its paced control plane's Machines, when the question was asked.
    workers: Vec<String>,
}

impl Prober {
    pub fn new(prometheus: Flags, cache: Arc<Cache>) -> Self {
        Self { prometheus: Arc::new(prometheus), cache, probes: Arc::default() }
    }

    /// Gives each pool the answer to its query, if there is one that counts.
    pub fn answer(&self, site: &mut Site) {
        let probes = self.lock();
        if probes.is_empty() {
            return;
        }
        for cluster in &mut site.clusters {
            let defaults = Settings::of_cluster(cluster);
            let answer = |pool| {
                let probe = probes.get(&Question::of(cluster, defaults.for_pool(pool).wait_for?))?;
                probe.answer_for(cluster).cloned()
            };
            let answers: Vec<_> = cluster.pools.iter().map(answer).collect();
            let of_plane = defaults
                .wait_for
                .and_then(|query| probes.get(&Question::of(cluster, query))?.answer_for(cluster).cloned());
            cluster.control_plane.iter_mut().for_each(|plane| plane.answer.clone_from(&of_plane));
            cluster.pools.iter_mut().zip(answers).for_each(|(pool, answer)| pool.answer = answer);
        }
    }

    /// Asks those of the plan's queries that are due, and forgets these Clusters' others. Returns when
    /// to call again for each Cluster that has one.
    pub fn ask(&self, clusters: &Clusters, site: &Site, plan: &Plan) -> BTreeMap<ClusterKey, Timestamp> {
        let mut wanted = BTreeMap::new();
        for (cluster, plan) in site.clusters.iter().zip(&plan.clusters) {
            let queries = plan.rollouts().filter_map(|pool| pool.query.clone());
            wanted.extend(queries.map(|query| (Question::of(cluster, query), cluster)));
        }
        let (now, mut probes) = (Timestamp::now(), self.lock());
        let round = |time: Timestamp| time.as_second() / ROUND_SECONDS;
        for ClusterKey { namespace, name } in clusters {
            let question = |cluster| Question { namespace: namespace.clone(), cluster, query: String::new() };
            let is_dropped =
                |question: &Question, probe: &mut Probe| !probe.in_flight && !wanted.contains_key(question);
            probes.extract_if(question(name.clone())..question(format!("{name}\0")), is_dropped).for_each(drop);
        }
        for (question, cluster) in &wanted {
            let probe = probes.entry(question.clone()).or_default();
            if !probe.in_flight && probe.answer_for(cluster).is_none_or(|answer| round(answer.asked_at) != round(now)) {
                probe.in_flight = true;
                tokio::spawn(self.clone().probe(question.clone(), workers(cluster).map(str::to_owned).collect()));
            }
        }
        let next = Timestamp::from_second((round(now) + 1) * ROUND_SECONDS).unwrap_or(now);
        wanted.values().map(|cluster| (cluster.key(), next)).collect()
    }

    async fn probe(self, question: Question, workers: Vec<String>) {
        let asked_at = Timestamp::now();
        let unmet = self.prometheus.ask(&question).await.err();
        let heard = Heard { answer: Answer { query: question.query.clone(), asked_at, unmet }, workers };
        let cluster = ClusterKey::new(&question.namespace, &question.cluster);
        if self.lock().entry(question).or_default().hear(heard) {
            self.cache.touch(cluster);
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Question, Probe>> {
        self.probes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Question {
    fn of(cluster: &Cluster, query: String) -> Self {
        Self { namespace: cluster.namespace.clone(), cluster: cluster.name.clone(), query }
    }
}

impl Probe {
    /// A "met" from before the end of a removal knows nothing of that removal. Comparing Machines
    /// needs no clocks to agree. An "unmet" stands, so that the pool's message does not flicker.
    fn answer_for(&self, cluster: &Cluster) -> Option<&Answer> {
        let Heard { answer, workers: then } = self.latest.as_ref()?;
        let now: BTreeSet<_> = workers(cluster).collect();
        (answer.unmet.is_some() || then.iter().all(|name| now.contains(name.as_str()))).then_some(answer)
    }

    /// Returns whether a plan could come out otherwise.
    fn hear(&mut self, heard: Heard) -> bool {
        let is_same = |last: &Heard| last.answer.unmet == heard.answer.unmet && last.workers == heard.workers;
        let is_news = !self.latest.as_ref().is_some_and(is_same);
        *self = Self { in_flight: false, latest: Some(heard) };
        is_news
    }
}

fn workers(cluster: &Cluster) -> impl Iterator<Item = &str> {
    cluster.paced_machines().map(|machine| machine.name.as_str())
}

#[cfg(test)]
mod tests {
    use pacer_core::model::{Machine, MachineSet, Pool};

    use super::*;

    fn cluster_of(names: &[&str]) -> Cluster {
        let machines = names.iter().map(|name| Machine { name: (*name).to_owned(), ..Machine::default() }).collect();
        let pool = Pool { sets: vec![MachineSet { machines, ..MachineSet::default() }], ..Pool::default() };
        Cluster { pools: vec![pool], ..Cluster::default() }
    }

    fn heard(unmet: Option<&str>) -> Heard {
        let answer = Answer { query: "up".into(), asked_at: Timestamp::now(), unmet: unmet.map(str::to_owned) };
        Heard { answer, workers: vec!["a".into(), "b".into()] }
    }

    #[test]
    fn a_met_answer_ends_with_any_machine_that_it_knew() {
        let mut probe = Probe::default();
        probe.hear(heard(None));
        assert!(probe.answer_for(&cluster_of(&["a", "b", "c"])).is_some());
        assert!(probe.answer_for(&cluster_of(&["b", "c"])).is_none());
        probe.hear(heard(Some("no data")));
        assert!(probe.answer_for(&cluster_of(&["b", "c"])).is_some());
    }

    #[test]
    fn only_a_different_answer_wakes_the_planner() {
        let mut probe = Probe::default();
        let news = [None, None, Some("no data"), Some("no data")].map(|unmet| probe.hear(heard(unmet)));
        assert_eq!(news, [true, false, true, false]);
    }
}

//! What the manager knows of its own troubles, and no object tells. Each plan is told, so that a pool
//! that is stuck or unprotected says so.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::Client;
use pacer_core::fleet::Clusters;
use pacer_core::model::{ClusterKey, Problem, Site};
use pacer_core::text::plain;

use crate::capi::Cache;
use crate::capi::enforcement::Enforcement;

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// One lost request is no news, and a change of reason would start the stall clock anew.
const SHOWN_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Faults(Mutex<Known>);

#[derive(Default)]
struct Known {
    enforcement: Enforcement,
    failures: ByCluster,
}

type ByCluster = BTreeMap<ClusterKey, BTreeMap<Act, Failure>>;

/// What has failed in one pass, and what had in its Clusters' passes before.
pub struct Failures {
    pub began: Instant,
    before: ByCluster,
    now: ByCluster,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    /// The live read that comes before any write.
    Confirm,
    /// To the pool of this name, or else to the Cluster's health checks.
    Write(Option<String>),
    WriteControlPlane,
}

struct Failure {
    why: String,
    since: Instant,
}

impl Faults {
    pub async fn follow_enforcement(self: Arc<Self>, client: Client, cache: Arc<Cache>) -> Result<()> {
        let mut is_failing = false;
        loop {
            let read = Enforcement::read(&client).await;
            match &read {
                Ok(now) => cache.change_all(|_| std::mem::replace(&mut self.lock().enforcement, now.clone()) != *now),
                Err(error) if !is_failing => tracing::warn!(%error, "cannot tell whether the webhook is registered"),
                Err(_) => {}
            }
            is_failing = read.is_err();
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub fn begin_pass(&self, clusters: &Clusters) -> Failures {
        let known = &mut self.lock().failures;
        let before = clusters.iter().filter_map(|cluster| known.remove_entry(cluster)).collect();
        Failures { began: Instant::now(), before, now: ByCluster::new() }
    }

    pub fn end_pass(&self, failures: Failures) {
        self.lock().failures.extend(failures.now);
    }

    /// A read comes before the plan and a write after it, so a failed write is known from the pass before.
    pub fn tell(&self, site: &mut Site, failures: &Failures) {
        self.lock().enforcement.tell(site);
        for cluster in &mut site.clusters {
            let [before, now] =
                [&failures.before, &failures.now].map(|all| all.get(&cluster.key()).into_iter().flatten());
            let all = before.filter(|(act, _)| **act != Act::Confirm).chain(now);
            for (act, Failure { why, .. }) in all.filter(|(_, failure)| failure.since.elapsed() >= SHOWN_AFTER) {
                match act {
                    Act::Confirm => cluster.problems.push(Problem::Unreadable(why.clone())),
                    Act::WriteControlPlane => {
                        cluster.control_plane.iter_mut().for_each(|plane| plane.write_failure = Some(why.clone()));
                    }
                    Act::Write(only) => {
                        let pools =
                            cluster.pools.iter_mut().filter(|p| only.as_ref().is_none_or(|only| *only == p.name));
                        pools.for_each(|pool| pool.write_failure = Some(why.clone()));
                    }
                }
            }
        }
    }

    pub fn forget_failures(&self) {
        self.lock().failures.clear();
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Failures {
    pub fn note(&mut self, cluster: ClusterKey, act: Act, error: &anyhow::Error) {
        tracing::warn!(namespace = cluster.namespace, cluster = cluster.name, "will plan again: {error:#}");
        let why = format!("{error}: {}", plain(&error.root_cause().to_string()));
        let since = self.before.get(&cluster).and_then(|all| all.get(&act)).map_or(self.began, |failure| failure.since);
        self.now.entry(cluster).or_default().insert(act, Failure { why, since });
    }

    /// The Clusters whose last live read failed.
    pub fn unconfirmed(&self) -> Clusters {
        self.before.iter().filter(|(_, all)| all.contains_key(&Act::Confirm)).map(|(key, _)| key.clone()).collect()
    }

    pub fn has_failed(&self, cluster: &ClusterKey) -> bool {
        self.now.contains_key(cluster)
    }

    pub fn has_recovered(&self, cluster: &ClusterKey) -> bool {
        self.before.contains_key(cluster) && !self.has_failed(cluster)
    }
}

#[cfg(test)]
mod tests {
    use pacer_core::model::{Cluster, Pool};

    use super::*;

    #[test]
    fn a_failed_write_is_shown_on_its_own_pool_from_when_it_has_lasted_until_it_ends() {
        let (key, now) = (ClusterKey::default(), Instant::now());
        // Whether each pool shows a failure in a pass that began then, and whose own write fails or not.
        let shown = |faults: &Faults, began, fails: bool| {
            let pools = ["a", "b"].map(|name| Pool { name: name.into(), ..Pool::default() }).into();
            let mut site = Site { clusters: vec![Cluster { pools, ..Cluster::default() }], ..Site::default() };
            let mut pass = Failures { began, ..faults.begin_pass(&[key.clone()].into()) };
            faults.tell(&mut site, &pass);
            if fails {
                pass.note(key.clone(), Act::Write(Some("a".into())), &anyhow::anyhow!("no"));
            }
            assert_eq!(pass.has_failed(&key), fails);
            faults.end_pass(pass);
            [0, 1].map(|pool| site.clusters[0].pools[pool].write_failure.is_some())
        };
        let (lately, long_ago) = (now + Duration::from_hours(1), now.checked_sub(SHOWN_AFTER).unwrap());
        let (brief, lasting) = (Faults::default(), Faults::default());

        assert_eq!([true, false].map(|fails| shown(&brief, lately, fails)), [[false; 2]; 2]);
        let passes = [(long_ago, true), (lately, true), (lately, false), (lately, false)];
        let [none, own] = [[false, false], [true, false]];
        assert_eq!(passes.map(|(began, fails)| shown(&lasting, began, fails)), [none, own, own, none]);
    }
}

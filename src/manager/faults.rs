//! What the manager knows of its own troubles, and no object tells. Each plan is told, so that a pool
//! that is stuck or unprotected says so.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use kube::Client;
use pacer_core::model::{Cluster, Problem, Site};
use pacer_core::text::plain;

use super::site_key::SiteKey;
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
    failures: BTreeMap<SiteKey, Failures>,
}

/// By namespace and Cluster.
type Failures = BTreeMap<((String, String), Act), Failure>;

/// What has failed in one pass over a site, and what had in the pass before.
pub struct Pass {
    pub began: Instant,
    before: Failures,
    failures: Failures,
    first_error: Option<anyhow::Error>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    /// The live read that comes before any write.
    Confirm,
    /// To the pool of this name, or else to the Cluster's health checks.
    Write(Option<String>),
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
                Ok(now) => cache.change("", |_| std::mem::replace(&mut self.lock().enforcement, now.clone()) != *now),
                Err(error) if !is_failing => tracing::warn!(%error, "cannot tell whether the webhook is registered"),
                Err(_) => {}
            }
            is_failing = read.is_err();
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub fn begin_pass(&self, key: &SiteKey) -> Pass {
        let before = self.lock().failures.remove(key).unwrap_or_default();
        Pass { began: Instant::now(), before, failures: Failures::new(), first_error: None }
    }

    pub fn end_pass(&self, key: &SiteKey, pass: Pass) -> Result<()> {
        let Some(error) = pass.first_error else { return Ok(()) };
        self.lock().failures.insert(key.clone(), pass.failures);
        Err(error)
    }

    /// A read comes before the plan and a write after it, so a failed write is known from the pass before.
    pub fn tell(&self, site: &mut Site, pass: &Pass) {
        self.lock().enforcement.tell(site);
        let writes = pass.before.iter().filter(|((_, act), _)| *act != Act::Confirm);
        let shown = writes.chain(&pass.failures).filter(|(_, failure)| failure.since.elapsed() >= SHOWN_AFTER);
        for (((namespace, name), act), Failure { why, .. }) in shown {
            for cluster in site.clusters.iter_mut().filter(|c| c.namespace == *namespace && c.name == *name) {
                match act {
                    Act::Confirm => cluster.problems.push(Problem::Unreadable(why.clone())),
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

impl Pass {
    /// Each Cluster is given by namespace and name.
    pub fn fail(&mut self, clusters: impl IntoIterator<Item = (String, String)>, act: &Act, error: anyhow::Error) {
        let why = format!("{error}: {}", plain(&error.root_cause().to_string()));
        for key in clusters.into_iter().map(|cluster| (cluster, act.clone())) {
            let since = self.before.get(&key).map_or(self.began, |failure| failure.since);
            self.failures.insert(key, Failure { why: why.clone(), since });
        }
        self.first_error.get_or_insert(error);
    }

    pub fn could_not_confirm(&self, cluster: &Cluster) -> bool {
        self.before.contains_key(&((cluster.namespace.clone(), cluster.name.clone()), Act::Confirm))
    }

    pub fn has_recovered(&self) -> bool {
        self.failures.is_empty() && !self.before.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use pacer_core::model::Pool;

    use super::*;

    #[test]
    fn a_failed_write_is_shown_on_its_own_pool_from_when_it_has_lasted_until_it_ends() {
        let (key, now) = (SiteKey::Everything, Instant::now());
        // Whether each pool shows a failure in a pass that began then, and whose own write fails or not.
        let shown = |faults: &Faults, began, fails: bool| {
            let pools = ["a", "b"].map(|name| Pool { name: name.into(), ..Pool::default() }).into();
            let mut site = Site { clusters: vec![Cluster { pools, ..Cluster::default() }], ..Site::default() };
            let mut pass = Pass { began, ..faults.begin_pass(&key) };
            faults.tell(&mut site, &pass);
            if fails {
                pass.fail([Default::default()], &Act::Write(Some("a".into())), anyhow::anyhow!("no"));
            }
            assert_eq!(faults.end_pass(&key, pass).is_err(), fails);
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

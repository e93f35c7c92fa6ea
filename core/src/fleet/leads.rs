//! Cluster API watches Machines and sets apart, so it may see a set lowered before it sees the `delete-machine` mark
//! that we wrote 50 ms earlier, and take a server that is kept. A mark that overrules its choice therefore gets a lead.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Clusters;
use crate::model::{ClusterKey, Pool, Site};
use crate::plan::{Plan, PoolPlan, Write};

const LEAD: SignedDuration = SignedDuration::from_secs(1);

/// By Cluster and pool, when each lead ends. It begins with the first plan that finds the marks written, however long
/// they took.
#[derive(Debug, Default)]
pub struct Leads(BTreeMap<ClusterKey, BTreeMap<String, Option<Timestamp>>>);

impl Leads {
    /// Takes the steps out of a plan that is about to be written, in each Cluster whose marks are too young.
    pub fn defer_steps(&mut self, clusters: &Clusters, site: &Site, plan: &mut Plan, now: Timestamp) {
        let mut known: BTreeMap<_, _> = clusters.iter().filter_map(|key| self.0.remove_entry(key)).collect();
        let latest = now.checked_add(LEAD).unwrap_or(now);
        for (cluster, plan) in site.clusters.iter().zip(&mut plan.clusters) {
            let known = known.remove(&cluster.key()).unwrap_or_default();
            let lead = |(pool, plan): (&Pool, &PoolPlan)| match known.get(&pool.name) {
                _ if plan.writes.iter().any(overrules) => Some((pool.name.clone(), None)),
                // The clock may have been set back.
                Some(end) if end.is_none_or(|end| now < end) => {
                    Some((pool.name.clone(), Some(end.unwrap_or(latest).min(latest))))
                }
                _ => None,
            };
            let leads: BTreeMap<_, _> = cluster.pools.iter().zip(&plan.pools).filter_map(lead).collect();
            let Some(due) = leads.values().map(|end| end.unwrap_or(latest)).min() else { continue };
            // Each pool's step was judged as if those before it were taken, so all wait. But not for a mark that is refused.
            let all_wait =
                cluster.pools.iter().any(|pool| leads.contains_key(&pool.name) && pool.write_failure.is_none());
            for (pool, plan) in cluster.pools.iter().zip(&mut plan.pools) {
                if all_wait || leads.contains_key(&pool.name) {
                    defer(plan);
                }
            }
            plan.decide_at = Some(plan.decide_at.map_or(due, |other| other.min(due)));
            self.0.insert(cluster.key(), leads);
        }
    }
}

fn overrules(write: &Write) -> bool {
    matches!(write, Write::Machine(mark) if mark.overrules)
}

/// Leaves only the writes that come before the sets'. A revocation is no step, and does not wait.
fn defer(plan: &mut PoolPlan) {
    let is_step =
        |write: &Write| matches!(write, Write::Set(set) if set.replicas.is_some() || set.marks.permit.is_some());
    if plan.writes.iter().any(is_step) {
        let marks = plan.writes.iter().take_while(|write| !matches!(write, Write::Set(_))).count();
        plan.writes.truncate(marks);
        plan.exceptions.clear();
    }
}

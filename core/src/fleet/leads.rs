//! Cluster API watches Machines and sets apart, so it may see a set lowered before it sees the `delete-machine` mark
//! that we wrote 50 ms earlier, and take a server that is kept. A mark that overrules its choice therefore gets a lead.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Clusters;
use crate::model::{ClusterKey, Site};
use crate::plan::{ClusterPlan, Plan, Write};

const LEAD: SignedDuration = SignedDuration::from_secs(1);

/// When each Cluster's lead ends. It begins with the first plan that finds the marks written, however long they took.
#[derive(Debug, Default)]
pub struct Leads(BTreeMap<ClusterKey, Option<Timestamp>>);

impl Leads {
    /// Takes the steps out of a plan that is about to be written, in each Cluster whose marks are too young.
    pub fn defer_steps(&mut self, clusters: &Clusters, site: &Site, plan: &mut Plan, now: Timestamp) {
        let known: BTreeMap<_, _> = clusters.iter().filter_map(|key| self.0.remove_entry(key)).collect();
        let latest = now.checked_add(LEAD).unwrap_or(now);
        for (cluster, plan) in site.clusters.iter().zip(&mut plan.clusters) {
            let (key, mut writes) = (cluster.key(), plan.pools.iter().flat_map(|pool| &pool.writes));
            let end = match known.get(&key) {
                _ if writes.any(|write| matches!(write, Write::Machine(mark) if mark.overrules)) => None,
                // The clock may have been set back.
                Some(end) if end.is_none_or(|end| now < end) => Some(end.unwrap_or(latest).min(latest)),
                _ => continue,
            };
            self.0.insert(key, end);
            defer(plan, end.unwrap_or(now));
        }
    }
}

/// Every pool's steps wait, since each was judged as if those before it were taken. A revocation does not.
fn defer(plan: &mut ClusterPlan, until: Timestamp) {
    let is_step =
        |write: &Write| matches!(write, Write::Set(set) if set.replicas.is_some() || set.marks.permit.is_some());
    for pool in plan.pools.iter_mut().filter(|pool| pool.writes.iter().any(is_step)) {
        let marks = pool.writes.iter().take_while(|write| !matches!(write, Write::Set(_))).count();
        pool.writes.truncate(marks);
        pool.exceptions.clear();
    }
    plan.decide_at = Some(plan.decide_at.map_or(until, |due| due.min(until)));
}

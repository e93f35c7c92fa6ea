//! What a plan's writes rest on. A cache may lag, so that is read again before they are made.
//!
//! A removal in a pool of 3, in a namespace of 10,000 hosts, rests on its Cluster and on one host: the one
//! that it frees, which may have been given a `keep` or lost its BMC. A surge rests on the spares that it
//! counted on, and on those that it left for others.

use std::collections::BTreeSet;

use super::facts::PoolFacts;
use super::outcome::ClusterPlan;
use super::schedule::Schedule;
use super::sharing;
use super::write::Write;
use crate::model::{ClusterKey, HostKey};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Basis {
    /// Each with its control plane, pools, sets and Machines.
    pub clusters: BTreeSet<ClusterKey>,
    pub hosts: BTreeSet<HostKey>,
}

impl Basis {
    pub(super) fn of(schedule: &Schedule, plans: &[ClusterPlan]) -> Self {
        let planned = &schedule.planned;
        let (mut clusters, mut hosts, mut claims) = (BTreeSet::new(), BTreeSet::<usize>::new(), BTreeSet::new());
        for (index, plan) in plans.iter().enumerate().filter(|(_, plan)| plan.has_writes()) {
            let pools = || planned.pools_of(index).zip(&plan.pools);
            let steers_plane = plan.control_plane.as_ref().is_some_and(|plan| !plan.writes.is_empty());
            let only_tidies = !steers_plane
                && plan.writes.iter().all(|write| matches!(write, Write::HealthCheck(pause) if pause.present))
                && pools()
                    .all(|(pool, plan)| plan.writes.iter().all(|w| is_housekeeping(planned.intent(pool).facts, w)));
            if only_tidies {
                continue;
            }
            clusters.insert(planned.site.clusters[index].key());
            let steered = planned.site.clusters[index].paced_control_plane().filter(|_| steers_plane);
            hosts.extend(steered.iter().flat_map(|plane| plane.live()).filter_map(|machine| machine.host));
            for (pool, plan) in pools().filter(|(_, plan)| !plan.writes.is_empty()) {
                let unskipped: BTreeSet<_> = plan.writes.iter().filter_map(Write::exposes).collect();
                let machines = planned.intent(pool).facts.pool.machines();
                hosts.extend(machines.filter(|m| unskipped.contains(&*m.name)).filter_map(|machine| machine.host));
                hosts.extend(&schedule.decision(pool).victims);
                claims.extend(schedule.decision(pool).counts_on.iter().copied());
            }
        }
        if !claims.is_empty() {
            // The free come first, since they serve both what is needed at once and what is needed later.
            let own = (0..plans.len()).flat_map(|cluster| sharing::returning(planned, cluster));
            let own = own.map(|(host, kept_for)| (host, planned.claims.claimants(&planned.site.hosts[host], kept_for)));
            let supply: Vec<_> =
                planned.claims.free().chain(own).chain(planned.claims.returning_from_others().concat()).collect();
            let at_stake: BTreeSet<_> = claims.into_iter().flat_map(|c| planned.usage.spares.at_stake(c)).collect();
            for (claim, enough) in at_stake {
                let fitting = supply.iter().filter(|(_, claimants)| claimants.contains(claim));
                hosts.extend(fitting.take(enough as usize).map(|(host, _)| *host));
            }
        }
        Self { clusters, hosts: hosts.into_iter().map(|host| planned.site.hosts[host].key()).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.clusters.is_empty() && self.hosts.is_empty()
    }
}

/// Whether the write grants nothing and forgets nothing, so that it is harmless however old the snapshot.
/// A revocation is not among these: a cache that lags would take back each permit that live objects gave.
fn is_housekeeping(pool: &PoolFacts, write: &Write) -> bool {
    let Write::Set(write) = write else { return false };
    pool.pool.sets.iter().find(|set| set.name == write.name).is_some_and(|set| {
        let (from, to) = (set.marks, write.marks);
        (write.replicas, to.permit, write.disable) == (None, None, false)
            && from.permit.is_none_or(|permit| permit.expires <= pool.clock.now)
            && (to.guarded || !from.guarded)
            && from.size.zip(to.size).is_none_or(|(from, to)| from == to)
            && (&write.removed, &write.failures, &write.lineage) == (&set.removed, &set.failures, &set.lineage)
    })
}

//! `BudgetSpent`: the Cluster's `max-unavailable`, and the pool's own.

use crate::plan::closed::ClosedGate;
use crate::plan::facts::MachineFacts;
use crate::plan::intent::Intent;
use crate::plan::planned::Planned;
use crate::plan::step::{Change, Origin, Step};
use crate::plan::table::StepKind;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    cluster_budget(planned, step).or_else(|| pool_floor(planned, step))
}

/// A Machine that is down does not spend the budget twice, but going down never opens it either: it is
/// judged by what was missing when it went down. With a budget of 1 and a dead Node, a server that then
/// reboots is kept. Of two dead Nodes the first may go, and the second when the first is replaced.
fn cluster_budget(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let (facts, used) = (step.after.facts, planned.usage.clusters[step.pool.cluster]);
    let budget = facts.settings.max_unavailable?.of(used.workers);
    let counted = planned.siblings(step.pool).iter().filter(|pool| !facts.cluster.awaits_version(pool.facts.pool));
    let is_spent = match step.change.victim().map(MachineFacts::down_since) {
        // A replica that is dropped waits for gates only if a server could go in its place.
        None => matches!(step.change, Change::Drop) && step.kind == StepKind::Rollout && used.missing >= budget,
        Some(Some(since)) => {
            step.after.missing_before(since) > planned.intent(step.pool).missing_before(since)
                && counted
                    .clone()
                    .map(|pool| pool.missing_before(since))
                    .fold(used.control_plane_missing, u32::saturating_add)
                    >= budget
        }
        Some(None) => step.effect.loses_worker && used.missing >= budget,
    };
    is_spent.then(|| {
        let short = counted.filter(|pool| pool.missing() > 0);
        let pools = short.map(|pool| format!("{} in {}", pool.missing(), pool.facts.pool.name));
        let pools = in_control_plane(used.control_plane_missing).into_iter().chain(pools).collect();
        ClosedGate::BudgetSpent { missing: used.missing, workers: used.workers, budget, pools }
    })
}

fn in_control_plane(missing: u32) -> Option<String> {
    (missing > 0).then(|| format!("{missing} in the control plane"))
}

/// Cluster API keeps `maxUnavailable` by counters that lag, and assumes that the dead go first.
pub fn pool_floor(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let has_no_surge = step.origin == Origin::DeleteFirst || step.after.sets[step.set].facts.set.moves_without_surge;
    let allowed = step.after.facts.pool.max_unavailable.max(has_no_surge.into());
    (step.effect.loses_worker && step.after.missing() > allowed).then(|| pool_short(planned.intent(step.pool)))
}

pub fn pool_short(pool: &Intent) -> ClosedGate {
    ClosedGate::PoolShort { serving: pool.serving(), replicas: pool.desired() }
}

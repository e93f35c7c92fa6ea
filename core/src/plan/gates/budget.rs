//! `BudgetSpent`: the Cluster's `max-unavailable`, and the pool's own.

use super::Trial;
use crate::model::count;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    cluster_budget(trial).or_else(|| pool_floor(trial))
}

fn cluster_budget(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, ledger, .. } = trial;
    let account = ledger.account(member.id.0);
    let budget = member.settings.max_unavailable?.of(account.workers);
    if step.after.missing() <= before.missing() || account.missing < budget {
        return None;
    }
    let counted = member.cluster.pools.iter().filter(|pool| !member.cluster.awaits_version(pool));
    let pools = counted.filter_map(|pool| {
        let missing = pool.replicas.saturating_sub(count(pool.machines().filter(|machine| machine.is_serving())));
        (missing > 0).then(|| format!("{missing} in {}", pool.name))
    });
    Some(Hold::BudgetSpent { missing: account.missing, workers: account.workers, budget, pools: pools.collect() })
}

/// Cluster API keeps `maxUnavailable` by counters that lag, and assumes that the dead go first.
pub fn pool_floor(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, .. } = trial;
    let allowed = member.pool.max_unavailable.max(step.deletes_first.into());
    let missing = step.after.missing();
    (missing > before.missing() && missing > allowed)
        .then(|| Hold::PoolShort { serving: before.serving(), replicas: before.replicas })
}

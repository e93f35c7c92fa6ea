//! `AwaitingApproval`: only `canary` replacements start before a revision is approved.

use crate::plan::closed::ClosedGate;
use crate::plan::intent::Intent;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let (before, after) = (planned.intent(step.pool), &step.after);
    let replacements = match step.change.victim() {
        // A paused pool surges with an old Machine, and another that has served would have to go for it.
        _ if step.raises() && !before.facts.is_new(step.set) => u32::MAX,
        _ if step.raises() && after.started() == before.started() => return None,
        // A removal is counted by itself. The surge before it may have passed this gate as a remediation
        // that was then called off, or be left from the revision that was rolled back.
        Some(victim) if !after.sets[step.set].moves(victim) => after.removed().max(1),
        _ => after.started(),
    };
    closed_past(before, replacements)
}

/// Closed once the canaries have started, even while the next step is something else, so that a
/// person can approve before it is due.
pub fn ahead(pool: &Intent) -> Option<ClosedGate> {
    if pool.unstarted() == 0 {
        return None;
    }
    closed_past(pool, pool.started() + 1)
}

fn closed_past(pool: &Intent, replacements: u32) -> Option<ClosedGate> {
    let facts = pool.facts;
    let (canary, revision) = (facts.settings.canary?, facts.pool.new_set()?.revision);
    (replacements > canary && facts.settings.approved != Some(revision)).then(|| ClosedGate::AwaitingApproval {
        canary,
        revision,
        command: format!("capi-pacer approve {} --revision={revision} -n {}", facts.pool.name, facts.cluster.namespace),
    })
}

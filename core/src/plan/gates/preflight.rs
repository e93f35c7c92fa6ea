//! `PreflightFailing`: upstream's own checks, run before the removal instead of after it.

use crate::plan::closed::ClosedGate;
use crate::plan::facts::preflight::failures;
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let intent = planned.intent(pool);
    let (facts, new) = (intent.facts, intent.new_set()?);
    let in_use = intent.sets.iter().filter(|set| set.replicas > 0).chain([new]);
    if let Some(paused) = in_use.map(|set| set.facts.set).find(|set| set.paused) {
        return Some(ClosedGate::SetPaused(paused.name.clone()));
    }
    // Once every replacement exists, what would stop another is of no concern.
    if facts.can_build || new.staying.serving + intent.sum_of_old(|set| set.staying.kept) >= intent.desired() {
        return None;
    }
    let new = new.facts.set;
    Some(ClosedGate::PreflightFailing {
        set: new.name.clone(),
        failures: failures(facts.cluster, facts.pool, &new.template),
    })
}

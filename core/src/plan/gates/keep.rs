//! `Kept`: a kept Machine is not removed, and gets no replacement, which would hold a spare host for good.

use crate::plan::closed::{ClosedGate, Kept};
use crate::plan::facts::MachineFacts;
use crate::plan::intent::Intent;
use crate::plan::planned::Planned;
use crate::plan::step::{Change, Step};

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let (before, set) = (planned.intent(step.pool), &step.after.sets[step.set]);
    let is_closed = match step.change {
        Change::Raise => {
            let kept = before.sum_of_old(|set| set.staying.kept);
            kept > 0 && before.facts.is_new(step.set) && set.replicas > before.desired().saturating_sub(kept)
        }
        Change::Remove(victim) => victim.is_kept(),
        // The set might give this one up instead.
        Change::Drop => set.facts.live.iter().any(|machine| machine.is_kept() && machine.is_preferred_victim()),
    };
    is_closed.then(|| closed(before))
}

pub fn closed(pool: &Intent) -> ClosedGate {
    let facts = pool.facts;
    let mut kept: Vec<&MachineFacts> = facts.old().filter(|machine| machine.is_kept()).collect();
    // One that is marked stops its whole set.
    kept.sort_by_key(|machine| (!machine.is_marked(), machine.kept_until, &machine.machine.name));
    ClosedGate::Kept(Kept {
        is_marked: kept.first().is_some_and(|machine| machine.is_marked()),
        machines: kept.iter().filter_map(|kept| Some((kept.machine.name.clone(), kept.kept_until?))).collect(),
        is_all_that_is_left: facts.has_only_kept_left,
        surplus: if facts.has_only_kept_left { pool.surplus() } else { 0 },
        from_topology: facts.pool.from_topology && facts.old().any(MachineFacts::is_kept),
        namespace: facts.cluster.namespace.clone(),
    })
}

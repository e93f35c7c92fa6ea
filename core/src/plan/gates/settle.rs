//! `Settling`: one `helm upgrade` may write the control plane after the pools.

use crate::plan::closed::ClosedGate;
use crate::plan::facts::PoolFacts;
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts @ PoolFacts { clock, .. } = planned.intent(pool).facts;
    // A pool that was switched on in mid-rollout gets its stamp from this very plan.
    let began = facts.pool.new_set()?.marks.rollout.unwrap_or(clock.now);
    let settle = facts.settings.settle;
    clock.within(settle, began).map(|until| ClosedGate::Settling { settle, until })
}

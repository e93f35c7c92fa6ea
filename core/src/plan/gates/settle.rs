//! `Settling`: one `helm upgrade` may write the control plane after the pools.

use crate::plan::{Hold, clock::Clock, member::Member};

pub fn check(member: &Member, clock: &Clock) -> Option<Hold> {
    // A pool that was switched on in mid-rollout gets its stamp from this very plan.
    let began = member.pool.new_set()?.marks.rollout.unwrap_or(clock.now);
    let settle = member.settings.settle;
    clock.within(settle, began).map(|until| Hold::Settling { settle, until })
}

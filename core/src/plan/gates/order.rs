//! `WaitingForPool`: within a group, the lower `order` rolls first.

use crate::plan::{Hold, member::Member};

pub fn check(member: &Member, siblings: &[Member]) -> Option<Hold> {
    let earlier = siblings.iter().filter(|other| other.precedes(member));
    let pools: Vec<_> = earlier.map(|other| other.pool.name.clone()).collect();
    (!pools.is_empty()).then_some(Hold::WaitingForPool { pools, order: member.settings.order })
}

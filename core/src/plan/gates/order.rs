//! `WaitingForPool`: within a group, the lower `order` rolls first.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let pools: Vec<_> = planned.earlier(pool).map(|other| other.facts.pool.name.clone()).collect();
    (!pools.is_empty()).then(|| ClosedGate::WaitingForPool { pools, order: planned.intent(pool).facts.settings.order })
}

//! `ClusterUnreachable`: with no link, a dead Node and a healthy one look the same, and neither can be drained.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    planned.intent(pool).facts.cluster.disconnected.then_some(ClosedGate::ClusterUnreachable)
}

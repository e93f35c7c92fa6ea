//! What a pool that can take no further step is said to wait for.

use super::Schedule;
use crate::plan::closed::ClosedGate;
use crate::plan::gates;
use crate::plan::held::Held;
use crate::plan::planned::PoolIndex;
use crate::plan::reason::{Nature, Reason};

impl Schedule<'_> {
    /// Faults first; then the gates that `refused` a step; then those that a later step will meet.
    pub(super) fn held(&self, pool: PoolIndex, mut refused: Vec<ClosedGate>) -> Option<Held> {
        let intent = self.planned.intent(pool);
        let facts = intent.facts;
        // Under a soak a surge waits until the last is given back, so what stops that is the real reason.
        let has_surplus = intent.serving() > intent.desired();
        // A pool does not wait for its kept Machines while there are others.
        refused.sort_by_key(|gate| {
            let is_kept = gate.reason() == Reason::Kept;
            (is_kept, has_surplus && matches!(gate, ClosedGate::Soaking { until: None, .. }), gate.reason())
        });

        let more_to_come = !facts.pool.paused && !facts.pool.on_delete && intent.sum_of_old(|set| set.replicas) > 0;
        let closed = self.decision(pool).closed.iter().cloned();
        let (mut gates, ahead): (Vec<_>, Vec<_>) = closed.partition(|gate| gate.reason().nature() == Nature::Fault);
        if facts.has_only_kept_left {
            gates.push(gates::keep::closed(intent));
            return Held::by(gates, Vec::new);
        }
        gates.append(&mut refused);
        if more_to_come {
            gates.extend(ahead);
            // Cluster API asks for nothing while a Machine that it will not remove is down.
            let is_moving = facts.cluster.states(facts.pool).any(|(.., state)| state.is_in_flight());
            let is_still = !is_moving && intent.planned() == intent.sum(|set| set.staying.all) && intent.going() == 0;
            if gates.is_empty() && is_still && intent.serving() < intent.sum(|set| set.staying.all) {
                gates.push(gates::pool_short(intent));
            }
            if !gates.is_empty() {
                gates.extend(gates::approval_ahead(intent));
            }
        }
        Held::by(gates, || self.planned.clusters[pool.cluster].workers_down())
    }
}

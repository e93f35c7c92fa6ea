//! The one thing that is set aside for a step that cannot be taken yet.

use super::Schedule;
use crate::model::Need;
use crate::plan::planned::PoolIndex;
use crate::plan::reason::Reason;
use crate::plan::step::{Change, Origin, Step};

impl Schedule<'_> {
    /// A host is free a moment before its Machine is gone, and until then strict surge stops the pool
    /// from using it. A less urgent pool would always get there first, which made upgrades up to a fifth
    /// longer. So the host is kept for the surge that nothing else stops.
    pub(super) fn reserve_hosts(&mut self, pool: PoolIndex) {
        let intent = self.planned.intent(pool);
        let (facts, released) = (intent.facts, intent.sum(|set| set.facts.released));
        if released == 0 || !facts.rolls_by_replacement() {
            return;
        }
        let room = intent.desired().saturating_add(facts.pool.max_surge).saturating_sub(intent.size() - released);
        let surges = room.saturating_sub(intent.holes()).min(intent.unstarted()).min(released);
        let step = Step::new(&self.planned, pool, facts.sets.len() - 1, Change::Raise, Origin::Permit);
        for _ in 0..surges {
            let is_next = self.judge(&step).waits_for.iter().all(|gate| gate.reason() == Reason::SurgeFull);
            if is_next && !self.deletes_instead(&step) {
                self.planned.usage.spares.owe(step.effect.needs_host.map(|claim| (claim, Need { now: 1, in_all: 1 })));
                self.decisions.entry(pool).and_modify(|decision| decision.reserved += 1);
            }
        }
    }
}

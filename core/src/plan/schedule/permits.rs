//! Counts the permits that have yet to be used, and revokes those that would not be granted now.

use std::cmp::Ordering;

use super::{MOST_STEPS, Schedule};
use crate::plan::facts::Role;
use crate::plan::planned::PoolIndex;
use crate::plan::step::{Change, Origin, Step};

impl<'a> Schedule<'a> {
    pub(super) fn review_permits(&mut self, pool: PoolIndex) {
        let facts = self.planned.intent(pool).facts;
        let sets = facts.sets.iter().enumerate().rev();
        let permits = sets.filter_map(|(index, set)| Some((index, set, set.set.marks.permit?)));
        let mut all_stand =
            permits.clone().all(|(.., permit)| facts.role == Role::Paced && facts.clock.is_before(permit.expires));
        loop {
            let steps = permits.clone().filter_map(|(index, set, permit)| {
                // A permit lets a set move only as far as Cluster API wants, whatever it says.
                self.permitted_step(pool, index, permit.replicas.min(set.replicas.max(facts.pool.replicas)))
            });
            // One step may open the gate for another, so those that pass go first, as when granted.
            let judged = steps.map(|step| (all_stand && self.judge(&step).waits_for.is_empty(), step));
            let Some((stands, step)) = judged.min_by_key(|(stands, _)| !stands) else { break };
            // No plan gives so large a permit.
            if self.decision(pool).steps == MOST_STEPS {
                all_stand = false;
                break;
            }
            all_stand = stands;
            self.decisions.entry(pool).and_modify(|decision| decision.revoked = !stands);
            self.take(step, &[]);
        }
        self.decisions.entry(pool).and_modify(|decision| decision.revoked = !all_stand);
    }

    /// The victim is whom the set's controller would take if the permit were used now.
    fn permitted_step(&self, pool: PoolIndex, index: usize, replicas: u32) -> Option<Step<'a>> {
        let set = self.planned.intent(pool).sets[index];
        let change = match replicas.cmp(&set.replicas) {
            Ordering::Equal => return None,
            Ordering::Greater => Change::Raise,
            Ordering::Less if set.has_empty_replica() => Change::Drop,
            Ordering::Less => Change::Remove(set.facts.live.get(set.facts.live.len() - set.staying.all as usize)?),
        };
        Some(Step::new(&self.planned, pool, index, change, Origin::Permit))
    }
}

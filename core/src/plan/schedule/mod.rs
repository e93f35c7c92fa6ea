//! Hands out steps. Standing permits are counted first; then the pools take turns, one replica at a
//! time, the one with the most left to do first, so every step is judged with all before it.

mod decision;
mod offers;
mod permits;
mod reserve;
mod waiting;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

pub use self::decision::{Decision, Exception};
use super::closed::ClosedGate;
use super::facts::Role;
use super::gates;
use super::planned::{Planned, PoolIndex};
use super::step::Step;

/// The most steps of one pool in one plan, so that a mistyped replica count cannot stop the planner.
const MOST_STEPS: u32 = 1_000;

pub struct Schedule<'a> {
    pub planned: Planned<'a>,
    decisions: BTreeMap<PoolIndex, Decision<'a>>,
}

/// The gates that are closed for a step: those that it waits for, and those that it passes.
struct Verdict {
    waits_for: Vec<ClosedGate>,
    passes: Vec<ClosedGate>,
}

impl<'a> Schedule<'a> {
    pub fn of(planned: Planned<'a>) -> Self {
        let pools = planned.pools();
        let decisions = pools.iter().map(|&pool| (pool, Decision::open(&planned, pool))).collect();
        let mut schedule = Self { planned, decisions };
        for &pool in &pools {
            schedule.review_permits(pool);
        }
        schedule.take_turns(&pools);
        schedule
    }

    pub fn decision(&self, pool: PoolIndex) -> &Decision<'a> {
        &self.decisions[&pool]
    }

    fn take_turns(&mut self, pools: &[PoolIndex]) {
        let paced = pools.iter().filter(|&&pool| self.planned.intent(pool).facts.role == Role::Paced);
        let mut queue: BinaryHeap<_> = paced.map(|&pool| (self.urgency(pool), Reverse(pool))).collect();
        while let Some((_, Reverse(pool))) = queue.pop() {
            let Decision { revoked, steps, .. } = *self.decision(pool);
            let refused = match self.next_step(pool) {
                // Until a revocation is written, the permit may yet be used.
                Ok(_) if revoked || steps == MOST_STEPS => Vec::new(),
                Ok((step, passes)) => {
                    self.take(step, &passes);
                    queue.push((self.urgency(pool), Reverse(pool)));
                    continue;
                }
                Err(refused) => refused,
            };
            self.reserve_hosts(pool);
            let held = self.held(pool, refused);
            self.decisions.entry(pool).and_modify(|decision| decision.held = held);
        }
    }

    /// The rounds that the pool has yet to start at its own top speed, in thousandths.
    fn urgency(&self, pool: PoolIndex) -> u64 {
        let intent = self.planned.intent(pool);
        let at_once = intent.facts.pool.max_surge.saturating_add(intent.facts.pool.max_unavailable).max(1);
        u64::from(intent.unstarted()) * 1000 / u64::from(at_once)
    }

    fn judge(&self, step: &Step) -> Verdict {
        let closed = gates::closed_for_step(&self.planned, &self.decision(step.pool).closed, step);
        let (waits_for, passes) = closed.into_iter().partition(|gate| gates::stops(gate, step));
        Verdict { waits_for, passes }
    }

    fn take(&mut self, step: Step<'a>, passes: &[ClosedGate]) {
        self.decisions.entry(step.pool).and_modify(|decision| decision.note(&step, passes));
        self.planned.replace(step.pool, step.after, step.effect.frees_host);
    }
}

//! Hands out steps. Standing permits are counted first; then control planes go; then the pools take turns, one replica at a
//! time, the one with the most left to do first, so every step is judged with all before it.

mod control_plane;
mod decision;
mod offers;
mod permits;
mod reserve;
mod waiting;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

pub use self::control_plane::ControlPlaneDecision;
pub use self::decision::{Decision, Exception};
use super::closed::ClosedGate;
use super::facts::{MachineFacts, Role};
use super::gates;
use super::planned::{Planned, PoolIndex};
use super::reason::Reason;
use super::step::Step;
use super::table::StepKind;

/// The most steps of one pool in one plan, so that a mistyped replica count cannot stop the planner.
const MOST_STEPS: u32 = 1_000;

pub struct Schedule<'a> {
    pub planned: Planned<'a>,
    /// In the order of the site's Clusters.
    pub control_planes: Vec<Option<ControlPlaneDecision>>,
    decisions: BTreeMap<PoolIndex, Decision>,
    /// Kept from step to step: a pool may take 1,000 in one plan, and to sort it for each would cost their square.
    queues: BTreeMap<PoolIndex, OnceCell<Queue<'a>>>,
}

/// The Machines that lowering a set could take, each with that set, in the order in which they go.
type Queue<'a> = VecDeque<(usize, &'a MachineFacts<'a>)>;

/// A step that may be taken, and the closed gates that it passes.
type Offer<'a> = (Step<'a>, Vec<ClosedGate>);

/// The gates that are closed for a step: those that it waits for, and those that it passes.
struct Verdict {
    waits_for: Vec<ClosedGate>,
    passes: Vec<ClosedGate>,
}

impl<'a> Schedule<'a> {
    pub fn of(planned: Planned<'a>) -> Self {
        let pools = planned.pools();
        let decisions = pools.iter().map(|&pool| (pool, Decision::open(&planned, pool))).collect();
        let queues = pools.iter().map(|&pool| (pool, OnceCell::new())).collect();
        let mut schedule = Self { planned, control_planes: Vec::new(), decisions, queues };
        for &pool in &pools {
            schedule.review_permits(pool);
        }
        schedule.control_planes =
            (0..schedule.planned.clusters.len()).map(|c| schedule.decide_control_plane(c)).collect();
        schedule.take_turns(&pools);
        schedule
    }

    pub fn decision(&self, pool: PoolIndex) -> &Decision {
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
                Ok(own) => {
                    let (step, passes) = self.in_first_domain(own, queue.iter().map(|(_, Reverse(other))| *other));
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

    /// A removal decides which domain is out for all the pools beside it. So where one of those that still
    /// have a turn can go on in a domain of an earlier name, that goes first.
    fn in_first_domain(&self, own: Offer<'a>, others: impl Iterator<Item = PoolIndex>) -> Offer<'a> {
        let domain = |(step, _): &Offer<'a>| step.change.victim()?.domain;
        let (pool, key) = (own.0.pool, &own.0.after.facts.settings.domain);
        if domain(&own).is_none() || self.planned.domains_out(pool).next().is_some() {
            return own;
        }
        let may_step = |other: &PoolIndex| {
            let Decision { revoked, steps, .. } = *self.decision(*other);
            other.cluster == pool.cluster
                && self.planned.intent(*other).facts.settings.domain == *key
                && !revoked
                && steps < MOST_STEPS
        };
        let offers = others.filter(may_step).filter_map(|other| self.next_step(other).ok());
        let earlier = offers.filter(|offer| domain(offer).is_some() && domain(offer) < domain(&own));
        earlier.min_by_key(|offer| (domain(offer), offer.0.pool)).unwrap_or(own)
    }

    /// The rounds that the pool has yet to start at its own top speed, in thousandths.
    pub fn urgency(&self, pool: PoolIndex) -> u64 {
        let intent = self.planned.intent(pool);
        let at_once = intent.facts.pool.max_surge.saturating_add(intent.facts.pool.max_unavailable).max(1);
        let unstarted = intent.unstarted().saturating_add(intent.sum_of_old(|set| set.facts.set.shelved));
        u64::from(unstarted) * 1000 / u64::from(at_once)
    }

    fn judge(&self, step: &Step<'a>) -> Verdict {
        let closed = gates::closed_for_step(&self.planned, &self.decision(step.pool).closed, step);
        let (waits_for, passes) = closed.into_iter().partition(|gate| gates::stops(gate, step));
        Verdict { waits_for, passes }
    }

    fn take(&mut self, step: Step<'a>, passes: &[ClosedGate]) {
        self.decisions.entry(step.pool).and_modify(|decision| decision.note(&step, passes));
        if let Some(victim) = step.change.victim() {
            // A permit that is being revoked opens nothing.
            let is_vetted = step.kind.waits_for(Reason::GateClosed) || step.kind == StepKind::SameDomain;
            let was_out = self.planned.domains_out(step.pool).any(|(_, domain, _)| Some(domain) == victim.domain);
            self.planned.note_removal(step.pool, victim, is_vetted && !self.decision(step.pool).revoked);
            self.move_up(step.pool, victim.domain.is_some() && !was_out);
        }
        self.planned.replace(step.pool, step.after, step.effect.frees_host);
    }

    /// After a removal. A domain that has just gone out changes the order in all the pools beside it.
    fn move_up(&mut self, pool: PoolIndex, opens_domain: bool) {
        if opens_domain {
            self.queues.extend(self.planned.pools_of(pool.cluster).map(|pool| (pool, OnceCell::new())));
        } else if let Some(queue) = self.queues.get_mut(&pool).and_then(OnceCell::get_mut) {
            while queue.pop_front_if(|(_, machine)| !self.planned.removals(pool).stays(machine)).is_some() {}
        }
    }
}

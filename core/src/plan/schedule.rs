//! Hands out steps. Standing permits are booked first; then the pools take turns, one replica at a
//! time, the one with the most left to do first, so every step is judged with all before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::clock::Clock;
use super::draft::Draft;
use super::gates::{self, Trial};
use super::hold::{Hold, Reason};
use super::ledger::Ledger;
use super::member::{Member, Role};
use super::spares::Classes;
use super::steps::{Kind, Step};
use super::victims;
use crate::model::Site;
use crate::settings::Replace;

pub struct Schedule<'s, 'a> {
    pub ledger: Ledger,
    site: &'a Site,
    members: &'s [Vec<Member<'a>>],
    classes: &'s Classes<'a>,
    clock: &'s Clock,
    turns: Vec<Vec<Turn<'a>>>,
}

/// What has been decided for one pool so far.
pub struct Turn<'a> {
    pub draft: Draft<'a>,
    pub held: Option<Hold>,
    /// Its standing permits no longer hold. They count as spent until they are gone.
    pub revoked: bool,
    /// The set that we lower ourselves.
    pub lowered: Option<usize>,
    /// The closed gates among those that are the same for every step.
    standing: Vec<Hold>,
}

impl<'s, 'a> Schedule<'s, 'a> {
    pub fn new(site: &'a Site, members: &'s [Vec<Member<'a>>], classes: &'s Classes<'a>, clock: &'s Clock) -> Self {
        let mut ledger = Ledger::of(site, classes);
        let mut open = |member: &Member<'a>, siblings| {
            let (draft, freed) = Draft::of(member, classes);
            ledger.enter(member, &draft, freed);
            let standing =
                if member.role == Role::Paced { gates::standing(member, siblings, clock) } else { Vec::new() };
            Turn { draft, held: None, revoked: false, lowered: None, standing }
        };
        let turns =
            members.iter().map(|siblings| siblings.iter().map(|member| open(member, siblings)).collect()).collect();
        Self { ledger, site, members, classes, clock, turns }
    }

    pub fn turn(&self, member: &Member) -> &Turn<'a> {
        &self.turns[member.id.0][member.id.1]
    }

    /// Books every unused permit, and revokes those that would not be granted now.
    pub fn review_permits(&mut self) {
        for member in self.members.iter().flatten() {
            for (index, set) in member.pool.sets.iter().enumerate().rev() {
                let Some(permit) = set.marks.permit else {
                    continue;
                };
                let mut holds = member.role == Role::Paced && self.clock.is_before(permit.expires);
                // A permit lets a set move only as far as Cluster API wants, whatever it says.
                let reach = permit.replicas.min(set.replicas.max(member.pool.replicas));
                while let Some(step) = self.step_toward(member, index, reach) {
                    holds = holds && self.judge(member, &step).is_none();
                    self.take(member, step);
                }
                self.turn_mut(member).revoked |= !holds;
            }
        }
    }

    pub fn grant_asks(&mut self) {
        let members = self.members;
        let paced = members.iter().flatten().filter(|member| member.role == Role::Paced);
        let mut queue: BinaryHeap<_> = paced.map(|member| (self.urgency(member), Reverse(member.id))).collect();
        while let Some((_, Reverse(id))) = queue.pop() {
            let member = &members[id.0][id.1];
            match self.next_step(member) {
                Ok(_) if self.turn(member).revoked => {}
                Ok(step) => {
                    self.take(member, step);
                    queue.push((self.urgency(member), Reverse(id)));
                }
                Err(held) => self.turn_mut(member).held = held,
            }
        }
    }

    /// The rounds that the pool still needs at its own top speed, in thousandths.
    fn urgency(&self, member: &Member) -> u64 {
        let left = self.turn(member).draft.sum_of_old(|set| set.to);
        let at_once = member.pool.max_surge.saturating_add(member.pool.max_unavailable).max(1);
        u64::from(left) * 1000 / u64::from(at_once)
    }

    /// The first step that may be taken, or else why the pool waits.
    fn next_step(&self, member: &Member<'a>) -> Result<Step<'a>, Option<Hold>> {
        let (mut holds, mut lacks_surge) = (Vec::new(), false);
        let may_delete_first = !member.pool.paused && !member.pool.on_delete;
        for step in self.asked_steps(member) {
            let hold = self.judge(member, &step);
            let is_surge = step.raises && step.kind != Kind::Refill;
            let passed_over = is_surge
                && match member.settings.replace {
                    Replace::AsConfigured => false,
                    Replace::DeleteFirst => true,
                    Replace::DeleteFirstIfNoSpare => {
                        may_delete_first && gates::hosts::check(&self.trial(member, &step)).is_some()
                    }
                };
            match hold {
                _ if passed_over => lacks_surge = true,
                Some(hold) => holds.push(hold),
                None => return Ok(step),
            }
        }
        if let Some(step) = self.delete_first(member, lacks_surge).filter(|_| may_delete_first && holds.is_empty()) {
            match self.judge(member, &step) {
                Some(hold) => holds.push(hold),
                None => return Ok(step),
            }
        }
        let hold = holds.into_iter().min_by_key(Hold::reason);
        Err(hold.or_else(|| self.hold_ahead(member)))
    }

    /// The next step toward each ask, the new set's first: a surge costs no worker.
    fn asked_steps(&self, member: &Member<'a>) -> impl Iterator<Item = Step<'a>> {
        let pool = member.pool;
        pool.sets.iter().enumerate().rev().filter_map(move |(index, set)| {
            let ask = set.marks.wanted.filter(|ask| ask.by_patch == pool.paused)?;
            // Only the scaling of a paused pool grows an old set; any other such ask is stale.
            let is_stale = ask.replicas > set.replicas && index + 1 < pool.sets.len() && !pool.paused;
            let step = self.step_toward(member, index, ask.replicas)?;
            (!is_stale && step.raises == (ask.replicas > set.replicas)).then_some(step)
        })
    }

    /// The removal that Cluster API will never ask for, if the pool is ready for one.
    fn delete_first(&self, member: &Member<'a>, lacks_surge: bool) -> Option<Step<'a>> {
        let draft = &self.turn(member).draft;
        let (new, old) = draft.sets.split_last().filter(|_| member.settings.replace != Replace::AsConfigured)?;
        // A surge from before we paced the pool may be waiting for a host that only a removal frees.
        let is_starved = draft.new_class().is_some_and(|class| self.ledger.spares.outlook(class) < 0);
        let starved = if is_starved { new.staying.hostless } else { 0 };
        let is_still = draft.going() == 0
            && draft.sets.iter().all(|set| set.to == set.set.replicas)
            && new.to - new.staying.all + new.staying.building == starved
            && draft.planned() == draft.replicas + starved;
        if !is_still || !(lacks_surge || starved > 0) {
            return None;
        }
        let costs =
            old.iter().enumerate().filter_map(|(index, set)| Some((victims::cost(member, set.next_victim()?), index)));
        let step = Step::lower(member, draft, costs.min()?.1, self.classes);
        Some(Step { deletes_first: true, ..step })
    }

    /// With no ask refused, the closed gate that the next one will meet.
    fn hold_ahead(&self, member: &Member) -> Option<Hold> {
        let turn = self.turn(member);
        let more_to_come = !member.pool.paused && !member.pool.on_delete && turn.draft.sum_of_old(|set| set.to) > 0;
        // A mistake is better found today than in the night of the next rollout.
        turn.standing.iter().find(|hold| more_to_come || hold.reason() <= Reason::CannotRead).cloned()
    }

    fn step_toward(&self, member: &Member, set: usize, replicas: u32) -> Option<Step<'a>> {
        let draft = &self.turn(member).draft;
        if replicas >= draft.sets[set].to {
            return (replicas > draft.sets[set].to).then(|| Step::raise(draft, set));
        }
        let step = Step::lower(member, draft, set, self.classes);
        let yields = step.kind != Kind::Resize && step.gives_back_surge() && self.is_awaited(member, &step);
        Some(if yields { Step { kind: Kind::Yield, ..step } } else { step })
    }

    /// Whether a control plane, or a pool that this one waits for, lacks the host that the step frees.
    fn is_awaited(&self, member: &Member, step: &Step) -> bool {
        let Some(takers) = &step.freed else {
            return false;
        };
        let spares = &self.ledger.spares;
        let earlier = self.members[member.id.0].iter().filter(|other| other.precedes(member));
        let mut surging =
            earlier.filter(|other| other.pool.max_surge > 0).filter_map(|other| self.turn(other).draft.new_class());
        self.ledger.control_planes_owed.iter().any(|class| takers.contains(class) && spares.outlook(*class) < 0)
            || surging.any(|class| takers.contains(&class) && spares.outlook(class) <= 0)
    }

    fn judge(&self, member: &Member<'a>, step: &Step<'a>) -> Option<Hold> {
        gates::first_closed(&self.turn(member).standing, &self.trial(member, step))
    }

    fn trial<'t>(&'t self, member: &'t Member<'a>, step: &'t Step<'a>) -> Trial<'t, 'a> {
        let Self { site, ledger, classes, clock, .. } = self;
        Trial { site, member, before: &self.turn(member).draft, step, ledger, classes, clock }
    }

    fn take(&mut self, member: &Member, step: Step<'a>) {
        let turn = &mut self.turns[member.id.0][member.id.1];
        self.ledger.withdraw(member, &turn.draft);
        self.ledger.enter(member, &step.after, step.freed);
        turn.draft = step.after;
        if step.deletes_first {
            turn.lowered = Some(step.set);
        }
    }

    fn turn_mut(&mut self, member: &Member) -> &mut Turn<'a> {
        &mut self.turns[member.id.0][member.id.1]
    }
}

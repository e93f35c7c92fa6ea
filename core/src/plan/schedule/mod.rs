//! Hands out steps. Standing permits are booked first; then the pools take turns, one replica at a
//! time, the one with the most left to do first, so every step is judged with all before it.

mod next_step;
mod out_of_turn;
mod pace;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::clock::Clock;
use super::draft::Draft;
use super::gates::{self, Trial};
use super::hold::Hold;
use super::ledger::Ledger;
use super::member::{Member, Role};
use super::spares::Classes;
use super::steps::Step;
use crate::marks::Permit;
use crate::model::Site;

/// The most steps of one pool in one plan, so that a mistyped replica count cannot stop the planner.
const MOST_STEPS: u32 = 1_000;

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
    /// The draft after the steps for which room is kept, though they have not been asked for.
    expected: Option<Draft<'a>>,
    /// The steps that are taken, or have room kept.
    steps: u32,
}

impl<'s, 'a> Schedule<'s, 'a> {
    pub fn new(site: &'a Site, members: &'s [Vec<Member<'a>>], classes: &'s Classes<'a>, clock: &'s Clock) -> Self {
        let mut ledger = Ledger::of(site, classes);
        let mut open = |member: &Member<'a>, siblings| {
            let (draft, freed) = Draft::of(member, classes);
            ledger.enter(member, &draft, freed);
            let standing =
                if member.role == Role::Paced { gates::standing(member, siblings, clock) } else { Vec::new() };
            Turn { draft, held: None, revoked: false, lowered: None, standing, expected: None, steps: 0 }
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
            let sets = member.pool.sets.iter().enumerate().rev();
            let permits = sets.filter_map(|(index, set)| Some((index, set, set.marks.permit?)));
            let is_valid = |permit: Permit| member.role == Role::Paced && self.clock.is_before(permit.expires);
            let mut all_stand = permits.clone().all(|(_, _, permit)| is_valid(permit));
            loop {
                let steps = permits.clone().filter_map(|(index, set, permit)| {
                    // A permit lets a set move only as far as Cluster API wants, whatever it says.
                    self.step_toward(member, index, permit.replicas.min(set.replicas.max(member.pool.replicas)))
                });
                // One step may open the gate for another, so those that pass go first, as when granted.
                let judged = steps.map(|step| (!all_stand || self.judge(member, &step).is_some(), step));
                let Some((is_refused, step)) = judged.min_by_key(|(is_refused, _)| *is_refused) else { break };
                // No plan gives so large a permit.
                if self.turn(member).steps == MOST_STEPS {
                    all_stand = false;
                    break;
                }
                all_stand = !is_refused;
                self.take(member, step);
            }
            self.turn_mut(member).revoked = !all_stand;
        }
    }

    pub fn grant_asks(&mut self) {
        let members = self.members;
        let last_cleaned = self.site.hosts.iter().filter_map(|host| host.cleaned_at).max();
        let paced = members.iter().flatten().filter(|member| member.role == Role::Paced);
        let mut queue: BinaryHeap<_> = paced.map(|member| (self.urgency(member), Reverse(member.id))).collect();
        while let Some((_, Reverse(id))) = queue.pop() {
            let member = &members[id.0][id.1];
            if self.turn(member).steps == MOST_STEPS {
                continue;
            }
            match self.next_step(member) {
                Ok(_) if self.turn(member).revoked => {}
                Ok(step) => {
                    self.take(member, step);
                    queue.push((self.urgency(member), Reverse(id)));
                }
                Err(held) => {
                    self.turn_mut(member).held = held;
                    if self.keep_room(member, last_cleaned) {
                        self.turn_mut(member).steps += 1;
                        queue.push((self.urgency(member), Reverse(id)));
                    }
                }
            }
        }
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
        turn.steps += 1;
        if step.deletes_first {
            turn.lowered = Some(step.set);
        }
    }

    fn turn_mut(&mut self, member: &Member) -> &mut Turn<'a> {
        &mut self.turns[member.id.0][member.id.1]
    }
}

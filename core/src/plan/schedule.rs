//! Hands out steps. Standing permits are booked first; then the pools take turns, one replica at a
//! time, the one with the most left to do first, so every step is judged with all before it.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::draft::Draft;
use super::gates::{self, Trial};
use super::hold::{Hold, Reason};
use super::ledger::Ledger;
use super::member::{Member, Role};
use super::spares::Classes;
use super::steps::{Kind, Step};
use super::victims;
use crate::marks::Permit;
use crate::model::{Site, count};
use crate::settings::Replace;

/// How long Cluster API may take to notice that a rebuild has ended, and to ask for the next.
const ASK_DELAY: SignedDuration = SignedDuration::from_secs(8);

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
}

impl<'s, 'a> Schedule<'s, 'a> {
    pub fn new(site: &'a Site, members: &'s [Vec<Member<'a>>], classes: &'s Classes<'a>, clock: &'s Clock) -> Self {
        let mut ledger = Ledger::of(site, classes);
        let mut open = |member: &Member<'a>, siblings| {
            let (draft, freed) = Draft::of(member, classes);
            ledger.enter(member, &draft, freed);
            let standing =
                if member.role == Role::Paced { gates::standing(member, siblings, clock) } else { Vec::new() };
            Turn { draft, held: None, revoked: false, lowered: None, standing, expected: None }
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
            let mut holds = permits.clone().all(|(_, _, permit)| is_valid(permit));
            loop {
                let steps = permits.clone().filter_map(|(index, set, permit)| {
                    // A permit lets a set move only as far as Cluster API wants, whatever it says.
                    self.step_toward(member, index, permit.replicas.min(set.replicas.max(member.pool.replicas)))
                });
                // One step may open the gate for another, so those that pass go first, as when granted.
                let judged = steps.map(|step| (!holds || self.judge(member, &step).is_some(), step));
                let Some((is_refused, step)) = judged.min_by_key(|(is_refused, _)| *is_refused) else { break };
                holds = !is_refused;
                self.take(member, step);
            }
            self.turn_mut(member).revoked = !holds;
        }
    }

    pub fn grant_asks(&mut self) {
        let members = self.members;
        let last_cleaned = self.site.hosts.iter().filter_map(|host| host.cleaned_at).max();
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
                Err(held) => {
                    self.turn_mut(member).held = held;
                    if self.keep_room(member, last_cleaned).is_some() {
                        queue.push((self.urgency(member), Reverse(id)));
                    }
                }
            }
        }
    }

    /// A pool's rebuild ends a moment before Cluster API asks for its next. So that less urgent pools,
    /// whose asks stand, do not always get there first, its share is kept for that moment.
    fn keep_room(&mut self, member: &Member<'a>, last_cleaned: Option<Timestamp>) -> Option<()> {
        let (pool, turn) = (member.pool, self.turn(member));
        let before = turn.expected.as_ref().unwrap_or(&turn.draft);
        let moves = pool.machines().map(|machine| machine.available_since).chain([pool.shrunk_at, last_cleaned]);
        let step = Step::expected(member, before, self.classes)?;
        let ends = moves.max()??.checked_add(ASK_DELAY).ok().filter(|ends| self.clock.now < *ends)?;
        let trial = Trial { before, ..self.trial(member, &step) };
        // Strict surge still counts a Machine that has given its host back, but not for long.
        let is_open = gates::first_closed(&turn.standing, &trial).is_none_or(|hold| hold.reason() == Reason::SurgeFull);
        let before = (is_open && self.clock.is_before(ends)).then(|| before.clone())?;
        self.ledger.keep_room(member, &before, &step);
        self.turn_mut(member).expected = Some(step.after);
        Some(())
    }

    /// The rounds that the pool has yet to start at its own top speed, in thousandths.
    fn urgency(&self, member: &Member) -> u64 {
        let turn = self.turn(member);
        let left = turn.expected.as_ref().unwrap_or(&turn.draft).unstarted();
        let at_once = member.pool.max_surge.saturating_add(member.pool.max_unavailable).max(1);
        // Cluster API counts a deleting Machine twice, so each rebuild beside the first gains only 3/4.
        u64::from(left) * 4000 / (3 * u64::from(at_once) + 1)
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
                None if step.kind == Kind::Rollout && step.gives_back_surge() && self.awaits_batch(member) => {}
                None => return Ok(step),
            }
        }
        if let Some(step) = self.delete_first(member, lacks_surge).filter(|_| may_delete_first && holds.is_empty()) {
            match self.judge(member, &step) {
                Some(hold) => holds.push(hold),
                None => return Ok(step),
            }
        }
        // Under a soak a surge waits until the last is given back, so what stops that is the real reason.
        let draft = &self.turn(member).draft;
        let is_secondary =
            |hold: &Hold| draft.serving() > draft.replicas && matches!(hold, Hold::Soaking { until: None, .. });
        let hold = holds.into_iter().min_by_key(|hold| (is_secondary(hold), hold.reason()));
        Err(hold.or_else(|| self.hold_ahead(member)))
    }

    /// Cluster API asks for removals together or one deletion apart. So when the first of several
    /// Machines that were surged together is up, the others get a moment to be up and counted too.
    fn awaits_batch(&self, member: &Member) -> bool {
        let Some(new) = member.pool.new_set() else { return false };
        let is_recent = |since: Timestamp| self.clock.now.duration_since(since) < ASK_DELAY;
        let recent =
            new.machines.iter().filter_map(|m| Some((m.available_since.filter(|at| is_recent(*at))?, m.created)));
        let Some((since, created)) = recent.min() else { return false };
        let batch = new.machines.iter().filter(|m| m.created.duration_since(created).abs() <= ASK_DELAY);
        let asked =
            member.pool.old_sets().iter().filter_map(|set| set.replicas.checked_sub(set.marks.wanted?.replicas));
        asked.sum::<u32>() < count(batch) && self.clock.within(ASK_DELAY, since).is_some()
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
        let starved = self.ledger.starved(draft);
        let is_still = draft.going() == 0
            && draft.sets.iter().all(|set| set.to == set.set.replicas)
            && new.to - new.staying.all + new.staying.building == starved
            && draft.planned() >= draft.replicas + starved;
        if !is_still || !(lacks_surge || starved > 0) {
            return None;
        }
        let costs =
            old.iter().enumerate().filter_map(|(index, set)| Some((victims::cost(member, set.next_victim()?), index)));
        // A replica that nothing will fill goes first, or it would pass for a Machine that is kept.
        let set = old.iter().position(|set| set.to > set.planned()).or(costs.min().map(|(_, set)| set))?;
        let step = Step::lower(member, draft, set, self.classes);
        // Cluster API has not asked to be rid of this Machine, so it is not free even if it is down.
        let kind = if step.kind == Kind::Discard { Kind::Rollout } else { step.kind };
        Some(Step { kind, deletes_first: true, ..step })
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
        let step = match replicas.cmp(&draft.sets[set].to) {
            Ordering::Equal => return None,
            Ordering::Greater => Step::raise(draft, set),
            Ordering::Less => Step::lower(member, draft, set, self.classes),
        };
        let kind = match step.kind {
            Kind::Rollout if step.raises && self.starves_earlier_pools(member) => Kind::Relief,
            Kind::Rollout | Kind::Discard if step.gives_back_surge() && self.is_awaited(member, &step) => Kind::Yield,
            kind => kind,
        };
        Some(Step { kind, ..step })
    }

    /// Whether a control plane, or a pool that this one waits for, lacks the host that the step frees.
    fn is_awaited(&self, member: &Member, step: &Step) -> bool {
        let outlook = |class: usize| Some(self.ledger.spares.outlook(class)).filter(|_| step.frees_for(class));
        let lacks_host = |draft: &Draft| {
            let wants_surge =
                draft.new_set().is_some_and(|new| new.set.marks.wanted.is_some_and(|ask| ask.replicas > new.to));
            let needs = i64::from(wants_surge && draft.size() <= draft.replicas);
            draft.new_class().and_then(outlook).is_some_and(|spare| spare < needs)
        };
        self.ledger.control_planes_owed.iter().filter_map(|class| outlook(*class)).any(|spare| spare < 0)
            || self.earlier(member).any(lacks_host)
    }

    /// Whether the pools that this one waits for stand still, while its dead Machines spend the budget.
    fn starves_earlier_pools(&self, member: &Member) -> bool {
        let (draft, account) = (&self.turn(member).draft, self.ledger.account(member.id.0));
        let down = draft.sum_of_old(|set| set.staying.all - set.staying.serving);
        down > draft.planned().saturating_sub(draft.replicas)
            && member.settings.max_unavailable.is_some_and(|budget| account.missing >= budget.of(account.workers))
            && self.earlier(member).all(|draft| draft.rebuilds() == 0)
    }

    fn earlier(&self, member: &Member) -> impl Iterator<Item = &Draft<'a>> {
        let earlier = self.members[member.id.0].iter().filter(|other| other.precedes(member));
        earlier.map(|other| &self.turn(other).draft)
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

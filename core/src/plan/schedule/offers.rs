//! The steps that a pool could take next, best first. It takes the first that no gate stops, so one
//! blocked server does not stop the others.

use std::collections::BTreeSet;

use super::{Offer, Queue, Schedule, Verdict};
use crate::plan::closed::ClosedGate;
use crate::plan::facts::MachineFacts;
use crate::plan::intent::{Intent, SetIntent};
use crate::plan::planned::PoolIndex;
use crate::plan::step::{Change, Origin, Step};
use crate::plan::table::StepKind;
use crate::plan::{gates, queue};
use crate::settings::Replace;

impl<'a> Schedule<'a> {
    /// Or else the gates that stop the best offers.
    pub(super) fn next_step(&self, pool: PoolIndex) -> Result<Offer<'a>, Vec<ClosedGate>> {
        let (mut refused, mut lacks_surge) = (Vec::new(), false);
        // A surge costs no worker, so it goes before a removal.
        for step in self.raises(pool) {
            if self.deletes_instead(&step) {
                lacks_surge = true;
                refused.extend((!step.after.facts.rolls_unaided()).then_some(ClosedGate::NoSurge));
                continue;
            }
            match self.judge(&step) {
                Verdict { waits_for, passes } if waits_for.is_empty() => return Ok((step, passes)),
                Verdict { waits_for, .. } => refused.extend(waits_for),
            }
        }
        let deletes_first = refused.is_empty() && self.is_ready_to_delete_first(pool, lacks_surge);
        // Thousands of Machines are mostly alike, and what stops one stops its like.
        let mut tried = Vec::new();
        for step in self.removals(pool, deletes_first) {
            let victim = step.change.victim().map(|victim| {
                (victim.down_since(), victim.protection, victim.rank, victim.domain, victim.state.is_coming())
            });
            let likeness = (step.set, step.kind, victim, step.effect.frees_host.clone());
            if tried.contains(&likeness) {
                continue;
            }
            match self.judge(&step) {
                Verdict { waits_for, passes } if waits_for.is_empty() => return Ok((step, passes)),
                Verdict { waits_for, .. } if tried.is_empty() => refused.extend(waits_for),
                Verdict { .. } => {}
            }
            tried.push(likeness);
        }
        let intent = self.planned.intent(pool);
        let paused = intent.sets.iter().filter(|set| set.facts.set.paused && asked(intent, set).is_some());
        refused.extend(paused.map(|set| ClosedGate::SetPaused(set.facts.set.name.clone())));
        // An update in place takes only a Machine that has a Node.
        let is_stuck = |set: &&SetIntent| {
            set.facts.set.moves_machines && set.staying.hostless == set.staying.all && set.staying.all > 0
        };
        let stuck = intent.sets.iter().filter(is_stuck).find_map(|set| asked(intent, set).and(set.facts.claim));
        refused.extend(stuck.map(|claim| ClosedGate::NoSpareHost {
            hosts: self.planned.claims.ruled_out(claim),
            for_surge: false,
            faulty: None,
        }));
        Err(refused)
    }

    /// Those that Cluster API asks for, and the one that it is about to. A pool's rebuild ends a second
    /// or two before it asks for the next, and by then a less urgent pool would have the freed host.
    fn raises(&self, pool: PoolIndex) -> impl Iterator<Item = Step<'a>> {
        let intent = self.planned.intent(pool);
        let (facts, most) = (intent.facts, intent.desired().saturating_add(intent.facts.pool.max_surge));
        let will_ask = facts.rolls_by_replacement() && intent.size() < most && !self.decision(pool).is_shrinking;
        let sets = intent.sets.iter().enumerate().rev().filter(move |(index, set)| {
            let is_asked = asked(intent, set).is_some_and(|replicas| replicas > set.replicas);
            // Only the scaling of a paused pool grows an old set; any other such ask is stale.
            if facts.is_new(*index) {
                is_asked || (will_ask && set.replicas + intent.sum_of_old(|old| old.staying.kept) < intent.desired())
            } else {
                is_asked && facts.pool.paused
            }
        });
        sets.map(move |(index, _)| Step::new(&self.planned, pool, index, Change::Raise, Origin::Permit))
    }

    /// Whether `replace` puts a removal in the place of this surge.
    pub(super) fn deletes_instead(&self, step: &Step) -> bool {
        let facts = step.after.facts;
        step.kind != StepKind::Refill
            && match facts.settings.replace {
                Replace::AsConfigured => false,
                Replace::DeleteFirst => true,
                Replace::DeleteFirstIfNoSpare => {
                    facts.rolls_unaided() && gates::hosts::check(&self.planned, step).is_some()
                }
            }
    }

    /// Deleting first takes one Machine at a time: the last must have been replaced.
    fn is_ready_to_delete_first(&self, pool: PoolIndex, lacks_surge: bool) -> bool {
        let intent = self.planned.intent(pool);
        let Some(new) = intent.new_set() else { return false };
        // A surge from before we paced the pool may be waiting for a host that only a removal frees.
        let starved = self.planned.usage.starved(intent);
        intent.facts.settings.replace != Replace::AsConfigured
            && intent.facts.rolls_unaided()
            && (lacks_surge || starved > 0)
            && intent.going() == 0
            && intent.sets.iter().all(|set| set.replicas == set.facts.replicas)
            && new.replicas - new.staying.all + new.staying.building == starved
            && intent.holes() == 0
            && intent.surplus() >= starved
    }

    /// Cluster API counts a deleting Machine twice, and so asks late: with rebuilds of uneven length, a
    /// pool with maxUnavailable 4 would have about 2.5 down. So where a slot is free we do not wait to be asked.
    fn removals(&self, pool: PoolIndex, deletes_first: bool) -> impl Iterator<Item = Step<'a>> {
        let intent = self.planned.intent(pool);
        let facts = intent.facts;
        let floor = intent.desired().saturating_sub(facts.pool.max_unavailable);
        let origin = move |index: usize, change: Change| {
            let set = &intent.sets[index];
            let is_serving = change.victim().is_some_and(MachineFacts::is_serving);
            if asked(intent, set).is_some_and(|replicas| replicas < set.replicas) && !deletes_first {
                Some(Origin::Permit)
            } else if facts.is_new(index) {
                None
            } else if deletes_first {
                Some(Origin::DeleteFirst)
            } else {
                let has_slot = intent.serving() >= floor + u32::from(is_serving);
                (has_slot && facts.rolls_by_replacement()).then_some(Origin::FreeSlot)
            }
        };
        // A paused set would delete its Machine when it is unpaused, whatever the gates say by then. A dropped
        // replica costs the least, so a set that has no origin for that has no offer at all.
        let sets = intent.sets.iter().enumerate();
        let open = sets.filter(|(index, set)| !set.facts.set.paused && origin(*index, Change::Drop).is_some());
        let (empty, full): (Vec<_>, Vec<_>) = open.partition(|(_, set)| set.has_empty_replica());
        let mut choosing: BTreeSet<_> = full.into_iter().map(|(index, _)| index).collect();
        let queue = (!choosing.is_empty()).then(|| self.queues[&pool].get_or_init(|| self.queue(pool)));
        let victims = queue.into_iter().flatten().filter(move |(index, machine)| {
            // We cannot outrank another's mark, which comes first, so the set has no other offer.
            self.planned.removals(pool).stays(machine)
                && if machine.is_marked() { choosing.remove(index) } else { choosing.contains(index) }
        });
        let drops = empty.into_iter().map(|(index, _)| (index, Change::Drop));
        let changes = drops.chain(victims.map(|&(index, machine)| (index, Change::Remove(machine))));
        changes.filter_map(move |(index, change)| {
            Some(Step::new(&self.planned, pool, index, change, origin(index, change)?))
        })
    }

    fn queue(&self, pool: PoolIndex) -> Queue<'a> {
        let sets = self.planned.intent(pool).facts.sets.iter().enumerate();
        let of_sets = sets.flat_map(|(index, set)| {
            set.live.iter().filter(|machine| set.set.can_give_up(machine.machine)).map(move |machine| (index, machine))
        });
        let (mut machines, position) = (of_sets.collect::<Vec<_>>(), queue::of(&self.planned, pool));
        // Stable, so that ties go to the oldest set, and then as its controller would have it.
        machines.sort_by_cached_key(|(_, machine)| position(machine));
        machines.into()
    }
}

/// The replicas that Cluster API wants for the set. It scales a paused pool by patch, and others by apply.
fn asked(pool: &Intent, set: &SetIntent) -> Option<u32> {
    set.facts.set.marks.wanted.filter(|ask| ask.by_patch == pool.facts.pool.paused).map(|ask| ask.replicas)
}

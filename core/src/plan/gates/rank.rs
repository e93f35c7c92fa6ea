//! `WaitingForRank`: a higher `rank` waits until the lower are replaced, kept, or blocked by a fault of their own.

use super::hosts;
use crate::plan::closed::ClosedGate;
use crate::plan::facts::{MachineFacts, Protection};
use crate::plan::planned::Planned;
use crate::plan::step::{Change, Origin, Step};

pub fn check<'a>(planned: &Planned<'a>, step: &Step<'a>) -> Option<ClosedGate> {
    // Nothing outranks someone else's mark, and a Machine that has never been Available is nobody's primary.
    let victim = step.change.victim().filter(|victim| !victim.is_marked() && !victim.state.is_coming())?;
    let (pool, removals) = (planned.intent(step.pool), planned.removals(step.pool));
    let facts = pool.facts;
    let can_go = |set: usize, machine: &'a MachineFacts<'a>| {
        let removal = || Step::new(planned, step.pool, set, Change::Remove(machine), Origin::Permit);
        matches!(machine.protection, None | Some(Protection::Held))
            && facts.sets[set].set.can_give_up(machine.machine)
            && !(machine.loses_host && hosts::check(planned, &removal()).is_some())
    };
    // Where we lower no set ourselves, Cluster API picks the set, and would never come to the other.
    let sets = (0..facts.sets.len() - 1).filter(|set| *set == step.set || facts.rolls_by_replacement());
    let mut old = sets.flat_map(|set| facts.sets[set].live.iter().map(move |machine| (set, machine)));
    let first = old.find(|(set, other)| other.rank < victim.rank && removals.stays(other) && can_go(*set, other));
    let first = first.map(|(_, first)| first.machine.name.clone());
    (first.is_some() || removals.rank_out(pool).is_some_and(|rank| rank < victim.rank))
        .then(|| ClosedGate::WaitingForRank { machine: victim.machine.name.clone(), rank: victim.rank, first })
}

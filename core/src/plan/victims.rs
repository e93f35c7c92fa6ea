//! Who goes when a set is lowered. The set's controller chooses; we predict it, and steer it.

use super::forgive;
use super::member::Member;
use crate::model::{DeletionOrder, Machine, MachineSet, SetBy};
use crate::settings::own_holds;

/// The live Machines, in the order in which the set's controller would delete them.
pub fn deletion_order(set: &MachineSet) -> Vec<&Machine> {
    let mut live: Vec<_> = set.machines.iter().filter(|machine| machine.is_live()).collect();
    // Stable, so that ties stay in the snapshot's order, by name.
    live.sort_by_key(|machine| match machine {
        _ if machine.delete_mark.is_some() => (0, 0),
        _ if machine.updating_in_place => (1, 0),
        _ if machine.ranks_unhealthy || !machine.joined => (2, 0),
        _ => match set.deletion_order {
            DeletionOrder::ByName => (3, 0),
            DeletionOrder::Oldest => (3, machine.created.as_second()),
            DeletionOrder::Newest => (3, -machine.created.as_second()),
        },
    });
    live
}

/// What it costs to lose a Machine, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// Someone asked for this one to go.
    Marked,
    Condemned,
    NotServing,
    Serving,
    Forgiven,
    /// It has a hold of its own, and not just a copy of its pool's.
    Held,
}

pub fn cost(member: &Member, machine: &Machine) -> Cost {
    if machine.delete_mark == Some(SetBy::Another) {
        Cost::Marked
    } else if own_holds(member.pool, &machine.annotations).next().is_some() {
        Cost::Held
    } else if forgive::until(member, machine).is_some() {
        Cost::Forgiven
    } else if machine.condemned {
        Cost::Condemned
    } else if machine.is_serving() {
        Cost::Serving
    } else {
        Cost::NotServing
    }
}

/// The live Machines in the order in which they should go: first those that the set is already too
/// small for, which are its controller's choice, then the cheapest.
pub fn queue<'a>(member: &Member, set: &'a MachineSet) -> Vec<&'a Machine> {
    let mut queue = deletion_order(set);
    let surplus = queue.len().saturating_sub(set.replicas as usize);
    queue[surplus..].sort_by_key(|machine| cost(member, machine));
    queue
}

/// The Machines that must carry our `delete-machine` mark for exactly `leaving` to go.
pub fn to_mark<'a>(set: &MachineSet, leaving: &[&'a Machine]) -> Vec<&'a Machine> {
    if leaving.is_empty() {
        return Vec::new();
    }
    let is_leaving = |machine: &Machine| leaving.iter().any(|other| std::ptr::eq(*other, machine));
    let goes_unaided = deletion_order(set).into_iter().take(leaving.len()).all(is_leaving);
    let needs_mark = |machine: &&Machine| match machine.delete_mark {
        Some(author) => author == SetBy::Us,
        None => !goes_unaided,
    };
    leaving.iter().copied().filter(needs_mark).collect()
}

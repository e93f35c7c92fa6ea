//! The writes that bring a pool's objects in line with what was decided. An unchanged value is not
//! written, so a held pool is silent.

use jiff::SignedDuration;

use super::clock::Clock;
use super::draft::SetDraft;
use super::member::{Member, Role};
use super::schedule::Turn;
use super::victims;
use crate::marks::{Marks, Permit};
use crate::model::{Machine, MachineSet, SetBy};
use crate::names::DELETE_MACHINE;

/// Long enough for a busy Cluster API to come back, and too short to outlive a dead leader by much.
pub const PERMIT_LIFE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Set(SetWrite),
    Machine(MachineWrite),
}

/// A patch to a MachineSet, which must fail if the set has changed since the snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetWrite {
    pub name: String,
    pub resource_version: String,
    pub marks: Marks,
    /// For `delete-first`.
    pub replicas: Option<u32>,
    /// Removes an `enabled` that another field manager keeps on the set of a pool that opted out.
    pub disable: bool,
}

/// Sets or removes one of Cluster API's annotations on a Machine, with the same precondition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MachineWrite {
    pub name: String,
    pub resource_version: String,
    pub annotation: &'static str,
    pub present: bool,
}

pub(super) fn of(member: &Member, turn: &Turn, clock: &Clock) -> Vec<Write> {
    if member.role == Role::Ignored {
        return Vec::new();
    }
    let sets = turn.draft.sets.iter().enumerate().rev();
    let set_writes = sets.filter_map(|(index, draft)| {
        let set = draft.set;
        let lowered = turn.lowered == Some(index);
        let write = SetWrite {
            replicas: lowered.then_some(draft.to),
            disable: member.role == Role::Unpaced && set.enabled,
            ..SetWrite::of(set, marks(member, draft, turn.revoked || lowered, clock))
        };
        (write != SetWrite::of(set, set.marks)).then_some(Write::Set(write))
    });
    // The victim is marked before the permit that takes it, and unmarked only once that is gone.
    let steers = member.role != Role::Suspended && !turn.revoked && !member.cluster.miscounted;
    turn.draft.sets.iter().filter(|_| steers).flat_map(victim_marks).chain(set_writes).collect()
}

fn marks(member: &Member, draft: &SetDraft, no_permit: bool, clock: &Clock) -> Marks {
    let stored = draft.set.marks;
    let is_whole = !member.rolling && !member.cluster.miscounted;
    match member.role {
        Role::Ignored => stored,
        Role::Suspended => Marks { permit: None, ..stored },
        Role::Unpaced => Marks::default(),
        Role::Paced if is_whole => Marks::default(),
        Role::Paced => {
            let expired = stored.permit.is_some_and(|permit| !clock.is_before(permit.expires));
            let fresh =
                || Permit { replicas: draft.to, expires: clock.within(PERMIT_LIFE, clock.now).unwrap_or(clock.now) };
            let permit = stored.permit.filter(|permit| permit.replicas == draft.to);
            Marks {
                rollout: stored.rollout.or(member.pool.has_old().then_some(clock.now)),
                // Dropping an ask wakes Cluster API, which asks again if it still wants the step.
                wanted: stored.wanted.filter(|ask| !expired && (member.pool.paused || !ask.by_patch)),
                permit: (!no_permit && draft.to != draft.set.replicas).then(|| permit.unwrap_or_else(fresh)),
            }
        }
    }
}

fn victim_marks(draft: &SetDraft) -> Vec<Write> {
    let wanted = victims::to_mark(draft.set, draft.leaving());
    let stale = draft.remaining().iter().filter(|machine| machine.delete_mark == Some(SetBy::Us));
    let missing = wanted.into_iter().filter(|machine| machine.delete_mark.is_none());
    let unmark = stale.map(|machine| MachineWrite::of(machine, DELETE_MACHINE, false));
    unmark.chain(missing.map(|machine| MachineWrite::of(machine, DELETE_MACHINE, true))).collect()
}

impl SetWrite {
    pub(super) fn of(set: &MachineSet, marks: Marks) -> Self {
        Self {
            name: set.name.clone(),
            resource_version: set.resource_version.clone(),
            marks,
            replicas: None,
            disable: false,
        }
    }
}

impl MachineWrite {
    pub(super) fn of(machine: &Machine, annotation: &'static str, present: bool) -> Write {
        let (name, resource_version) = (machine.name.clone(), machine.resource_version.clone());
        Write::Machine(Self { name, resource_version, annotation, present })
    }
}

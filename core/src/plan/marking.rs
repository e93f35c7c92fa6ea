//! The writes that bring a pool's sets and victims in line with what was decided. An unchanged value
//! is not written, so a held pool is silent.

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::facts::{MachineFacts, Role};
use super::intent::{Intent, SetIntent};
use super::removals::Removals;
use super::schedule::Decision;
use super::write::{MarkWrite, SetWrite, Write};
use crate::failures::Failures;
use crate::marks::{Marks, Permit, Size};
use crate::model::SetBy;
use crate::names::DELETE_MACHINE;
use crate::removed::Removed;

/// Too short to outlive a dead leader by much. A live one renews it for as long as the gates stay open.
pub const PERMIT_LIFE: SignedDuration = SignedDuration::from_secs(15);
const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(8);

pub fn writes(pool: &Intent, removals: &Removals, decision: &Decision, clock: &Clock) -> Vec<Write> {
    let facts = pool.facts;
    if facts.role == Role::Ignored {
        return Vec::new();
    }
    // The victim is marked before the write that takes it, and unmarked only once its permit is gone.
    let mut writes = Vec::new();
    if facts.role != Role::Suspended && !decision.revoked && !facts.cluster.is_miscounted() {
        writes.extend(pool.sets.iter().flat_map(|set| victim_marks(set, removals)));
    }
    for (index, intent) in pool.sets.iter().enumerate().rev() {
        let (set, lowered) = (intent.facts.set, decision.lowered.contains(&index));
        let write = SetWrite {
            replicas: lowered.then_some(intent.replicas),
            removed: match facts.role {
                Role::Paced if !facts.cluster.is_miscounted() => removals.removed.clone(),
                Role::Unpaced => Removed::default(),
                _ => set.removed.clone(),
            },
            failures: match facts.role {
                Role::Paced if facts.is_new(index) => facts.failures.clone(),
                Role::Paced | Role::Unpaced => Failures::default(),
                Role::Suspended | Role::Ignored => set.failures.clone(),
            },
            lineage: match facts.role {
                Role::Paced | Role::Unpaced => facts.lineage.clone().filter(|_| facts.is_new(index)),
                Role::Suspended | Role::Ignored => set.lineage.clone(),
            },
            disable: facts.role == Role::Unpaced && set.enabled && !facts.pool.is_opting_out,
            ..SetWrite::of(set, marks(pool, intent, decision, lowered, clock))
        };
        if write != SetWrite::of(set, set.marks) {
            writes.push(Write::Set(write));
        }
    }
    writes
}

fn marks(pool: &Intent, set: &SetIntent, decision: &Decision, lowered: bool, clock: &Clock) -> Marks {
    let (facts, stored) = (pool.facts, set.facts.set.marks);
    let guarded = set.facts.live.iter().any(MachineFacts::is_guarded) || set.facts.set.moves_machines;
    let size_as_it_was = stored.size.map(|size| Size { set: size.set.max(set.facts.replicas), ..size });
    match facts.role {
        Role::Unpaced if facts.pool.is_opting_out => {
            return Marks { permit: stored.wanted.map(|ask| permit(stored, ask.replicas, false, clock)), ..stored };
        }
        Role::Ignored | Role::Unpaced => return Marks::default(),
        Role::Suspended if facts.cluster.freezes(facts.pool) || !facts.pool.is_enabled() => {
            return Marks { permit: None, ..stored };
        }
        Role::Suspended => {
            return Marks { permit: None, size: size_as_it_was, guarded: guarded || stored.guarded, ..stored };
        }
        Role::Paced => {}
    }
    if facts.cluster.is_miscounted() {
        return Marks { permit: None, ..stored };
    }
    let is_guarded_shrink = guarded && set.facts.replicas > pool.desired();
    if !facts.rolling && !is_guarded_shrink {
        return Marks { guarded, ..Marks::default() };
    }
    let has_permit = !decision.revoked && !lowered && set.replicas != set.facts.replicas;
    let replicas = if decision.revoked { set.facts.replicas } else { set.replicas };
    let size = match size_as_it_was {
        Some(size) if decision.is_shrinking || pool.owes_shrink(false) => {
            Some(Size { set: size.set.max(replicas), ..size })
        }
        None if replicas == 0 || !facts.rolling => None,
        _ => Some(Size { set: replicas, pool: pool.desired() }),
    };
    // Dropping an ask wakes Cluster API, which asks again if it still wants the step.
    let has_lapsed = stored.permit.is_some_and(|permit| !clock.is_before(permit.expires));
    Marks {
        rollout: stored.rollout.or(facts.pool.has_old().then_some(clock.now)),
        wanted: stored.wanted.filter(|ask| !has_lapsed && !lowered && (facts.pool.paused || !ask.by_patch)),
        permit: has_permit.then(|| permit(stored, set.replicas, facts.rolls_by_replacement(), clock)),
        size,
        guarded,
    }
}

/// Cluster API may take minutes to come back to a pool, so an unused permit is renewed. But nothing
/// withdraws the ask of a paused pool: that lapses with its permit, and is made again if it still stands.
/// So does a permit for an ask that we no longer expect.
fn permit(stored: Marks, replicas: u32, will_ask: bool, clock: &Clock) -> Permit {
    let lapses = stored.wanted.map_or(!will_ask, |ask| ask.by_patch);
    let standing = stored.permit.filter(|permit| permit.replicas == replicas);
    standing
        .filter(|_| lapses)
        .unwrap_or_else(|| Permit { replicas, expires: expiry(standing.map(|p| p.expires), clock) })
}

/// That of a permit which is to stand: the one that it has, until it is due to be renewed.
pub fn expiry(standing: Option<Timestamp>, clock: &Clock) -> Timestamp {
    let lasts = |expires: &Timestamp| expires.checked_sub(RENEW_BEFORE).is_ok_and(|due| clock.is_before(due));
    standing.filter(lasts).unwrap_or_else(|| {
        clock.within(PERMIT_LIFE - RENEW_BEFORE, clock.now);
        clock.now.checked_add(PERMIT_LIFE).unwrap_or(clock.now)
    })
}

/// Lowering a set does not say who goes, and its controller prefers whichever Node is NotReady at that
/// moment. So each victim that we chose carries our `delete-machine` mark, and no other Machine does.
fn victim_marks(set: &SetIntent, removals: &Removals) -> Vec<Write> {
    // Of those that the set is already too small for, one that never served may yet come up and lose its place.
    let (surplus, others) = set.facts.live.split_at(set.facts.surplus());
    let undecided = surplus.iter().filter(|machine| !machine.may_have_served()).chain(others);
    let (staying, leaving): (Vec<&MachineFacts>, Vec<_>) =
        undecided.clone().partition(|machine| removals.stays(machine));
    let stale = staying.iter().filter(|machine| machine.machine.delete_mark == Some(SetBy::Us));
    let missing = leaving.iter().filter(|machine| machine.machine.delete_mark.is_none() && !staying.is_empty());
    let passes_over = undecided.take(leaving.len()).any(|machine| removals.stays(machine));
    let write = |present: bool| {
        let overrules = passes_over || !present;
        move |machine: &&MachineFacts| {
            Write::Machine(MarkWrite { overrules, ..MarkWrite::of(machine.machine, DELETE_MACHINE, present) })
        }
    };
    stale.map(write(false)).chain(missing.map(write(true))).collect()
}

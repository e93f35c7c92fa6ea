//! The replica counts that Cluster API wants for a pool's sets. It goes by counters alone.
//!
//! Each function takes the sets oldest first, with the new set last, and changes their `want`.

use crate::model::{MachineSet, Pool, count};

/// A set's status, which lags behind its Machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status {
    /// Deleting ones included.
    pub machines: u32,
    pub available: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub have: u32,
    pub want: u32,
    pub status: Status,
}

impl Status {
    pub fn of(set: &MachineSet) -> Self {
        Self { machines: count(&set.machines), available: count(set.machines.iter().filter(|m| m.is_available())) }
    }
}

pub fn rolling_update(pool: &Pool, sets: &mut [Counts]) {
    grow_new(pool, sets);
    shrink_old(pool, sets);
    if pool.sets.iter().any(|set| set.moves_machines && set.replicas > 0) {
        drop_surge(pool, sets);
    }
    break_deadlock(sets);
}

pub fn on_delete(pool: &Pool, sets: &mut [Counts]) {
    grow_new(pool, sets);
    let Some((new, old)) = sets.split_last_mut() else { return };
    for set in old.iter_mut() {
        set.want = set.have.min(set.status.machines);
    }
    let excess = (new.want + sum(old, |set| set.want)).saturating_sub(pool.replicas);
    old.iter_mut().fold(excess, |excess, set| excess - lower(set, excess));
}

/// With `spec.paused` no rollout moves, but a pool with two active sets is filled up to its surge.
pub fn paused(pool: &Pool, sets: &mut [Counts]) {
    let active: Vec<_> = (0..sets.len()).filter(|&set| sets[set].have > 0).collect();
    let Some(newest) = sets.len().checked_sub(1) else { return };
    if active.len() <= 1 {
        sets[active.first().copied().unwrap_or(newest)].want = pool.replicas;
    } else if sets[newest].have == pool.replicas && sets[newest].status.available == pool.replicas {
        sets[..newest].iter_mut().for_each(|set| set.want = 0);
    } else if !pool.on_delete {
        let size = if pool.replicas == 0 { 0 } else { pool.replicas.saturating_add(pool.max_surge) };
        let total = sum(sets, |set| set.have);
        // The largest set takes the difference: of equals, the newer grows and the older shrinks.
        let rank = |&set: &usize| (sets[set].have, if size > total { set } else { newest - set });
        let largest = active.into_iter().max_by_key(rank).unwrap_or(newest);
        sets[largest].want = sets[largest].have.saturating_add(size).saturating_sub(total);
        sets.iter_mut().filter(|_| size == 0).for_each(|set| set.want = 0);
    }
}

fn grow_new(pool: &Pool, sets: &mut [Counts]) {
    let size = sum(sets, |set| set.have.max(set.status.machines));
    let room = pool.replicas.saturating_add(pool.max_surge).saturating_sub(size);
    if let Some(new) = sets.last_mut() {
        new.want = new.have.saturating_add(room).min(pool.replicas);
    }
}

fn shrink_old(pool: &Pool, sets: &mut [Counts]) {
    let floor = pool.replicas.saturating_sub(pool.max_unavailable);
    let total = sum(sets, |set| set.have);
    let leaving = sum(sets, |set| set.status.machines.saturating_sub(set.have.min(set.want)));
    let mut available = sum(sets, |set| set.status.available);
    let Some((new, old)) = sets.split_last_mut() else { return };
    let mut allowance = total.saturating_sub(floor + leaving + new.have.saturating_sub(new.status.available));

    // Replicas that are not Available go first. Any Machine that goes is assumed to be Available.
    for unavailable_only in [true, false] {
        for set in old.iter_mut() {
            let Status { machines, available: serving } = set.status;
            let mut by = set.want.saturating_sub(if unavailable_only { serving } else { 0 }).min(allowance);
            if by > 0 && serving > 0 {
                let fewest = machines.saturating_sub(available.saturating_sub(floor));
                by = by.min(set.want.saturating_sub(fewest));
                available = available.saturating_sub(serving.min(machines.saturating_sub(set.want - by)));
            }
            allowance -= lower(set, by);
        }
    }
}

/// An in-place update surges by one, and only if nothing else would move.
fn drop_surge(pool: &Pool, sets: &mut [Counts]) {
    let is_updating = pool.machines().any(|machine| machine.updating_in_place);
    let Some((new, old)) = sets.split_last_mut() else { return };
    let is_moving =
        is_updating || new.status.machines < new.have || old.iter().any(|set| set.want < set.status.machines);
    if new.want > new.have {
        new.want = new.have + (new.want - new.have).saturating_sub(pool.max_surge).max((!is_moving).into());
    }
}

/// With nothing else to do, an old set that has a Machine down is lowered past `maxUnavailable`.
fn break_deadlock(sets: &mut [Counts]) {
    let is_still = sets.iter().all(|set| set.want == set.have && set.have == set.status.machines);
    let is_whole = |set: &Counts| set.status.available == set.status.machines;
    if let Some((new, old)) = sets.split_last_mut()
        && is_still
        && is_whole(new)
        && let Some(set) = old.iter_mut().find(|set| !is_whole(set))
    {
        lower(set, 1);
    }
}

/// Lowers the set by as much of `by` as it can, and says by how much.
fn lower(set: &mut Counts, by: u32) -> u32 {
    let by = by.min(set.want);
    set.want -= by;
    by
}

fn sum(sets: &[Counts], of: impl Fn(&Counts) -> u32) -> u32 {
    sets.iter().map(of).sum()
}

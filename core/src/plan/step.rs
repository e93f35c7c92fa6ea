//! One replica's change to one set: its effect, and so its kind.

use super::facts::{ClaimId, Claimants, ControlPlaneFacts, MachineFacts, Protection};
use super::intent::{Intent, SetIntent};
use super::planned::{Planned, PoolIndex};
use super::table::StepKind;

pub struct Step<'a> {
    pub pool: PoolIndex,
    pub set: usize,
    pub change: Change<'a>,
    pub origin: Origin,
    pub kind: StepKind,
    pub effect: Effect,
    /// The pool as the step would leave it.
    pub after: Intent<'a>,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Raise,
    /// The set's controller deletes this Machine, or moves it to be updated in place.
    Remove(&'a MachineFacts<'a>),
    /// The set is lowered by a replica that has no live Machine.
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Cluster API makes the change, once it has a permit.
    Permit,
    /// We lower the set ourselves, within the pool's `maxUnavailable`.
    FreeSlot,
    /// The same, for `replace: delete-first`, which allows one even where `maxUnavailable` is 0.
    DeleteFirst,
}

/// What a step does to the world. Gates read this.
pub struct Effect {
    /// One more worker is missing.
    pub loses_worker: bool,
    pub starts_rebuild: bool,
    /// A removal after which the pool still has all its workers.
    pub gives_back_surge: bool,
    /// A new Machine will look for such a host.
    pub needs_host: Option<ClaimId>,
    /// Who could take the host that it frees.
    pub frees_host: Option<Claimants>,
}

impl<'a> Step<'a> {
    pub fn new(planned: &Planned<'a>, pool: PoolIndex, set: usize, change: Change<'a>, origin: Origin) -> Self {
        let before = planned.intent(pool);
        let mut after = before.clone();
        let (needs_host, frees_host) = if let Change::Raise = change {
            after.raise(set);
            (after.sets[set].facts.claim, None)
        } else {
            let freed = after.lower(set, change.victim(), planned.claims);
            let is_update = change.victim().is_some_and(|victim| after.sets[set].moves(victim));
            let leaves_hole = after.sum(|set| set.staying.all - set.staying.hostless) < after.desired();
            (if leaves_hole && !is_update { after.new_claim() } else { None }, freed)
        };
        let effect = Effect {
            loses_worker: after.missing() > before.missing(),
            starts_rebuild: after.rebuilds() > before.rebuilds(),
            gives_back_surge: change.victim().is_some() && after.missing() == 0,
            needs_host,
            frees_host,
        };
        let kind = match change {
            Change::Raise => kind_of_raise(planned, pool, set),
            Change::Remove(victim) => kind_of_removal(planned, pool, set, victim, &effect),
            Change::Drop => kind_of_drop(&before.sets[set]),
        };
        Self { pool, set, change, origin, kind, effect, after }
    }

    pub fn raises(&self) -> bool {
        matches!(self.change, Change::Raise)
    }

    /// How many of these rebuilds it must not wait for, because they wait for the host that it frees.
    pub fn unblocks(&self, planned: &Planned, rebuilds: u32) -> u32 {
        let mut claimants = self.effect.frees_host.iter().flat_map(Claimants::all);
        if self.raises() {
            0
        } else if self.effect.gives_back_surge && claimants.any(|claim| planned.usage.spares.is_starved(claim)) {
            rebuilds
        } else {
            planned.usage.starved(planned.intent(self.pool)).min(rebuilds)
        }
    }
}

impl<'a> Change<'a> {
    pub fn victim(self) -> Option<&'a MachineFacts<'a>> {
        if let Self::Remove(victim) = self { Some(victim) } else { None }
    }
}

fn kind_of_raise(planned: &Planned, pool: PoolIndex, set: usize) -> StepKind {
    let before = planned.intent(pool);
    if before.open_holes() > 0 {
        StepKind::Refill
    } else if before.facts.is_new(set) && before.sum_of_old(|set| set.staying.remediable) > before.surplus() {
        StepKind::Remediate
    } else if starves_earlier_pools(planned, pool) {
        StepKind::SurgeForDown
    } else {
        StepKind::Rollout
    }
}

/// The set may fill the replica just as it is lowered, and must then give up a Machine. That is the
/// new one, unless it prefers one that is NotReady or marked, or updates in place and so passes over
/// one with no Node: then the drop could cost a server.
fn kind_of_drop(set: &SetIntent) -> StepKind {
    let is_at_risk = |live: &MachineFacts| {
        (live.is_preferred_victim() || set.moves(live)) && live.may_have_served() && !live.is_remediable()
    };
    if set.facts.can_fill && set.facts.live.iter().any(is_at_risk) { StepKind::Rollout } else { StepKind::DropReplica }
}

/// Whether a Machine is down does not come into it: a server that reboots still holds its disks.
fn kind_of_removal(planned: &Planned, pool: PoolIndex, set: usize, victim: &MachineFacts, effect: &Effect) -> StepKind {
    let before = planned.intent(pool);
    let staying = before.sets[set].staying;
    let is_too_large = before.sets[set].replicas > before.desired();
    let is_due = match victim.protection {
        // A new set that is too large must shrink anyway, and may pay all that is owed.
        _ if !is_too_large && before.new_set().is_some_and(|new| new.replicas > before.desired()) => false,
        _ if victim.is_marked() => is_too_large || before.shrink_due(true),
        None => is_too_large || before.shrink_due(false),
        // These go only when their set alone is too large, and has no other Machine to give.
        Some(Protection::Forgiven(_)) => is_too_large && staying.protected == staying.all,
        Some(Protection::Kept | Protection::Held) => is_too_large && staying.guarded == staying.all,
    };
    // A set that updates in place does so for a shrink too, which leaves the pool no smaller.
    if is_due && !before.sets[set].moves(victim) {
        return StepKind::Shrink;
    }
    let is_awaited = effect.gives_back_surge && is_host_awaited(planned, pool, effect);
    // A remediation waits for preflight, which may wait for the control plane that awaits this host.
    if victim.is_remediable() && (before.facts.can_build || !is_awaited) {
        return StepKind::Remediate;
    }
    match (victim.may_have_served(), is_awaited) {
        (true, false) if is_domain_open(planned, pool, victim) => StepKind::SameDomain,
        (true, false) => StepKind::Rollout,
        (true, true) => StepKind::GiveBack,
        (false, false) => StepKind::Discard,
        (false, true) => StepKind::GiveBackUnused,
    }
}

/// Whether a removal from the victim's domain is still out, that met this pool's `soak` and `wait-for` too.
/// A removal by a pool with no query says nothing of another's.
fn is_domain_open(planned: &Planned, pool: PoolIndex, victim: &MachineFacts) -> bool {
    let own = &planned.intent(pool).facts.settings;
    planned.beside(pool).any(|(other, removals)| {
        removals.has_opened(victim.domain)
            && other.settings.soak >= own.soak
            && (own.wait_for.is_none() || other.settings.wait_for == own.wait_for)
    })
}

/// Whether a control plane, or a pool that this one waits for, lacks the host that the step frees.
fn is_host_awaited(planned: &Planned, pool: PoolIndex, effect: &Effect) -> bool {
    let Some(claimants) = &effect.frees_host else { return false };
    let lacks = |claim: ClaimId, more: i64| claimants.contains(claim) && planned.usage.spares.outlook(claim) < more;
    let lacks_host = |earlier: &Intent| {
        let asks = |new: &SetIntent| new.facts.set.marks.wanted.is_some_and(|ask| ask.replicas > new.replicas);
        let wants_surge =
            earlier.new_set().is_some_and(asks) && earlier.size() <= earlier.desired() && earlier.unstarted() > 0;
        earlier.new_claim().is_some_and(|claim| lacks(claim, wants_surge.into()))
    };
    // A paced control plane may wait at the budget, or for a slot, until a Machine with no host has this one.
    let plane = planned.clusters[pool.cluster].control_plane.as_ref();
    let delays_plane = plane.is_some_and(ControlPlaneFacts::is_under_way)
        && claimants.all().any(|claim| planned.usage.spares.is_starved(claim));
    delays_plane
        || planned.usage.control_planes_owed.iter().any(|claim| lacks(*claim, 0))
        || planned.earlier(pool).any(lacks_host)
}

/// Whether the pools that this one waits for stand still, while its dead Machines spend the budget.
fn starves_earlier_pools(planned: &Planned, pool: PoolIndex) -> bool {
    let (intent, used) = (planned.intent(pool), planned.usage.clusters[pool.cluster]);
    intent.sum_of_old(|set| set.staying.all - set.staying.serving) > intent.surplus()
        && intent.facts.settings.max_unavailable.is_some_and(|budget| used.missing >= budget.of(used.workers))
        && planned.earlier(pool).all(|earlier| earlier.rebuilds() == 0)
}

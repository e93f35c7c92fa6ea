//! One replica's change to one set, what kind of step it is, and so which gates it waits for.

use super::draft::Draft;
use super::hold::Reason;
use super::member::Member;
use super::spares::{Classes, Freed};
use super::victims::{self, Cost};
use crate::model::Machine;
use crate::settings::Replace;

/// A step, with the pool as it would leave it.
pub struct Step<'a> {
    pub set: usize,
    pub kind: Kind,
    pub raises: bool,
    pub victim: Option<&'a Machine>,
    pub freed: Option<Freed>,
    /// Cluster API did not ask for it: we lower the set ourselves.
    pub deletes_first: bool,
    pub after: Draft<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The user's own shrink, or dropping a replica that has no live Machine.
    Resize,
    /// An increase that fills a hole.
    Refill,
    /// Either half of replacing an old Machine that its health check has condemned.
    Repair,
    /// Removing an old Machine that serves nobody.
    Discard,
    /// Giving back surge, because someone ahead of us lacks the host.
    Yield,
    /// A surge for an old Machine that is down, and so spends the budget that earlier pools need.
    Relief,
    /// A surge, or the removal of a serving old Machine.
    Rollout,
}

impl Kind {
    pub fn waits_for(self, reason: Reason) -> bool {
        match self {
            Self::Resize => false,
            Self::Refill => reason == Reason::SurgeFull,
            Self::Repair => matches!(
                reason,
                Reason::CannotRead | Reason::PreflightFailing | Reason::NoSpareHost | Reason::SurgeFull
            ),
            Self::Discard => reason <= Reason::Settling || reason == Reason::OutsideWindow,
            Self::Yield => reason == Reason::HeldByOperator,
            Self::Relief => reason != Reason::WaitingForPool,
            Self::Rollout => true,
        }
    }
}

impl<'a> Step<'a> {
    pub fn raise(draft: &Draft<'a>, set: usize) -> Self {
        let surplus = draft.planned().saturating_sub(draft.replicas);
        let kind = if draft.real_size() < draft.replicas {
            Kind::Refill
        } else if set + 1 == draft.sets.len() && draft.sum_of_old(|set| set.staying.condemned) > surplus {
            Kind::Repair
        } else {
            Kind::Rollout
        };
        let mut after = draft.clone();
        after.raise(set);
        Self { set, kind, raises: true, victim: None, freed: None, deletes_first: false, after }
    }

    pub fn lower(member: &Member, draft: &Draft<'a>, set: usize, classes: &Classes) -> Self {
        let victim = draft.sets[set].next_victim();
        // Whatever is newer than the oldest Machines may be surge, even if its template has been left since.
        let newer = draft.sets.iter().skip_while(|set| set.to == 0).skip(1).map(|set| set.to);
        let surge = newer.fold(0, u32::saturating_add).min(member.pool.max_surge);
        // A replica that has no Machine may never get one, so no Machine goes in its stead.
        let is_too_large =
            draft.planned() > draft.replicas.saturating_add(surge) && draft.sum(|set| set.staying.all) > draft.replicas;
        let kind = match victim.map(|victim| victims::cost(member, victim)) {
            None => Kind::Resize,
            Some(_) if is_too_large => Kind::Resize,
            Some(Cost::Marked) if draft.planned() > draft.replicas => Kind::Resize,
            Some(_) if victim.is_some_and(|victim| victim.condemned) => Kind::Repair,
            Some(_) if victim.is_some_and(Machine::is_serving) => Kind::Rollout,
            Some(_) => Kind::Discard,
        };
        let mut after = draft.clone();
        let freed = after.lower(set, classes);
        Self { set, kind, raises: false, victim, freed, deletes_first: false, after }
    }

    /// The start of a replacement that the pool's strategy has room for, once the Machines that have
    /// given their hosts back are gone.
    pub fn expected(member: &Member, draft: &Draft<'a>, classes: &Classes) -> Option<Self> {
        let pool = member.pool;
        if pool.paused || pool.on_delete || draft.unstarted() == 0 {
            return None;
        }
        let size = draft.size().saturating_sub(draft.sum(|set| set.released));
        let surges = member.settings.replace != Replace::DeleteFirst && draft.planned() >= draft.replicas;
        if surges && size < draft.replicas.saturating_add(pool.max_surge) {
            return Some(Self::raise(draft, draft.sets.len() - 1));
        }
        let oldest = draft.sets.iter().position(|set| set.to > 0)?;
        Some(Self::lower(member, draft, oldest, classes)).filter(|step| step.kind == Kind::Rollout)
    }

    pub fn frees_for(&self, class: usize) -> bool {
        self.freed.as_ref().is_some_and(|takers| takers.contains(&class))
    }

    /// A removal after which the pool still has all its workers.
    pub fn gives_back_surge(&self) -> bool {
        self.victim.is_some() && self.after.missing() == 0
    }
}

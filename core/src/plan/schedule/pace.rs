//! Who goes first, and when a few seconds' wait for Cluster API makes the whole upgrade faster.

use jiff::{SignedDuration, Timestamp};

use super::Schedule;
use crate::model::count;
use crate::plan::Reason;
use crate::plan::gates::{self, Trial};
use crate::plan::member::Member;
use crate::plan::steps::Step;

/// How long Cluster API may take to notice that a rebuild has ended, and to ask for the next.
const ASK_DELAY: SignedDuration = SignedDuration::from_secs(8);

impl<'a> Schedule<'_, 'a> {
    /// The rounds that the pool has yet to start at its own top speed, in thousandths.
    pub(super) fn urgency(&self, member: &Member) -> u64 {
        let turn = self.turn(member);
        let left = turn.expected.as_ref().unwrap_or(&turn.draft).unstarted();
        let at_once = member.pool.max_surge.saturating_add(member.pool.max_unavailable).max(1);
        // Cluster API counts a deleting Machine twice, so each rebuild beside the first gains only 3/4.
        u64::from(left) * 4000 / (3 * u64::from(at_once) + 1)
    }

    /// A pool's rebuild ends a moment before Cluster API asks for its next. So that less urgent pools,
    /// whose asks stand, do not always get there first, its share is kept for that moment.
    /// True if room for one more step has been kept.
    pub(super) fn keep_room(&mut self, member: &Member<'a>, last_cleaned: Option<Timestamp>) -> bool {
        let (pool, turn) = (member.pool, self.turn(member));
        let before = turn.expected.as_ref().unwrap_or(&turn.draft);
        let Some(step) = Step::expected(member, before, self.classes) else { return false };
        let moves = pool.machines().map(|machine| machine.available_since).chain([pool.shrunk_at, last_cleaned]);
        let kept_until = moves.flatten().max().and_then(|last| last.checked_add(ASK_DELAY).ok());
        // This sets no alarm: one is needed only if room is kept.
        let Some(kept_until) = kept_until.filter(|until| self.clock.now < *until) else { return false };
        let trial = Trial { before, ..self.trial(member, &step) };
        // Strict surge still counts a Machine that has given its host back, but not for long.
        let is_open = gates::first_closed(&turn.standing, &trial).is_none_or(|hold| hold.reason() == Reason::SurgeFull);
        if !is_open {
            return false;
        }
        self.clock.wake_at(kept_until);
        let before = before.clone();
        self.ledger.keep_room(member, &before, &step);
        self.turn_mut(member).expected = Some(step.after);
        true
    }

    /// Cluster API asks for removals together or one deletion apart. So when the first of several
    /// Machines that were surged together is up, the others get a moment to be up and counted too.
    pub(super) fn awaits_batch(&self, member: &Member) -> bool {
        let Some(new) = member.pool.new_set() else { return false };
        let is_recent = |since: Timestamp| self.clock.now.duration_since(since) < ASK_DELAY;
        let recent =
            new.machines.iter().filter_map(|m| Some((m.available_since.filter(|at| is_recent(*at))?, m.created)));
        let Some((since, created)) = recent.min() else { return false };
        let batch = new.machines.iter().filter(|m| m.created.duration_since(created).abs() <= ASK_DELAY);
        let asked =
            member.pool.old_sets().iter().filter_map(|set| set.replicas.checked_sub(set.marks.wanted?.replicas));
        asked.fold(0, u32::saturating_add) < count(batch) && self.clock.within(ASK_DELAY, since).is_some()
    }
}

//! A pool's next step: toward what Cluster API asks for, or else a removal of our own.

use super::Schedule;
use crate::plan::member::Member;
use crate::plan::steps::{Kind, Step};
use crate::plan::{Hold, Reason, gates, victims};
use crate::settings::Replace;

impl<'a> Schedule<'_, 'a> {
    /// The first step that may be taken, or else why the pool waits.
    pub(super) fn next_step(&self, member: &Member<'a>) -> Result<Step<'a>, Option<Hold>> {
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
        let coming = new.to - new.staying.all + new.staying.building;
        let is_still = draft.going() == 0
            && draft.sets.iter().all(|set| set.to == set.set.replicas)
            && coming == starved
            && draft.planned() >= draft.replicas.saturating_add(starved);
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
}

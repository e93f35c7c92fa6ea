//! The steps that pass some gates because, without them, two waiters would wait for each other.

use std::cmp::Ordering;

use super::Schedule;
use crate::plan::draft::Draft;
use crate::plan::member::Member;
use crate::plan::steps::{Kind, Step};

impl<'a> Schedule<'_, 'a> {
    pub(super) fn step_toward(&self, member: &Member, set: usize, replicas: u32) -> Option<Step<'a>> {
        let draft = &self.turn(member).draft;
        let step = match replicas.cmp(&draft.sets[set].to) {
            Ordering::Equal => return None,
            Ordering::Greater => Step::raise(draft, set),
            Ordering::Less => Step::lower(member, draft, set, self.classes),
        };
        let kind = match step.kind {
            Kind::Rollout if step.raises && self.starves_earlier_pools(member) => Kind::Relief,
            Kind::Rollout | Kind::Discard if step.gives_back_surge() && self.is_awaited(member, &step) => Kind::Yield,
            kind => kind,
        };
        Some(Step { kind, ..step })
    }

    /// Whether a control plane, or a pool that this one waits for, lacks the host that the step frees.
    fn is_awaited(&self, member: &Member, step: &Step) -> bool {
        let outlook = |class: usize| Some(self.ledger.spares.outlook(class)).filter(|_| step.frees_for(class));
        let lacks_host = |draft: &Draft| {
            let wants_surge =
                draft.new_set().is_some_and(|new| new.set.marks.wanted.is_some_and(|ask| ask.replicas > new.to));
            let needs = i64::from(wants_surge && draft.size() <= draft.replicas);
            draft.new_class().and_then(outlook).is_some_and(|spare| spare < needs)
        };
        self.ledger.control_planes_owed.iter().filter_map(|class| outlook(*class)).any(|spare| spare < 0)
            || self.earlier(member).any(lacks_host)
    }

    /// Whether the pools that this one waits for stand still, while its dead Machines spend the budget.
    fn starves_earlier_pools(&self, member: &Member) -> bool {
        let (draft, account) = (&self.turn(member).draft, self.ledger.account(member.id.0));
        let down = draft.sum_of_old(|set| set.staying.all - set.staying.serving);
        down > draft.planned().saturating_sub(draft.replicas)
            && member.settings.max_unavailable.is_some_and(|budget| account.missing >= budget.of(account.workers))
            && self.earlier(member).all(|draft| draft.rebuilds() == 0)
    }

    fn earlier(&self, member: &Member) -> impl Iterator<Item = &Draft<'a>> {
        let earlier = self.members[member.id.0].iter().filter(|other| other.precedes(member));
        earlier.map(|other| &self.turn(other).draft)
    }
}

//! `GateClosed`: the `wait-for` query must be met, by an answer that knows of the last worker lost.

use jiff::SignedDuration;

use crate::model::{Answer, Pool};
use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

/// An older answer counts as none.
const ANSWER_LIFE: SignedDuration = SignedDuration::from_secs(30);

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let facts = step.after.facts;
    let query = facts.settings.wait_for.as_ref()?;
    let is_fresh =
        |answer: &&Answer| answer.query == *query && facts.clock.within(ANSWER_LIFE, answer.asked_at).is_some();
    let workers = facts.cluster.pools.iter().flat_map(Pool::machines).filter(|machine| machine.is_live());
    let last_lost = workers.filter_map(|machine| machine.unavailable_since).max();
    let why = match facts.pool.answer.as_ref().filter(is_fresh) {
        Some(Answer { unmet: Some(why), .. }) => why,
        // Metrics lag: a query is still met for a while after the removal that breaks it.
        Some(_) if !step.raises() && planned.usage.clusters[step.pool.cluster].watched_removals > 0 => {
            "it counts only once the Machine that is being removed is gone"
        }
        Some(answer) if last_lost < Some(answer.asked_at) => return None,
        _ => "there is no fresh answer yet",
    };
    Some(ClosedGate::GateClosed { query: query.as_str().into(), why: why.to_owned() })
}

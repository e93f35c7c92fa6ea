//! `GateClosed`: the `wait-for` query must be met, by an answer that knows of the last worker lost.

use jiff::SignedDuration;

use crate::model::{Answer, Cluster};
use crate::plan::clock::Clock;
use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

/// An older answer counts as none.
const ANSWER_LIFE: SignedDuration = SignedDuration::from_secs(30);

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let facts = step.after.facts;
    let follows_removal = !step.raises() && planned.usage.clusters[step.pool.cluster].watched_removals > 0;
    closed(facts.settings.wait_for.as_ref()?, facts.pool.answer.as_ref(), follows_removal, facts.cluster, facts.clock)
}

pub fn closed(
    query: &str,
    answer: Option<&Answer>,
    follows_removal: bool,
    cluster: &Cluster,
    clock: &Clock,
) -> Option<ClosedGate> {
    let is_fresh = |answer: &&Answer| answer.query == query && clock.within(ANSWER_LIFE, answer.asked_at).is_some();
    let last_lost = cluster.paced_machines().filter(|m| m.is_live()).filter_map(|m| m.unavailable_since).max();
    let why = match answer.filter(is_fresh) {
        Some(Answer { unmet: Some(why), .. }) => why,
        // Metrics lag: a query is still met for a while after the removal that breaks it.
        Some(_) if follows_removal => "it counts only once the Machine that is being removed is gone",
        Some(answer) if last_lost < Some(answer.asked_at) => return None,
        _ => "there is no fresh answer yet",
    };
    Some(ClosedGate::GateClosed { query: query.into(), why: why.to_owned() })
}

//! `GateClosed`: the `wait-for` query must be met, by an answer that knows of the last removal.

use jiff::SignedDuration;

use super::Trial;
use crate::plan::Hold;

/// An older answer counts as none.
const ANSWER_LIFE: SignedDuration = SignedDuration::from_secs(30);

pub fn check(trial: &Trial) -> Option<Hold> {
    let Trial { member, step, ledger, clock, .. } = trial;
    let query = member.settings.wait_for.as_ref()?;
    let answer = member.pool.answer.as_ref().filter(|answer| answer.query == *query);
    let why = match answer.filter(|answer| clock.within(ANSWER_LIFE, answer.asked_at).is_some()) {
        None => "there is no fresh answer yet".to_owned(),
        Some(answer) => match &answer.unmet {
            Some(why) => why.clone(),
            // Metrics lag: a query is still met for a while after the removal that breaks it.
            None if !step.raises && ledger.account(member.id.0).watched_removals > 0 => {
                "it counts only once the Machine that is being removed is gone".to_owned()
            }
            None => return None,
        },
    };
    Some(Hold::GateClosed { query: query.clone(), why })
}

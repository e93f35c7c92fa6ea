//! `AwaitingApproval`: only `canary` replacements start before a revision is approved.

use super::Trial;
use crate::plan::{Hold, draft::Draft};

pub fn check(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, .. } = trial;
    let canary = member.settings.canary?;
    let revision = member.pool.new_set()?.revision;
    let starts_too_many = started(&step.after) > started(before).max(canary);
    (starts_too_many && member.settings.approved != Some(revision)).then(|| Hold::AwaitingApproval {
        canary,
        revision,
        command: format!(
            "capi-pacer approve {} --revision={revision} -n {}",
            member.pool.name, member.cluster.namespace
        ),
    })
}

/// A replacement starts with its surge or with its removal, whichever comes first.
fn started(draft: &Draft) -> u32 {
    let removed = draft.replicas.saturating_sub(draft.sum_of_old(|set| set.to));
    draft.new_set().map_or(0, |new| new.to).max(removed)
}

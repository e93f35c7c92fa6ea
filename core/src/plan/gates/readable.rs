//! `InvalidSetting` and `CannotRead`: what cannot be read holds the rollout.

use crate::plan::{Hold, member::Member};

pub fn settings(member: &Member) -> Option<Hold> {
    let problems = &member.settings.problems;
    (!problems.is_empty()).then(|| Hold::InvalidSetting(problems.clone()))
}

pub fn objects(member: &Member) -> Option<Hold> {
    let template = member.pool.new_set().and_then(|set| set.template.unreadable.as_ref());
    let inventory = member.pool.new_set().and_then(|set| set.template.unreadable_hosts.as_ref());
    let inventory = inventory.filter(|_| !member.settings.skip.hosts);
    let problems: Vec<_> = member.cluster.unreadable.iter().chain(template).chain(inventory).cloned().collect();
    (!problems.is_empty()).then_some(Hold::CannotRead(problems))
}

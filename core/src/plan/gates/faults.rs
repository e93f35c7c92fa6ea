//! The gates that only a fix opens: `NotEnforced`, `CannotWrite`, `InvalidSetting` and `CannotRead`.

use crate::model::{Cluster, Problem};
use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};

pub fn not_enforced(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    not_enforced_in(planned.intent(pool).facts.cluster)
}

pub fn not_enforced_in(cluster: &Cluster) -> Option<ClosedGate> {
    let problems = cluster.problems.iter().filter(|problem| matches!(problem, Problem::NotEnforced(_)));
    Some(problems.cloned().collect::<Vec<_>>()).filter(|all| !all.is_empty()).map(ClosedGate::NotEnforced)
}

pub fn cannot_write(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    planned.intent(pool).facts.pool.write_failure.clone().map(ClosedGate::CannotWrite)
}

pub fn invalid_setting(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let mistakes = &planned.intent(pool).facts.settings.mistakes;
    (!mistakes.is_empty()).then(|| ClosedGate::InvalidSetting(mistakes.clone()))
}

pub fn cannot_read(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    let mut problems: Vec<_> = facts.cluster.unreadable().cloned().collect();
    if let Some(new) = facts.pool.new_set() {
        problems.extend(new.template.unreadable.clone().map(Problem::Unreadable));
        if !facts.settings.skip.hosts {
            problems.extend(new.template.unreadable_hosts.clone().map(Problem::Unreadable));
        }
    }
    (!problems.is_empty()).then_some(ClosedGate::CannotRead(problems))
}

//! `PreflightFailing`: upstream's own checks, run before the removal instead of after it.

use crate::model::count;
use crate::plan::preflight::failures;
use crate::plan::{Hold, member::Member};

pub fn check(member: &Member) -> Option<Hold> {
    let new = member.pool.new_set().filter(|_| !member.settings.skip.preflight)?;
    // Every replacement exists already, so what would stop another is of no concern.
    if count(new.machines.iter().filter(|machine| machine.is_serving())) >= member.pool.replicas {
        return None;
    }
    let failures = failures(member.cluster, &new.template);
    (!failures.is_empty()).then(|| Hold::PreflightFailing { set: new.name.clone(), failures })
}

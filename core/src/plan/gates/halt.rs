//! `Halted`: `max-failures` Machines of this rollout have failed.

use std::collections::BTreeSet;

use crate::plan::closed::{ClosedGate, Halt};
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    let (new, failed) = (facts.sets.last().filter(|_| facts.is_halted)?, &facts.failures.failed);
    let hosts: BTreeSet<_> = failed.iter().filter_map(|failure| failure.host.as_deref()).collect();
    Some(ClosedGate::Halted(Halt {
        revision: new.set.revision,
        machines: failed.iter().map(|failure| failure.machine.as_str().into()).collect(),
        hosts: hosts.into_iter().map(Into::into).collect(),
        provider: new.set.template.claim.as_ref().map(|claim| claim.provider),
        any_serves: new.live.iter().any(|live| live.is_serving() && new.set.has_built(live.machine)),
        command: format!("capi-pacer resume {} -n {}", facts.pool.name, facts.cluster.namespace),
    }))
}

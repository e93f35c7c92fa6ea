//! `OtherDomainDown`: nothing is removed from one domain while another is out.

use crate::plan::closed::{ClosedGate, DomainOut};
use crate::plan::facts::PoolFacts;
use crate::plan::planned::Planned;
use crate::plan::removals::domain_at_stake;
use crate::plan::step::Step;
use crate::removed::UNKNOWN_DOMAIN;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let next = domain_at_stake(step.after.facts, step.change.victim()?)?;
    let mut out = planned.domains_out(step.pool);
    // Two that cannot be read may be two.
    let (pool, domain, machine) = out.find(|(_, domain, _)| *domain != next || next == UNKNOWN_DOMAIN)?;
    Some(closed(pool, domain, machine, Some(next)))
}

pub fn closed(pool: &PoolFacts, domain: &str, machine: Option<&str>, next: Option<&str>) -> ClosedGate {
    let out = DomainOut {
        domain: domain.into(),
        pool: pool.pool.name.clone(),
        machine: machine.map(str::to_owned),
        awaits_version: pool.cluster.awaits_version(pool.pool),
    };
    ClosedGate::OtherDomainDown { out, next: next.map(Into::into) }
}

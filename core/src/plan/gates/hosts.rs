//! `NoSpareHost`: no surge without a host, and no hole that might stay one.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let claim = step.effect.needs_host?;
    if step.after.facts.settings.skip.hosts {
        return None;
    }
    let mut spares = planned.usage.spares.clone();
    spares.settle(planned.intent(step.pool).needs());
    spares.owe(step.after.needs());
    spares.expect_back(step.effect.frees_host.clone());
    // A removal is how a Machine that already waits for a host gets one.
    let feeds_own = !step.raises() && step.after.holes() == 0 && spares.outlook(claim) >= 0;
    (!feeds_own && !spares.are_enough_for(claim)).then(|| {
        let victim = step.change.victim().filter(|victim| victim.loses_host).map(|victim| victim.machine);
        let faulty = victim.and_then(|m| Some((m.name.clone(), m.host(&planned.site.hosts)?.name.clone())));
        ClosedGate::NoSpareHost { hosts: planned.claims.ruled_out(claim), for_surge: step.raises(), faulty }
    })
}

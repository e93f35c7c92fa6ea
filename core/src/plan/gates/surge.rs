//! `SurgeFull`: strict surge, with deleting Machines and unused permits counted.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let pool = step.after.facts.pool;
    let (replicas, max_surge) = (pool.replicas, pool.max_surge);
    if !step.raises() {
        return None;
    }
    if step.after.size() > replicas.saturating_add(max_surge) {
        let deleting = pool.machines().filter(|machine| !machine.is_live());
        let deleting = deleting.map(|machine| machine.name.clone()).collect();
        return Some(ClosedGate::SurgeFull { size: planned.intent(step.pool).size(), replicas, max_surge, deleting });
    }
    // A paused pool spreads its surge over its sets. One that outgrew the pool would later be cut back as for a
    // shrink, which passes the gates.
    let set = &step.after.sets[step.set];
    (set.replicas > replicas).then(|| ClosedGate::SetFull { set: set.facts.set.name.clone(), replicas })
}

//! `SurgeFull`: strict surge, with deleting Machines and unused permits counted.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let pool = step.after.facts.pool;
    let (replicas, max_surge) = (pool.replicas, pool.max_surge);
    (step.raises() && step.after.size() > replicas.saturating_add(max_surge)).then(|| {
        let deleting = pool.machines().filter(|machine| !machine.is_live());
        let deleting = deleting.map(|machine| machine.name.clone()).collect();
        ClosedGate::SurgeFull { size: planned.intent(step.pool).size(), replicas, max_surge, deleting }
    })
}

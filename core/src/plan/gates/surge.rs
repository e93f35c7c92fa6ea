//! `SurgeFull`: strict surge, with deleting Machines and unused permits counted.

use super::Trial;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, .. } = trial;
    let (replicas, max_surge) = (member.pool.replicas, member.pool.max_surge);
    (step.raises && step.after.size() > replicas.saturating_add(max_surge)).then(|| {
        let deleting = member.pool.machines().filter(|machine| !machine.is_live());
        let deleting = deleting.map(|machine| machine.name.clone()).collect();
        Hold::SurgeFull { size: before.size(), replicas, max_surge, deleting }
    })
}

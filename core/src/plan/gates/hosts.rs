//! `NoSpareHost`: no surge without a host, and no hole that might stay one.

use super::Trial;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, ledger, classes, .. } = trial;
    let after = &step.after;
    let leaves_hole = after.sum(|set| set.staying.all - set.staying.hostless) < after.replicas;
    let class = if step.raises { after.sets[step.set].class } else { after.new_class().filter(|_| leaves_hole) };
    let class = class.filter(|_| !member.settings.skip.hosts)?;
    let mut spares = ledger.spares.clone();
    spares.settle(before.needs());
    spares.owe(after.needs());
    spares.expect_back(step.freed.clone());
    // A removal is how a Machine that already waits for a host gets one.
    let feeds_own = !step.raises && after.planned() >= after.replicas && spares.outlook(class) >= 0;
    (!feeds_own && !spares.are_enough_for(class))
        .then(|| Hold::NoSpareHost { hosts: classes.ruled_out(class), for_surge: step.raises })
}

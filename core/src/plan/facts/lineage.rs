//! Brings a pool's lineage up to date.

use jiff::Timestamp;

use crate::lineage::{Lineage, identity};
use crate::model::{LONGEST_BUILD, Machine, MachineSet, Pool};
use crate::settings::Settings;

pub fn stored(pool: &Pool) -> Option<&Lineage> {
    pool.sets.iter().filter_map(|set| set.lineage.as_ref()).max_by_key(|stored| stored.revision)
}

pub fn of(pool: &Pool, settings: &Settings, is_over: bool, now: Timestamp) -> Option<Lineage> {
    let (new, template) =
        (pool.new_set()?, |set: &MachineSet| identity(set.template.version.as_ref(), set.template.digest));
    let is_known = new.template.missing.is_empty() && new.template.unreadable.is_none();
    let mut lineage = match stored(pool) {
        // A template may be edited in place, with no rollout.
        Some(stored) if stored.revision == new.revision && is_over && is_known => {
            Lineage { template: template(new), ..stored.clone() }
        }
        Some(stored) if stored.revision == new.revision => stored.clone(),
        // A revert may reach the pool before its template is back, and only that tells whether it is a rollback.
        Some(stored) if !is_known => return Some(Lineage { ended: None, ..stored.clone() }),
        Some(stored) => stored.followed_by(new.revision, template(new)),
        None => Lineage {
            revision: new.revision,
            template: template(new),
            left: pool.old_sets().iter().map(template).filter(|old| *old != template(new)).collect(),
            is_rollback: false,
            ended: Some(last_built(pool.machines()).unwrap_or_default()),
        },
    };
    lineage.is_rollback &= settings.resumed != Some(lineage.rollback_number());
    lineage.ended = is_over.then(|| lineage.ended.unwrap_or(now));
    Some(lineage)
}

/// When the last rollout ended at the latest, where we did not see it.
pub fn last_built<'a>(machines: impl Iterator<Item = &'a Machine>) -> Option<Timestamp> {
    let newest = machines.max_by_key(|machine| machine.created)?;
    let latest = newest.created.checked_add(LONGEST_BUILD).ok()?;
    Some(newest.available_since.map_or(newest.created, |since| since.min(latest)))
}

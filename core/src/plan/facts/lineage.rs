//! Brings a pool's lineage up to date.

use jiff::{SignedDuration, Timestamp};

use crate::lineage::{Lineage, identity};
use crate::model::{Machine, MachineSet, Pool};
use crate::settings::Settings;

/// A Machine that became Available later than this after its creation has only rebooted.
const LONGEST_BUILD: SignedDuration = SignedDuration::from_hours(2);

pub fn of(pool: &Pool, settings: &Settings, is_over: bool, now: Timestamp) -> Option<Lineage> {
    let (new, template) =
        (pool.new_set()?, |set: &MachineSet| identity(set.template.version.as_ref(), set.template.digest));
    let mut lineage = match pool.sets.iter().filter_map(|set| set.lineage.as_ref()).max_by_key(|stored| stored.revision)
    {
        Some(stored) if stored.revision == new.revision => stored.clone(),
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

//! Counts the failures of a rollout, and says whether they have halted it.

use jiff::Timestamp;

use super::SetFacts;
use crate::failures::{Failure, Failures, Streak};
use crate::model::{Host, Machine, Pool, State, count};
use crate::plan::clock::Clock;
use crate::settings::Settings;

/// What is stored on the new set, brought up to date.
pub fn of(pool: &Pool, new: &SetFacts, settings: &Settings, hosts: &[Host], clock: &Clock) -> Failures {
    let (set, limit) = (new.set, settings.max_failures.of(pool.replicas));
    let mut all = if set.failures.revision == set.revision { set.failures.clone() } else { Failures::default() };
    all.revision = set.revision;
    if settings.resumed == Some(all.halt_number()) {
        let excused = set.machines.iter().filter(|m| !m.is_available()).map(|m| m.name.clone()).collect();
        all = Failures { revision: set.revision, resumes: all.halt_number().halt, excused, ..Failures::default() };
    }
    all.excused.retain(|name| set.machines.iter().any(|machine| machine.name == *name && !machine.is_available()));

    // One that waits for a host, or is out of sight, tells nothing of the image or of a host.
    let overdue = new.live.iter().filter(|live| {
        let is_at_fault =
            matches!(live.state, State::Provisioning | State::Joining | State::Down | State::UpdatingInPlace);
        let since = live.machine.since(live.state).filter(|_| is_at_fault && live.protection.is_none());
        since.is_some_and(|since| clock.within(settings.deadline, since).is_none())
    });
    let failing = set.machines.iter().filter(|machine| machine.is_condemned()).chain(overdue.map(|live| live.machine));
    let is_own = |machine: &&Machine| set.has_built(machine) || pool.updates_in_place();
    let failing: Vec<_> = failing.filter(is_own).filter(|machine| !all.excused.contains(&machine.name)).collect();
    for machine in &failing {
        let is_new = all.failed.iter().all(|known| known.machine != machine.name);
        if is_new && limit.is_some_and(|limit| count(&all.failed) < limit) {
            let host = machine.host(hosts).map(|host| host.name.clone());
            all.failed.push(Failure { machine: machine.name.clone(), host });
        }
    }

    let serving = count(new.live.iter().filter(|live| live.is_serving()));
    let began: Option<Timestamp> = failing.iter().map(|m| m.unavailable_since.unwrap_or(m.created)).min();
    all.streak = all.streak.filter(|streak| serving <= streak.serving).or(began.map(|since| Streak { since, serving }));
    if all == (Failures { revision: set.revision, ..Failures::default() }) { Failures::default() } else { all }
}

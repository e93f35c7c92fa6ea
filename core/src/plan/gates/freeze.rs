//! `Frozen`.

use super::window::LOCAL_TIME;
use crate::plan::clock::Clock;
use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};
use crate::settings::Settings;

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    closed(&facts.settings, facts.clock)
}

pub fn closed(settings: &Settings, clock: &Clock) -> Option<ClosedGate> {
    let freeze = settings.freeze.as_ref()?;
    let Some(end) = freeze.until(clock.now) else {
        clock.wake_at(freeze.next_start(clock.now)?);
        return None;
    };
    let (until, ends) = (end.timestamp(), end.strftime(LOCAL_TIME).to_string());
    clock.is_before(until).then(|| ClosedGate::Frozen { freeze: freeze.to_string(), until, ends })
}

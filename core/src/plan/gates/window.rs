//! `OutsideWindow`.

use crate::plan::clock::Clock;
use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};
use crate::settings::Settings;

/// "Sat 2027-01-02 22:00 CET".
pub const LOCAL_TIME: &str = "%a %Y-%m-%d %H:%M %Z";

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    closed(&facts.settings, facts.clock)
}

pub fn closed(settings: &Settings, clock: &Clock) -> Option<ClosedGate> {
    let window = settings.window.as_ref()?;
    let Some(opens) = window.closed_until(clock.now) else {
        // The condition must follow when the window closes.
        clock.wake_at(window.closes(clock.now)?);
        return None;
    };
    clock.is_before(opens.timestamp()).then(|| ClosedGate::OutsideWindow {
        window: window.to_string(),
        opens: opens.strftime(LOCAL_TIME).to_string(),
    })
}

//! `OutsideWindow`.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::{Planned, PoolIndex};

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    let (window, clock) = (facts.settings.window.as_ref()?, facts.clock);
    let Some(opens) = window.closed_until(clock.now) else {
        // The condition must follow when the window closes.
        clock.wake_at(window.closes(clock.now)?);
        return None;
    };
    clock.is_before(opens.timestamp()).then(|| ClosedGate::OutsideWindow {
        window: window.to_string(),
        opens: opens.strftime("%a %Y-%m-%d %H:%M %Z").to_string(),
    })
}

//! `OutsideWindow`.

use crate::plan::{Hold, clock::Clock, member::Member};

pub fn check(member: &Member, clock: &Clock) -> Option<Hold> {
    let window = member.settings.window.as_ref()?;
    let Some(opens) = window.closed_until(clock.now) else {
        // The condition must follow when the window closes.
        clock.wake_at(window.closes(clock.now)?);
        return None;
    };
    clock.is_before(opens.timestamp()).then(|| Hold::OutsideWindow {
        window: window.to_string(),
        opens: opens.strftime("%a %Y-%m-%d %H:%M %Z").to_string(),
    })
}

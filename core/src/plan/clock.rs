//! The plan's "now". Every comparison with it sets an alarm, so no deadline can be forgotten.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};

pub struct Clock {
    pub now: Timestamp,
    alarm: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, alarm: Cell::new(None) }
    }

    pub fn is_before(&self, time: Timestamp) -> bool {
        let is_before = self.now < time;
        if is_before && time != Timestamp::MAX {
            self.wake_at(time);
        }
        is_before
    }

    /// Sets the alarm for a time that is still to come, unless it is set for an earlier one.
    pub fn wake_at(&self, time: Timestamp) {
        self.alarm.set(Some(self.alarm.get().map_or(time, |alarm| alarm.min(time))));
    }

    /// The end of the period, while it lasts.
    pub fn within(&self, period: SignedDuration, start: Timestamp) -> Option<Timestamp> {
        let end = start.checked_add(period).unwrap_or(Timestamp::MAX);
        self.is_before(end).then_some(end)
    }

    pub fn alarm(&self) -> Option<Timestamp> {
        self.alarm.get()
    }
}

//! The leader's clock, as far as this replica can tell it.
//!
//! A permit ends at a time on the leader's clock. By its own, a replica that is 30 s ahead would
//! refuse every permit, and one that is 30 s behind would honour a dead leader's for 30 s more.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use jiff::Timestamp;

/// By default it is our own clock, as it is on the leader and with no election.
#[derive(Clone, Debug, Default)]
pub struct LeaderClock(Arc<Mutex<Knowledge>>);

#[derive(Clone, Copy, Debug, Default)]
enum Knowledge {
    #[default]
    Ours,
    Unknown,
    /// It showed `time` at some moment between these two.
    Showed {
        time: Timestamp,
        earliest: Instant,
        latest: Instant,
    },
}

impl LeaderClock {
    /// For a replica that has yet to see the Lease renewed. The time that it first finds there tells
    /// nothing: that leader may have died an hour ago.
    pub fn unknown() -> Self {
        Self(Arc::new(Mutex::new(Knowledge::Unknown)))
    }

    pub fn follow_own(&self) {
        self.learn(Knowledge::Ours);
    }

    /// The Lease was renewed at `time`, between two of our readings of it.
    pub fn showed(&self, time: Timestamp, earliest: Instant, latest: Instant) {
        self.learn(Knowledge::Showed { time, earliest, latest });
    }

    pub fn now(&self) -> Option<Timestamp> {
        self.at(Timestamp::now(), Instant::now())
    }

    /// Our own time, brought into the span that the Lease allows. So clocks that agree give the
    /// exact time, and others are out by at most the 2 s between two readings.
    fn at(&self, own: Timestamp, now: Instant) -> Option<Timestamp> {
        match *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Knowledge::Ours => Some(own),
            Knowledge::Unknown => None,
            Knowledge::Showed { time, earliest, latest } => {
                let if_shown_at = |moment| time.checked_add(now.saturating_duration_since(moment)).ok();
                Some(own.max(if_shown_at(latest)?).min(if_shown_at(earliest)?))
            }
        }
    }

    fn learn(&self, knowledge: Knowledge) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = knowledge;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn our_own_clock_counts_only_as_far_as_the_lease_bears_it_out() {
        let (clock, start) = (LeaderClock::unknown(), Instant::now());
        let (time, after) = (|s| Timestamp::from_second(s).unwrap(), |s| start + Duration::from_secs(s));
        assert_eq!(clock.at(time(1000), start), None);

        // It showed 1000 between 0 and 2 s, so at 10 s it shows between 1008 and 1010.
        clock.showed(time(1000), start, after(2));
        let told = [949, 1009, 1069].map(|own| clock.at(time(own), after(10)).unwrap().as_second());
        assert_eq!(told, [1008, 1009, 1010]);
    }
}

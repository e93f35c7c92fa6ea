//! The time axis of a chart.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const DAY: i64 = 86_400;
const STEPS: [i64; 15] = [5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY];

/// Spreads a span of time over some cells or pixels.
pub struct Axis<'a> {
    start: Timestamp,
    seconds: i64,
    pub width: usize,
    zone: &'a TimeZone,
}

impl<'a> Axis<'a> {
    pub fn over(start: Timestamp, end: Timestamp, width: usize, zone: &'a TimeZone) -> Self {
        Self { start, seconds: (end.as_second() - start.as_second()).max(1), width, zone }
    }

    pub fn position(&self, time: Timestamp) -> usize {
        let seconds = (time.as_second() - self.start.as_second()).clamp(0, self.seconds);
        usize::try_from(seconds).unwrap_or(0) * self.width / usize::try_from(self.seconds).unwrap_or(1)
    }

    /// The time at which a cell starts.
    pub fn time(&self, position: usize) -> Timestamp {
        let [position, width] = [position, self.width].map(|cells| i64::try_from(cells).unwrap_or(1));
        self.start + SignedDuration::from_millis(self.seconds * 1000 * position / width)
    }

    /// Round times of the clock, no more than `most`, each with its label.
    pub fn ticks(&self, most: i64) -> Vec<(usize, String)> {
        let fits = |step: &i64| self.seconds / step < most;
        let step = STEPS.into_iter().find(fits).unwrap_or((self.seconds / most / DAY + 1) * DAY);
        let format = match step {
            ..60 => "%H:%M:%S",
            _ if self.seconds >= 300 * DAY => "%b %Y",
            DAY.. => "%-d %b",
            _ if self.seconds >= DAY => "%a %H:%M",
            _ => "%H:%M",
        };
        let offset = i64::from(self.zone.to_offset(self.start).seconds());
        let first = (-(self.start.as_second() + offset)).rem_euclid(step.min(DAY));
        let seconds = (0..).map(|count| first + count * step).take_while(|second| *second <= self.seconds);
        let times = seconds.map(|second| self.start + SignedDuration::from_secs(second));
        times.map(|time| (self.position(time), time.to_zoned(self.zone.clone()).strftime(format).to_string())).collect()
    }
}

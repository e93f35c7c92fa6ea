//! The time axis of the terminal's chart and of the SVG.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::document::{Outcome, Plan};

const DAY: i64 = 86_400;
const STEPS: [i64; 15] = [5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY];

/// Spreads the plan's time over some cells or pixels.
pub struct Axis<'a> {
    start: Timestamp,
    seconds: i64,
    pub width: usize,
    zone: &'a TimeZone,
}

impl<'a> Axis<'a> {
    pub fn of(plan: &Plan, width: usize, zone: &'a TimeZone) -> Self {
        let end = plan.paced.end.max(plan.cluster_api_alone.end);
        Self { start: plan.start, seconds: (end.as_second() - plan.start.as_second()).max(1), width, zone }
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

    /// The most workers down within each cell.
    pub fn levels(&self, outcome: &Outcome) -> impl Iterator<Item = u32> {
        (0..self.width).map(|position| {
            let (from, to) = (self.time(position), self.time(position + 1));
            let first = outcome.down.partition_point(|level| level.from <= from).saturating_sub(1);
            let within = outcome.down[first..].iter().take_while(|level| level.from < to);
            within.map(|level| level.workers).max().unwrap_or(0)
        })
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

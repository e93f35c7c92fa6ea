//! The plan on a time axis, for the terminal's chart and for the SVG.

use jiff::tz::TimeZone;

use super::document::{Outcome, Plan};
use crate::cli::axis::Axis;

impl<'a> Axis<'a> {
    pub fn of(plan: &Plan, width: usize, zone: &'a TimeZone) -> Self {
        Self::over(plan.start, plan.paced.end.max(plan.cluster_api_alone.end), width, zone)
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
}

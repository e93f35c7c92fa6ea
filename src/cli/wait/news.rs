//! The lines of progress that `wait` prints: one for a subject each time that it changes.

use std::collections::BTreeMap;

use pacer_core::plan::Reason;

use super::awaited::{Awaited, name};
use crate::cli::status::document::Status;
use crate::cli::status::progress::{Progress, headline, plane_progress};

#[derive(Default)]
pub struct News {
    /// Those of the last status. One that goes and comes back is news again.
    warnings: Vec<String>,
    /// The last line about each subject.
    told: BTreeMap<String, String>,
}

impl News {
    pub fn of_status(&mut self, status: &Status, awaited: Awaited) -> Vec<String> {
        let fresh = status.warnings.iter().filter(|warning| !self.warnings.contains(warning));
        let mut lines: Vec<_> = fresh.map(|warning| format!("Warning: {warning}")).collect();
        self.warnings.clone_from(&status.warnings);
        for (name, plane) in awaited.control_planes(status) {
            let rolling = plane_progress(plane).map(|(progress, headline)| format!("{progress} {headline}"));
            let state = rolling.or_else(|| plane.message.clone()).unwrap_or_else(|| "Idle".to_owned());
            lines.extend(self.about(name, &state));
        }
        for (cluster, pool) in awaited.pools(status) {
            // The control plane has its own lines.
            let repeats = !awaited.is_one_pool && pool.has_reason(Reason::ControlPlaneBusy);
            let why =
                pool.message.as_ref().filter(|_| !repeats).map(|message| format!(": {message}")).unwrap_or_default();
            let state = format!("{} {}{why}", Progress::of_pool(pool), headline(pool));
            lines.extend(self.about(name(cluster, pool), &state));
        }
        lines
    }

    /// The line, unless it was the last about this subject.
    pub fn about(&mut self, subject: String, state: &str) -> Option<String> {
        let line = format!("{subject}  {state}");
        let last = self.told.insert(subject, line.clone());
        (last.as_ref() != Some(&line)).then_some(line)
    }
}

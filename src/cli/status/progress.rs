//! How far a pool or a control plane has come, in a count, a bar and a few words.

use std::fmt;

use pacer_core::model::count;

use super::document::{ControlPlane, Machine, Pool, State};

pub const BAR_CELLS: u32 = 12;

#[derive(Clone, Copy)]
pub struct Progress {
    done: u32,
    rebuilding: u32,
    all: u32,
}

impl Progress {
    pub fn of_pool(pool: &Pool) -> Self {
        // A Machine that leaves after its replacement is up has been counted as done.
        let holes = pool.replicas.saturating_sub(pool.available);
        let rebuilding = coming(&pool.machines).max(leaving(&pool.machines).min(holes));
        Self { done: pool.updated, rebuilding, all: pool.replicas }
    }

    /// The cells that are done, being rebuilt and left. Any rebuild shows, and only the end fills the bar.
    pub fn cells(self) -> [usize; 3] {
        let cells = |machines: u32| machines.min(self.all).saturating_mul(BAR_CELLS).checked_div(self.all);
        let done = cells(self.done).unwrap_or(BAR_CELLS);
        let least = (done + u32::from(self.rebuilding > 0)).min(BAR_CELLS);
        let begun = cells(self.done.saturating_add(self.rebuilding)).unwrap_or(0).max(least);
        [done, begun - done, BAR_CELLS - begun].map(|cells| cells as usize)
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.done, self.all)
    }
}

/// For a control plane that is replacing Machines. Any other cause of its being busy needs its full message.
pub fn plane_progress(plane: &ControlPlane) -> Option<(Progress, String)> {
    let progress = Progress { done: plane.updated?, rebuilding: coming(&plane.machines), all: plane.replicas? };
    let version = plane.version.as_ref().map(|version| format!(" to {version}")).unwrap_or_default();
    (plane.busy && progress.done < progress.all).then(|| (progress, format!("Rolling{version}")))
}

pub fn headline(pool: &Pool) -> String {
    let new_version = pool.version.as_ref().filter(|new| pool.old_versions.iter().any(|old| old != *new));
    let state = match (pool.state, &pool.reason, new_version) {
        (State::Held | State::UpToDate | State::Converging | State::Unknown, Some(reason), _) => reason.clone(),
        (State::UpToDate, ..) => "Up to date".to_owned(),
        (State::Converging, ..) => format!("No rollout; {} Available", pool.available),
        (State::Rolling, _, Some(version)) => format!("Rolling to {version}"),
        (state, ..) => format!("{state:?}"),
    };
    if pool.paced { state } else { format!("{state} (not paced)") }
}

fn coming(machines: &[Machine]) -> u32 {
    count(machines.iter().filter(|machine| machine.state.is_in_flight() && !machine.state.is_leaving()))
}

fn leaving(machines: &[Machine]) -> u32 {
    count(machines.iter().filter(|machine| machine.state.is_leaving()))
}

//! The record of one rollout. It is a log: no decision reads it.
//!
//! It is stored state, as the `spec` of a `RolloutRecord`: every later release must read this form. A time that
//! is absent was not seen, as when no manager ran. None is ever estimated.

mod observe;
mod rebuilds;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::observe::{News, Sighting};
pub use self::rebuilds::{Rebuild, own_times};

/// With these a record stays under 500 kB, a third of what etcd takes.
pub const MOST_MACHINES: usize = 1000;
pub const MOST_ACTS: usize = 100;
pub const MOST_RECORDS_OF_A_POOL: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub cluster_name: String,
    pub pool: String,
    pub revision: u64,
    /// Each as "WHAT: BEFORE -> AFTER".
    pub changes: Vec<String>,
    pub started: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    pub outcome: Outcome,
    /// The new Machines that serve, and the pool's replicas: "2/3".
    pub progress: String,
    pub machines: Vec<MachineRecord>,
    /// There were more Machines or acts than a record holds.
    pub is_full: bool,
    /// By the reason that the pool showed, without the present wait.
    pub seconds_held: BTreeMap<String, i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Wait>,
    pub acts: Vec<Act>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Rolling,
    Halted,
    Finished,
    /// A later revision, such as a rollback, took its place.
    Superseded,
    /// The pool was deleted, or opted out.
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub reason: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineRecord {
    pub name: String,
    /// It was there before the rollout.
    pub is_old: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// When each stage began.
    pub stages: BTreeMap<Stage, Timestamp>,
    pub outcome: Fate,
    pub is_gone: bool,
    /// The stage in which this manager last saw it, to tell a stage that begins from one that goes on.
    #[serde(skip)]
    last_seen: Option<Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Created,
    Provisioning,
    Joining,
    Updating,
    Available,
    Draining,
    Cleaning,
    Gone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// An old Machine whose turn has not come.
    #[default]
    Untouched,
    UnderWay,
    Serving,
    Failed,
    Removed,
    /// It was gone, or the record had ended, before we saw how it fared.
    NotSeen,
}

/// What a person did, or a halt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act {
    /// When we saw it.
    pub at: Timestamp,
    pub what: ActKind,
    /// The object of a hold, the revision of an approval, or the number of a halt.
    pub of: String,
    pub by: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActKind {
    Hold,
    Release,
    Approval,
    Halt,
    Resume,
}

impl Outcome {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Rolling | Self::Halted)
    }
}

impl Record {
    /// It outlasts a move, and differs for a pool that was deleted and made again.
    pub fn name(&self) -> String {
        let is_control_plane = self.pool == crate::names::CONTROL_PLANE_POOL;
        let subject = if is_control_plane { &format!("{}.control-plane", self.cluster_name) } else { &self.pool };
        format!("{subject}-{}-{}", self.revision, self.started.strftime("%Y%m%d-%H%M%S"))
    }

    /// The end of such a name, which sorts by the time of the start.
    pub fn start_in(name: &str) -> &str {
        name.rmatch_indices('-').nth(1).map_or(name, |(dash, _)| &name[dash..])
    }

    pub fn is_open(&self) -> bool {
        self.outcome.is_open()
    }

    /// The time at each gate, with the present wait.
    pub fn time_held(&self, now: Timestamp) -> BTreeMap<String, i64> {
        let mut all = self.seconds_held.clone();
        if let Some(Wait { reason, since }) = &self.held {
            let seconds = all.entry(reason.clone()).or_default();
            *seconds = seconds.saturating_add(now.duration_since(*since).as_secs().max(0));
        }
        all
    }
}

impl MachineRecord {
    pub fn at(&self, stage: Stage) -> Option<Timestamp> {
        self.stages.get(&stage).copied()
    }
}

/// The value of `approved-by` and `resumed-by`. It names what it signs, so it cannot pass for a later one.
pub fn signature(of: &str, who: &str, why: &str) -> String {
    format!("{of} by {who}: {why}").trim_end_matches([':', ' ']).to_owned()
}

//! What `history` knows. These types are its `-o json` and `-o yaml`: add to them, but never rename.
//!
//! Anyone who may edit a record could put anything in it, so all its text is made harmless here.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pacer_core::history::{self, Act, Fate, MachineRecord, Outcome, Record, Stage};
use pacer_core::text::plain;
use serde::Serialize;

use crate::cli::output::API_VERSION;
use crate::cli::page::harmless;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    api_version: &'static str,
    kind: &'static str,
    pub warnings: Vec<String>,
    /// The earliest first.
    pub rollouts: Vec<Rollout>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub namespace: String,
    pub cluster: String,
    pub pool: String,
    pub revision: u64,
    pub changes: Vec<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub outcome: Outcome,
    /// Not all that happened is listed.
    pub full: bool,
    pub seconds_held: BTreeMap<String, i64>,
    pub rebuilds: Vec<Rebuild>,
    pub acts: Vec<Act>,
}

#[derive(Debug, Serialize)]
pub struct Rebuild {
    pub old: Option<Machine>,
    pub new: Option<Machine>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub outcome: Fate,
}

#[derive(Debug, Serialize)]
pub struct Machine {
    pub name: String,
    pub node: Option<String>,
    pub host: Option<String>,
    pub domain: Option<String>,
    pub stages: BTreeMap<Stage, Timestamp>,
    pub outcome: Fate,
}

impl Default for History {
    fn default() -> Self {
        Self { api_version: API_VERSION, kind: "History", warnings: Vec::new(), rollouts: Vec::new() }
    }
}

impl Rollout {
    pub fn of(namespace: &str, record: &Record, now: Timestamp) -> Self {
        let act =
            |act: &Act| Act { of: plain(&act.of), by: plain(&act.by), reason: harmless(&act.reason), ..act.clone() };
        Self {
            namespace: namespace.to_owned(),
            cluster: plain(&record.cluster_name),
            pool: plain(&record.pool),
            revision: record.revision,
            changes: record.changes.iter().map(|change| harmless(change)).collect(),
            started: record.started,
            ended: record.ended,
            outcome: record.outcome,
            full: record.is_full,
            seconds_held: record
                .time_held(now)
                .into_iter()
                .map(|(reason, seconds)| (plain(&reason), seconds))
                .collect(),
            rebuilds: record.rebuilds().iter().map(Rebuild::of).collect(),
            acts: record.acts.iter().map(act).collect(),
        }
    }

    /// Its end; or now, if it has none; or else the last that is known of it.
    pub fn last_seen(&self, now: Timestamp) -> Timestamp {
        let times = self.rebuilds.iter().flat_map(Rebuild::machines).flat_map(|machine| machine.stages.values());
        let is_open = self.outcome.is_open();
        self.ended.unwrap_or_else(|| if is_open { now } else { times.copied().fold(self.started, Timestamp::max) })
    }
}

impl Rebuild {
    fn of(rebuild: &history::Rebuild) -> Self {
        let [old, new] = [rebuild.old, rebuild.new].map(|machine| machine.map(Machine::of));
        Self { old, new, started: rebuild.started(), ended: rebuild.ended(), outcome: rebuild.outcome() }
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.old.iter().chain(&self.new)
    }

    pub fn seconds(&self) -> Option<i64> {
        Some(self.ended?.as_second() - self.started?.as_second())
    }
}

impl Machine {
    fn of(machine: &MachineRecord) -> Self {
        let [node, host, domain] =
            [&machine.node, &machine.host, &machine.domain].map(|name| name.as_deref().map(plain));
        Self {
            name: plain(&machine.name),
            node,
            host,
            domain,
            stages: machine.stages.clone(),
            outcome: machine.outcome,
        }
    }
}

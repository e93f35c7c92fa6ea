//! What `plan` knows. These types are its `-o json` and `-o yaml`: add to them, but never rename.

use jiff::Timestamp;
use pacer_core::text::plain;
use serde::Serialize;

use crate::cli::page::harmless;
use crate::cli::status::document::Server;
use crate::cli::times::Times;
use crate::manifests::Id;
use crate::manifests::fields::Difference;
use crate::manifests::namespaces::UNNAMED;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub start: Timestamp,
    pub paced: Outcome,
    pub cluster_api_alone: Outcome,
    /// For each Cluster, its control plane and then its pools as they start.
    pub lanes: Vec<Lane>,
    pub approvals: Vec<Approval>,
    /// Each is enough by itself, and has no step to spare.
    pub remedies: Vec<Remedy>,
    pub times: Times,
    /// Those that are added or removed, and have no lane.
    pub objects: Vec<OtherObject>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    /// Why the change fails, apart from what stops a lane.
    pub problems: Vec<Problem>,
    /// Where the change may do more than is shown, and how to settle that.
    pub doubts: Vec<String>,
    /// What was assumed, or may surprise.
    pub notes: Vec<String>,
    /// A `MachinePool` changes, whose Machines are not forecast.
    #[serde(skip)]
    pub leaves_out_machines: bool,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub reason: &'static str,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct OtherObject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fate {
    Added,
    Removed,
    #[default]
    Stays,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// `None` if it cannot finish.
    pub finish: Option<Timestamp>,
    /// When the last Machine moves.
    pub end: Timestamp,
    pub most_down: u32,
    /// Up to `end`.
    pub node_hours_lost: f64,
    /// The workers that are missing or not Available, from each time on.
    pub down: Vec<Level>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Level {
    pub from: Timestamp,
    pub workers: u32,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lane {
    pub namespace: String,
    pub cluster: String,
    pub kind: String,
    pub name: String,
    /// Its name, with what it is if another lane of its Cluster has the same.
    #[serde(skip)]
    pub label: String,
    pub fate: Fate,
    pub paced: bool,
    /// Whether it has Machines to replace, even if it never gets to.
    pub rolls: bool,
    /// Why it is not sure to roll. The forecast takes it that it does.
    pub doubt: Option<String>,
    /// The versions that it rolls to, one after the other, in a chained upgrade.
    pub steps: Vec<String>,
    pub causes: Vec<Difference>,
    pub in_place: Vec<Difference>,
    pub created: u32,
    pub deleted: u32,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub most_down: u32,
    pub obstacle: Option<Obstacle>,
    /// In order, and without overlap.
    pub spans: Vec<Span>,
    /// In order.
    pub domains: Vec<DomainSpan>,
    /// Only under `--machines`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Turn>,
    pub kept: Vec<Server>,
}

#[derive(Debug, Serialize)]
pub struct DomainSpan {
    pub domain: String,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// When a Machine is drained, or updated in place.
#[derive(Debug, Serialize)]
pub struct Turn {
    pub at: Timestamp,
    #[serde(flatten)]
    pub server: Server,
}

#[derive(Clone, Debug, Serialize)]
pub struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
    /// The reason of `RolloutHeld`; `None` while a Machine is on its way up or down.
    pub held: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Obstacle {
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Approval {
    pub namespace: String,
    pub pool: String,
    pub at: Timestamp,
    pub revision: u64,
    pub canary: u32,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remedy {
    pub steps: Vec<String>,
    pub finish: Timestamp,
    pub most_down: u32,
}

impl Lane {
    /// Whether there is anything to draw.
    pub fn moves(&self) -> bool {
        self.start.is_some() || self.obstacle.is_some()
    }

    pub fn is_pool(&self) -> bool {
        self.kind == crate::capi::kind::POOL.name
    }

    pub fn home(&self) -> String {
        if self.namespace.is_empty() { self.cluster.clone() } else { format!("{}/{}", self.namespace, self.cluster) }
    }
}

impl Findings {
    pub fn fail(&mut self, reason: &'static str, id: &Id, message: &str) {
        let (kind, namespace, name) = (id.kind.to_string(), namespace(&id.namespace), plain(&id.name));
        self.problems.push(Problem { reason, kind, namespace, name, message: harmless(message) });
    }
}

/// Empty where the files name none.
pub fn namespace(name: &str) -> String {
    if name == UNNAMED { String::new() } else { plain(name) }
}

impl Plan {
    pub fn without_machines(mut self) -> Self {
        self.lanes.iter_mut().for_each(|lane| lane.machines.clear());
        self
    }

    /// Whether all that it could say is that nothing changes, and that on a guess.
    pub fn is_inconclusive(&self) -> bool {
        self.paced.finish.is_some() && !self.findings.doubts.is_empty() && !self.lanes.iter().any(Lane::moves)
    }

    /// Whether the change goes ahead as far as to have a timeline.
    pub fn has_timeline(&self) -> bool {
        self.findings.problems.is_empty() && self.lanes.iter().any(Lane::moves)
    }

    pub fn approvals_of<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a Approval> {
        self.approvals
            .iter()
            .filter(|stop| lane.is_pool() && stop.namespace == lane.namespace && stop.pool == lane.name)
    }
}

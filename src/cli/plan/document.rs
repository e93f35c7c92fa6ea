//! What `plan` knows. These types are its `-o json` and `-o yaml`: add to them, but never rename.

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::times::Times;
use crate::manifests::fields::Difference;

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
    pub notes: Vec<String>,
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
    pub paced: bool,
    /// Whether it has Machines to replace, even if it never gets to.
    pub rolls: bool,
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
        format!("{}/{}", self.namespace, self.cluster)
    }
}

impl Plan {
    pub fn approvals_of<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a Approval> {
        self.approvals
            .iter()
            .filter(|stop| lane.is_pool() && stop.namespace == lane.namespace && stop.pool == lane.name)
    }
}

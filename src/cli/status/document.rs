//! What `status` knows. These types are its `-o json` and `-o yaml`: add to them, but never rename.

use std::fmt;

use jiff::Timestamp;
use pacer_core::model::{State as MachineState, count};
use pacer_core::plan::{self, Reason};
use pacer_core::text::plain;
use serde::Serialize;

use crate::cli::lease::Manager;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub manager: Manager,
    pub warnings: Vec<String>,
    /// By fleet, the lowest first.
    pub waves: Vec<Wave>,
    pub needs_a_person: Vec<Need>,
    /// Every namespace was read, so no wave is left out.
    #[serde(skip)]
    pub is_everywhere: bool,
    pub clusters: Vec<Cluster>,
}

/// Its Clusters, counted by how they stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// "fleet NAME" or "namespace NAME".
    pub fleet: String,
    #[serde(rename = "wave")]
    pub number: i32,
    pub done: u32,
    pub baking: u32,
    pub rolling: u32,
    /// For an earlier wave, or at another gate.
    pub waiting: u32,
    /// Halted, or rolled back.
    pub failed: u32,
    pub bakes_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Need {
    pub namespace: String,
    /// A pool's name, or cluster/NAME.
    pub on: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub namespace: String,
    pub name: String,
    pub control_plane: Option<ControlPlane>,
    pub workers: u32,
    pub workers_down: u32,
    pub budget: Option<u32>,
    /// What `plan` forecasts, while something is left to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    pub holds: Vec<Hold>,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// `None` if it cannot finish as things stand.
    pub finish: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub kind: String,
    pub name: String,
    pub version: Option<String>,
    pub replicas: Option<u32>,
    pub updated: Option<u32>,
    pub busy: bool,
    pub message: Option<String>,
    pub machines: Vec<Machine>,
    /// If it is paced, with the fields of a pool.
    pub rollout: Option<Pool>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub paced: bool,
    pub state: State,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// The part of `message` that is no gate's.
    #[serde(skip)]
    pub own_message: Option<String>,
    pub since: Option<Timestamp>,
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
    /// Every closed gate, while it is held or stalled.
    pub gates: Vec<Gate>,
    pub revision: Option<u64>,
    pub version: Option<String>,
    pub old_versions: Vec<String>,
    pub replicas: u32,
    pub updated: u32,
    pub available: u32,
    pub spare_hosts: Option<u32>,
    pub holds: Vec<Hold>,
    pub machines: Vec<Machine>,
    /// Among all the pools that share its `domain`.
    pub domains_out: Vec<String>,
    /// The old Machine that would go first as things stand.
    pub next: Option<Server>,
    /// The new Machines, while their revision awaits approval.
    pub canaries: Vec<Server>,
    pub kept: Vec<Server>,
    /// All but the kept Machines are replaced, which counts as finished.
    pub only_kept_left: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    pub name: String,
    pub node: Option<String>,
    pub host: Option<String>,
    pub domain: Option<String>,
    pub rank: i32,
    /// Only where a `keep` has an end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    UpToDate,
    /// No rollout, but not whole: it is being resized, or a Machine is down.
    Converging,
    /// A controller has yet to act on the latest edit.
    Pending,
    Rolling,
    Held,
    Stalled,
    Paused,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gate {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub on: String,
    pub by: String,
    pub reason: String,
    pub command: String,
}

/// One that is on its way up or down, or is down.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub name: String,
    pub host: Option<String>,
    pub state: MachineState,
    /// Coarser than `state`.
    pub stage: Stage,
    pub since: Option<Timestamp>,
    /// What blocks its drain, and its host's error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stage {
    Draining,
    Cleaning,
    WaitingForHost,
    Provisioning,
    Joining,
    NotAvailable,
}

impl From<&plan::Server> for Server {
    fn from(server: &plan::Server) -> Self {
        let [node, host, domain] = [&server.node, &server.host, &server.domain].map(|name| name.as_deref().map(plain));
        let kept_until = server.kept_until.filter(|until| *until != Timestamp::MAX);
        Self { name: plain(&server.machine), node, host, domain, rank: server.rank, kept_until }
    }
}

/// "db-x2k8p on rack2-07, Node db-3, domain b, rank 1".
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        let rank = (self.rank != 0).then(|| self.rank.to_string());
        let until = self.kept_until.map(|until| until.to_string());
        let facts = [
            (" on", &self.host),
            (", Node", &self.node),
            (", domain", &self.domain),
            (", rank", &rank),
            (", until", &until),
        ];
        facts.into_iter().try_for_each(|(label, value)| value.iter().try_for_each(|value| write!(f, "{label} {value}")))
    }
}

impl Cluster {
    /// That of its control plane, if that is paced, and its pools.
    pub fn rollouts(&self) -> impl Iterator<Item = &Pool> + Clone {
        self.control_plane.iter().flat_map(|plane| &plane.rollout).chain(&self.pools)
    }
}

impl Pool {
    pub fn is_finished(&self) -> bool {
        self.state == State::UpToDate || (self.state == State::Held && self.only_kept_left)
    }

    pub fn yet_to_be_created(&self) -> u32 {
        self.replicas.saturating_sub(self.available + count(&self.machines))
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason == Some(reason.to_string())
    }

    pub fn waits_for(&self, reason: Reason) -> bool {
        self.gates.iter().any(|gate| gate.reason == reason.to_string())
    }
}

impl From<MachineState> for Stage {
    fn from(state: MachineState) -> Self {
        match state {
            MachineState::Draining => Self::Draining,
            MachineState::Cleaning | MachineState::Released => Self::Cleaning,
            MachineState::WaitingForHost => Self::WaitingForHost,
            MachineState::Provisioning => Self::Provisioning,
            MachineState::Joining | MachineState::UpdatingInPlace => Self::Joining,
            MachineState::Serving | MachineState::Down | MachineState::Unseen => Self::NotAvailable,
        }
    }
}

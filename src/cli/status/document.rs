//! What `status` knows. These types are its `-o json` and `-o yaml`: add to them, but never rename.

use jiff::Timestamp;
use pacer_core::model::count;
use pacer_core::plan::Reason;
use serde::Serialize;

use crate::cli::lease::Manager;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub manager: Manager,
    pub warnings: Vec<String>,
    pub clusters: Vec<Cluster>,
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
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub paced: bool,
    pub state: State,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub since: Option<Timestamp>,
    pub command: Option<String>,
    pub revision: Option<u64>,
    pub version: Option<String>,
    pub old_versions: Vec<String>,
    pub replicas: u32,
    pub updated: u32,
    pub available: u32,
    pub spare_hosts: Option<u32>,
    pub holds: Vec<Hold>,
    pub machines: Vec<Machine>,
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
    pub stage: Stage,
    pub since: Option<Timestamp>,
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

impl Pool {
    pub fn yet_to_be_created(&self) -> u32 {
        self.replicas.saturating_sub(self.available + count(&self.machines))
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason == Some(reason.to_string())
    }
}

impl Stage {
    pub fn is_in_flight(self) -> bool {
        self != Self::NotAvailable
    }

    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Draining | Self::Cleaning)
    }
}

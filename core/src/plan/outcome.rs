//! What a plan says, as plain data.

use jiff::Timestamp;

use super::basis::Basis;
use super::held::Held;
use super::schedule::Exception;
use super::sharing::Interest;
use super::stall::Stall;
use super::write::Write;
use crate::model::{Demand, Standing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// In the order of the site's Clusters.
    pub clusters: Vec<ClusterPlan>,
    pub basis: Basis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterPlan {
    /// In the order of the Cluster's pools.
    pub pools: Vec<PoolPlan>,
    /// If it is paced, or has been.
    pub control_plane: Option<PoolPlan>,
    /// To its health checks.
    pub writes: Vec<Write>,
    /// With the steps of this plan.
    pub figures: Figures,
    /// Its rebuilds under way, with those that this plan starts.
    pub rebuilds: u32,
    pub demand: Demand,
    pub interest: Option<Interest>,
    pub standing: Option<Standing>,
    /// When the passing of time alone may next change a decision, and when it may make a stall.
    pub decide_at: Option<Timestamp>,
    pub stall_at: Option<Timestamp>,
}

/// How a Cluster stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Figures {
    /// Why the control plane is not idle.
    pub control_plane_busy: Option<String>,
    /// The workers that count against the budget.
    pub missing: u32,
    pub budget: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolPlan {
    pub report: Report,
    /// To be made in this order, and no further once one fails.
    pub writes: Vec<Write>,
    /// The steps among those writes that pass a closed gate. Each is owed an Event.
    pub exceptions: Vec<Exception>,
    /// The `wait-for` query for which the next snapshot should have a fresh answer.
    pub query: Option<String>,
}

/// What the pool's conditions should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// Whatever they say now: the pool is paused, out of scope, or ahead of Cluster API.
    Unchanged,
    /// Nothing: the pool is not paced.
    Unpaced,
    Paced {
        rolling: bool,
        held: Option<Held>,
        stalled: Option<Stall>,
    },
}

impl Plan {
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.clusters.iter().filter_map(ClusterPlan::wake_at).min()
    }
}

impl ClusterPlan {
    /// When it is due again if nothing changes.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.decide_at.into_iter().chain(self.stall_at).min()
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty() || self.rollouts().any(|pool| !pool.writes.is_empty())
    }

    /// Those of its pools, and then that of its control plane.
    pub fn rollouts(&self) -> impl Iterator<Item = &PoolPlan> {
        self.pools.iter().chain(&self.control_plane)
    }
}

impl PoolPlan {
    pub fn held(&self) -> Option<&Held> {
        if let Report::Paced { held, .. } = &self.report { held.as_ref() } else { None }
    }
}

//! What a forecast says, as plain data.

use jiff::{SignedDuration, Timestamp};

use super::Group;
use crate::model::State;
use crate::plan::{ClosedGate, Reason};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub start: Timestamp,
    /// When the last Machine moves, whether or not all is done then.
    pub end: Timestamp,
    /// For each Cluster, its control plane and then its pools.
    pub lanes: Vec<Lane>,
    /// The most workers that are missing or not Available at once, in the whole site.
    pub most_down: u32,
    /// The same over time, summed up to `end`.
    pub node_time_lost: SignedDuration,
    pub approvals: Vec<Approval>,
}

/// A control plane or a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    pub group: Group,
    /// From when its first Machine moves to when its last does. `None` if none does.
    pub active: Option<Span<()>>,
    /// Why it does not finish.
    pub obstacle: Option<Obstacle>,
    /// The states that its Machines go through, by their start.
    pub machines: Vec<Span<MachineSpan>>,
    /// While `RolloutHeld` is True.
    pub holds: Vec<Span<Reason>>,
    /// The version that it has at first, and each that it is given.
    pub versions: Vec<String>,
    pub scalings: Vec<Scaling>,
    /// How many of its nodes are missing or not Available, from each time on.
    pub down: Vec<(Timestamp, u32)>,
    pub created: u32,
    pub deleted: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span<T> {
    pub from: Timestamp,
    pub to: Timestamp,
    pub what: T,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineSpan {
    pub name: String,
    pub state: State,
}

/// A change to a set's replicas, and the sums that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaling {
    pub at: Timestamp,
    pub old: u32,
    pub new: u32,
}

/// A point at which the rollout stops until a person approves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Approval {
    pub pool: super::PoolId,
    pub at: Timestamp,
    pub revision: u64,
    /// The Machines that are replaced before it.
    pub canary: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Held(ClosedGate),
    /// A Machine finds no host, or its host does not respond.
    Stuck(MachineSpan),
    /// It has stalled already, as this message says, and no edit ends that.
    Stalled(String),
    /// The new set cannot create its Machines.
    Preflight(Vec<String>),
    /// The pool or its Cluster is paused.
    Paused,
    /// Under `OnDelete`, old Machines stay until someone deletes them.
    OnDelete,
    /// Its ClusterClass never hands it the version, because something before it does not finish.
    AwaitsVersion,
    /// Cluster API waits for these Machines to be Available.
    Down(Vec<String>),
}

impl Forecast {
    /// When all is done, or `None` if some lane has an obstacle.
    pub fn finish(&self) -> Option<Timestamp> {
        self.lanes.iter().all(|lane| lane.obstacle.is_none()).then_some(self.end)
    }

    pub fn lane(&self, group: Group) -> Option<&Lane> {
        let first = self.lanes.partition_point(|lane| lane.group.cluster() < group.cluster());
        self.lanes[first..].iter().find(|lane| lane.group == group)
    }
}

//! The gates, in the order in which they are reported. A variant's name is the condition's reason.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    NotEnforced,
    CannotWrite,
    InvalidSetting,
    CannotRead,
    Halted,
    ClusterUnreachable,
    HeldByOperator,
    Kept,
    ControlPlaneBusy,
    PreflightFailing,
    Settling,
    WaitingForWave,
    WaitingForPool,
    Frozen,
    OutsideWindow,
    AwaitingApproval,
    OtherDomainDown,
    WaitingForRank,
    Soaking,
    GateClosed,
    BudgetSpent,
    SiteBusy,
    NoSpareHost,
    SurgeFull,
}

/// What it takes for a closed gate to open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Someone must fix something. It is reported with no rollout too: better today than in the night of the next.
    Fault,
    /// A person chose this wait, so its length is no sign of a stall.
    Chosen,
    /// It should open by itself, and is a stall past `deadline`.
    Passing,
}

impl Reason {
    pub const ALL: [Self; 24] = [
        Self::NotEnforced,
        Self::CannotWrite,
        Self::InvalidSetting,
        Self::CannotRead,
        Self::Halted,
        Self::ClusterUnreachable,
        Self::HeldByOperator,
        Self::Kept,
        Self::ControlPlaneBusy,
        Self::PreflightFailing,
        Self::Settling,
        Self::WaitingForWave,
        Self::WaitingForPool,
        Self::Frozen,
        Self::OutsideWindow,
        Self::AwaitingApproval,
        Self::OtherDomainDown,
        Self::WaitingForRank,
        Self::Soaking,
        Self::GateClosed,
        Self::BudgetSpent,
        Self::SiteBusy,
        Self::NoSpareHost,
        Self::SurgeFull,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.to_string() == name)
    }

    pub fn nature(self) -> Nature {
        match self {
            Self::NotEnforced | Self::CannotWrite | Self::InvalidSetting | Self::CannotRead | Self::Halted => {
                Nature::Fault
            }
            Self::HeldByOperator
            | Self::Kept
            | Self::Settling
            | Self::WaitingForWave
            | Self::WaitingForPool
            | Self::Frozen
            | Self::OutsideWindow
            | Self::AwaitingApproval
            | Self::Soaking => Nature::Chosen,
            Self::ClusterUnreachable
            | Self::ControlPlaneBusy
            | Self::PreflightFailing
            | Self::OtherDomainDown
            | Self::WaitingForRank
            | Self::GateClosed
            | Self::BudgetSpent
            | Self::SiteBusy
            | Self::NoSpareHost
            | Self::SurgeFull => Nature::Passing,
        }
    }

    /// With no rollout, the only step is a shrink.
    pub fn matters_at_rest(self) -> bool {
        self.nature() == Nature::Fault || self == Self::ClusterUnreachable
    }

    /// When the gate is closed, for the reference page.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::NotEnforced => "Cluster API's writes do not pass through our webhook, so nothing is in fact held",
            Self::CannotWrite => "the manager fails to write a permit or a mark",
            Self::InvalidSetting => "a setting is unknown, cannot be read, or stands on the wrong object",
            Self::CannotRead => "an object that the decision needs is forbidden, missing or undecodable",
            Self::Halted => "`max-failures` Machines of the rollout have failed",
            Self::ClusterUnreachable => "Cluster API has lost its link to the workload cluster",
            Self::HeldByOperator => "it, one of its Machines or its Cluster has a hold, or a forgiven Machine is next",
            Self::Kept => "the step would remove or replace a Machine that has `keep`",
            Self::ControlPlaneBusy => "the control plane is changing, or is short of a Machine",
            Self::PreflightFailing => {
                "Cluster API's preflight checks would refuse a new Machine, a template is missing, or a MachineSet is paused"
            }
            Self::Settling => "the rollout is younger than `settle`",
            Self::WaitingForPool => "a pool of its `group` with a lower `order` has a rollout pending or under way",
            Self::WaitingForWave => {
                "a Cluster of a lower `wave` rolls, bakes, has halted or was rolled back, or lacks the new version"
            }
            Self::Frozen => "a `freeze` lasts",
            Self::OutsideWindow => "its `window` is closed",
            Self::AwaitingApproval => "`canary` replacements have started, and the revision is not approved",
            Self::OtherDomainDown => "a worker of another `domain` is down, or was removed and is not yet replaced",
            Self::WaitingForRank => "a Machine of a lower `rank` has yet to be replaced",
            Self::Soaking => "a rebuild in the Cluster is under way, or ended less than `soak` ago",
            Self::GateClosed => "`wait-for` is not met",
            Self::BudgetSpent => {
                "the step would pass the Cluster's `max-unavailable`, or the pool's own maxUnavailable"
            }
            Self::SiteBusy => "the step would pass the manager's `--max-rebuilds`",
            Self::NoSpareHost => "the new Machine might find no host",
            Self::SurgeFull => {
                "it has replicas + maxSurge Machines, deleting ones counted, or the MachineSet to grow has all its replicas"
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

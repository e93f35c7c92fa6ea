//! Which kind of step waits for which gate. This is the only place that says so, and the operator's
//! table in `docs/guarantees.md` is generated from it.

use super::reason::Reason;

/// What a step is, by its effect on a server. [`super::step`] classifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Rollout,
    SameDomain,
    SurgeForDown,
    GiveBack,
    Discard,
    GiveBackUnused,
    Remediate,
    Shrink,
    Refill,
    DropReplica,
    ControlPlane,
    Certificates,
    EndSurge,
    Resize,
}

impl StepKind {
    /// The columns of the table.
    pub const ALL: [Self; 14] = [
        Self::Rollout,
        Self::SameDomain,
        Self::SurgeForDown,
        Self::GiveBack,
        Self::Discard,
        Self::GiveBackUnused,
        Self::Remediate,
        Self::Shrink,
        Self::Refill,
        Self::DropReplica,
        Self::ControlPlane,
        Self::Certificates,
        Self::EndSurge,
        Self::Resize,
    ];

    #[rustfmt::skip]
    #[expect(clippy::match_same_arms, reason = "one row for each gate")]
    pub fn waits_for(self, gate: Reason) -> bool {
        const X: bool = true;
        const O: bool = false;
        let row: [bool; Self::ALL.len()] = match gate {
            // X waits, O passes.          Rollout
            //                             |  SameDomain
            //                             |  |  SurgeForDown
            //                             |  |  |  GiveBack
            //                             |  |  |  |  Discard
            //                             |  |  |  |  |  GiveBackUnused
            //                             |  |  |  |  |  |  Remediate
            //                             |  |  |  |  |  |  |  Shrink
            //                             |  |  |  |  |  |  |  |  Refill
            //                             |  |  |  |  |  |  |  |  |  DropReplica
            //                             |  |  |  |  |  |  |  |  |  |  ControlPlane
            //                             |  |  |  |  |  |  |  |  |  |  |  Certificates
            //                             |  |  |  |  |  |  |  |  |  |  |  |  EndSurge
            //                             |  |  |  |  |  |  |  |  |  |  |  |  |  Resize
            Reason::NotEnforced        => [X, X, X, X, X, X, O, O, O, O, X, X, X, O],
            // Only by trying again do we learn that it has opened.
            Reason::CannotWrite        => [O, O, O, O, O, O, O, O, O, O, O, O, O, O],
            Reason::InvalidSetting     => [X, X, X, X, X, O, O, O, O, O, X, X, X, O],
            Reason::CannotRead         => [X, X, X, X, X, O, X, O, O, O, X, X, X, O],
            Reason::Halted             => [X, X, X, X, X, O, X, O, O, O, O, O, O, O],
            Reason::ClusterUnreachable => [X, X, X, X, X, X, X, X, O, O, X, X, X, O],
            Reason::HeldByOperator     => [X, X, X, X, X, X, O, O, O, O, X, X, X, O],
            Reason::Kept               => [X, X, X, X, X, X, X, O, O, O, X, X, X, O],
            Reason::ControlPlaneBusy   => [X, X, X, O, X, O, O, O, O, O, X, X, X, O],
            Reason::PreflightFailing   => [X, X, X, O, X, O, X, O, O, O, O, O, O, O],
            Reason::Settling           => [X, X, X, X, X, O, O, O, O, O, X, X, O, O],
            Reason::WaitingForWave     => [X, X, X, X, O, O, O, O, O, O, X, O, O, O],
            Reason::WaitingForPool     => [X, X, O, O, O, O, O, O, O, O, O, O, O, O],
            Reason::Frozen             => [X, X, X, X, X, O, O, O, O, O, X, O, O, O],
            Reason::OutsideWindow      => [X, X, X, X, X, O, O, O, O, O, X, O, O, O],
            Reason::AwaitingApproval   => [X, X, X, X, O, O, O, O, O, O, O, O, O, O],
            Reason::OtherDomainDown    => [X, X, O, X, O, O, O, O, O, O, X, X, O, O],
            Reason::WaitingForRank     => [X, X, O, X, O, O, O, O, O, O, O, O, O, O],
            Reason::Soaking            => [X, O, X, X, O, O, O, O, O, O, X, X, O, O],
            Reason::GateClosed         => [X, O, X, X, O, O, O, O, O, O, X, X, X, O],
            Reason::BudgetSpent        => [X, X, X, X, O, O, O, O, O, O, X, X, O, O],
            Reason::SiteBusy           => [X, X, X, X, O, O, O, O, O, O, X, X, O, O],
            Reason::NoSpareHost        => [X, X, X, X, O, O, X, O, O, O, X, X, O, O],
            Reason::SurgeFull          => [X, X, X, X, O, O, X, O, X, O, O, O, O, O],
        };
        row[self as usize]
    }

    pub fn is_of_control_plane(self) -> bool {
        matches!(self, Self::ControlPlane | Self::Certificates | Self::EndSurge | Self::Resize)
    }

    /// For the operator's table.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Rollout => "Surging, or removing an old Machine that may have served: it is serving, down or unseen",
            Self::SameDomain => {
                "Such a removal, while one of ours from the same `domain`, which met the same `soak` and `wait-for`, is still out"
            }
            Self::SurgeForDown => {
                "Surging for an old Machine that is down, and spends the budget that earlier pools wait for"
            }
            Self::GiveBack => {
                "Removing a surplus Machine, because a control plane or an earlier pool has no other host"
            }
            Self::Discard => "Removing an old Machine for which Cluster API has never found a Node",
            Self::GiveBackUnused => "The same, when a control plane or an earlier pool has no other host",
            Self::Remediate => {
                "Replacing an old Machine that its health check has condemned, and that is not held, kept or forgiven"
            }
            Self::Shrink => "Removing a Machine because you shrank the pool",
            Self::Refill => "Creating a Machine while the pool has fewer than `replicas`",
            Self::DropReplica => "Lowering a MachineSet by a replica that has no Machine",
            Self::ControlPlane => "A paced control plane begins to replace a Machine, by a surge or by its removal",
            Self::Certificates => "The same, with less than 7 days left on its certificates",
            Self::EndSurge => "It removes the old Machine, after a surge that we permitted",
            Self::Resize => "It removes a Machine because you lowered its replicas",
        }
    }

    /// For the Event that it leaves when it passes a closed gate.
    pub fn excuse(self) -> &'static str {
        match self {
            Self::Rollout | Self::ControlPlane => "a permit that could not be written is tried again",
            Self::SameDomain => "its domain is already out for this rollout",
            Self::SurgeForDown => "a Machine that is down spends the budget that earlier pools wait for",
            Self::GiveBack | Self::GiveBackUnused => "a control plane or an earlier pool has no other host",
            Self::Discard => "it has never had a Node",
            Self::Remediate => "a health check has condemned a Machine",
            Self::Shrink => "the pool was shrunk",
            Self::Refill => "the pool is short of a Machine",
            Self::DropReplica => "the replica has no Machine",
            Self::Certificates => "its certificates expire in less than 7 days",
            Self::EndSurge => "it ends a replacement that has begun",
            Self::Resize => "its replicas were lowered",
        }
    }
}

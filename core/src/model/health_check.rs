//! A MachineHealthCheck.

use serde::{Deserialize, Serialize};

use super::{Selector, SetBy};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HealthCheck {
    pub name: String,
    /// The precondition of any write that is planned from this snapshot.
    pub resource_version: String,
    pub selector: Selector,
    pub trigger: Trigger,
    /// It also goes by conditions that a Machine does not show, such as node-problem-detector's.
    pub sees_more: bool,
    /// Who set `cluster.x-k8s.io/paused` on it.
    pub pause_mark: Option<SetBy>,
    /// Its controller reports that it has seen a pause.
    pub has_stopped: bool,
}

/// The upper limit of `triggerIf`: with more Machines unhealthy, it remediates none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Trigger {
    Always,
    AtMost(u32),
    AtMostPercent(u32),
}

impl Trigger {
    pub fn allows(self, unhealthy: u32, machines: u32) -> bool {
        match self {
            Self::Always => true,
            Self::AtMost(most) => unhealthy <= most,
            Self::AtMostPercent(percent) => unhealthy <= machines.saturating_mul(percent) / 100,
        }
    }
}

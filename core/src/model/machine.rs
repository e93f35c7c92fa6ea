//! A Machine, of a pool or of a control plane.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Annotations;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct Machine {
    pub name: String,
    /// The precondition of any write that is planned from this snapshot.
    pub resource_version: String,
    pub annotations: Annotations,
    pub created: Timestamp,
    pub deleting_since: Option<Timestamp>,
    pub available_since: Option<Timestamp>,
    /// Its infrastructure reports that it is provisioned.
    pub provisioned: bool,
    /// It has a Node.
    pub joined: bool,
    /// Its deletion is past the drain, and waits for the infrastructure.
    pub drained: bool,
    /// Since when its Node has not been Ready, or else been under pressure, by the Node's own conditions.
    pub unhealthy_since: Option<Timestamp>,
    /// Its Node is Ready, but short of memory, disk or process IDs.
    pub under_pressure: bool,
    /// Its conditions say nothing of its Node, as before it joins or while the connection is lost.
    pub node_unseen: bool,
    /// Its health check still shows a failure from which the Node has recovered.
    pub check_outdated: bool,
    /// `NodeHealthy` or its health check is False, so its set prefers it as a victim.
    pub ranks_unhealthy: bool,
    /// Its health check has asked for remediation, which old sets never carry out.
    pub condemned: bool,
    pub updating_in_place: bool,
    /// Who set `cluster.x-k8s.io/delete-machine` on it.
    pub delete_mark: Option<SetBy>,
    /// Who set `cluster.x-k8s.io/skip-remediation` on it.
    pub skip_mark: Option<SetBy>,
    /// Who set `cluster.x-k8s.io/remediate-machine` on it.
    pub remediate_mark: Option<SetBy>,
    /// The host that it holds, as an index into the site's hosts.
    pub host: Option<usize>,
}

/// The author of an upstream annotation. We never remove another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SetBy {
    Us,
    Another,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Drain,
    Cleaning,
    WaitingForHost,
    Provisioning,
    Joining,
}

impl Machine {
    pub fn is_live(&self) -> bool {
        self.deleting_since.is_none()
    }

    /// Whether it has yet to claim a host. One that is provisioned has one, even out of our sight.
    pub fn lacks_host(&self) -> bool {
        self.is_live() && self.host.is_none() && !self.provisioned
    }

    pub fn is_serving(&self) -> bool {
        self.is_live() && self.available_since.is_some()
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Drain => "drain",
            Self::Cleaning => "cleaning",
            Self::WaitingForHost => "waiting for a host",
            Self::Provisioning => "provisioning",
            Self::Joining => "joining",
        })
    }
}

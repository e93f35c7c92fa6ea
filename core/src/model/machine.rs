//! A Machine, of a pool or of a control plane, as its object describes it. `state.rs` says what that amounts to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Annotations, Host, Labels};
use crate::control_plane_marks::{ControlPlaneMarks, StepPermit};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct Machine {
    pub name: String,
    /// The precondition of any write that is planned from this snapshot.
    pub resource_version: String,
    pub labels: Labels,
    pub annotations: Annotations,
    pub failure_domain: Option<String>,
    pub created: Timestamp,
    pub deleting_since: Option<Timestamp>,
    pub available_since: Option<Timestamp>,
    /// When it stopped being Available, or its status was lost. `None` while it is, and before it first is.
    pub unavailable_since: Option<Timestamp>,
    /// Its infrastructure reports that it is provisioned.
    pub provisioned: bool,
    /// Its deletion is past the drain, and waits for the infrastructure.
    pub drained: bool,
    /// What its deletion waits for, in Cluster API's words: Pods and their budgets, a hook or a volume.
    pub blocked_by: Option<String>,
    pub updating_in_place: bool,
    pub node: Node,
    pub node_name: Option<String>,
    pub check: Check,
    /// `NodeHealthy` or its health check is False, so its set prefers it as a victim. A silent Node is Unknown, not False.
    pub ranks_unhealthy: bool,
    /// Who set `cluster.x-k8s.io/delete-machine` on it.
    pub delete_mark: Option<SetBy>,
    /// Who set `cluster.x-k8s.io/skip-remediation` on it.
    pub skip_mark: Option<SetBy>,
    /// Who set `cluster.x-k8s.io/remediate-machine` on it.
    pub remediate_mark: Option<SetBy>,
    /// The host that it holds, as an index into the site's hosts.
    pub host: Option<usize>,
    /// These three are read only in a control plane. Not every provider gives the first two.
    pub up_to_date: Option<bool>,
    pub certificates_expire: Option<Timestamp>,
    pub marks: Option<Box<ControlPlaneMarks>>,
}

/// What a Machine's conditions say of its Node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    /// Cluster API has looked for it, and has never found one.
    #[default]
    NotFound,
    /// Nothing, as when the link to the workload cluster or the Machine's status is lost.
    Unknown,
    Ready,
    /// Ready, but short of memory, disk or process IDs since then.
    UnderPressure(Timestamp),
    /// Not Ready, silent or deleted since then.
    NotReady(Timestamp),
}

/// The last verdict of its MachineHealthCheck.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Check {
    /// Or it has none.
    #[default]
    Passed,
    /// No deletion is ordered: `triggerIf` stops it, or an external remediation is at work.
    Failed,
    /// Its owner is told to delete it, which an old set never does.
    Condemned,
    /// A failure from which the Node has since recovered.
    Outdated,
}

/// The author of an upstream annotation. We never remove another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SetBy {
    Us,
    Another,
}

impl Machine {
    /// One that has served since then, with a Node of its own name.
    pub fn serving(name: String, since: Timestamp) -> Self {
        let mut machine = Self { name, created: since, provisioned: true, ..Self::default() };
        machine.become_available(since);
        machine
    }

    /// For models of a Machine: its Node is Ready, and its health check agrees.
    pub fn become_available(&mut self, now: Timestamp) {
        self.node_name.get_or_insert_with(|| self.name.clone());
        (self.available_since, self.unavailable_since) = (Some(now), None);
        (self.node, self.check) = (Node::Ready, Check::Passed);
        (self.ranks_unhealthy, self.updating_in_place) = (false, false);
    }

    /// For models of a Machine.
    pub fn become_unavailable(&mut self, now: Timestamp) {
        if self.available_since.take().is_some() {
            self.unavailable_since = Some(now);
        }
    }

    /// `hosts` are the site's.
    pub fn host<'a>(&self, hosts: &'a [Host]) -> Option<&'a Host> {
        hosts.get(self.host?)
    }

    /// What the objects say of why it gets no further, made harmless.
    pub fn cause(&self, hosts: &[Host]) -> Option<String> {
        let of_host =
            self.host(hosts).and_then(|host| Some(format!("Host {} reports: {}", host.name, host.error.as_ref()?)));
        let both = self.blocked_by.iter().cloned().chain(of_host).reduce(|drain, host| format!("{drain}. {host}"))?;
        Some(crate::text::quoted_report(&both))
    }

    pub fn permit(&self) -> Option<&StepPermit> {
        self.marks.as_ref()?.permit.as_ref()
    }

    pub fn is_live(&self) -> bool {
        self.deleting_since.is_none()
    }

    /// Whether it has yet to claim a host. One that is provisioned has one, even out of our sight.
    pub fn lacks_host(&self) -> bool {
        self.is_live() && self.host.is_none() && !self.provisioned
    }

    /// As Cluster API counts it, which it goes on doing for minutes after it has lost its link.
    pub fn is_available(&self) -> bool {
        self.is_live() && self.available_since.is_some() && !self.updating_in_place
    }

    pub fn has_failed_check(&self) -> bool {
        matches!(self.check, Check::Failed | Check::Condemned)
    }

    pub fn is_condemned(&self) -> bool {
        self.check == Check::Condemned
    }
}

impl Node {
    pub fn unhealthy_since(self) -> Option<Timestamp> {
        match self {
            Self::UnderPressure(since) | Self::NotReady(since) => Some(since),
            Self::NotFound | Self::Unknown | Self::Ready => None,
        }
    }
}

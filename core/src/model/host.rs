//! A physical host, and a template's claim on such hosts, in terms that fit every provider.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Labels, Selector};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Provider {
    #[default]
    Metal3,
    Tinkerbell,
    Hetzner,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Host {
    pub provider: Provider,
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    /// Something consumes it, which need not be a Machine that we know.
    pub in_use: bool,
    /// The only claimant that may take it: see [`Claim::owner`].
    pub reserved_for: Option<String>,
    /// Why nothing can be built on it, even when it is free.
    pub fault: Option<HostFault>,
    pub phase: HostPhase,
    /// How long its last provisioning and its last cleaning took.
    pub provision_time: Option<SignedDuration>,
    pub clean_time: Option<SignedDuration>,
    /// When its last cleaning ended.
    pub cleaned_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum HostFault {
    Deleting,
    Unhealthy,
    InError,
    Paused,
    Detached,
    InMaintenance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostPhase {
    #[default]
    Available,
    Provisioning,
    Provisioned,
    Cleaning,
    /// Being registered, inspected or prepared, or not managed at all.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Claim {
    pub provider: Provider,
    /// Where hosts are taken from; `None` for every namespace.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// The name under which hosts are kept for reuse, such as `md-workers`.
    pub owner: String,
    /// A host that such a Machine gives back is kept for its owner.
    pub reuses_hosts: bool,
}

impl Host {
    pub fn is_free(&self) -> bool {
        !self.in_use && self.fault.is_none() && self.phase == HostPhase::Available
    }
}

impl Claim {
    /// Whether the host is in the inventory that this claim draws on.
    pub fn sees(&self, host: &Host) -> bool {
        self.provider == host.provider && self.namespace.as_ref().is_none_or(|ns| *ns == host.namespace)
    }

    /// Whether this claim could take the host, once it is free and kept for `reserved_for`.
    pub fn fits(&self, host: &Host, reserved_for: Option<&str>) -> bool {
        self.sees(host)
            && host.fault.is_none()
            && reserved_for.is_none_or(|owner| owner == self.owner)
            && self.selector.matches(&host.labels)
    }
}

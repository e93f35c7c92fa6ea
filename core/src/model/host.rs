//! A physical host, and a template's claim on such hosts, in terms that fit every provider.

use std::cmp::Reverse;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Annotations, Labels, Selector};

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
    pub annotations: Annotations,
    /// Something consumes it, which need not be a Machine that we know.
    pub in_use: bool,
    /// Tells one consumer from the next.
    pub consumer: Option<String>,
    /// The only claimant that may take it: see [`Claim::owner`].
    pub reserved_for: Option<String>,
    /// Why nothing can be built on it, even when it is free.
    pub fault: Option<HostFault>,
    /// In its provider's words. It may be one that cleaning clears, and so no fault.
    pub error: Option<String>,
    /// Its provider's state is not the one in which it waits to be claimed: it is built, cleaned or inspected, or
    /// not managed at all.
    pub busy: bool,
    /// How long its last provisioning and its last cleaning took.
    pub provision_time: Option<SignedDuration>,
    pub clean_time: Option<SignedDuration>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostKey {
    pub provider: Provider,
    pub namespace: String,
    pub name: String,
}

/// The hosts that a claim draws on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inventory {
    pub provider: Provider,
    /// `None` for every namespace.
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum HostFault {
    Deleting,
    Unhealthy,
    InError,
    Paused,
    InMaintenance,
    /// Adopted with a system on it. It is powered off when it is given back, and never chosen again.
    ExternallyProvisioned,
    Detached,
    NoDiskHints,
    NoDhcpAddress,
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
    /// Weights by which Tinkerbell ranks hosts. The last term that a host meets counts.
    pub preferred: Vec<(i32, Selector)>,
}

/// A provider takes the host with the lowest, and picks at random among equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence<'a>(Reverse<i32>, &'a str, &'a str);

impl HostFault {
    /// Whether the provider claims such a host all the same, and then waits for it for ever.
    pub fn is_overlooked(self) -> bool {
        matches!(self, Self::Detached | Self::NoDiskHints | Self::NoDhcpAddress)
    }
}

impl Inventory {
    pub fn has(&self, provider: Provider, namespace: &str) -> bool {
        self.provider == provider && self.namespace.as_ref().is_none_or(|ours| ours == namespace)
    }
}

impl Host {
    pub fn key(&self) -> HostKey {
        HostKey { provider: self.provider, namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether it matters to more than the Cluster that holds it: as a spare, a snag or a fault to name.
    pub fn is_idle(&self) -> bool {
        !self.in_use || self.fault.is_some()
    }

    pub fn is_free(&self) -> bool {
        !self.in_use && self.fault.is_none() && !self.busy
    }
}

impl Claim {
    pub fn inventory(&self) -> Inventory {
        Inventory { provider: self.provider, namespace: self.namespace.clone() }
    }

    /// The owner for which a host is kept when such a Machine gives it back.
    pub fn keeper(&self) -> Option<&str> {
        self.reuses_hosts.then_some(&self.owner)
    }

    /// Whether the host is in the inventory that this claim draws on.
    pub fn sees(&self, host: &Host) -> bool {
        self.provider == host.provider && self.namespace.as_ref().is_none_or(|ns| *ns == host.namespace)
    }

    /// Whether this claim could take the host, once it is free and kept for `reserved_for`.
    pub fn fits(&self, host: &Host, reserved_for: Option<&str>) -> bool {
        host.fault.is_none() && self.selects(host, reserved_for)
    }

    /// Whether a new Machine that came to this host would get no further, though others were free.
    pub fn is_snagged_by(&self, host: &Host) -> bool {
        let is_candidate = !host.in_use && host.fault.is_none_or(HostFault::is_overlooked);
        // Metal3 waits for a busy host that is kept for this claim.
        let snags = is_candidate && if host.busy { host.reserved_for.is_some() } else { host.fault.is_some() };
        snags && self.selects(host, host.reserved_for.as_deref())
    }

    pub fn precedence<'h>(&self, host: &'h Host, reserved_for: Option<&str>) -> Precedence<'h> {
        match self.provider {
            Provider::Metal3 => Precedence(Reverse(reserved_for.is_some().into()), "", ""),
            Provider::Hetzner => Precedence(Reverse((host.fault != Some(HostFault::NoDiskHints)).into()), "", ""),
            Provider::Tinkerbell => {
                let met = self.preferred.iter().rfind(|(_, term)| term.matches(&host.labels));
                Precedence(Reverse(met.map_or(0, |(weight, _)| *weight)), &host.namespace, &host.name)
            }
        }
    }

    fn selects(&self, host: &Host, reserved_for: Option<&str>) -> bool {
        self.sees(host) && reserved_for.is_none_or(|owner| owner == self.owner) && self.selector.matches(&host.labels)
    }
}

//! The one state that a Machine is in. The planner, the forecast, `status` and `wait` all go by it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::{Claim, Cluster, Machine, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum State {
    WaitingForHost,
    Provisioning,
    /// Provisioned, and never yet Available.
    Joining,
    Serving,
    /// By its Node's own conditions, or by its health check. It may only be rebooting.
    Down,
    /// We cannot tell: the link to its Cluster or its status is lost, or it is back and waits out `minReadySeconds`.
    Unseen,
    UpdatingInPlace,
    Draining,
    Cleaning,
    /// It has given its host back, and will be gone in a moment.
    Released,
}

impl Machine {
    /// `claim` is that of its set or control plane, where we know the provider.
    pub fn state(&self, cluster: &Cluster, claim: Option<&Claim>) -> State {
        let is_hostless = self.host.is_none() && claim.is_some();
        if !self.is_live() {
            return match self {
                _ if !self.drained => State::Draining,
                _ if is_hostless || (self.host.is_none() && !self.provisioned) => State::Released,
                _ => State::Cleaning,
            };
        }
        match self {
            _ if self.updating_in_place => State::UpdatingInPlace,
            _ if cluster.disconnected && self.provisioned => State::Unseen,
            _ if self.is_available() => State::Serving,
            _ if self.unavailable_since.is_none() && self.provisioned => State::Joining,
            _ if self.unavailable_since.is_none() && is_hostless => State::WaitingForHost,
            _ if self.unavailable_since.is_none() => State::Provisioning,
            _ if self.node.unhealthy_since().is_some() => State::Down,
            _ if self.has_failed_check() => State::Down,
            _ => State::Unseen,
        }
    }

    /// Since when it has been in its state, or on its way up or down, if its object tells.
    pub fn since(&self, state: State) -> Option<Timestamp> {
        match state {
            State::WaitingForHost | State::Provisioning | State::Joining => Some(self.created),
            State::Serving => self.available_since,
            State::Down | State::Unseen | State::UpdatingInPlace => self.unavailable_since,
            State::Draining | State::Cleaning | State::Released => self.deleting_since,
        }
    }

    /// In doubt, it has. A Node that is not Ready yet may already hold data.
    pub fn may_have_served(&self, state: State) -> bool {
        !state.is_coming() || self.node != Node::NotFound
    }
}

impl State {
    pub fn is_coming(self) -> bool {
        matches!(self, Self::WaitingForHost | Self::Provisioning | Self::Joining)
    }

    pub fn is_leaving(self) -> bool {
        matches!(self, Self::Draining | Self::Cleaning | Self::Released)
    }

    /// Whether it is being built, updated or deleted.
    pub fn is_in_flight(self) -> bool {
        self.is_coming() || self.is_leaving() || self == Self::UpdatingInPlace
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::WaitingForHost => "waiting for a host",
            Self::Provisioning => "provisioning",
            Self::Joining => "joining",
            Self::Serving => "serving",
            Self::Down => "down",
            Self::Unseen => "unseen",
            Self::UpdatingInPlace => "updating in place",
            Self::Draining => "drain",
            Self::Cleaning => "cleaning",
            Self::Released => "released",
        })
    }
}

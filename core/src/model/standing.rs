//! All that the later waves of a fleet need to know of a Cluster.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::ClusterKey;
use crate::text::plain;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Standing {
    pub cluster: ClusterKey,
    pub wave: Wave,
    pub phase: Phase,
    pub bake: SignedDuration,
    pub control_plane_version: Option<Version>,
    /// The lowest of all its versions.
    pub version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wave {
    pub fleet: FleetName,
    pub number: i32,
}

/// A fleet that has a namespace's name is another than that namespace's own, which no stranger can join.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FleetName {
    Named(String),
    Namespace(String),
}

/// Those that need a person come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Its `wave`, `fleet` or `bake` cannot be read.
    Unreadable,
    Halted,
    RolledBack,
    Rolling,
    Done {
        ended: Option<Timestamp>,
        /// Since when its Machine that has been down the longest has.
        down_since: Option<Timestamp>,
    },
}

impl Wave {
    /// Whether its fleet has no other wave.
    pub fn is_lone_among<'a>(&self, mut all: impl Iterator<Item = &'a Self>) -> bool {
        all.all(|other| other.fleet != self.fleet || other == self)
    }

    pub fn precedes(&self, later: &Self) -> bool {
        self.number < later.number && self.fleet == later.fleet
    }
}

impl Standing {
    /// When it will have served for its own `bake`, or a later Cluster's if that is longer. `Timestamp::MAX`
    /// while a Machine is down that did not last that long.
    pub fn baked_at(&self, bake: SignedDuration) -> Option<Timestamp> {
        let (Phase::Done { ended, down_since }, bake) = (self.phase, bake.max(self.bake)) else { return None };
        let end = ended.filter(|_| !bake.is_zero())?.checked_add(bake).unwrap_or(Timestamp::MAX);
        Some(if down_since.is_some_and(|since| since < end) { Timestamp::MAX } else { end })
    }
}

impl fmt::Display for FleetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "fleet {}", plain(name)),
            Self::Namespace(name) => write!(f, "namespace {}", plain(name)),
        }
    }
}

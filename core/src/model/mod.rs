//! A snapshot of the world, as plain data. Lists are sorted by name, so that plans are repeatable.

mod control_plane;
mod host;
mod machine;
mod pool;
mod selector;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use control_plane::{ControlPlane, Counters};
pub use host::{Claim, Host, HostFault, HostPhase, Provider};
pub use machine::{Machine, SetBy, Stage};
pub use pool::{Answer, Condition, DeletionOrder, MachineSet, Pool, Template};
pub use selector::{Labels, Requirement, Selector, Test};

/// The annotations under our prefixes, by full key.
pub type Annotations = BTreeMap<String, String>;

/// Clusters that are planned together, because they share hosts or `--max-rebuilds`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub clusters: Vec<Cluster>,
    pub hosts: Vec<Host>,
    pub max_rebuilds: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cluster {
    pub namespace: String,
    pub name: String,
    pub annotations: Annotations,
    /// Paused, as during `clusterctl move`, or being deleted.
    pub paused: bool,
    /// Cluster API cannot reach the workload cluster, so what Machines say of their Nodes is stale.
    pub disconnected: bool,
    pub connected_since: Option<Timestamp>,
    pub topology: Option<Topology>,
    /// The pools to which the topology hands its version, in order, and to how many at a time.
    pub upgrade_order: Vec<String>,
    pub upgrade_concurrency: u32,
    pub control_plane: Option<ControlPlane>,
    pub pools: Vec<Pool>,
    /// What a decision here needs and is forbidden, missing or undecodable, a sentence each.
    pub unreadable: Vec<String>,
    /// A pool, set or Machine is among the unreadable, so no count here can be trusted.
    pub miscounted: bool,
}

/// The versions that a ClusterClass is heading for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Topology {
    pub version: String,
    /// The current step of a chained upgrade.
    pub step: Option<String>,
}

impl Cluster {
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        let control_plane = self.control_plane.iter().flat_map(|plane| &plane.machines);
        control_plane.chain(self.pools.iter().flat_map(Pool::machines))
    }

    /// Whether Cluster API leaves the pool's sets alone.
    pub fn freezes(&self, pool: &Pool) -> bool {
        self.paused || pool.frozen
    }

    /// Whether the topology has yet to hand this pool its version. The topology waits for other
    /// pools first, so they must not wait for this one. A chained upgrade hands out its steps'
    /// versions, which the control plane has by then.
    pub fn awaits_version(&self, pool: &Pool) -> bool {
        let (Some(topology), Some(version)) = (&self.topology, &pool.version) else {
            return false;
        };
        let plane = self.control_plane.as_ref().and_then(|plane| plane.version.as_ref());
        pool.from_topology && *version != topology.version && Some(version) != plane
    }
}

/// The length of a list, as the type of every replica count.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

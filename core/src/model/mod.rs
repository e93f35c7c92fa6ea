//! A snapshot of the world, as plain data. Lists are sorted by name, so that plans are repeatable.

mod control_plane;
mod health_check;
mod host;
mod machine;
mod others;
mod pool;
mod problem;
mod selector;
mod standing;
mod state;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use control_plane::{ControlPlane, Counters};
pub use health_check::{HealthCheck, Trigger};
pub use host::{Claim, Host, HostFault, HostKey, Inventory, Precedence, Provider};
pub use machine::{Check, Machine, Node, SetBy};
pub use others::{Demand, Need, Others, Returning};
pub use pool::{Answer, Condition, DeletionOrder, MachineSet, OwnTimes, Pool, Template};
pub use problem::Problem;
pub use selector::{Labels, Requirement, Selector, Test};
pub use standing::{FleetName, Phase, Standing, Wave};
pub use state::State;

/// The annotations under our prefixes, by full key.
pub type Annotations = BTreeMap<String, String>;

/// A Machine that became Available later than this after its creation has been down and come back.
pub const LONGEST_BUILD: jiff::SignedDuration = jiff::SignedDuration::from_hours(3);

/// Clusters that are planned together, and the hosts that they hold or could take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub clusters: Vec<Cluster>,
    pub hosts: Vec<Host>,
    pub max_rebuilds: Option<u32>,
    /// The Clusters that are left out, and share hosts, `--max-rebuilds` or a fleet with these.
    pub others: Others,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterKey {
    pub namespace: String,
    pub name: String,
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
    pub health_checks: Vec<HealthCheck>,
    pub problems: Vec<Problem>,
}

/// The versions that a ClusterClass is heading for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Topology {
    pub version: String,
    /// The current step of a chained upgrade.
    pub step: Option<String>,
}

impl ClusterKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl std::fmt::Display for ClusterKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", crate::text::plain(&self.namespace), crate::text::plain(&self.name))
    }
}

impl Cluster {
    pub fn key(&self) -> ClusterKey {
        ClusterKey::new(&self.namespace, &self.name)
    }

    /// Those of its control plane and of its sets.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> + Clone {
        let sets = self.pools.iter().flat_map(|pool| &pool.sets);
        sets.flat_map(|set| &set.template.claim).chain(self.control_plane.iter().flat_map(|plane| &plane.claim))
    }

    pub fn machines_mut(&mut self) -> impl Iterator<Item = &mut Machine> {
        let sets = self.pools.iter_mut().flat_map(|pool| &mut pool.sets).map(|set| &mut set.machines);
        self.control_plane.iter_mut().map(|plane| &mut plane.machines).chain(sets).flatten()
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        let control_plane = self.control_plane.iter().flat_map(|plane| &plane.machines);
        control_plane.chain(self.pools.iter().flat_map(Pool::machines))
    }

    /// Whether a pool, or a paced control plane, has a rollout pending or under way.
    pub fn is_rolling(&self) -> bool {
        self.pools.iter().any(Pool::is_rolling) || self.paced_control_plane().is_some_and(ControlPlane::is_rolling)
    }

    /// The workers, and the control plane's Machines if it is paced.
    pub fn paced_machines(&self) -> impl Iterator<Item = &Machine> {
        let control_plane = self.paced_control_plane().into_iter().flat_map(|plane| &plane.machines);
        control_plane.chain(self.pools.iter().flat_map(Pool::machines))
    }

    /// Whether Cluster API leaves the pool's sets alone.
    pub fn freezes(&self, pool: &Pool) -> bool {
        self.paused || pool.frozen
    }

    /// Whether a pool, set or Machine cannot be read, so that no count here can be trusted.
    pub fn is_miscounted(&self) -> bool {
        self.problems.iter().any(|problem| matches!(problem, Problem::Uncounted(_)))
    }

    /// What a decision here needs, and is forbidden, missing or undecodable.
    pub fn unreadable(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| matches!(problem, Problem::Unreadable(_) | Problem::Uncounted(_)))
    }

    /// Why Cluster API's writes here do not pass through us.
    pub fn not_enforced(&self) -> Option<&Problem> {
        self.problems.iter().find(|problem| matches!(problem, Problem::NotEnforced(_)))
    }

    /// Each of the pool's Machines, with its set and its state.
    pub fn states<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = (&'a MachineSet, &'a Machine, State)> {
        pool.sets.iter().flat_map(move |set| {
            set.machines.iter().map(move |machine| (set, machine, machine.state(self, set.template.claim.as_ref())))
        })
    }

    pub fn serving(&self, pool: &Pool) -> u32 {
        count(self.states(pool).filter(|(.., state)| *state == State::Serving))
    }

    /// The workers that the pool is short of, for any cause.
    pub fn missing(&self, pool: &Pool) -> u32 {
        pool.replicas.saturating_sub(self.serving(pool))
    }

    /// Whether the topology will give this pool another version, now or at a later step of a chained upgrade.
    pub fn has_version_to_come(&self, pool: &Pool) -> bool {
        let (Some(topology), Some(version)) = (&self.topology, &pool.version) else { return false };
        pool.from_topology && version != pool.pinned_version.as_ref().unwrap_or(&topology.version)
    }

    /// Whether it lacks even the version of the present step, which the control plane has by then.
    /// The topology waits for other pools first, so they must not wait for this one.
    pub fn awaits_version(&self, pool: &Pool) -> bool {
        let plane = self.control_plane.as_ref().and_then(|plane| plane.version.as_ref());
        self.has_version_to_come(pool) && pool.version.as_ref() != plane
    }
}

/// The length of a list, as the type of every replica count.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

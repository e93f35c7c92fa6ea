//! A model of Cluster API and of hosts, behind the real admission rule.
//!
//! It has no timing of its own. A driver sets the time, lets one [`Actor`] act, and reads the
//! [`Change`]s that came of it. A write that changes nothing wakes nobody, which is all that can be
//! seen of Cluster API's apply cache.

mod api;
mod control_plane;
mod deployment;
mod edit;
mod machine;
mod scaling;
mod set;
mod shelf;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

pub use api::Conflict;
pub use edit::{Edit, Revision};
pub use machine::MachineId;

use self::control_plane::Roll;
use self::scaling::Status;
use self::shelf::Shelf;
use self::topology::Handout;
use crate::marks::Marks;
use crate::model::{Host, Labels, Machine, MachineSet, Pool, Site, State, Template};

/// The positions of a Cluster in the site, and of a pool in that Cluster.
pub type PoolId = (usize, usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    /// What the API server holds.
    pub site: Site,
    pub now: Timestamp,
    /// How far our clock, which the webhook goes by too, is ahead of that.
    pub clock_skew: SignedDuration,
    pub webhook: Webhook,
    /// What has happened since the driver last took these.
    pub changes: Vec<Change>,
    clusters: Vec<ClusterState>,
    /// The hosts that are not in use.
    vacant: BTreeSet<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Webhook {
    /// Cluster API alone.
    Absent,
    Up,
    Down,
}

/// What owns Machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Group {
    ControlPlane(usize),
    Pool(PoolId),
}

/// A controller at work on one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Actor {
    Machine(MachineId),
    Topology(usize),
    ControlPlane(usize),
    Set(PoolId, String),
    Deployment(PoolId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Edited(Group),
    /// A controller has caught up with an edit, or a control plane reports anew.
    Observed(Group),
    /// A set was written. It had `from` replicas, or 0 if it is new.
    Set {
        pool: PoolId,
        name: String,
        from: u32,
        to: u32,
        marks: Marks,
    },
    /// The counters in a set's status have caught up with its Machines.
    Counted(PoolId),
    /// With its state, or `None` if it is gone.
    Machine(MachineId, Option<State>),
    /// The Machine has left this set for the new one, to be updated in place.
    Moved(MachineId),
    HealthCheck(usize),
    HostFreed(usize),
}

/// What Cluster API knows of a Cluster, and a snapshot does not show.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ClusterState {
    roll: Roll,
    handout: Handout,
    pools: Vec<PoolState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct PoolState {
    /// A template that no set has been made the new one for yet.
    pending: Option<Revision>,
    /// A template that its topology holds back until it hands the pool a version.
    upcoming: Option<Template>,
    statuses: BTreeMap<String, Status>,
    created: u32,
    shelf: Shelf,
    /// What a new Machine gets from its template, which a snapshot shows only on the Machines that exist.
    labels: Labels,
    failure_domain: Option<String>,
}

impl World {
    pub fn new(mut site: Site, now: Timestamp, webhook: Webhook) -> Self {
        let by_name = |machines: &mut Vec<Machine>| machines.sort_by(|a, b| a.name.cmp(&b.name));
        let clusters = site.clusters.iter_mut().map(|cluster| {
            cluster.control_plane.iter_mut().for_each(|plane| by_name(&mut plane.machines));
            let pools = cluster.pools.iter_mut().map(|pool| {
                pool.sets.iter_mut().for_each(|set| by_name(&mut set.machines));
                let statuses = pool.sets.iter().map(|set| (set.name.clone(), Status::of(set))).collect();
                let Machine { labels, failure_domain, .. } = pool.machines().last().cloned().unwrap_or_default();
                PoolState {
                    pending: None,
                    upcoming: None,
                    statuses,
                    created: 0,
                    shelf: Shelf::default(),
                    labels,
                    failure_domain,
                }
            });
            let pools = pools.collect();
            let roll = cluster.control_plane.as_ref().map(Roll::under_way).unwrap_or_default();
            ClusterState { roll, handout: Handout::default(), pools }
        });
        let clusters = clusters.collect();
        let vacant = (0..site.hosts.len()).filter(|&host| !site.hosts[host].in_use).collect();
        Self { site, now, clock_skew: SignedDuration::ZERO, webhook, changes: Vec::new(), clusters, vacant }
    }

    /// One reconcile. `dice` decides which host a Machine claims.
    pub fn act(&mut self, actor: &Actor, dice: usize) {
        if self.site.clusters[actor.cluster()].paused {
            return;
        }
        match actor {
            Actor::Machine(id) => self.advance(id, dice),
            Actor::Topology(cluster) => self.hand_out_versions(*cluster),
            Actor::ControlPlane(cluster) => self.reconcile_control_plane(*cluster),
            Actor::Set(pool, name) => self.reconcile_set(*pool, name),
            Actor::Deployment(pool) => self.reconcile_deployment(*pool),
        };
    }

    /// Every actor but the Machines.
    pub fn controllers(&self) -> Vec<Actor> {
        let of_group = |group| match group {
            Group::ControlPlane(cluster) => vec![Actor::Topology(cluster), Actor::ControlPlane(cluster)],
            Group::Pool(pool) => self.sets_of(pool).chain([Actor::Deployment(pool)]).collect(),
        };
        self.groups().flat_map(of_group).collect()
    }

    /// Each Cluster's control plane, if it has one, and then its pools.
    pub fn groups(&self) -> impl Iterator<Item = Group> {
        self.site.clusters.iter().enumerate().flat_map(|(index, cluster)| {
            let plane = cluster.control_plane.as_ref().map(|_| Group::ControlPlane(index));
            plane.into_iter().chain((0..cluster.pools.len()).map(move |pool| Group::Pool((index, pool))))
        })
    }

    pub fn pool(&self, (cluster, pool): PoolId) -> &Pool {
        &self.site.clusters[cluster].pools[pool]
    }

    pub fn pool_mut(&mut self, (cluster, pool): PoolId) -> &mut Pool {
        &mut self.site.clusters[cluster].pools[pool]
    }

    pub fn rack(&mut self, host: Host) {
        self.vacant.insert(self.site.hosts.len());
        self.changes.push(Change::HostFreed(self.site.hosts.len()));
        self.site.hosts.push(host);
    }

    fn sets_of(&self, pool: PoolId) -> impl Iterator<Item = Actor> {
        self.pool(pool).sets.iter().map(move |set| Actor::Set(pool, set.name.clone()))
    }

    fn set(&self, pool: PoolId, name: &str) -> Option<&MachineSet> {
        self.pool(pool).sets.iter().find(|set| set.name == name)
    }

    fn set_mut(&mut self, pool: PoolId, name: &str) -> Option<&mut MachineSet> {
        self.pool_mut(pool).sets.iter_mut().find(|set| set.name == name)
    }

    fn state(&mut self, (cluster, pool): PoolId) -> &mut PoolState {
        &mut self.clusters[cluster].pools[pool]
    }
}

impl Change {
    /// `None` for a host, which is nobody's.
    pub fn cluster(&self) -> Option<usize> {
        match self {
            Self::Edited(group) | Self::Observed(group) => Some(group.cluster()),
            Self::Set { pool, .. } | Self::Counted(pool) => Some(pool.0),
            Self::Machine(id, _) | Self::Moved(id) => Some(id.group.cluster()),
            Self::HealthCheck(cluster) => Some(*cluster),
            Self::HostFreed(_) => None,
        }
    }

    /// Whether it calls for a new plan. No gate goes by a set's counters, or by these two states.
    pub fn concerns_planner(&self) -> bool {
        !matches!(self, Self::Counted(_) | Self::Machine(_, Some(State::Cleaning | State::Joining)))
    }
}

impl Group {
    pub fn cluster(self) -> usize {
        let (Self::ControlPlane(cluster) | Self::Pool((cluster, _))) = self;
        cluster
    }
}

impl Actor {
    pub fn cluster(&self) -> usize {
        match self {
            Self::Machine(id) => id.group.cluster(),
            Self::Topology(cluster)
            | Self::ControlPlane(cluster)
            | Self::Set((cluster, _), _)
            | Self::Deployment((cluster, _)) => *cluster,
        }
    }
}

fn bump(resource_version: &mut String) {
    *resource_version = resource_version.parse::<u64>().unwrap_or(0).wrapping_add(1).to_string();
}

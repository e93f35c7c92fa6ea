//! The real planner and admission rule, run forward against a model of Cluster API and of hosts.
//!
//! A forecast assumes that nothing fails from now on, that every `wait-for` is met, and that
//! approvals are given at once. Holds stay, Nodes that are down stay down, and stalls go on.

pub mod agenda;
mod index;
mod obstacle;
mod outcome;
mod recorder;
pub mod remedy;
mod run;
mod stalls;
pub mod world;

use jiff::{SignedDuration, Timestamp};

pub use outcome::{Approval, Forecast, Lane, MachineSpan, Obstacle, Scaling, Span};
pub use run::delay;
pub use world::{Edit, Group, PoolId, Revision};

use crate::model::Site;

/// A forecast builds every Machine, so callers ask for none of a larger site.
pub const MOST_MACHINES: u64 = 20_000;

/// How long each stage of a rebuild takes. The controllers' own delays come on top.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    pub drain: SignedDuration,
    pub clean: SignedDuration,
    pub provision: SignedDuration,
    /// From provisioned to Available.
    pub join: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    Paced,
    ClusterApiAlone,
}

impl Times {
    /// A pool's own, where it has any.
    fn of(self, site: &Site, group: Group) -> Self {
        let Group::Pool((cluster, pool)) = group else { return self };
        let own = site.clusters[cluster].pools[pool].times;
        Self {
            drain: own.drain.unwrap_or(self.drain),
            clean: own.clean.unwrap_or(self.clean),
            provision: own.provision.unwrap_or(self.provision),
            join: own.join.unwrap_or(self.join),
        }
    }

    pub fn rebuild(&self) -> SignedDuration {
        self.drain + self.clean + self.provision + self.join
    }
}

/// What becomes of the site if the edits are made at `start`. The same input gives the same answer.
pub fn forecast(site: &Site, edits: &[Edit], times: Times, pacing: Pacing, start: Timestamp) -> Forecast {
    run::Run::new(site.clone(), edits, times, pacing, start).finish()
}

/// A [`forecast`] in which each topology also hands out its version, in the order that its Cluster gives.
pub fn forecast_with_topologies(
    site: &Site,
    edits: &[Edit],
    times: Times,
    pacing: Pacing,
    start: Timestamp,
) -> Forecast {
    let (mut site, mut edits) = (site.clone(), edits.to_vec());
    for (index, cluster) in site.clusters.iter_mut().enumerate() {
        let Some(topology) = &cluster.topology else { continue };
        let (concurrency, order) = (cluster.upgrade_concurrency, cluster.upgrade_order.clone());
        // A pool whose upgrade is deferred is not in the order, and keeps its version.
        cluster.pools.iter_mut().for_each(|pool| pool.from_topology &= order.contains(&pool.name));
        edits.push(Edit::Topology { cluster: index, version: topology.version.clone(), concurrency, order });
    }
    run::Run::new(site, &edits, times, pacing, start).finish()
}

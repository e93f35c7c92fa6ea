//! A pool as one plan sees it: its settings, and what we may do to it.

use jiff::Timestamp;

use super::clock::Clock;
use crate::model::{Cluster, Pool};
use crate::settings::Settings;

pub struct Member<'a> {
    /// The positions of its Cluster in the site, and of the pool in its Cluster.
    pub id: (usize, usize),
    pub cluster: &'a Cluster,
    pub pool: &'a Pool,
    pub settings: Settings,
    pub role: Role,
    pub rolling: bool,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Paced,
    /// Our marks are removed from it.
    Unpaced,
    /// Its sets may not show what Cluster API will do next, so its permits are revoked.
    Suspended,
    /// Another manager's. It is only counted.
    Ignored,
}

impl<'a> Member<'a> {
    pub fn all_of(index: usize, cluster: &'a Cluster, defaults: &Settings, clock: &Clock) -> Vec<Self> {
        let member = |(position, pool): (usize, &'a Pool)| Self {
            id: (index, position),
            cluster,
            pool,
            settings: defaults.for_pool(pool),
            role: if pool.out_of_scope {
                Role::Ignored
            } else if cluster.freezes(pool) || pool.behind {
                Role::Suspended
            } else if pool.is_enabled() {
                Role::Paced
            } else {
                Role::Unpaced
            },
            rolling: pool.is_rolling(),
            now: clock.now,
        };
        cluster.pools.iter().enumerate().map(member).collect()
    }

    /// Whether this pool has a rollout that `later` must wait for.
    pub fn precedes(&self, later: &Member) -> bool {
        self.settings.order < later.settings.order
            && self.settings.group == later.settings.group
            && self.pool.is_enabled()
            && (self.rolling || self.pool.behind)
            && !self.cluster.awaits_version(self.pool)
    }
}

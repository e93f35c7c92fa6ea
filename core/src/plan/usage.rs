//! What all pools use together, permits included: budgets, rebuilds and hosts.

use super::facts::{ClaimId, Claimants, Claims};
use super::intent::Intent;
use super::spares::Spares;
use crate::model::{Cluster, Need, Site, State, count};

pub struct Usage {
    /// In the order of the site's Clusters.
    pub clusters: Vec<ClusterUsage>,
    pub rebuilds: u32,
    pub spares: Spares,
    /// The claims of the control planes that are owed a host.
    pub control_planes_owed: Vec<ClaimId>,
}

#[derive(Clone, Copy, Default)]
pub struct ClusterUsage {
    /// These two are the budget's, which leaves out a pool that awaits its version.
    pub workers: u32,
    pub missing: u32,
    /// Workers' rebuilds under way.
    pub rebuilds: u32,
    /// Machines that are going, or being updated, in pools with `wait-for`.
    pub watched_removals: u32,
    pub control_plane_rebuilds: u32,
    /// What a paced control plane adds to `missing`.
    pub control_plane_missing: u32,
    pub control_plane_need: Need,
}

impl Usage {
    /// That of the control planes and of the Clusters that the site leaves out, with no pool yet.
    pub fn of<'a>(site: &'a Site, claims: &Claims<'a>) -> Self {
        let owed = site.others.demands.iter().filter_map(|demand| demand.control_plane.as_ref());
        let mut usage = Self {
            clusters: vec![ClusterUsage::default(); site.clusters.len()],
            rebuilds: site.others.rebuilds,
            spares: Spares::of(site, claims),
            control_planes_owed: owed.map(|claim| claims.id(claim)).collect(),
        };
        for (index, cluster) in site.clusters.iter().enumerate() {
            usage.add_control_plane(index, cluster, claims);
        }
        usage
    }

    pub fn add(&mut self, cluster: usize, pool: &Intent, freed: impl IntoIterator<Item = Claimants>) {
        self.change(cluster, pool, u32::saturating_add);
        self.spares.owe(pool.needs());
        self.spares.expect_back(freed);
    }

    pub fn remove(&mut self, cluster: usize, pool: &Intent) {
        self.change(cluster, pool, u32::saturating_sub);
        self.spares.settle(pool.needs());
    }

    /// Counts a new permit of a paced control plane.
    pub fn permit_control_plane(&mut self, cluster: usize, loses_machine: bool) {
        let used = &mut self.clusters[cluster];
        if used.control_plane_rebuilds == 0 {
            (used.control_plane_rebuilds, self.rebuilds) = (1, self.rebuilds.saturating_add(1));
        }
        if used.control_plane_missing == 0 && loses_machine {
            (used.control_plane_missing, used.missing) = (1, used.missing.saturating_add(1));
        }
    }

    /// The pool's new Machines that wait for a host until something more is removed.
    pub fn starved(&self, pool: &Intent) -> u32 {
        match pool.new_set().map(|new| (new.staying.hostless, new.facts.claim)) {
            Some((hostless @ 1.., Some(claim))) if self.spares.is_starved(claim) => hostless,
            _ => 0,
        }
    }

    fn change(&mut self, cluster: usize, pool: &Intent, change: fn(u32, u32) -> u32) {
        let (used, facts) = (&mut self.clusters[cluster], pool.facts);
        if !facts.cluster.awaits_version(facts.pool) {
            used.workers = change(used.workers, pool.workers());
            used.missing = change(used.missing, pool.missing());
        }
        if facts.settings.wait_for.is_some() {
            used.watched_removals = change(used.watched_removals, pool.going() + pool.sum(|set| set.staying.updating));
        }
        used.rebuilds = change(used.rebuilds, pool.rebuilds());
        self.rebuilds = change(self.rebuilds, pool.rebuilds());
    }

    fn add_control_plane<'a>(&mut self, index: usize, cluster: &'a Cluster, claims: &Claims<'a>) -> Option<()> {
        let plane = cluster.control_plane.as_ref()?;
        let machines = plane.machines.iter();
        let states = machines.clone().map(|machine| machine.state(cluster, plane.claim.as_ref()));
        let mut rebuilds = count(states.clone().filter(|state| state.is_in_flight()));
        if cluster.paced_control_plane().is_some() {
            let (serving, replicas) = (count(states.filter(|state| *state == State::Serving)), plane.replicas?);
            // A permit counts as spent until it is gone, and a hole is a rebuild half done.
            rebuilds = rebuilds.max((plane.unused_permits().next().is_some() || count(plane.live()) < replicas).into());
            let about_to_go = plane.unused_permits().any(|permit| permit.removes) && serving == count(plane.live());
            let missing = (replicas + u32::from(about_to_go)).saturating_sub(serving);
            (self.clusters[index].control_plane_missing, self.clusters[index].missing) = (missing, missing);
        }
        self.clusters[index].control_plane_rebuilds = rebuilds;
        self.rebuilds = self.rebuilds.saturating_add(rebuilds);

        let claim = plane.claim.as_ref()?;
        let deleting = machines.clone().filter(|machine| !machine.is_live());
        let freed: Vec<_> = deleting.filter_map(|machine| claims.freed_by(machine, Some(claim))).collect();
        let id = claims.id(claim);
        let returning = count(freed.iter().filter(|freed| freed.contains(id)));
        let live = match &plane.machines[..] {
            [] => plane.counters.total.unwrap_or(u32::MAX),
            machines => count(machines.iter().filter(|machine| machine.is_live())),
        };
        let holes = plane.replicas.unwrap_or(0).saturating_sub(live);
        let hostless = count(machines.filter(|machine| machine.lacks_host()));
        let need = Need {
            now: hostless.saturating_add(holes.saturating_sub(returning)),
            in_all: hostless.saturating_add(holes),
        };
        self.clusters[index].control_plane_need = need;
        self.spares.owe([(id, need)]);
        self.spares.expect_back(freed);
        if need.in_all > 0 {
            self.control_planes_owed.push(id);
        }
        Some(())
    }
}

//! A Cluster as one plan sees it, and how it stands to the later waves of its fleet.

use super::{Claims, ControlPlaneFacts, PoolFacts, Role, lineage};
use crate::lineage::Lineage;
use crate::model::{Cluster, ClusterKey, Host, Phase, Pool, Problem, Standing, State, Wave};
use crate::names::{BAKE, FLEET, WAVE};
use crate::plan::clock::Clock;
use crate::settings::Settings;
use crate::version::Version;

pub struct ClusterFacts<'a> {
    pub cluster: &'a Cluster,
    pub key: ClusterKey,
    pub clock: &'a Clock,
    pub settings: Settings,
    pub pools: Vec<PoolFacts<'a>>,
    /// If it is paced, or still bears our marks.
    pub control_plane: Option<ControlPlaneFacts<'a>>,
    /// If it has a wave.
    pub standing: Option<Standing>,
}

impl<'a> ClusterFacts<'a> {
    pub fn of(cluster: &'a Cluster, claims: &Claims<'a>, hosts: &'a [Host], clock: &'a Clock) -> Self {
        let settings = Settings::of_cluster(cluster);
        let pools =
            cluster.pools.iter().map(|pool| PoolFacts::of(cluster, pool, &settings, claims, hosts, clock)).collect();
        let control_plane = ControlPlaneFacts::of(cluster, &settings, hosts, clock);
        let facts = Self { cluster, key: cluster.key(), clock, settings, pools, control_plane, standing: None };
        Self { standing: facts.standing(), ..facts }
    }

    pub fn workers_down(&self) -> Vec<String> {
        let workers = self.pools.iter().flat_map(PoolFacts::live);
        workers.filter(|worker| worker.state == State::Down).map(|worker| worker.machine.name.clone()).collect()
    }

    fn standing(&self) -> Option<Standing> {
        let (cluster, settings) = (self.cluster, &self.settings);
        let is_misread = |key| settings.mistakes.iter().any(|mistake| mistake.key.is(key));
        // A wave that cannot be read may be the first.
        let number = if is_misread(WAVE) { i32::MIN } else { settings.wave? };
        let plane = cluster.control_plane.as_ref();
        let running = plane.into_iter().flat_map(|plane| &plane.running_versions);
        let control_plane_version = running.filter_map(|version| Version::parse(version)).min();
        let pools = cluster.pools.iter().filter(|pool| pool.replicas > 0 && pool.pinned_version.is_none());
        let of_pools = pools.filter_map(|pool| Version::parse(pool.new_set()?.template.version.as_ref()?));
        plane.is_none_or(|plane| !plane.deleting).then(|| Standing {
            cluster: self.key.clone(),
            wave: Wave { fleet: settings.fleet_in(&cluster.namespace), number },
            phase: if [WAVE, FLEET, BAKE].into_iter().any(is_misread) { Phase::Unreadable } else { self.phase() },
            bake: settings.bake,
            version: of_pools.chain(control_plane_version.clone()).min(),
            control_plane_version,
        })
    }

    fn phase(&self) -> Phase {
        let cluster = self.cluster;
        let paced_plane = self.control_plane.as_ref().filter(|facts| facts.role != Role::Unpaced);
        let lineages = || {
            let of_pools = self.pools.iter().filter_map(|pool| pool.lineage.as_ref());
            of_pools.chain(paced_plane.map(|facts| &facts.notes.lineage))
        };
        if self.pools.iter().any(|pool| pool.is_halted) {
            return Phase::Halted;
        }
        if lineages().any(|lineage| lineage.is_rollback) {
            return Phase::RolledBack;
        }
        let pool_rolls = |facts: &PoolFacts| {
            let has_version_to_come =
                cluster.has_version_to_come(facts.pool) && cluster.upgrade_order.contains(&facts.pool.name);
            facts.pool.behind || has_version_to_come || (facts.rolling && !facts.has_only_kept_left)
        };
        let plane_rolls = cluster.control_plane.as_ref().is_some_and(|plane| {
            let awaits_version =
                cluster.topology.as_ref().is_some_and(|t| plane.version.as_ref().is_some_and(|v| *v != t.version));
            plane.behind || plane.is_rolling() || !plane.is_whole() || awaits_version
        });
        let is_unseen = cluster.unreadable().next().is_some() || cluster.problems.contains(&Problem::Loading);
        if is_unseen || plane_rolls || self.pools.iter().any(pool_rolls) || lineages().any(|l| l.ended.is_none()) {
            return Phase::Rolling;
        }
        let unnoted =
            self.pools.iter().filter(|pool| pool.lineage.is_none()).flat_map(|facts| Pool::machines(facts.pool));
        let plane = cluster.control_plane.iter().filter(|_| paced_plane.is_none()).flat_map(|plane| &plane.machines);
        let ends =
            lineages().filter_map(|Lineage { ended, .. }| *ended).chain(lineage::last_built(unnoted.chain(plane)));
        // A Machine that its health check has taken counts until its replacement serves.
        let away = cluster.machines().filter(|machine| !machine.is_available());
        let down = away.map(|machine| machine.unavailable_since.or(machine.deleting_since).unwrap_or(machine.created));
        Phase::Done { ended: ends.max(), down_since: down.min() }
    }
}

//! A pool as one plan sees it: its settings, its sets, and what we may do to it.

use super::{ClaimId, Claims, MachineFacts, domain, failures, lineage, preflight};
use crate::failures::Failures;
use crate::lineage::Lineage;
use crate::model::{Cluster, Host, Machine, MachineSet, Pool, Problem, State, count};
use crate::plan::clock::Clock;
use crate::settings::Settings;

#[expect(clippy::struct_excessive_bools, reason = "independent facts about one object")]
pub struct PoolFacts<'a> {
    pub cluster: &'a Cluster,
    pub pool: &'a Pool,
    /// Its Cluster's.
    pub clock: &'a Clock,
    pub settings: Settings,
    pub role: Role,
    pub rolling: bool,
    /// Every old Machine that is left is kept, and all others are replaced. That counts as finished.
    pub has_only_kept_left: bool,
    pub failures: Failures,
    /// Those have reached `max-failures`.
    pub is_halted: bool,
    /// Cluster API would create a Machine of the new set now.
    pub can_build: bool,
    /// It would not, because of the control plane's state or version.
    pub awaits_control_plane: bool,
    /// Kept only in a Cluster that has a wave, and only while the pool is paced.
    pub lineage: Option<Lineage>,
    /// As the pool's: the last is the new set.
    pub sets: Vec<SetFacts<'a>>,
}

pub struct SetFacts<'a> {
    pub set: &'a MachineSet,
    /// Its replicas, with the Machines that were moved to it in place and are about to get one.
    pub replicas: u32,
    /// In the order in which its controller gives them up.
    pub live: Vec<MachineFacts<'a>>,
    /// Its Machines that have yet to claim a host.
    pub hostless: u32,
    /// Its Machines that have given their hosts back, and will be gone in a moment.
    pub released: u32,
    /// An old set cannot fill a replica once its templates are gone, or its version is too old.
    pub can_fill: bool,
    pub claim: Option<ClaimId>,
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

impl<'a> PoolFacts<'a> {
    pub fn of(
        cluster: &'a Cluster,
        pool: &'a Pool,
        defaults: &Settings,
        claims: &Claims<'a>,
        hosts: &'a [Host],
        clock: &'a Clock,
    ) -> Self {
        let settings = settings_of(cluster, pool, defaults, hosts);
        let passes_preflight = |set: &MachineSet| preflight::failures(cluster, pool, &set.template).is_empty();
        let sets = pool.sets.iter().enumerate().map(|(index, set)| {
            let (is_new, claim) = (index + 1 == pool.sets.len(), set.template.claim.as_ref());
            let facts = |machine: &'a Machine| {
                MachineFacts::of(cluster, pool, &settings, set, machine, machine.host(hosts), clock)
            };
            let live: Vec<_> = set.deletion_order().into_iter().map(facts).collect();
            let updating = count(live.iter().filter(|live| is_new && live.state == State::UpdatingInPlace));
            let is_released = |machine: &&Machine| machine.state(cluster, claim) == State::Released;
            SetFacts {
                set,
                replicas: count(&live).clamp(set.replicas, set.replicas.saturating_add(updating)),
                hostless: count(live.iter().filter(|live| live.machine.lacks_host())),
                released: count(set.machines.iter().filter(is_released)),
                can_fill: is_new || (!pool.on_delete && passes_preflight(set)),
                claim: claim.map(|claim| claims.id(claim)),
                live,
            }
        });
        let sets: Vec<_> = sets.collect();
        let can_build = !cluster.freezes(pool)
            && pool.new_set().is_some_and(|new| !new.paused && (settings.skip.preflight || passes_preflight(new)));
        let (role, rolling, has_only_kept_left) =
            (Role::of(cluster, pool), pool.is_rolling(), has_only_kept_left(pool, &sets));
        let counted = sets.last().filter(|_| rolling && pool.is_enabled());
        let failures = counted.map(|new| failures::of(pool, new, &settings, hosts, clock)).unwrap_or_default();
        let is_halted = settings.max_failures.of(pool.replicas).is_some_and(|limit| count(&failures.failed) >= limit);
        let fails_check =
            |new: &MachineSet| preflight::failures(cluster, pool, &new.template).len() > new.template.missing.len();
        let awaits_control_plane = !can_build && pool.new_set().is_some_and(fails_check);
        let lineage = match role {
            _ if settings.wave.is_none() || !pool.is_enabled() => None,
            Role::Paced => lineage::of(pool, &settings, !rolling || has_only_kept_left, clock.now),
            _ => lineage::stored(pool).cloned(),
        };
        Self {
            cluster,
            pool,
            clock,
            settings,
            role,
            rolling,
            has_only_kept_left,
            failures,
            is_halted,
            can_build,
            awaits_control_plane,
            lineage,
            sets,
        }
    }

    /// The live Machines of its old sets.
    pub fn old(&self) -> impl Iterator<Item = &MachineFacts<'a>> {
        self.sets[..self.pool.old_sets().len()].iter().flat_map(|set| &set.live)
    }

    pub fn domain_of(&self, machine: &'a Machine, hosts: &'a [Host]) -> Option<&'a str> {
        domain::of(self.settings.domain.as_ref()?, machine, machine.host(hosts))
    }

    pub fn live(&self) -> impl Iterator<Item = &MachineFacts<'a>> {
        self.sets.iter().flat_map(|set| &set.live)
    }

    pub fn is_new(&self, set: usize) -> bool {
        set + 1 == self.sets.len()
    }

    /// Whether this pool has a rollout that `later` must wait for.
    pub fn precedes(&self, later: &Self) -> bool {
        self.settings.order < later.settings.order
            && self.settings.group == later.settings.group
            && self.pool.is_enabled()
            && ((self.rolling && !self.has_only_kept_left) || self.pool.behind)
            && !self.cluster.awaits_version(self.pool)
    }

    /// Whether Cluster API would go on with its rollout by itself.
    pub fn rolls_unaided(&self) -> bool {
        let is_paused = self.pool.paused || self.pool.sets.iter().any(|set| set.paused);
        self.rolling && !is_paused && !self.pool.on_delete
    }

    /// Whether it does so by deleting and creating Machines, so that we know what it will ask for next.
    pub fn rolls_by_replacement(&self) -> bool {
        self.rolls_unaided() && !self.pool.updates_in_place()
    }
}

/// With the mistakes on its servers too.
pub fn settings_of(cluster: &Cluster, pool: &Pool, defaults: &Settings, hosts: &[Host]) -> Settings {
    let mut settings = defaults.for_pool(pool);
    let annotated =
        pool.machines().filter_map(|machine| machine.host(hosts)).filter(|host| !host.annotations.is_empty());
    settings.mistakes.extend(annotated.flat_map(|host| Settings::of_host(host).mistakes));
    settings.mistakes.extend(settings.domain.as_ref().and_then(|key| domain::mistake(key, cluster, pool, hosts)));
    settings
}

fn has_only_kept_left(pool: &Pool, sets: &[SetFacts]) -> bool {
    let Some((new, old)) = sets.split_last() else { return false };
    let kept = |set: &SetFacts| count(set.live.iter().filter(|machine| machine.is_kept()));
    let up = count(new.live.iter().filter(|machine| !machine.building));
    pool.has_old()
        && old.iter().all(|set| kept(set) == set.machines() && kept(set) == set.replicas)
        && old.iter().map(kept).sum::<u32>().saturating_add(up) >= pool.replicas
}

impl SetFacts<'_> {
    pub fn has(&self, machine: &Machine) -> bool {
        self.set.machines.as_ptr_range().contains(&std::ptr::from_ref(machine))
    }

    /// Deleting ones included.
    pub fn machines(&self) -> u32 {
        count(&self.set.machines)
    }

    /// How many of `live` the set is already too small for. Its controller has chosen them.
    pub fn surplus(&self) -> usize {
        self.live.len().saturating_sub(self.replicas as usize)
    }
}

impl Role {
    pub fn of(cluster: &Cluster, pool: &Pool) -> Self {
        if pool.out_of_scope {
            Self::Ignored
        } else if cluster.freezes(pool) || pool.behind || cluster.problems.contains(&Problem::Loading) {
            Self::Suspended
        } else if pool.is_enabled() {
            Self::Paced
        } else {
            Self::Unpaced
        }
    }
}

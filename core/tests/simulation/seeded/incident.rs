//! What people and hardware do in mid-rollout, and how an operator then mends it.

use fastrand::Rng;
use pacer_core::admission::Writer;
use pacer_core::forecast::world::{Change, MachineId, Phase, World};
use pacer_core::forecast::{Edit, Group, PoolId, Revision};
use pacer_core::model::{Host, HostFault, SetBy};

use super::scenario::{pick, surges};
use crate::sites::{control_plane_roll, image, pools, set};

pub const HOLD: &str = "hold.capi-pacer.io/storage";
/// Newer than any control plane, so preflight fails.
const TOO_NEW: &str = "v1.36.0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    NewImage,
    Rollback,
    WrongVersion,
    ControlPlaneEdit,
    Grow,
    Shrink,
    AutoscalerShrink,
    DeleteByHand,
    PowerOff,
    Condemn,
    HostFails,
    HostRacked,
    ToggleHold,
    TogglePause,
    ToggleClusterPause,
    ToggleEnabled,
    ToggleQuery,
    Approve,
    /// Cluster API applies an old set's count from a cache that misses the last decrease.
    StaleApply,
}

impl Incident {
    pub const ALL: [Self; 19] = [
        Self::NewImage,
        Self::Rollback,
        Self::WrongVersion,
        Self::ControlPlaneEdit,
        Self::Grow,
        Self::Shrink,
        Self::AutoscalerShrink,
        Self::DeleteByHand,
        Self::PowerOff,
        Self::Condemn,
        Self::HostFails,
        Self::HostRacked,
        Self::ToggleHold,
        Self::TogglePause,
        Self::ToggleClusterPause,
        Self::ToggleEnabled,
        Self::ToggleQuery,
        Self::Approve,
        Self::StaleApply,
    ];

    /// Whether it can leave a Machine without a host, whatever the planner does.
    pub fn upsets_hosts(self) -> bool {
        use Incident::*;
        matches!(self, Grow | DeleteByHand | PowerOff | Condemn | HostFails | ToggleEnabled | ToggleClusterPause)
    }

    /// Whether Machines may come or go because of it, with no permit.
    pub fn moves_machines(self) -> bool {
        self.upsets_hosts() || self.lowers_limit()
    }

    /// Whether it can lower the most Machines that a pool may have.
    pub fn lowers_limit(self) -> bool {
        matches!(self, Self::Shrink | Self::AutoscalerShrink | Self::ToggleEnabled)
    }

    /// Does it to some pool, or to its Cluster or one of its Machines. Returns what it struck.
    pub fn strike(self, world: &mut World, dice: &mut Rng) -> Option<String> {
        let id = pick(dice, &pools(&world.site));
        let (now, cluster, pool) = (world.now, &world.site.clusters[id.0], world.pool(id));
        let mut struck = pool.name.clone();
        let serving = world.machines(Group::Pool(id)).into_iter().filter(|m| world.phase(m) == Phase::Serving);
        let machine = dice.choice(serving.collect::<Vec<_>>());
        match self {
            Self::NewImage => world.edit(image(&world.site, id, pool.version.as_ref()?)),
            Self::Rollback if !pool.from_topology => {
                world.edit(Edit::Pool { pool: id, to: Revision::Existing(pool.old_sets().last()?.name.clone()) });
            }
            Self::WrongVersion if !pool.from_topology => world.edit(image(&world.site, id, TOO_NEW)),
            Self::Rollback | Self::WrongVersion => return None,
            Self::ControlPlaneEdit => {
                let version = cluster.control_plane.as_ref()?.version.as_ref()?;
                world.edit(control_plane_roll(id.0, version, surges(&world.site, id.0, dice)));
            }
            Self::Grow => resize(world, id, dice.i32(1..=2)),
            Self::Shrink => resize(world, id, -dice.i32(1..=2)),
            Self::AutoscalerShrink | Self::DeleteByHand | Self::PowerOff | Self::Condemn => {
                let machine = machine?;
                match self {
                    Self::AutoscalerShrink => {
                        world.change_machine(&machine, |m| m.delete_mark = Some(SetBy::Another));
                        resize(world, id, -1);
                    }
                    Self::DeleteByHand => world.delete(&machine),
                    _ => world.change_machine(&machine, |m| {
                        (m.available_since, m.unhealthy_since) = (None, Some(now));
                        (m.condemned, m.ranks_unhealthy) = (self == Self::Condemn, self == Self::Condemn);
                    }),
                }
                struck = machine.name;
            }
            Self::HostFails => {
                let host = dice.choice(&mut world.site.hosts)?;
                host.fault = Some(pick(dice, &[HostFault::InError, HostFault::Unhealthy]));
                struck = format!("{} ({:?})", host.name, host.fault?);
            }
            Self::HostRacked => struck = rack_like(world, dice.usize(..world.site.hosts.len())),
            Self::ToggleHold => {
                let annotations = &mut world.pool_mut(id).annotations;
                if annotations.remove(HOLD).is_none() {
                    annotations.insert(HOLD.into(), "disk swap".into());
                }
            }
            Self::TogglePause => {
                world.pool_mut(id).paused ^= true;
                world.respecify(id);
            }
            Self::ToggleClusterPause => world.site.clusters[id.0].paused ^= true,
            Self::ToggleEnabled => {
                let enabled = !pool.is_enabled();
                set(&mut world.pool_mut(id).annotations, "enabled", enabled);
                world.changes.push(Change::Observed(Group::Pool(id)));
            }
            Self::ToggleQuery => {
                let unmet = &mut world.pool_mut(id).answer.as_mut()?.unmet;
                *unmet = unmet.is_none().then(|| "it returned 0".into());
            }
            Self::Approve => approve(world, id),
            Self::StaleApply => {
                let old = pool.old_sets().last().filter(|old| old.marks.rollout.is_some() && old.enabled)?.clone();
                world.scale(id, &old.name, old.replicas + 1, Writer::RolloutPlanner)?;
            }
        }
        Some(struck)
    }
}

/// Lifts every hold that a person chose, and mends every host.
pub fn lift_holds(world: &mut World) {
    for id in pools(&world.site) {
        let cluster = &mut world.site.clusters[id.0];
        cluster.paused = false;
        let version = cluster.control_plane.as_ref().unwrap().version.clone().unwrap();
        let pool = world.pool_mut(id);
        pool.annotations.retain(|key, _| key != HOLD && !key.ends_with("/canary"));
        pool.answer.iter_mut().for_each(|answer| answer.unmet = None);
        pool.paused = false;
        if !pool.from_topology && pool.version.as_ref() != Some(&version) {
            world.edit(image(&world.site, id, &version));
        }
        world.respecify(id);
    }
    world.site.hosts.iter_mut().for_each(|host| host.fault = None);
}

/// Racks more hosts than anyone needs, and deletes the Machines that Cluster API waits for.
pub fn remove_obstacles(world: &mut World) {
    let roles = world.site.hosts.iter().enumerate().map(|(index, host)| (host.labels.clone(), index));
    for host in roles.collect::<std::collections::BTreeMap<_, _>>().into_values().flat_map(|host| [host; 6]) {
        rack_like(world, host);
    }
    for id in pools(&world.site) {
        let pool = world.pool(id);
        let is_left = |m: &MachineId| pool.on_delete && m.set != pool.new_set().unwrap().name;
        let mut machines = world.machines(Group::Pool(id));
        machines.retain(|machine| world.phase(machine) == Phase::Down || is_left(machine));
        for machine in machines {
            world.delete(&machine);
        }
    }
}

fn approve(world: &mut World, id: PoolId) {
    let revision = world.pool(id).new_set().unwrap().revision;
    set(&mut world.pool_mut(id).annotations, "approved", revision);
}

fn resize(world: &mut World, id: PoolId, by: i32) {
    let replicas = &mut world.pool_mut(id).replicas;
    *replicas = replicas.saturating_add_signed(by);
    world.respecify(id);
}

fn rack_like(world: &mut World, model: usize) -> String {
    let (name, model) = (format!("h{}", world.site.hosts.len()), &world.site.hosts[model]);
    let (namespace, labels) = (model.namespace.clone(), model.labels.clone());
    world.rack(Host { name: name.clone(), namespace, labels, ..Host::default() });
    name
}

//! What people and hardware do in mid-rollout, and how an operator then mends it.

use fastrand::Rng;
use jiff::SignedDuration;
use pacer_core::admission::Writer;
use pacer_core::forecast::world::{Change, MachineId, World};
use pacer_core::forecast::{Edit, Group, PoolId, Revision};
use pacer_core::model::{Annotations, Check, Host, HostFault, SetBy, State};
use pacer_core::names::{KEEP, WAVE};

use super::facts::Facts;
use super::fleet;
use super::oracle::Oracle;
use super::scenario::{pick, surges};
use super::servers::{NEVER_BOOTS, Servers};
use crate::sites::{control_plane_roll, image, pools, set};

pub const HOLD: &str = "hold.capi-pacer.io/storage";
/// Newer than any control plane, so preflight fails.
const TOO_NEW: &str = "v1.36.0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    NewImage,
    BadImage,
    LessSurge,
    Reboot,
    MassBlink,
    RackOutage,
    LostLink,
    LostStatus,
    MarkByHand,
    ProviderAsksForRemediation,
    ToggleMachineHold,
    ToggleKeep,
    ToggleSetPause,
    ToggleSilence,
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
    ControlPlaneReboot,
    /// A member dies, and its health check condemns it.
    ControlPlaneDeath,
    ToggleClusterHold,
}

impl Incident {
    pub const ALL: [Self; 34] = [
        Self::BadImage,
        Self::LessSurge,
        Self::Reboot,
        Self::Reboot,
        Self::Reboot,
        Self::MassBlink,
        Self::RackOutage,
        Self::LostLink,
        Self::LostStatus,
        Self::MarkByHand,
        Self::ProviderAsksForRemediation,
        Self::ToggleMachineHold,
        Self::ToggleKeep,
        Self::ToggleSetPause,
        Self::ToggleSilence,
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

    pub const OF_FLEETS: [Self; 8] = [
        Self::ControlPlaneReboot,
        Self::ControlPlaneReboot,
        Self::ControlPlaneDeath,
        Self::ToggleClusterHold,
        Self::ToggleClusterHold,
        Self::ControlPlaneEdit,
        Self::DeleteByHand,
        Self::Rollback,
    ];

    /// Whether it can leave a Machine without a host, whatever the planner does.
    pub fn upsets_hosts(self) -> bool {
        use Incident::*;
        matches!(
            self,
            Grow | DeleteByHand | PowerOff | Condemn | HostFails | ToggleEnabled | ToggleClusterPause | ToggleSetPause
        )
    }

    /// Whether it can lower the most Machines that a pool may have.
    pub fn lowers_limit(self) -> bool {
        matches!(self, Self::Shrink | Self::AutoscalerShrink | Self::LessSurge | Self::ToggleEnabled)
    }

    /// Does it to some pool, or to its Cluster or one of its Machines. Returns what it struck.
    pub fn strike(
        self,
        world: &mut World,
        servers: &mut Servers,
        oracle: &mut Oracle,
        dice: &mut Rng,
    ) -> Option<String> {
        let id = pick(dice, &pools(&world.site));
        let workers = servers.workers(world, id.0);
        let machine =
            dice.choice(workers.iter().filter(|machine| machine.group == Group::Pool(id)).collect::<Vec<_>>());
        let (now, lasts) = (world.now, SignedDuration::from_secs(pick(dice, &[4, 14, 40, 100, 400])));
        match self {
            Self::MassBlink => workers.iter().for_each(|worker| servers.power_off(world, worker, Some(lasts))),
            Self::RackOutage => workers
                .iter()
                .filter(|_| dice.bool())
                .for_each(|worker| servers.power_off(world, worker, Some(lasts * 3))),
            Self::LostLink => {
                servers.cut_link(world, id.0, SignedDuration::from_secs(dice.i64(..).rem_euclid(30)), lasts);
            }
            Self::ControlPlaneReboot | Self::ControlPlaneDeath => {
                let members = world.machines(Group::ControlPlane(id.0));
                let all_serve = members.iter().all(|member| world.state_of(member) == Some(State::Serving));
                let member = dice.choice(&members).filter(|_| all_serve && members.len() >= 3)?;
                servers.power_off(world, member, (self == Self::ControlPlaneReboot).then_some(lasts));
                if self == Self::ControlPlaneDeath {
                    world.change_machine(member, |machine| machine.check = Check::Condemned);
                }
                return Some(member.name.clone());
            }
            Self::LostStatus => servers.lose_status(world, id.0, lasts / 4),
            Self::ToggleQuery | Self::ToggleSilence => {
                // The pools of a Cluster ask the same query.
                for id in pools(&world.site).into_iter().filter(|other| other.0 == id.0) {
                    let storage = servers.storage.entry(id).or_default();
                    let since =
                        if self == Self::ToggleQuery { &mut storage.sick_since } else { &mut storage.silent_since };
                    *since = since.is_none().then_some(now);
                }
            }
            Self::Reboot | Self::PowerOff | Self::Condemn | Self::ProviderAsksForRemediation => {
                let machine = machine?;
                servers.power_off(world, machine, (self == Self::Reboot).then_some(lasts));
                world.change_machine(machine, |m| match self {
                    Self::Condemn if !m.is_available() => (m.check, m.ranks_unhealthy) = (Check::Condemned, true),
                    Self::ProviderAsksForRemediation => m.remediate_mark = Some(SetBy::Another),
                    _ => {}
                });
                return Some(machine.name.clone());
            }
            Self::AutoscalerShrink
            | Self::MarkByHand
            | Self::DeleteByHand
            | Self::ToggleMachineHold
            | Self::ToggleKeep => {
                let machine = machine?;
                oracle.touched.insert(machine.name.clone(), now);
                match self {
                    Self::DeleteByHand => {
                        oracle.deleted_by_hand.insert(machine.name.clone());
                        world.delete(machine);
                    }
                    Self::ToggleMachineHold => {
                        world.change_machine(machine, |m| toggle(&mut m.annotations, HOLD, "forensics"));
                    }
                    Self::ToggleKeep => world.change_machine(machine, |m| toggle(&mut m.annotations, KEEP, "forever")),
                    _ => world.change_machine(machine, |m| m.delete_mark = Some(SetBy::Another)),
                }
                if self == Self::AutoscalerShrink {
                    resize(world, id, -1);
                }
                return Some(machine.name.clone());
            }
            _ => {
                servers.may_stay_large.extend((self == Self::LessSurge).then_some(id));
                return self.edit(world, id, dice);
            }
        }
        Some(world.pool(id).name.clone())
    }

    /// The incidents that are a change to an object.
    fn edit(self, world: &mut World, id: PoolId, dice: &mut Rng) -> Option<String> {
        let (cluster, pool) = (&world.site.clusters[id.0], world.pool(id));
        let mut struck = pool.name.clone();
        match self {
            Self::NewImage => world.edit(image(&world.site, id, pool.version.as_ref()?)),
            Self::BadImage => {
                let mut edit = image(&world.site, id, pool.version.as_ref()?);
                let Edit::Pool { to: Revision::New(template), .. } = &mut edit else { return None };
                template.skipped_checks.push(NEVER_BOOTS.into());
                world.edit(edit);
            }
            Self::LessSurge if pool.max_surge > 0 && pool.max_surge + pool.max_unavailable > 1 => {
                world.pool_mut(id).max_surge -= 1;
                world.respecify(id);
            }
            Self::ToggleSetPause => {
                let set = dice.choice(&mut world.pool_mut(id).sets)?;
                set.paused ^= true;
                struck.clone_from(&set.name);
            }
            Self::Rollback if !pool.from_topology => {
                world.edit(Edit::Pool { pool: id, to: Revision::Existing(pool.old_sets().last()?.name.clone()) });
            }
            Self::WrongVersion if !pool.from_topology => world.edit(image(&world.site, id, TOO_NEW)),
            Self::ControlPlaneEdit => {
                let version = cluster.control_plane.as_ref()?.version.as_ref()?;
                world.edit(control_plane_roll(id.0, version, surges(&world.site, id.0, dice)));
            }
            Self::Grow => resize(world, id, dice.i32(1..=2)),
            Self::Shrink => resize(world, id, -dice.i32(1..=2)),
            Self::HostFails => {
                let host = dice.choice(&mut world.site.hosts)?;
                host.fault = Some(pick(dice, &[HostFault::InError, HostFault::Unhealthy]));
                struck = format!("{} ({:?})", host.name, host.fault?);
            }
            Self::HostRacked => struck = rack_like(world, dice.usize(..world.site.hosts.len())),
            Self::ToggleHold => toggle(&mut world.pool_mut(id).annotations, HOLD, "disk swap"),
            Self::ToggleClusterHold => toggle(&mut world.site.clusters[id.0].annotations, HOLD, "audit"),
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
            Self::Approve => approve(world, id),
            Self::StaleApply => {
                let old = pool.old_sets().last().filter(|old| old.marks.rollout.is_some() && old.enabled)?.clone();
                world.scale(id, &old.name, old.replicas + 1, Writer::RolloutPlanner)?;
            }
            _ => return None,
        }
        Some(struck)
    }
}

/// Lifts every hold that a person chose, and mends every host and image.
pub fn lift_holds(world: &mut World, servers: &mut Servers, _: &mut Oracle) {
    servers.storage.clear();
    servers.all_boot = true;
    for id in pools(&world.site) {
        let cluster = &mut world.site.clusters[id.0];
        cluster.paused = false;
        cluster.annotations.remove(HOLD);
        let version = cluster.control_plane.as_ref().unwrap().version.clone().unwrap();
        let pool = world.pool_mut(id);
        pool.annotations.retain(|key, _| key != HOLD && !key.ends_with("/canary"));
        for set in &mut pool.sets {
            set.paused = false;
            set.machines.iter_mut().for_each(|machine| machine.annotations.clear());
        }
        pool.paused = false;
        set(&mut pool.annotations, "max-failures", "none");
        if !pool.from_topology && pool.version.as_ref() != Some(&version) {
            world.edit(image(&world.site, id, &version));
        }
        world.respecify(id);
    }
    for host in &mut world.site.hosts {
        host.fault = None;
        host.annotations.remove(KEEP);
    }
}

/// Racks more hosts than anyone needs, and deletes the Machines that Cluster API waits for.
pub fn remove_obstacles(world: &mut World, _: &mut Servers, oracle: &mut Oracle) {
    let roles = world.site.hosts.iter().enumerate().map(|(index, host)| (host.labels.get("role").cloned(), index));
    for host in roles.collect::<std::collections::BTreeMap<_, _>>().into_values().flat_map(|host| [host; 6]) {
        rack_like(world, host);
    }
    fleet::resume(world);
    for cluster in 0..world.site.clusters.len() {
        if fleet::awaits_version(world, cluster) {
            world.site.clusters[cluster].annotations.insert(WAVE.into(), "1".into());
        }
    }
    for id in pools(&world.site) {
        if Facts::of(world, id).cannot_mend_its_rack() {
            set(&mut world.pool_mut(id).annotations, "domain", "none");
        }
        let pool = world.pool(id);
        let is_left = |m: &MachineId| pool.on_delete && m.set != pool.new_set().unwrap().name;
        let mut machines = world.machines(Group::Pool(id));
        machines.retain(|machine| world.state_of(machine) == Some(State::Down) || is_left(machine));
        for machine in machines {
            world.delete(&machine);
            oracle.deleted_by_hand.insert(machine.name);
        }
    }
}

fn toggle(annotations: &mut Annotations, key: &str, value: &str) {
    if annotations.remove(key).is_none() {
        annotations.insert(key.into(), value.into());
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

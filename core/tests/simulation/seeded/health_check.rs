//! The MachineHealthCheck controller. Each check counts all the Machines of its Cluster; only workers fail.

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::Group;
use pacer_core::forecast::world::{Change, MachineId, World};
use pacer_core::model::{Check, Machine, Trigger, count};

use super::servers::Servers;

pub const TIMEOUT: SignedDuration = SignedDuration::from_secs(45);

/// One reconcile. Returns the Machines that it condemns, and when a timeout next passes.
pub fn reconcile(world: &mut World, servers: &Servers, index: usize) -> (Vec<MachineId>, Option<Timestamp>) {
    let (now, cluster) = (world.now, &mut world.site.clusters[index]);
    let check = &mut cluster.health_checks[0];
    let is_paused = check.pause_mark.is_some();
    if !cluster.paused && std::mem::replace(&mut check.has_stopped, is_paused) != is_paused {
        world.changes.push(Change::HealthCheck(index));
    }
    if is_paused || cluster.paused || cluster.disconnected {
        return (Vec::new(), None);
    }
    let is_target = |machine: &Machine| machine.skip_mark.is_none();
    let verdict = if is_tripped(world, servers, index, is_target) { Check::Failed } else { Check::Condemned };
    let (mut condemned, mut next) = (Vec::new(), None);
    let groups: Vec<_> = world.groups().filter(|group| matches!(group, Group::Pool(pool) if pool.0 == index)).collect();
    for id in groups.into_iter().flat_map(|group| world.machines(group)).collect::<Vec<_>>() {
        let machine = world.machine(&id).unwrap();
        let due = machine.remediate_mark.map(|_| now).or(servers.down.get(&id.name).map(|since| *since + TIMEOUT));
        match due.filter(|_| is_target(machine) && machine.is_live()) {
            Some(due) if due > now => next = Some(next.map_or(due, |next| due.min(next))),
            Some(_) if machine.check != verdict && !machine.is_condemned() => {
                world.change_machine(&id, |machine| {
                    machine.become_unavailable(now);
                    (machine.check, machine.ranks_unhealthy) = (verdict, true);
                });
                condemned.extend((verdict == Check::Condemned).then_some(id));
            }
            _ => {}
        }
    }
    (condemned, next)
}

/// Whether `triggerIf` stops a check that sees these Machines.
pub fn is_tripped(world: &World, servers: &Servers, cluster: usize, sees: impl Fn(&Machine) -> bool) -> bool {
    let cluster = &world.site.clusters[cluster];
    let targets: Vec<_> = cluster.machines().filter(|machine| sees(machine)).collect();
    let is_healthy = |machine: &&&Machine| {
        let is_up = servers.served.contains_key(&machine.name) && !servers.down.contains_key(&machine.name);
        machine.is_live() && is_up && machine.remediate_mark.is_none()
    };
    let unhealthy = count(&targets) - count(targets.iter().filter(is_healthy));
    cluster.health_checks.first().is_some_and(|check| match check.trigger {
        Trigger::Always => false,
        Trigger::AtMost(most) => unhealthy > most,
        Trigger::AtMostPercent(percent) => unhealthy * 100 > count(&targets) * percent,
    })
}

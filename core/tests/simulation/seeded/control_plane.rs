//! Judges a paced control plane by what the operator was told: what it waits for, and that it can always heal.

use pacer_core::forecast::Group;
use pacer_core::forecast::world::World;
use pacer_core::model::{ControlPlane, Machine, count};
use pacer_core::names::{CONTROL_PLANE, KEEP};
use pacer_core::plan::{ClosedGate, Held, Plan, Reason};

use super::facts::{Facts, in_flight};
use super::fleet;
use super::incident::HOLD;
use super::oracle::{Verdict, ensure, none_of};
use super::servers::Servers;
use super::sighting::History;
use crate::sites::RACK;

pub fn paced(world: &World, cluster: usize) -> Option<&ControlPlane> {
    let cluster = &world.site.clusters[cluster];
    let is_paced =
        |plane: &&ControlPlane| cluster.annotations.contains_key(CONTROL_PLANE) && !plane.machines.is_empty();
    cluster.control_plane.as_ref().filter(is_paced)
}

/// Whether one of its servers may be wiped now.
pub fn lets_one_go(world: &World, servers: &Servers, history: &History, cluster: usize) -> Verdict {
    let (Some(plane), any) = (paced(world, cluster), Facts::of(world, (cluster, 0))) else { return Ok(()) };
    let is_at_size = Some(count(plane.live())) <= plane.replicas;
    let (now, storage) = (world.now + world.clock_skew, servers.storage.get(&any.id).copied().unwrap_or_default());
    // A worker that cannot be replaced until the control plane is done does not count against it.
    let missing: u32 = any.siblings().filter(|pool| !awaits_it(*pool)).map(Facts::missing).sum();
    none_of(&[
        (any.cluster.disconnected, "its Cluster is out of reach"),
        (any.cluster.annotations.contains_key(HOLD), "its Cluster is held"),
        (is_kept(world, plane), "one of its servers is kept"),
        (any.setting("wait-for").is_some() && storage.is_known_to_be_unwell(world.now), "wait-for is not met"),
        (is_at_size && any.is_outside_window(now), "it is frozen, or outside its window"),
        (is_at_size && history.awaits_wave(world, cluster), "an earlier wave rolls"),
        (is_at_size && any.budget().is_some_and(|budget| missing >= budget), "the budget is spent"),
    ])
}

fn awaits_it(pool: Facts) -> bool {
    pool.fails_preflight() || pool.awaits_version()
}

fn is_kept(world: &World, plane: &ControlPlane) -> bool {
    plane.live().filter_map(|machine| machine.host).any(|host| world.site.hosts[host].annotations.contains_key(KEEP))
}

pub fn is_at_rest_for_a_reason(world: &World, servers: &Servers, plan: &Plan) -> Verdict {
    plan.clusters.iter().enumerate().try_for_each(|(cluster, plan)| {
        let Some((plane, plan)) = paced(world, cluster).zip(plan.control_plane.as_ref()) else { return Ok(()) };
        let may_act = !world.site.clusters[cluster].paused && in_flight(world, Group::ControlPlane(cluster)) == 0;
        let all_serve = plane.machines.iter().all(Machine::is_available);
        let mut reasons = plan.held().into_iter().flat_map(Held::gates).map(ClosedGate::reason);
        none_of(&[
            (!plan.writes.is_empty(), "has writes to make"),
            (may_act && all_serve && Some(count(&plane.machines)) < plane.replicas, "is held below its size"),
            (may_act && plane.machines.iter().any(Machine::is_condemned), "cannot heal"),
            (may_act && world.control_plane_has_work(cluster) && plan.held().is_none(), "gives no reason"),
        ])
        .map_err(|why| format!("{} is at rest, and {why}", plane.name))?;
        ensure(reasons.all(|reason| is_true(world, servers, cluster, plane, reason)), || {
            format!("{} gives a false reason: {}", plane.name, plan.held().unwrap())
        })
    })
}

fn is_true(world: &World, servers: &Servers, cluster: usize, plane: &ControlPlane, reason: Reason) -> bool {
    let any = Facts::of(world, (cluster, 0));
    let is_short = |pool: Facts| pool.missing() > 0 || pool.in_flight() > 0 || !pool.is_mended();
    match reason {
        Reason::HeldByOperator => any.cluster.annotations.contains_key(HOLD),
        Reason::Kept => is_kept(world, plane),
        Reason::ControlPlaneBusy => !plane.machines.iter().all(Machine::is_available),
        Reason::WaitingForWave => {
            fleet::earlier(world, cluster).is_some_and(|earlier| fleet::is_unproven(world, earlier, cluster))
        }
        Reason::OtherDomainDown => any.siblings().any(|pool| {
            pool.setting("domain") == Some(RACK) && (is_short(pool) || !pool.pool.machines().all(Machine::is_available))
        }),
        Reason::Soaking | Reason::BudgetSpent => any.siblings().any(is_short),
        Reason::GateClosed => {
            let storage = servers.storage.get(&any.id).copied().unwrap_or_default();
            storage.sick_since.or(storage.silent_since).is_some() || any.siblings().any(is_short)
        }
        Reason::SiteBusy => super::ending::is_stuck_anywhere(world),
        Reason::NoSpareHost => world.site.hosts.iter().any(|host| host.fault.is_some()),
        _ => false,
    }
}

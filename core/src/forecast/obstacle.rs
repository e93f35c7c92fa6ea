//! Why a control plane or a pool has not finished, once nothing moves any more.

use super::outcome::{MachineSpan, Obstacle};
use super::world::{Group, PoolId, World};
use crate::model::{State, count};
use crate::plan::{ClosedGate, preflight_failures};

pub fn of_control_plane(world: &World, index: usize, held: Option<ClosedGate>) -> Option<Obstacle> {
    let (cluster, group) = (&world.site.clusters[index], Group::ControlPlane(index));
    let version = &cluster.control_plane.as_ref()?.version;
    let awaits_version = cluster.topology.as_ref().is_some_and(|topology| Some(&topology.version) != version.as_ref());
    let has_work = world.control_plane_has_work(index);
    if cluster.paused {
        return (has_work || awaits_version).then_some(Obstacle::Paused);
    }
    match stuck(world, group) {
        Some(stuck) => Some(stuck),
        None if has_work => Some(held.map_or_else(|| machines_down(world, group), Obstacle::Held)),
        None => awaits_version.then_some(Obstacle::AwaitsVersion),
    }
}

pub fn of_pool(world: &World, id: PoolId, held: Option<ClosedGate>) -> Option<Obstacle> {
    let (cluster, pool, group) = (&world.site.clusters[id.0], world.pool(id), Group::Pool(id));
    let stuck = stuck(world, group);
    let has_work = pool.has_old() || world.has_pending_template(id) || count(pool.machines()) != pool.replicas;
    let is_all_kept = matches!(&held, Some(ClosedGate::Kept(kept)) if kept.is_all_that_is_left);
    if (!has_work || is_all_kept) && stuck.is_none() {
        return cluster.has_version_to_come(pool).then_some(Obstacle::AwaitsVersion);
    }
    if cluster.freezes(pool) || pool.paused {
        return Some(Obstacle::Paused);
    }
    let short = pool.new_set().filter(|new| count(&new.machines) < new.replicas);
    let preflight = short.map(|new| Obstacle::Preflight(preflight_failures(cluster, pool, &new.template)));
    let rest = || if pool.on_delete { Obstacle::OnDelete } else { machines_down(world, group) };
    Some(held.map(Obstacle::Held).or(stuck).or(preflight).unwrap_or_else(rest))
}

fn stuck(world: &World, group: Group) -> Option<Obstacle> {
    world.machines(group).into_iter().find_map(|id| {
        let state = world.state_of(&id).filter(|state| state.is_in_flight() && world.moves_on(&id))?;
        Some(Obstacle::Stuck(MachineSpan { name: id.name, state }))
    })
}

fn machines_down(world: &World, group: Group) -> Obstacle {
    let down = world.machines(group).into_iter().filter(|id| world.state_of(id) != Some(State::Serving));
    Obstacle::Down(down.map(|id| id.name).collect())
}

//! A rollout that has stalled stays so. A forecast would else have each stuck Machine move on at once.

use std::collections::BTreeMap;

use super::Obstacle;
use super::world::{Edit, Group, MachineId, PoolId, World};
use crate::model::{Cluster, Machine, Pool, State};
use crate::plan::Reason;
use crate::settings::Settings;
use crate::text::plain;

#[derive(Default)]
pub struct Stalls {
    /// Those that are past the deadline, each with the state that it does not leave by itself.
    machines: BTreeMap<MachineId, State>,
    /// The message of each pool that has stalled, and whether that is for something that the model lacks.
    pools: BTreeMap<PoolId, (String, bool)>,
}

impl Stalls {
    /// It goes by the pools' conditions: by the clock alone, any saved copy would soon seem stalled.
    pub fn of(world: &World, edits: &[Edit]) -> Self {
        let mut stalls = Self::default();
        for group in world.groups() {
            let Group::Pool(id) = group else { continue };
            let (cluster, pool) = (&world.site.clusters[id.0], world.pool(id));
            let Some(stall) = pool.stalled.as_ref().filter(|stall| stall.is_true && pool.is_enabled()) else {
                continue;
            };
            let settings = Settings::of_cluster(cluster).for_pool(pool);
            for machine in world.machines(group).into_iter().chain(world.machines(Group::ControlPlane(id.0))) {
                let Some((found, state)) = world.machine(&machine).zip(world.state_of(&machine)) else { continue };
                let is_overdue =
                    found.since(state).is_some_and(|since| world.now.duration_since(since) > settings.deadline);
                if is_overdue && is_unfinished(pool, found, state) {
                    stalls.machines.insert(machine, state);
                }
            }
            let mends_plane =
                edits.iter().any(|edit| matches!(edit, Edit::ControlPlane { cluster, .. } if *cluster == id.0));
            let persists = stall.reason == "PermitUnused" || waits_in_vain(cluster, pool, &settings, mends_plane);
            stalls.pools.insert(id, (stall.message.clone(), persists));
        }
        stalls
    }

    /// A Machine that is deleted meanwhile, as in a rollback, is in another state and moves on.
    pub fn keeps(&self, world: &World, id: &MachineId) -> bool {
        self.machines.get(id).is_some_and(|state| world.state_of(id) == Some(*state))
    }

    pub fn obstacle(&self, world: &World, group: Group) -> Option<Obstacle> {
        let kept = self.machines.iter().find(|(id, _)| id.group == group && self.keeps(world, id));
        match group {
            Group::ControlPlane(_) => {
                let (id, state) = kept?;
                Some(Obstacle::Stalled(format!("Machine {} is past the deadline. Stage: {state}.", id.name)))
            }
            Group::Pool(id) => {
                let (message, persists) = self.pools.get(&id)?;
                (*persists || kept.is_some()).then(|| Obstacle::Stalled(message.clone()))
            }
        }
    }
}

/// Whether one that waits for a host will find one is for the forecast to say.
fn is_unfinished(pool: &Pool, machine: &Machine, state: State) -> bool {
    let has_failed = || pool.new_set().is_some_and(|new| new.machines.contains(machine) && new.is_building(machine));
    state != State::WaitingForHost && (state.is_in_flight() || has_failed())
}

/// Whether it is held at a gate that a forecast takes to open by itself.
fn waits_in_vain(cluster: &Cluster, pool: &Pool, settings: &Settings, mends_plane: bool) -> bool {
    let Some(held) = pool.held.as_ref().filter(|held| held.is_true) else { return false };
    match Reason::named(&held.reason) {
        Some(Reason::CannotWrite | Reason::NotEnforced) => true,
        Some(Reason::GateClosed) => {
            settings.wait_for.as_ref().is_some_and(|query| held.message.contains(&plain(query)))
        }
        // Where its Machines show what it is busy with, they tell whether that ends.
        Some(Reason::ControlPlaneBusy) => {
            !mends_plane && cluster.control_plane.iter().flat_map(|plane| &plane.machines).all(Machine::is_available)
        }
        _ => false,
    }
}

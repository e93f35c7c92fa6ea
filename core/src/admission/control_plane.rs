//! The same for a paced control plane: whether its controller may create or delete a Machine.
//!
//! It has no MachineSet to clamp, so its step is denied. [`needs_us`] is said again in CEL, as the match
//! conditions in `config/default/webhook.yaml`. Every other request passes while we are down.

use jiff::Timestamp;

use crate::model::{Cluster, Machine, count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Create,
    Delete(&'a str),
}

/// Whether its deletion waits while we are down: only a rollout takes a Machine that is out of date and well.
pub fn needs_us(machine: &Machine) -> bool {
    is_well(machine) && is_guarded(machine) && machine.up_to_date != Some(true)
}

/// `cluster` must be read live. `now` is by the leader's clock; while that is unknown, no permit counts.
pub fn admits(cluster: &Cluster, request: Request, now: Option<Timestamp>) -> bool {
    let Some(plane) = cluster.paced_control_plane().filter(|plane| !plane.out_of_scope) else { return true };
    let (live, replicas) = (count(plane.live()), plane.replicas.unwrap_or(0));
    let permits = |machine: &Machine, to_remove: bool| {
        machine.permit().zip(now).is_some_and(|(permit, now)| {
            now < permit.expires && permit.is_unused(plane) && (permit.removes || !to_remove)
        })
    };
    match request {
        // Machines are counted, since a refill need not say that it is one. A move creates them in a paused Cluster.
        Request::Create => {
            live < replicas || cluster.paused || plane.live().any(|m| m.is_condemned() || permits(m, false))
        }
        Request::Delete(name) => plane.live().find(|machine| machine.name == name).is_none_or(|victim| {
            // It has no guard yet where one commit both paces the control plane and edits it.
            let has_served = is_guarded(victim) || victim.may_have_served(victim.state(cluster, None));
            // At its size, a provider may have yet to note that the Machine is out of date.
            let is_resize = live > replicas && victim.up_to_date == Some(true);
            !is_well(victim) || !has_served || is_resize || permits(victim, true)
        }),
    }
}

fn is_well(machine: &Machine) -> bool {
    machine.is_live() && !machine.is_condemned()
}

fn is_guarded(machine: &Machine) -> bool {
    machine.marks.as_ref().is_some_and(|marks| marks.guarded)
}

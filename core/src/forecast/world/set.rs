//! The MachineSet controller.

use super::scaling::Status;
use super::{Change, Group, MachineId, PoolId, World, bump};
use crate::model::count;
use crate::plan::preflight_failures;

impl World {
    pub(super) fn reconcile_set(&mut self, id: PoolId, name: &str) -> Option<()> {
        let (pool, set) = (self.pool(id), self.set(id, name)?);
        if set.paused {
            return None;
        }
        let new = pool.new_set()?.name.clone();
        let is_new = new == name;
        let may_create = || preflight_failures(&self.site.clusters[id.0], pool, &set.template).is_empty();

        let live = count(set.machines.iter().filter(|machine| machine.is_live()));
        let mut going = if live > set.replicas { set.deletion_order() } else { Vec::new() };
        going.retain(|machine| set.can_give_up(machine));
        going.truncate(live.saturating_sub(set.replicas) as usize);
        // An old set leaves its condemned Machines to the rollout.
        going.extend(set.machines.iter().filter(|m| m.is_condemned() && m.is_live() && is_new && may_create()));
        let going: Vec<_> =
            going.into_iter().map(|m| (m.name.clone(), set.moves_machines && !is_new && !m.is_condemned())).collect();
        let holes = set.replicas.saturating_sub(count(&set.machines));
        let coming = if holes > 0 && (is_new || !pool.on_delete) && may_create() { holes } else { 0 };

        // The status is of the Machines as they were listed, so it shows this work only next time.
        let status = Status::of(set);
        if self.state(id).statuses.insert(name.to_owned(), status).unwrap_or_default() != status {
            bump(&mut self.set_mut(id, name)?.resource_version);
            self.changes.push(Change::Counted(id));
        }
        let machine = |own_name| MachineId { group: Group::Pool(id), set: name.to_owned(), name: own_name };
        for (name, moves) in going {
            if moves {
                self.transfer(&machine(name), &new);
                self.acknowledge(id, &new);
            } else {
                self.delete(&machine(name));
            }
        }
        for _ in 0..coming {
            self.state(id).created += 1;
            let serial = self.state(id).created;
            self.create(machine(format!("{name}-new{serial}")));
        }
        Some(())
    }
}

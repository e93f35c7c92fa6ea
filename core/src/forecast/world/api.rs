//! The API server: Cluster API's writes pass the admission rule, and ours need their precondition.

use super::machine::position;
use super::{Change, Group, MachineId, PoolId, Webhook, World, bump};
use crate::admission::{self, Decision, Request, Writer, control_plane};
use crate::control_plane_marks::ControlPlaneMarks;
use crate::marks::Marks;
use crate::model::{MachineSet, SetBy};
use crate::names::{REMEDIATE_MACHINE, SKIP_REMEDIATION};
use crate::plan::Write;

/// The object has changed since the snapshot, or is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict;

impl World {
    /// Makes one of the planner's writes.
    pub fn write(&mut self, cluster: usize, write: &Write) -> Result<(), Conflict> {
        let pools = (0..self.site.clusters[cluster].pools.len()).map(|pool| (cluster, pool));
        match write {
            Write::HealthCheck(write) => {
                let check = self.site.clusters[cluster].health_checks.iter_mut().find(|check| check.name == write.name);
                let check = check.filter(|check| check.resource_version == write.resource_version).ok_or(Conflict)?;
                check.pause_mark = write.present.then_some(SetBy::Us);
                bump(&mut check.resource_version);
                self.changes.push(Change::HealthCheck(cluster));
            }
            Write::ControlPlane(write) => {
                let mut machines =
                    self.site.clusters[cluster].control_plane.iter_mut().flat_map(|plane| &mut plane.machines);
                let machine = machines.find(|m| m.name == write.name && m.resource_version == write.resource_version);
                let machine = machine.ok_or(Conflict)?;
                machine.marks = (write.marks != ControlPlaneMarks::default()).then(|| write.marks.clone().into());
                bump(&mut machine.resource_version);
                self.changes.push(Change::Observed(Group::ControlPlane(cluster)));
            }
            Write::Set(write) => {
                let pool = pools.into_iter().find(|&pool| self.set(pool, &write.name).is_some()).ok_or(Conflict)?;
                let set = self.set_mut(pool, &write.name);
                let set = set.filter(|set| set.resource_version == write.resource_version).ok_or(Conflict)?;
                set.enabled &= !write.disable;
                set.removed.clone_from(&write.removed);
                set.failures.clone_from(&write.failures);
                set.lineage.clone_from(&write.lineage);
                let replicas = write.replicas.unwrap_or(set.replicas);
                self.store(pool, &write.name, Decision { replicas, marks: write.marks });
            }
            Write::Machine(write) => {
                let sets = pools.flat_map(|pool| self.pool(pool).sets.iter().map(move |set| (pool, set)));
                let (pool, set) =
                    sets.into_iter().find(|(_, set)| position(&set.machines, &write.name).is_ok()).ok_or(Conflict)?;
                let id = MachineId { group: Group::Pool(pool), set: set.name.clone(), name: write.name.clone() };
                self.machine(&id).filter(|m| m.resource_version == write.resource_version).ok_or(Conflict)?;
                self.change_machine(&id, |machine| {
                    let mark = match write.annotation {
                        SKIP_REMEDIATION => &mut machine.skip_mark,
                        REMEDIATE_MACHINE => &mut machine.remediate_mark,
                        _ => &mut machine.delete_mark,
                    };
                    *mark = write.present.then_some(SetBy::Us);
                });
            }
        }
        Ok(())
    }

    /// Cluster API writes a set's replicas. `None` if that fails, because the webhook is down.
    pub fn scale(&mut self, pool: PoolId, name: &str, want: u32, writer: Writer) -> Option<()> {
        let (enabled, desired) = (self.pool(pool).is_enabled(), self.pool(pool).replicas);
        let set = self.set(pool, name)?;
        let request = Request { writer, have: Some(set.replicas), marks: set.marks, ..apply(enabled, desired, want) };
        let decision = self.admit(&request)?;
        if (decision.replicas, decision.marks, enabled) != (set.replicas, set.marks, set.enabled) {
            self.set_mut(pool, name)?.enabled = enabled;
            self.store(pool, name, decision);
        }
        Some(())
    }

    /// The new set gains a replica for a Machine that was moved to it. That write always passes.
    pub(super) fn acknowledge(&mut self, pool: PoolId, name: &str) -> Option<()> {
        let set = self.set(pool, name)?;
        self.store(pool, name, Decision { replicas: set.replicas + 1, marks: Marks { permit: None, ..set.marks } })
    }

    /// An old set goes back to deleting its Machines once the new set has all its replicas.
    pub(super) fn end_moves(&mut self, id: PoolId) -> Option<()> {
        let pool = self.pool(id);
        let is_full = pool.new_set()?.replicas >= pool.replicas;
        let set = pool.sets.iter().find(|set| set.moves_machines && is_full)?;
        let (name, decision) =
            (set.name.clone(), Decision { replicas: set.replicas, marks: Marks { permit: None, ..set.marks } });
        self.set_mut(id, &name)?.moves_machines = false;
        self.store(id, &name, decision)
    }

    /// Cluster API makes `set`, which may exist already, the pool's new set.
    pub(super) fn promote(&mut self, pool: PoolId, set: MachineSet, want: u32) -> Option<()> {
        let (enabled, desired) = (self.pool(pool).is_enabled(), self.pool(pool).replicas);
        let revision = self.pool(pool).new_set().map_or(1, |new| new.revision.saturating_add(1));
        let have = self.set(pool, &set.name).map(|stored| stored.replicas);
        let request = Request { have, begins: revision > 1, marks: set.marks, ..apply(enabled, desired, want) };
        let decision = self.admit(&request)?;
        let name = set.name.clone();
        let sets = &mut self.pool_mut(pool).sets;
        sets.retain(|other| other.name != name);
        sets.push(MachineSet { revision, enabled, moves_machines: false, ..set });
        self.store(pool, &name, decision)
    }

    /// Whether a control plane's controller may take this step.
    pub(super) fn admits(&self, cluster: usize, request: control_plane::Request) -> bool {
        let cluster = &self.site.clusters[cluster];
        match (self.webhook, request) {
            (Webhook::Up, _) => control_plane::admits(cluster, request, Some(self.now + self.clock_skew)),
            (Webhook::Down, control_plane::Request::Delete(name)) => {
                !cluster.machines().any(|machine| machine.name == name && control_plane::needs_us(machine))
            }
            (Webhook::Down | Webhook::Absent, _) => true,
        }
    }

    fn admit(&self, request: &Request) -> Option<Decision> {
        let decision = match self.webhook {
            Webhook::Down if admission::concerns(request) => return None,
            Webhook::Up => admission::decide(request, self.now + self.clock_skew),
            Webhook::Absent | Webhook::Down => None,
        };
        Some(decision.unwrap_or(Decision { replicas: request.want, marks: request.marks }))
    }

    fn store(&mut self, pool: PoolId, name: &str, Decision { replicas, marks }: Decision) -> Option<()> {
        let set = self.set_mut(pool, name)?;
        let from = std::mem::replace(&mut set.replicas, replicas);
        set.marks = marks;
        bump(&mut set.resource_version);
        self.changes.push(Change::Set { pool, name: name.to_owned(), from, to: replicas, marks });
        Some(())
    }
}

fn apply(enabled: bool, desired: u32, want: u32) -> Request {
    Request {
        writer: Writer::RolloutPlanner,
        enabled,
        deleting: false,
        have: None,
        want,
        desired,
        begins: false,
        changes_method: false,
        acknowledged: 0,
        marks: Marks::default(),
    }
}

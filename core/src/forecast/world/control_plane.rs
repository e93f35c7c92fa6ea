//! A control plane that rolls as a KubeadmControlPlane does: one Machine at a time, and only while
//! the others are healthy. One with no Machines takes no time.

use std::collections::BTreeSet;

use super::{Change, Group, MachineId, World};
use crate::admission::control_plane::Request;
use crate::model::{ControlPlane, Counters, Machine, count};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Roll {
    outdated: BTreeSet<String>,
    /// `maxSurge` is 0, and not 1.
    pub deletes_first: bool,
    /// It is yet to get its first Machine.
    pub is_new: bool,
    created: u32,
    /// The Machines that it had at first, which stand for the replicas of one that names none.
    first_size: Option<u32>,
}

impl Roll {
    /// Where a snapshot says only how many Machines are out of date, they are the oldest.
    pub fn under_way(plane: &ControlPlane) -> Self {
        let is_rolling = plane.rolling.is_some() || plane.upgrading_from().is_some();
        let up_to_date = plane.counters.up_to_date.unwrap_or(if is_rolling { 0 } else { u32::MAX });
        let up_to_date = if plane.updates_in_place && plane.upgrading_from().is_some() { u32::MAX } else { up_to_date };
        let mut newest_first: Vec<_> = plane.machines.iter().collect();
        newest_first.sort_by_key(|machine| std::cmp::Reverse(machine.created));
        let is_outdated = |(position, machine): &(usize, &Machine)| {
            machine.up_to_date.map_or(*position >= up_to_date as usize, |is| !is)
        };
        let outdated =
            newest_first.into_iter().enumerate().filter(is_outdated).map(|(_, machine)| machine.name.clone());
        Self { outdated: outdated.collect(), deletes_first: plane.deletes_first, ..Self::default() }
    }

    pub fn begin(&mut self, plane: &ControlPlane, surges: bool) {
        self.outdated = plane.machines.iter().map(|machine| machine.name.clone()).collect();
        self.deletes_first = !surges;
    }
}

impl World {
    /// Whether the control plane has Machines to replace, add or remove.
    pub fn control_plane_has_work(&self, cluster: usize) -> bool {
        self.site.clusters[cluster].control_plane.as_ref().is_some_and(|plane| {
            let is_off_size = plane.replicas.is_some_and(|replicas| replicas != count(&plane.machines));
            !self.clusters[cluster].roll.outdated.is_empty() || (is_off_size && !plane.machines.is_empty())
        })
    }

    pub(super) fn reconcile_control_plane(&mut self, cluster: usize) -> Option<()> {
        let plane = self.site.clusters[cluster].control_plane.as_mut()?;
        let roll = &mut self.clusters[cluster].roll;
        roll.outdated.retain(|name| plane.machines.iter().any(|machine| machine.name == *name));
        let replicas = plane.replicas.unwrap_or_else(|| *roll.first_size.get_or_insert(count(&plane.machines)));
        let mut has_changed = report(plane, replicas, count(&roll.outdated));
        for machine in
            plane.machines.iter_mut().filter(|machine| machine.up_to_date.is_some() || machine.marks.is_some())
        {
            let up_to_date = Some(!roll.outdated.contains(&machine.name));
            has_changed |= std::mem::replace(&mut machine.up_to_date, up_to_date) != up_to_date;
        }
        if has_changed {
            self.changes.push(Change::Observed(Group::ControlPlane(cluster)));
        }

        if std::mem::take(&mut roll.is_new) {
            return self.add_control_plane_machine(cluster);
        }
        // Only one that is being deleted has none, and it keeps no quorum.
        if plane.replicas == Some(0) {
            self.machines(Group::ControlPlane(cluster)).iter().for_each(|id| self.delete(id));
            return None;
        }
        let machines = &plane.machines;
        let size = replicas + u32::from(!roll.outdated.is_empty() && !roll.deletes_first);
        let rank = |m: &&Machine| (!m.is_condemned(), !roll.outdated.contains(&m.name), m.is_available(), m.created);
        let victim = machines.iter().min_by_key(rank).filter(|_| machines.iter().all(Machine::is_live))?;
        let others_serve = machines.iter().all(|machine| machine.is_available() || machine.name == victim.name);
        let is_surplus = count(machines) > size || (count(machines) == size && !roll.outdated.is_empty());
        if count(machines) > 1 && (victim.is_condemned() || (is_surplus && others_serve)) {
            let id = machine_id(cluster, victim.name.clone());
            self.admits(cluster, Request::Delete(&id.name)).then(|| self.delete(&id))?;
        } else if count(machines) < size
            && others_serve
            && victim.is_available()
            && self.admits(cluster, Request::Create)
        {
            self.add_control_plane_machine(cluster)?;
        }
        Some(())
    }

    fn add_control_plane_machine(&mut self, cluster: usize) -> Option<()> {
        let (plane, roll) = (self.site.clusters[cluster].control_plane.as_ref()?, &mut self.clusters[cluster].roll);
        roll.created += 1;
        let id = machine_id(cluster, format!("{}-new{}", plane.name, roll.created));
        self.create(id);
        Some(())
    }
}

fn machine_id(cluster: usize, name: String) -> MachineId {
    MachineId { group: Group::ControlPlane(cluster), set: String::new(), name }
}

/// Brings the fields of the status that the provider has up to date, and says whether any changed.
fn report(plane: &mut ControlPlane, replicas: u32, outdated: u32) -> bool {
    let status = |p: &ControlPlane| (p.behind, p.counters, p.rolling.clone(), p.running_versions.clone());
    let before = status(plane);
    let (total, available) = match &plane.machines[..] {
        [] => (replicas, replicas),
        machines => (count(machines), count(machines.iter().filter(|machine| machine.is_available()))),
    };
    plane.behind = false;
    plane.counters = Counters {
        total: plane.counters.total.and(Some(total)),
        up_to_date: plane.counters.up_to_date.and(Some(total - outdated)),
        available: plane.counters.available.and(Some(available)),
    };
    plane.rolling = (outdated > 0).then(|| plane.rolling.take().unwrap_or_else(|| "RollingOut=True".to_owned()));
    if outdated == 0 && plane.upgrading_from().is_some() {
        plane.running_versions = plane.version.iter().cloned().collect();
    }
    status(plane) != before
}

//! A Machine's life, from its claim on a host to the host's return.

use super::{Change, Group, World, bump};
use crate::model::{Claim, HostFault, Machine, Node, State, count};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId {
    pub group: Group,
    /// Empty in a control plane.
    pub set: String,
    pub name: String,
}

impl World {
    pub fn machines(&self, group: Group) -> Vec<MachineId> {
        let ids = |set: &str, machines: &[Machine]| -> Vec<_> {
            machines.iter().map(|m| MachineId { group, set: set.to_owned(), name: m.name.clone() }).collect()
        };
        match group {
            Group::ControlPlane(cluster) => {
                self.site.clusters[cluster].control_plane.iter().flat_map(|plane| ids("", &plane.machines)).collect()
            }
            Group::Pool(pool) => self.pool(pool).sets.iter().flat_map(|set| ids(&set.name, &set.machines)).collect(),
        }
    }

    pub fn machine(&self, id: &MachineId) -> Option<&Machine> {
        let (siblings, _) = self.home(id)?;
        siblings.get(position(siblings, &id.name).ok()?)
    }

    /// `None` once it is gone.
    pub fn state_of(&self, id: &MachineId) -> Option<State> {
        Some(self.machine(id)?.state(&self.site.clusters[id.group.cluster()], self.home(id)?.1))
    }

    /// Whether it will leave its state by itself. A Node that is down or out of sight stays so.
    pub fn moves_on(&self, id: &MachineId) -> bool {
        self.machine(id).zip(self.state_of(id)).is_some_and(|(machine, state)| match state {
            State::Serving | State::Down => false,
            State::Unseen => machine.node == Node::Ready && !self.site.clusters[id.group.cluster()].disconnected,
            _ => state.is_leaving() || !machine.is_condemned(),
        })
    }

    pub fn change_machine(&mut self, id: &MachineId, change: impl FnOnce(&mut Machine)) {
        let Some(siblings) = self.siblings_mut(id) else { return };
        let Ok(index) = position(siblings, &id.name) else { return };
        change(&mut siblings[index]);
        bump(&mut siblings[index].resource_version);
        self.changes.push(Change::Machine(id.clone(), self.state_of(id)));
    }

    pub fn delete(&mut self, id: &MachineId) {
        let now = self.now;
        if self.machine(id).is_some_and(Machine::is_live) {
            self.change_machine(id, |m| (m.deleting_since, m.available_since) = (Some(now), None));
        }
    }

    /// Hands a Machine to another set of its pool, to be updated in place.
    pub(super) fn transfer(&mut self, id: &MachineId, set: &str) -> Option<()> {
        let siblings = self.siblings_mut(id)?;
        let machine = siblings.remove(position(siblings, &id.name).ok()?);
        self.changes.push(Change::Moved(id.clone()));
        let (id, now) = (MachineId { set: set.to_owned(), ..id.clone() }, self.now);
        self.insert(&id, machine);
        self.change_machine(&id, |machine| {
            machine.become_unavailable(now);
            machine.updating_in_place = true;
        });
        Some(())
    }

    fn insert(&mut self, id: &MachineId, machine: Machine) {
        if let Some(siblings) = self.siblings_mut(id) {
            let (Ok(index) | Err(index)) = position(siblings, &id.name);
            siblings.insert(index, machine);
        }
    }

    pub(super) fn create(&mut self, id: MachineId) {
        let mut machine = Machine { name: id.name.clone(), created: self.now, ..Machine::default() };
        if let Group::Pool(pool) = id.group {
            let state = self.state(pool);
            (machine.labels, machine.failure_domain) = (state.labels.clone(), state.failure_domain.clone());
        }
        self.insert(&id, machine);
        let state = self.state_of(&id);
        self.changes.push(Change::Machine(id, state));
    }

    /// Ends the Machine's state, unless it finds no host or its host does not respond.
    pub(super) fn advance(&mut self, id: &MachineId, dice: usize) -> Option<()> {
        let (now, host) = (self.now, self.machine(id)?.host);
        let fault = host.and_then(|host| self.site.hosts[host].fault);
        let responds = !matches!(fault, Some(HostFault::InError | HostFault::Paused));
        match self.state_of(id).filter(|_| self.moves_on(id))? {
            State::WaitingForHost => {
                let host = self.choose_host(self.home(id)?.1?, dice)?;
                self.vacant.remove(&host);
                let chosen = &mut self.site.hosts[host];
                (chosen.in_use, chosen.reserved_for, chosen.busy) = (true, None, true);
                chosen.consumer = Some(id.name.clone());
                self.change_machine(id, |machine| machine.host = Some(host));
            }
            State::Provisioning if responds => self.change_machine(id, |machine| machine.provisioned = true),
            State::Joining | State::Unseen | State::UpdatingInPlace => {
                self.change_machine(id, |machine| machine.become_available(now));
            }
            State::Draining => self.change_machine(id, |machine| machine.drained = true),
            State::Cleaning if responds => {
                let keeper = self.home(id)?.1.and_then(Claim::keeper).map(str::to_owned);
                self.change_machine(id, |machine| (machine.host, machine.provisioned) = (None, false));
                let freed = &mut self.site.hosts[host?];
                (freed.in_use, freed.reserved_for, freed.busy) = (false, keeper, false);
                freed.consumer = None;
                self.vacant.insert(host?);
                self.changes.push(Change::HostFreed(host?));
            }
            State::Released => self.remove(id)?,
            State::Provisioning | State::Cleaning | State::Serving | State::Down => {}
        }
        Some(())
    }

    /// Whether the Machine could take this host.
    pub fn fits(&self, id: &MachineId, host: usize) -> bool {
        let host = &self.site.hosts[host];
        self.home(id).and_then(|(_, claim)| claim).is_some_and(|claim| claim.fits(host, host.reserved_for.as_deref()))
    }

    /// Any fitting host may be picked, but those kept for the claimant are used up first.
    fn choose_host(&self, claim: &Claim, dice: usize) -> Option<usize> {
        let first = dice.checked_rem(self.site.hosts.len())?;
        let vacant = self.vacant.range(first..).chain(self.vacant.range(..first));
        let vacant = vacant.map(|&index| (index, &self.site.hosts[index]));
        let fits = |index: usize| claim.fits(&self.site.hosts[index], self.site.hosts[index].reserved_for.as_deref());
        let has_kept = vacant.clone().any(|(index, host)| host.reserved_for.is_some() && fits(index));
        let mut free = vacant.filter(|(_, host)| host.is_free() && host.reserved_for.is_some() == has_kept);
        free.find(|(index, _)| fits(*index)).map(|(index, _)| index)
    }

    fn remove(&mut self, id: &MachineId) -> Option<()> {
        let siblings = self.siblings_mut(id)?;
        siblings.remove(position(siblings, &id.name).ok()?);
        if let Group::Pool(pool) = id.group {
            let (now, pool) = (self.now, self.pool_mut(pool));
            if pool.sets.iter().map(|set| count(&set.machines)).sum::<u32>() == pool.replicas {
                pool.shrunk_at = Some(now);
            }
        }
        if let (Group::ControlPlane(cluster), now) = (id.group, self.now) {
            let plane = self.site.clusters[cluster].control_plane.as_mut()?;
            plane.shrunk_at = Some(now).filter(|_| plane.replicas == Some(count(&plane.machines))).or(plane.shrunk_at);
        }
        self.changes.push(Change::Machine(id.clone(), None));
        Some(())
    }

    /// The Machines beside this one, and their claim.
    fn home(&self, id: &MachineId) -> Option<(&[Machine], Option<&Claim>)> {
        match id.group {
            Group::ControlPlane(cluster) => {
                self.site.clusters[cluster].control_plane.as_ref().map(|plane| (&*plane.machines, plane.claim.as_ref()))
            }
            Group::Pool(pool) => self.set(pool, &id.set).map(|set| (&*set.machines, set.template.claim.as_ref())),
        }
    }

    fn siblings_mut(&mut self, id: &MachineId) -> Option<&mut Vec<Machine>> {
        match id.group {
            Group::ControlPlane(cluster) => Some(&mut self.site.clusters[cluster].control_plane.as_mut()?.machines),
            Group::Pool(pool) => Some(&mut self.set_mut(pool, &id.set)?.machines),
        }
    }
}

pub(super) fn position(machines: &[Machine], name: &str) -> Result<usize, usize> {
    machines.binary_search_by(|machine| machine.name.as_str().cmp(name))
}

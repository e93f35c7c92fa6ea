//! What all pools use together, permits included: budgets, rebuilds and hosts.

use super::draft::Draft;
use super::member::Member;
use super::spares::{Classes, Freed, Need, Spares};
use super::steps::Step;
use crate::model::{ControlPlane, Site, count};

pub struct Ledger {
    accounts: Vec<Account>,
    pub rebuilds: u32,
    pub spares: Spares,
    /// The classes of the control planes that are owed a host.
    pub control_planes_owed: Vec<usize>,
}

/// One Cluster's share.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub workers: u32,
    pub missing: u32,
    /// Workers' rebuilds under way.
    pub rebuilds: u32,
    /// Machines that are going from pools with `wait-for`.
    pub watched_removals: u32,
}

impl Ledger {
    /// A ledger with the control planes in it, and no pool yet.
    pub fn of<'a>(site: &'a Site, classes: &Classes<'a>) -> Self {
        let mut ledger = Self {
            accounts: vec![Account::default(); site.clusters.len()],
            rebuilds: 0,
            spares: Spares::of(classes),
            control_planes_owed: Vec::new(),
        };
        for plane in site.clusters.iter().filter_map(|cluster| cluster.control_plane.as_ref()) {
            ledger.enter_control_plane(plane, classes);
        }
        ledger
    }

    pub fn account(&self, cluster: usize) -> Account {
        self.accounts[cluster]
    }

    /// The pool's new Machines that may wait for a host until something more is removed.
    pub fn starved(&self, draft: &Draft) -> u32 {
        let new = draft.new_set().filter(|new| new.staying.hostless > 0);
        new.filter(|new| new.class.is_some_and(|class| self.spares.is_starved(class)))
            .map_or(0, |new| new.staying.hostless)
    }

    /// How many of these rebuilds the step must not wait for, because they wait for its host.
    pub fn waiting_on(&self, before: &Draft, step: &Step, rebuilds: u32) -> u32 {
        let mut takers = step.freed.iter().flatten();
        match step {
            _ if step.raises => 0,
            _ if step.gives_back_surge() && takers.any(|class| self.spares.is_starved(*class)) => rebuilds,
            _ => self.starved(before).min(rebuilds),
        }
    }

    pub fn enter(&mut self, member: &Member, draft: &Draft, freed: impl IntoIterator<Item = Freed>) {
        self.book(member, draft, u32::saturating_add);
        self.spares.owe(draft.needs());
        self.spares.expect_back(freed);
    }

    pub fn withdraw(&mut self, member: &Member, draft: &Draft) {
        self.book(member, draft, u32::saturating_sub);
        self.spares.settle(draft.needs());
    }

    /// Books what a step would use, and not the host that it would free.
    pub fn keep_room(&mut self, member: &Member, before: &Draft, step: &Step) {
        self.book(member, before, u32::saturating_sub);
        self.book(member, &step.after, u32::saturating_add);
        self.spares.owe(before.new_class().filter(|_| step.raises).map(|class| (class, Need { now: 1, in_all: 1 })));
    }

    fn book(&mut self, member: &Member, draft: &Draft, change: fn(u32, u32) -> u32) {
        let account = &mut self.accounts[member.id.0];
        if !member.cluster.awaits_version(member.pool) {
            account.workers = change(account.workers, draft.replicas);
            account.missing = change(account.missing, draft.missing());
        }
        if member.settings.wait_for.is_some() {
            account.watched_removals = change(account.watched_removals, draft.going());
        }
        account.rebuilds = change(account.rebuilds, draft.rebuilds());
        self.rebuilds = change(self.rebuilds, draft.rebuilds());
    }

    fn enter_control_plane<'a>(&mut self, plane: &'a ControlPlane, classes: &Classes<'a>) {
        let machines = plane.machines.iter();
        self.rebuilds += count(machines.clone().filter(|machine| !machine.is_live() || !machine.joined));
        let Some(claim) = &plane.claim else { return };
        let deleting = machines.clone().filter(|machine| !machine.is_live());
        let freed: Vec<_> = deleting.filter_map(|machine| classes.freed_by(machine, Some(claim))).collect();
        let class = classes.index(claim);
        let returning = count(freed.iter().filter(|freed| freed.contains(&class)));
        let live = match &plane.machines[..] {
            [] => plane.counters.total.unwrap_or(u32::MAX),
            machines => count(machines.iter().filter(|machine| machine.is_live())),
        };
        let holes = plane.replicas.unwrap_or(0).saturating_sub(live);
        let hostless = count(machines.filter(|machine| machine.lacks_host()));
        let need = Need {
            now: hostless.saturating_add(holes.saturating_sub(returning)),
            in_all: hostless.saturating_add(holes),
        };
        self.spares.owe([(class, need)]);
        self.spares.expect_back(freed);
        if need.in_all > 0 {
            self.control_planes_owed.push(class);
        }
    }
}

//! Which of a pool's servers are leaving or have left, and so which ranks and domains are out.
//!
//! Holes are all alike: nothing says which new Machine replaces which old one, and the provider may build
//! it in another rack. So what was removed stays out until the whole pool is mended.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{MachineFacts, PoolFacts};
use super::intent::Intent;
use crate::model::{Host, Machine, State, count};
use crate::removed::{Removed, UNKNOWN_DOMAIN};

pub struct Removals<'a> {
    /// The names of the live Machines that will go.
    leaving: BTreeSet<&'a str>,
    /// With the steps so far. This is what is stored.
    pub removed: Removed,
    /// Whether `removed.rank` is that of a Machine, and not just the default.
    has_rank: bool,
    /// The domains in which a worker is down, unseen, updating or deleting, each with one such Machine.
    down: BTreeMap<&'a str, &'a str>,
    /// Deletions that may never end, because the host has a fault.
    stuck: u32,
}

impl<'a> Removals<'a> {
    /// `pool` is as it stands, with no permit.
    pub fn of(pool: &Intent<'a>, hosts: &'a [Host]) -> Self {
        let facts = pool.facts;
        let mut removed = Removed::of_all(facts.pool.sets.iter().map(|set| &set.removed));
        let opening = removed.opening.take();
        let is_mending = pool.going() > 0 || pool.unreplaced() > 0;
        if !is_mending {
            // A Machine that has lost its status may be a replacement that is still to come up.
            let is_unsure = facts.live().any(|machine| machine.state == State::Unseen);
            removed = if is_unsure { Removed { opened: None, ..removed } } else { Removed::default() };
        }
        let deleting = facts.pool.machines().filter(|machine| !machine.is_live());
        let stuck = count(deleting.clone().filter(|machine| machine.host(hosts).is_some_and(|h| h.fault.is_some())));
        let mut all = Self { leaving: BTreeSet::new(), removed, has_rank: is_mending, down: BTreeMap::new(), stuck };

        if facts.settings.domain.is_some() {
            let away = facts.live().filter(|machine| !machine.is_serving() && !machine.state.is_coming());
            all.down.extend(away.map(|machine| (machine.domain.unwrap_or(UNKNOWN_DOMAIN), &*machine.machine.name)));
            // Whoever deleted it. Once it has given its host back, its domain may be known only from before.
            for machine in deleting.filter(|machine| machine.node_name.is_some()) {
                all.lose_domain(machine, facts.domain_of(machine, hosts).or(machine.host.map(|_| UNKNOWN_DOMAIN)));
            }
        }
        for machine in facts.sets.iter().flat_map(|set| &set.live[..set.surplus()]) {
            all.leaving.insert(&machine.machine.name);
            all.lose_domain(machine.machine, domain_at_stake(facts, machine));
        }
        let is_going =
            |machine: &Machine| !machine.is_live() || machine.updating_in_place || all.leaving.contains(&*machine.name);
        let has_permit = facts.pool.old_sets().iter().any(|set| set.marks.permit.is_some());
        let mut going = facts.pool.machines().filter(|machine| is_going(machine));
        if opening.is_some()
            && !has_permit
            && going.any(|machine| facts.domain_of(machine, hosts) == opening.as_deref())
        {
            all.removed.opened = opening;
        }
        all
    }

    /// `opens` if the step waits for `soak` and `wait-for`, or follows one that did.
    pub fn note(&mut self, pool: &PoolFacts, victim: &MachineFacts<'a>, opens: bool) {
        self.leaving.insert(&victim.machine.name);
        if !victim.state.is_coming() {
            self.removed.rank = if self.has_rank { self.removed.rank.min(victim.rank) } else { victim.rank };
            self.has_rank = true;
        }
        let domain = domain_at_stake(pool, victim);
        self.lose_domain(victim.machine, domain);
        if opens && domain.is_some() && !self.has_opened(victim.domain) {
            self.removed.opening = victim.domain.map(str::to_owned);
        }
    }

    pub fn has_opened(&self, domain: Option<&str>) -> bool {
        domain.is_some() && [&self.removed.opened, &self.removed.opening].iter().any(|open| open.as_deref() == domain)
    }

    pub fn stays(&self, machine: &MachineFacts) -> bool {
        !self.leaving.contains(machine.machine.name.as_str())
    }

    /// The lowest rank that has yet to be replaced, but for Machines whose deletion is stuck.
    pub fn rank_out(&self, pool: &Intent) -> Option<i32> {
        (pool.going().max(pool.unreplaced()) > self.stuck).then_some(self.removed.rank)
    }

    /// Each domain that is out, with a Machine that makes it so, unless that is gone.
    pub fn domains_out(&self) -> impl Iterator<Item = (&str, Option<&'a str>)> {
        let gone = self.removed.domains.iter().map(String::as_str).filter(|domain| !self.down.contains_key(domain));
        self.down.iter().map(|(domain, machine)| (*domain, Some(*machine))).chain(gone.map(|domain| (domain, None)))
    }

    fn lose_domain(&mut self, machine: &'a Machine, domain: Option<&'a str>) {
        if let Some(domain) = domain {
            self.down.entry(domain).or_insert(&machine.name);
            self.removed.domains.insert(domain.to_owned());
        }
    }
}

/// The domain that is out once this Machine goes. One that has never been Available leaves none shorter
/// than it is: it may be the very replacement that the domain which is out waits for.
pub fn domain_at_stake<'a>(pool: &PoolFacts, machine: &MachineFacts<'a>) -> Option<&'a str> {
    (pool.settings.domain.is_some() && !machine.state.is_coming()).then(|| machine.domain.unwrap_or(UNKNOWN_DOMAIN))
}

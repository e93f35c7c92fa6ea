//! Which hosts are really spare.
//!
//! Providers pick among fitting hosts in any order, with no queue. So a claim is safe only if it is
//! still met after every rival has taken all that it could of the hosts that they share.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::model::{Claim, Host, HostFault, HostPhase, Machine, Provider, Selector, Site};

/// The site's distinct claims. Claims that fit the same hosts are one class.
pub struct Classes<'a> {
    hosts: &'a [Host],
    claims: Vec<(&'a Claim, OnceCell<RuledOut>)>,
    by_key: BTreeMap<Key<'a>, usize>,
    /// The owners for which hosts are or will be kept. Only their names tell claims apart.
    keepers: BTreeSet<&'a str>,
}

type Key<'a> = (Provider, Option<&'a str>, &'a Selector, Option<&'a str>);

/// A host that is free or on its way back, as the classes that could take it.
pub type Freed = Vec<usize>;

/// Hosts needed, or hosts to be had: at once, and after the deletions under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    pub now: u32,
    pub in_all: u32,
}

#[derive(Clone)]
pub struct Spares {
    needs: Vec<Need>,
    supply: BTreeMap<Freed, Need>,
}

/// A claim's inventory, counted by why each host is no spare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuledOut {
    pub selector: Selector,
    causes: BTreeMap<Cause, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    InUse,
    OtherLabels,
    Fault(HostFault),
    Reserved,
    NotReady,
    Owed,
}

impl<'a> Classes<'a> {
    pub fn of(site: &'a Site) -> Self {
        let claims = site.clusters.iter().flat_map(|cluster| {
            let sets = cluster.pools.iter().flat_map(|pool| &pool.sets);
            let plane = cluster.control_plane.iter().flat_map(|plane| &plane.claim);
            sets.flat_map(|set| &set.template.claim).chain(plane)
        });
        let reusing = claims.clone().filter(|claim| claim.reuses_hosts).map(|claim| claim.owner.as_str());
        let keepers = site.hosts.iter().filter_map(|host| host.reserved_for.as_deref()).chain(reusing).collect();
        let mut classes = Self { hosts: &site.hosts, claims: Vec::new(), by_key: BTreeMap::new(), keepers };
        for claim in claims {
            classes.by_key.entry(classes.key(claim)).or_insert_with(|| {
                classes.claims.push((claim, OnceCell::new()));
                classes.claims.len() - 1
            });
        }
        classes
    }

    /// The class of one of the site's claims.
    pub fn index(&self, claim: &'a Claim) -> usize {
        self.by_key[&self.key(claim)]
    }

    /// The host that a Machine, made from `claim`, will give back.
    pub fn freed_by(&self, machine: &Machine, claim: Option<&Claim>) -> Option<Freed> {
        let kept_for = claim.filter(|claim| claim.reuses_hosts).map(|claim| claim.owner.as_str());
        Some(self.takers(self.hosts.get(machine.host?)?, kept_for))
    }

    pub fn ruled_out(&self, class: usize) -> RuledOut {
        let (claim, known) = &self.claims[class];
        known.get_or_init(|| RuledOut::of(claim, self.hosts)).clone()
    }

    fn takers(&self, host: &Host, reserved_for: Option<&str>) -> Freed {
        (0..self.claims.len()).filter(|&class| self.claims[class].0.fits(host, reserved_for)).collect()
    }

    fn key(&self, claim: &'a Claim) -> Key<'a> {
        let keeper = self.keepers.get(claim.owner.as_str()).copied();
        (claim.provider, claim.namespace.as_deref(), &claim.selector, keeper)
    }
}

impl Spares {
    /// The free hosts, with nothing owed yet.
    pub fn of(classes: &Classes) -> Self {
        let mut supply = BTreeMap::<_, Need>::new();
        for host in classes.hosts.iter().filter(|host| host.is_free()) {
            let hosts = supply.entry(classes.takers(host, host.reserved_for.as_deref())).or_default();
            hosts.now += 1;
            hosts.in_all += 1;
        }
        Self { needs: vec![Need::default(); classes.claims.len()], supply }
    }

    pub fn expect_back(&mut self, freed: impl IntoIterator<Item = Freed>) {
        for host in freed {
            self.supply.entry(host).or_default().in_all += 1;
        }
    }

    pub fn owe(&mut self, needs: impl IntoIterator<Item = (usize, Need)>) {
        self.change(needs, u32::saturating_add);
    }

    pub fn settle(&mut self, needs: impl IntoIterator<Item = (usize, Need)>) {
        self.change(needs, u32::saturating_sub);
    }

    /// Whether the class, and every class that it could take a host from, gets all that it is owed.
    pub fn are_enough_for(&self, class: usize) -> bool {
        let measures: [fn(&Need) -> u32; 2] = [|need| need.now, |need| need.in_all];
        measures.into_iter().filter(|of| of(&self.needs[class]) > 0).all(|of| {
            let rivals = self.shared(class, of).into_keys().filter(|&rival| of(&self.needs[rival]) > 0);
            rivals.chain([class]).all(|class| self.slack(class, of) >= 0)
        })
    }

    /// Whether the class is owed more than is on its way back, and not one host that fits it is free.
    pub fn is_starved(&self, class: usize) -> bool {
        self.outlook(class) < 0 && !self.shared(class, |hosts| hosts.now).contains_key(&class)
    }

    /// The hosts that the class is sure of now, beyond those that it is owed.
    pub fn count(&self, class: usize) -> u32 {
        self.slack(class, |need| need.now).try_into().unwrap_or(0)
    }

    /// The same once the deletions under way have ended. Below 0, the class may go short.
    pub fn outlook(&self, class: usize) -> i64 {
        self.slack(class, |need| need.in_all)
    }

    fn slack(&self, class: usize, of: fn(&Need) -> u32) -> i64 {
        let mut shared = self.shared(class, of);
        let fitting = shared.remove(&class).unwrap_or(0);
        let lost: i64 = shared.into_iter().map(|(rival, hosts)| i64::from(hosts.min(of(&self.needs[rival])))).sum();
        i64::from(fitting) - lost - i64::from(of(&self.needs[class]))
    }

    /// How many of the hosts that fit `class` fit each class.
    fn shared(&self, class: usize, of: fn(&Need) -> u32) -> BTreeMap<usize, u32> {
        let mut shared = BTreeMap::new();
        for (takers, hosts) in self.supply.iter().filter(|(takers, hosts)| of(hosts) > 0 && takers.contains(&class)) {
            for &taker in takers {
                *shared.entry(taker).or_default() += of(hosts);
            }
        }
        shared
    }

    fn change(&mut self, needs: impl IntoIterator<Item = (usize, Need)>, change: fn(u32, u32) -> u32) {
        for (class, need) in needs {
            let owed = &mut self.needs[class];
            *owed = Need { now: change(owed.now, need.now), in_all: change(owed.in_all, need.in_all) };
        }
    }
}

impl RuledOut {
    fn of(claim: &Claim, hosts: &[Host]) -> Self {
        let mut causes = BTreeMap::new();
        for host in hosts.iter().filter(|host| claim.sees(host)) {
            let cause = match host.fault {
                _ if !host.in_use && !claim.selector.matches(&host.labels) => Cause::OtherLabels,
                Some(fault) => Cause::Fault(fault),
                None if host.in_use => Cause::InUse,
                None if !claim.fits(host, host.reserved_for.as_deref()) => Cause::Reserved,
                None if host.phase != HostPhase::Available => Cause::NotReady,
                None => Cause::Owed,
            };
            *causes.entry(cause).or_default() += 1;
        }
        Self { selector: claim.selector.clone(), causes }
    }
}

impl fmt::Display for RuledOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.causes.is_empty() {
            return f.write_str("The inventory has no hosts");
        }
        write!(f, "Of {}", crate::text::counted(self.causes.values().sum(), "host"))?;
        for (position, (cause, hosts)) in self.causes.iter().enumerate() {
            let cause = match cause {
                Cause::InUse => "in use",
                Cause::OtherLabels => "not matching the selector",
                Cause::Fault(HostFault::Deleting) => "being deleted",
                Cause::Fault(HostFault::Unhealthy) => "marked unhealthy",
                Cause::Fault(HostFault::InError) => "in error",
                Cause::Fault(HostFault::Paused) => "paused",
                Cause::Fault(HostFault::Detached) => "detached",
                Cause::Fault(HostFault::InMaintenance) => "in maintenance",
                Cause::Reserved => "kept for another pool's reuse",
                Cause::NotReady => "not yet available",
                Cause::Owed => "owed to other Machines",
            };
            write!(f, "{} {hosts} {cause}", if position == 0 { ":" } else { "," })?;
        }
        Ok(())
    }
}

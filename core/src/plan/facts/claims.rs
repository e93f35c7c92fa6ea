//! The site's distinct claims on hosts, and which hosts each could take.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::model::{Claim, Cluster, Host, HostFault, Machine, Precedence, Provider, Selector, Site, count};

/// Claims that fit the same hosts count as one.
pub struct Claims<'a> {
    site: &'a Site,
    distinct: Vec<Distinct<'a>>,
    by_key: BTreeMap<Key<'a>, ClaimId>,
    /// The owners for which hosts are or will be kept. Only their names tell claims apart.
    keepers: BTreeSet<&'a str>,
}

type Key<'a> = (Provider, Option<&'a str>, &'a Selector, &'a [(i32, Selector)], Option<&'a str>);

struct Distinct<'a> {
    claim: &'a Claim,
    /// The first host that its provider would take or wait for, and on which nothing gets built.
    snag: Option<(Precedence<'a>, &'a Host)>,
    ruled_out: OnceCell<RuledOut>,
}

/// A host that is free or on its way back, as the claims that could take it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claimants(Vec<Claimant>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Claimant {
    claim: ClaimId,
    /// The provider comes to this host before any snag. If not, the claim may take it but cannot count on it.
    is_sure: bool,
}

/// One of the site's [`Claims`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimId(usize);

/// A claim's inventory, counted by why each host is no spare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuledOut {
    pub selector: Selector,
    causes: BTreeMap<Cause, u32>,
    snag: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    InUse,
    OtherLabels,
    Fault(HostFault),
    Reserved,
    NotReady,
    BehindSnag,
    Owed,
}

impl<'a> Claims<'a> {
    pub fn of(site: &'a Site) -> Self {
        Self::with(site, &[])
    }

    /// With claims that nothing in the site need have.
    pub fn with(site: &'a Site, more: &[&'a Claim]) -> Self {
        let demands = site.others.demands.iter();
        let of_others = demands.clone().flat_map(|demand| &demand.needs).map(|(claim, _)| claim);
        let claims = site.clusters.iter().flat_map(Cluster::claims).chain(of_others).chain(more.iter().copied());
        let returning = demands.flat_map(|demand| &demand.returning).map(|back| &back.kept_for);
        let kept = site.hosts.iter().map(|host| &host.reserved_for).chain(returning).filter_map(Option::as_deref);
        let keepers = kept.chain(claims.clone().filter_map(Claim::keeper)).collect();
        let mut all = Self { site, distinct: Vec::new(), by_key: BTreeMap::new(), keepers };
        let odd: Vec<_> = site.hosts.iter().filter(|host| !host.in_use && !host.is_free()).collect();
        for claim in claims {
            all.by_key.entry(all.key(claim)).or_insert_with(|| {
                let snags = odd.iter().filter(|host| claim.is_snagged_by(host));
                let snags = snags.map(|&host| (claim.precedence(host, host.reserved_for.as_deref()), host));
                let snag = snags.min_by_key(|(precedence, _)| *precedence);
                all.distinct.push(Distinct { claim, snag, ruled_out: OnceCell::new() });
                ClaimId(all.distinct.len() - 1)
            });
        }
        all
    }

    pub fn id(&self, claim: &'a Claim) -> ClaimId {
        self.by_key[&self.key(claim)]
    }

    /// The claim with no more than tells it from others, so that equal ones fare alike.
    pub fn general(&self, id: ClaimId) -> Claim {
        let claim = self.distinct[id.0].claim;
        Claim { owner: self.key(claim).4.unwrap_or_default().to_owned(), ..claim.clone() }
    }

    /// The host that a Machine, made from `claim`, will give back.
    pub fn freed_by(&self, machine: &Machine, claim: Option<&Claim>) -> Option<Claimants> {
        Some(self.claimants(machine.host(&self.site.hosts)?, claim.and_then(Claim::keeper)))
    }

    /// The hosts that are free now, by their positions in the site.
    pub fn free(&self) -> impl Iterator<Item = (usize, Claimants)> {
        let free = self.site.hosts.iter().enumerate().filter(|(_, host)| host.is_free());
        free.map(|(index, host)| (index, self.claimants(host, host.reserved_for.as_deref())))
    }

    /// The same for those still on their way back from each of the Clusters that the site leaves out.
    pub fn returning_from_others(&self) -> Vec<Vec<(usize, Claimants)>> {
        let demands = &self.site.others.demands;
        let returning =
            demands.iter().enumerate().flat_map(|(from, demand)| demand.returning.iter().map(move |back| (from, back)));
        let by_name: BTreeMap<_, _> = returning
            .map(|entry @ (_, back)| ((&back.host.name, &back.host.namespace, back.host.provider), entry))
            .collect();
        let mut found = vec![Vec::new(); demands.len()];
        for (index, host) in self.site.hosts.iter().enumerate().filter(|(_, host)| host.in_use) {
            if let Some((from, back)) = by_name.get(&(&host.name, &host.namespace, host.provider))
                && back.consumer == host.consumer
            {
                found[*from].push((index, self.claimants(host, back.kept_for.as_deref())));
            }
        }
        found
    }

    pub fn ruled_out(&self, id: ClaimId) -> RuledOut {
        let distinct = &self.distinct[id.0];
        distinct.ruled_out.get_or_init(|| RuledOut::of(distinct, self.site)).clone()
    }

    pub fn claimants(&self, host: &Host, reserved_for: Option<&str>) -> Claimants {
        let fitting = self.distinct.iter().enumerate().filter(|(_, distinct)| distinct.claim.fits(host, reserved_for));
        let claimants = fitting
            .map(|(id, distinct)| Claimant { claim: ClaimId(id), is_sure: distinct.reaches(host, reserved_for) });
        Claimants(claimants.collect())
    }

    fn key(&self, claim: &'a Claim) -> Key<'a> {
        let keeper = self.keepers.get(claim.owner.as_str()).copied();
        (claim.provider, claim.namespace.as_deref(), &claim.selector, &claim.preferred, keeper)
    }
}

impl Claimants {
    /// Whether the claim can count on this host.
    pub fn contains(&self, claim: ClaimId) -> bool {
        self.0.contains(&Claimant { claim, is_sure: true })
    }

    /// With those that may take it, and cannot count on it.
    pub fn all(&self) -> impl Iterator<Item = ClaimId> {
        self.0.iter().map(|claimant| claimant.claim)
    }
}

impl Distinct<'_> {
    fn reaches(&self, host: &Host, reserved_for: Option<&str>) -> bool {
        self.snag.is_none_or(|(snag, _)| self.claim.precedence(host, reserved_for) < snag)
    }
}

impl RuledOut {
    fn of(distinct: &Distinct, site: &Site) -> Self {
        let (claim, hosts, mut causes) = (distinct.claim, &site.hosts, BTreeMap::new());
        let in_all = site.others.hosts.get(&claim.inventory()).copied().unwrap_or(0);
        let unlisted = in_all.saturating_sub(count(hosts.iter().filter(|host| claim.sees(host))));
        causes.extend((unlisted > 0).then_some((Cause::InUse, unlisted)));
        for host in hosts.iter().filter(|host| claim.sees(host)) {
            let cause = match host.fault {
                _ if !host.in_use && !claim.selector.matches(&host.labels) => Cause::OtherLabels,
                Some(fault) => Cause::Fault(fault),
                None if host.in_use => Cause::InUse,
                None if !claim.fits(host, host.reserved_for.as_deref()) => Cause::Reserved,
                None if host.busy => Cause::NotReady,
                None if !distinct.reaches(host, host.reserved_for.as_deref()) => Cause::BehindSnag,
                None => Cause::Owed,
            };
            *causes.entry(cause).or_default() += 1;
        }
        let shadows = |host: &Host| claim.fits(host, None) && !distinct.reaches(host, host.reserved_for.as_deref());
        let snag = distinct.snag.filter(|_| hosts.iter().any(shadows)).map(|(_, host)| host.name.clone());
        Self { selector: claim.selector.clone(), causes, snag }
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
                Cause::Fault(HostFault::ExternallyProvisioned) => "externally provisioned",
                Cause::Fault(HostFault::NoDiskHints) => "with no rootDeviceHints",
                Cause::Fault(HostFault::NoDhcpAddress) => "with no DHCP address",
                Cause::BehindSnag => "that may be passed over",
                Cause::Reserved => "kept for another pool's reuse",
                Cause::NotReady => "not yet available",
                Cause::Owed => "owed to other Machines",
            };
            write!(f, "{} {hosts} {cause}", if position == 0 { ":" } else { "," })?;
        }
        match &self.snag {
            Some(host) => write!(
                f,
                ". The provider may choose {host} first, which cannot be provisioned now: fix it, or take it out of the selection"
            ),
            None => Ok(()),
        }
    }
}

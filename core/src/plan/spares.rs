//! Which hosts are really spare.
//!
//! Providers pick among fitting hosts in any order, with no queue. So a claim is safe only if it is
//! still met after every rival has taken all that it could of the hosts that they share.

use std::collections::BTreeMap;

use super::facts::{ClaimId, Claimants, Claims};
use crate::model::{Need, Site, count};

#[derive(Clone)]
pub struct Spares {
    needs: BTreeMap<ClaimId, Need>,
    supply: BTreeMap<Claimants, Need>,
}

impl Spares {
    /// The free hosts, and what the Clusters that the site leaves out take and give.
    pub fn of<'a>(site: &'a Site, claims: &Claims<'a>) -> Self {
        let mut supply = BTreeMap::<_, Need>::new();
        for (_, host) in claims.free() {
            let hosts = supply.entry(host).or_default();
            hosts.now += 1;
            hosts.in_all += 1;
        }
        let mut spares = Self { needs: BTreeMap::new(), supply };
        for (demand, returning) in site.others.demands.iter().zip(claims.returning_from_others()) {
            // A host that has come back since that Cluster was planned is one that it needs at once.
            let arrived = count(&demand.returning) - count(&returning);
            let by_now = |Need { now, in_all }| Need { now: now.saturating_add(arrived).min(in_all).max(now), in_all };
            spares.owe(demand.needs.iter().map(|(claim, need)| (claims.id(claim), by_now(*need))));
            spares.expect_back(returning.into_iter().map(|(_, host)| host));
        }
        spares
    }

    pub fn expect_back(&mut self, freed: impl IntoIterator<Item = Claimants>) {
        for host in freed {
            self.supply.entry(host).or_default().in_all += 1;
        }
    }

    pub fn owe(&mut self, needs: impl IntoIterator<Item = (ClaimId, Need)>) {
        self.change(needs, u32::saturating_add);
    }

    pub fn settle(&mut self, needs: impl IntoIterator<Item = (ClaimId, Need)>) {
        self.change(needs, u32::saturating_sub);
    }

    /// Whether the claim, and every claim that it could take a host from, gets all that it is owed.
    pub fn are_enough_for(&self, claim: ClaimId) -> bool {
        let measures: [fn(&Need) -> u32; 2] = [|need| need.now, |need| need.in_all];
        measures.into_iter().filter(|of| of(&self.owed(claim)) > 0).all(|of| {
            let rivals = self.shared(claim, of).into_keys().filter(|&rival| of(&self.owed(rival)) > 0);
            rivals.chain([claim]).all(|claim| self.slack(claim, of) >= 0)
        })
    }

    /// Whether the claim is owed more than is on its way back, and not one host that fits it is free.
    pub fn is_starved(&self, claim: ClaimId) -> bool {
        self.outlook(claim) < 0 && !self.shared(claim, |hosts| hosts.now).contains_key(&claim)
    }

    /// The hosts that the claim is sure of now, beyond those that it is owed.
    pub fn count(&self, claim: ClaimId) -> u32 {
        self.slack(claim, |need| need.now).try_into().unwrap_or(0)
    }

    /// The same once the deletions under way have ended. Below 0, the claim may go short.
    pub fn outlook(&self, claim: ClaimId) -> i64 {
        self.slack(claim, |need| need.in_all)
    }

    /// The claims that [`Self::are_enough_for`] looks at, each with how many fitting hosts settle the matter.
    pub fn at_stake(&self, claim: ClaimId) -> impl Iterator<Item = (ClaimId, u32)> {
        let rivals = |claim| self.shared(claim, |hosts| hosts.in_all).into_keys();
        let wanted = |claim| self.owed(claim).in_all.max(self.owed(claim).now);
        rivals(claim).filter(move |&rival| wanted(rival) > 0).map(move |rival| (rival, rivals(rival).map(wanted).sum()))
    }

    fn owed(&self, claim: ClaimId) -> Need {
        self.needs.get(&claim).copied().unwrap_or_default()
    }

    fn slack(&self, claim: ClaimId, of: fn(&Need) -> u32) -> i64 {
        let mut shared = self.shared(claim, of);
        let fitting = shared.remove(&claim).unwrap_or(0);
        let lost: i64 = shared.into_iter().map(|(rival, hosts)| i64::from(hosts.min(of(&self.owed(rival))))).sum();
        i64::from(fitting) - lost - i64::from(of(&self.owed(claim)))
    }

    /// How many of the hosts that `claim` can count on fit each claim.
    fn shared(&self, claim: ClaimId, of: fn(&Need) -> u32) -> BTreeMap<ClaimId, u32> {
        let mut shared = BTreeMap::new();
        for (claimants, hosts) in
            self.supply.iter().filter(|(claimants, hosts)| of(hosts) > 0 && claimants.contains(claim))
        {
            for claimant in claimants.all() {
                *shared.entry(claimant).or_default() += of(hosts);
            }
        }
        shared
    }

    fn change(&mut self, needs: impl IntoIterator<Item = (ClaimId, Need)>, change: fn(u32, u32) -> u32) {
        for (claim, need) in needs {
            let owed = self.needs.entry(claim).or_default();
            *owed = Need { now: change(owed.now, need.now), in_all: change(owed.in_all, need.in_all) };
        }
    }
}

//! The whole site, with the steps that have been granted so far. Each step is judged against this.

use super::facts::{Claimants, Claims, ClusterFacts, MachineFacts, PoolFacts};
use super::intent::Intent;
use super::removals::Removals;
use super::usage::Usage;
use crate::model::Site;

/// The positions of a Cluster in the site, and of a pool in that Cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolIndex {
    pub cluster: usize,
    pub pool: usize,
}

pub struct Planned<'a> {
    pub site: &'a Site,
    pub claims: &'a Claims<'a>,
    pub clusters: &'a [ClusterFacts<'a>],
    pub usage: Usage,
    intents: Vec<Vec<Intent<'a>>>,
    removals: Vec<Vec<Removals<'a>>>,
}

impl<'a> Planned<'a> {
    pub fn new(site: &'a Site, clusters: &'a [ClusterFacts<'a>], claims: &'a Claims<'a>) -> Self {
        let mut usage = Usage::of(site, claims);
        let intents = clusters.iter().enumerate().map(|(cluster, facts)| {
            let intents = facts.pools.iter().map(|facts| Intent::of(facts, claims));
            let add = |(intent, freed)| {
                usage.add(cluster, &intent, freed);
                intent
            };
            intents.map(add).collect()
        });
        let intents: Vec<Vec<_>> = intents.collect();
        let removals = intents.iter().map(|pools| pools.iter().map(|pool| Removals::of(pool, &site.hosts)).collect());
        Self { site, claims, clusters, usage, removals: removals.collect(), intents }
    }

    pub fn pools(&self) -> Vec<PoolIndex> {
        (0..self.intents.len()).flat_map(|cluster| self.pools_of(cluster)).collect()
    }

    pub fn pools_of(&self, cluster: usize) -> impl Iterator<Item = PoolIndex> + use<> {
        (0..self.intents[cluster].len()).map(move |pool| PoolIndex { cluster, pool })
    }

    pub fn intent(&self, pool: PoolIndex) -> &Intent<'a> {
        &self.intents[pool.cluster][pool.pool]
    }

    /// The pools of its Cluster, itself included.
    pub fn siblings(&self, pool: PoolIndex) -> &[Intent<'a>] {
        &self.intents[pool.cluster]
    }

    /// The pools whose rollouts it waits for.
    pub fn earlier(&self, pool: PoolIndex) -> impl Iterator<Item = &Intent<'a>> {
        self.siblings(pool).iter().filter(move |other| other.facts.precedes(self.intent(pool).facts))
    }

    pub fn removals(&self, pool: PoolIndex) -> &Removals<'a> {
        &self.removals[pool.cluster][pool.pool]
    }

    /// The pools of its Cluster that have the same `domain`, itself included. None if it has none.
    pub fn beside(&self, pool: PoolIndex) -> impl Iterator<Item = (&'a PoolFacts<'a>, &Removals<'a>)> {
        let key = &self.intent(pool).facts.settings.domain;
        let siblings = if key.is_some() { self.siblings(pool) } else { &[] };
        let siblings = siblings.iter().map(|other| other.facts).zip(&self.removals[pool.cluster]);
        siblings.filter(move |(other, _)| other.settings.domain == *key)
    }

    /// The domains that are out among those pools, each with a pool and perhaps a Machine that makes it so.
    pub fn domains_out(&self, pool: PoolIndex) -> impl Iterator<Item = (&'a PoolFacts<'a>, &str, Option<&'a str>)> {
        self.beside(pool)
            .flat_map(|(other, removals)| removals.domains_out().map(move |(domain, machine)| (other, domain, machine)))
    }

    /// See [`Removals::note`].
    pub fn note_removal(&mut self, pool: PoolIndex, victim: &MachineFacts<'a>, opens: bool) {
        let facts = self.intent(pool).facts;
        self.removals[pool.cluster][pool.pool].note(facts, victim, opens);
    }

    pub fn replace(&mut self, pool: PoolIndex, after: Intent<'a>, freed: Option<Claimants>) {
        let intent = &mut self.intents[pool.cluster][pool.pool];
        self.usage.remove(pool.cluster, intent);
        self.usage.add(pool.cluster, &after, freed);
        *intent = after;
    }
}

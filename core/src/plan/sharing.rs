//! What a Cluster takes of what is shared, and what it waits for. With these two of every other Cluster,
//! one can be planned by itself.

use std::collections::BTreeSet;

use super::closed::ClosedGate;
use super::facts::Role;
use super::held::Held;
use super::planned::{Planned, PoolIndex};
use super::reason::Reason;
use super::schedule::Schedule;
use crate::model::{Claim, Demand, Inventory, Machine, Need, Returning, Wave};
use crate::settings::Replace;

/// Why a change among the other Clusters, or among the hosts, may change a Cluster's plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest {
    pub inventories: BTreeSet<Inventory>,
    pub wave: Option<Wave>,
    /// That of its most urgent pool that waits.
    pub urgency: u64,
    /// It waits at `--max-rebuilds`.
    pub lacks_slot: bool,
    /// It would surge on a spare for these. If one Cluster is refused that, so are all with the same claim.
    pub lacks_spare: Vec<Claim>,
    /// Any change may matter at once: it has a permit that may have to be revoked, or a host to give or to wait for.
    pub is_keen: bool,
}

pub fn demand(schedule: &Schedule, cluster: usize) -> Demand {
    let planned = &schedule.planned;
    let plane = planned.site.clusters[cluster].control_plane.as_ref().and_then(|plane| plane.claim.as_ref());
    let of_plane = planned.usage.clusters[cluster].control_plane_need;
    let mut needs: Vec<_> = plane.map(|claim| (claim, of_plane)).into_iter().collect();
    for pool in planned.pools_of(cluster) {
        let intent = planned.intent(pool);
        for (index, set) in intent.facts.pool.sets.iter().enumerate() {
            let reserved = if intent.facts.is_new(index) { schedule.decision(pool).reserved } else { 0 };
            let both = [intent.need_of(index), Need { now: reserved, in_all: reserved }];
            needs.extend(set.template.claim.iter().flat_map(|claim| both.map(|need| (claim, need))));
        }
    }
    let owed = needs.into_iter().filter(|(_, need)| *need != Need::default());
    let returning = returning(planned, cluster).into_iter().map(|(host, kept_for)| {
        let host = &planned.site.hosts[host];
        Returning { host: host.key(), consumer: host.consumer.clone(), kept_for: kept_for.map(str::to_owned) }
    });
    Demand {
        needs: owed.map(|(claim, need)| (claim.clone(), need)).collect(),
        control_plane: plane.filter(|_| of_plane.in_all > 0).cloned(),
        returning: returning.collect(),
    }
}

/// The hosts of the Cluster's Machines that are deleting or about to be, each with whom it will be kept for.
pub fn returning<'a>(planned: &Planned<'a>, cluster: usize) -> Vec<(usize, Option<&'a str>)> {
    let mut all = Vec::new();
    let mut add = |machine: &Machine, claim: Option<&'a Claim>| {
        all.extend(machine.host.map(|host| (host, claim.and_then(Claim::keeper))));
    };
    if let Some(plane) = planned.site.clusters[cluster].control_plane.as_ref().filter(|plane| plane.claim.is_some()) {
        plane.machines.iter().filter(|m| !m.is_live()).for_each(|machine| add(machine, plane.claim.as_ref()));
    }
    for pool in planned.pools_of(cluster) {
        for set in &planned.intent(pool).sets {
            let (stored, removals) = (set.facts.set, planned.removals(pool));
            let leaving = set.facts.live.iter().filter(|live| !removals.stays(live) && !set.moves(live));
            let going = stored.machines.iter().filter(|m| !m.is_live()).chain(leaving.map(|live| live.machine));
            going.for_each(|machine| add(machine, stored.template.claim.as_ref()));
        }
    }
    all
}

/// `None` if nothing outside the Cluster can change its plan.
pub fn interest(schedule: &Schedule, cluster: usize) -> Option<Interest> {
    let mut interest = None;
    for pool in schedule.planned.pools_of(cluster) {
        let (intent, decision) = (schedule.planned.intent(pool), schedule.decision(pool));
        let is_keen = decision.steps > 0 || intent.sum(|set| set.staying.hostless) > 0;
        if intent.facts.role == Role::Paced && intent.facts.rolling && (is_keen || decision.held.is_some()) {
            let interest = interest.get_or_insert_with(Interest::default);
            interest.is_keen |= is_keen;
            interest.add(schedule, pool);
        }
    }
    let facts = &schedule.planned.clusters[cluster];
    if let Some((plane, decision)) = facts.control_plane.as_ref().zip(schedule.control_planes[cluster].as_ref())
        && (decision.is_permitted || (plane.is_under_way() && decision.held.is_some()))
    {
        let (interest, gates) =
            (interest.get_or_insert_with(Interest::default), decision.held.iter().flat_map(Held::gates));
        let waits_for = |reason| gates.clone().any(|gate| gate.reason() == reason);
        interest.inventories.extend(plane.plane.claim.as_ref().map(Claim::inventory));
        interest.is_keen |= decision.is_permitted || waits_for(Reason::NoSpareHost);
        if waits_for(Reason::SiteBusy) {
            // All its workers wait behind it.
            (interest.lacks_slot, interest.urgency) = (true, u64::MAX);
        }
    }
    interest.map(|interest| Interest { wave: facts.settings.wave_in(&facts.cluster.namespace), ..interest })
}

impl Interest {
    fn add(&mut self, schedule: &Schedule, pool: PoolIndex) {
        let (intent, held) = (schedule.planned.intent(pool), &schedule.decision(pool).held);
        let claims = intent.facts.pool.sets.iter().flat_map(|set| &set.template.claim);
        self.inventories.extend(claims.map(Claim::inventory));
        for gate in held.iter().flat_map(Held::gates) {
            match (gate, intent.new_claim()) {
                (ClosedGate::SiteBusy { .. }, _) => self.lacks_slot = true,
                (ClosedGate::NoSpareHost { for_surge: true, .. }, Some(claim)) if intent.rebuilds() == 0 => {
                    self.lacks_spare.push(schedule.planned.claims.general(claim));
                }
                (ClosedGate::NoSpareHost { .. }, _) => self.is_keen = true,
                // It may have to give its surge back, or be able to surge after all.
                (ClosedGate::ControlPlaneBusy(_) | ClosedGate::WaitingForPool { .. }, _) => {
                    self.is_keen |= intent.surplus() > 0;
                }
                (ClosedGate::BudgetSpent { .. }, _) => {
                    self.is_keen |= intent.facts.settings.replace == Replace::DeleteFirstIfNoSpare;
                }
                _ => continue,
            }
            self.urgency = self.urgency.max(schedule.urgency(pool));
        }
    }

    /// Whether it competes with other Clusters for its next step.
    pub fn contends(&self) -> bool {
        self.lacks_slot || !self.lacks_spare.is_empty()
    }
}

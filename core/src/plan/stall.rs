//! Notices a rollout that has stopped moving. It forces nothing.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::facts::PoolFacts;
use super::held::Held;
use super::reason::{Nature, Reason};
use crate::model::{Cluster, Site, State};
use crate::text::{duration, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    Machine { name: String, host: Option<String>, state: State, since: Timestamp, deadline: SignedDuration },
    Held { reason: Reason, since: Timestamp, deadline: SignedDuration },
    PermitUnused { set: String, since: Timestamp, deadline: SignedDuration },
}

pub fn find(site: &Site, facts: &PoolFacts, held: Option<&Held>, clock: &Clock) -> Option<Stall> {
    if !facts.rolling {
        return None;
    }
    let (cluster, pool, deadline) = (facts.cluster, facts.pool, facts.settings.deadline);
    // One that this rollout built, and that has failed since, is timed from its failure.
    // One of an old set that never came up is what a rollback removes, and no stall of the rollback's.
    let is_new = |set| pool.new_set().is_some_and(|new| std::ptr::eq(new, set));
    let unfinished = cluster.states(pool).filter(|(set, machine, state)| {
        state.is_leaving() || (is_new(*set) && (state.is_in_flight() || set.is_building(machine)))
    });
    let longest = unfinished.filter_map(|(_, machine, state)| Some((machine.since(state)?, machine, state)));
    if let Some((since, machine, state)) = longest.min_by_key(|(since, ..)| *since)
        && clock.within(deadline, since).is_none()
    {
        let host = machine.host(&site.hosts).map(|host| host.name.clone());
        return Some(Stall::Machine { name: machine.name.clone(), host, state, since, deadline });
    }
    let reason = held.map(Held::reason);
    let still_since = || {
        let shown = pool.held.as_ref().filter(|shown| Reason::named(&shown.reason) == reason);
        let began = pool.new_set().and_then(|set| set.marks.rollout);
        let since = moves(cluster).chain(began).fold(shown.map_or(clock.now, |shown| shown.since), Timestamp::max);
        clock.within(deadline, since).is_none().then_some(since)
    };
    match reason {
        Some(reason) if reason.nature() == Nature::Chosen => None,
        Some(reason) => Some(Stall::Held { reason, since: still_since()?, deadline }),
        None => {
            let set = pool.sets.iter().find(|set| set.marks.permit.is_some())?;
            Some(Stall::PermitUnused { set: set.name.clone(), since: still_since()?, deadline })
        }
    }
}

fn moves(cluster: &Cluster) -> impl Iterator<Item = Timestamp> {
    let machines = cluster.machines().flat_map(|m| [Some(m.created), m.available_since, m.deleting_since]);
    machines.chain(cluster.pools.iter().map(|pool| pool.shrunk_at)).flatten()
}

impl Stall {
    /// The condition's reason.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Machine { .. } => "MachineStuck",
            Self::Held { .. } => "HeldTooLong",
            Self::PermitUnused { .. } => "PermitUnused",
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine { name, host, state, since, deadline } => {
                let host = host.as_ref().map(|host| format!(" on host {host}")).unwrap_or_default();
                let way = match state {
                    _ if state.is_leaving() => "deleting",
                    _ if state.is_coming() => "not yet Available",
                    _ => "not Available",
                };
                write!(
                    f,
                    "Machine {name}{host} has been {way} since {}, past the deadline of {}. Stage: {state}.",
                    time(*since),
                    duration(*deadline)
                )
            }
            Self::PermitUnused { set, since, deadline } => {
                write!(
                    f,
                    "MachineSet {set} may be scaled, but Cluster API has not done so since {}, past the deadline of {}. See its manager's log.",
                    time(*since),
                    duration(*deadline)
                )
            }
            Self::Held { reason, since, deadline } => {
                write!(
                    f,
                    "The pool is held for {reason}, and nothing in its Cluster has moved since {}, past the deadline of {}.",
                    time(*since),
                    duration(*deadline)
                )
            }
        }
    }
}

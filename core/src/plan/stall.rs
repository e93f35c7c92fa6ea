//! Notices a rollout that has stopped moving. It forces nothing.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::facts::PoolFacts;
use super::held::Held;
use super::reason::{Nature, Reason};
use crate::failures::Streak;
use crate::model::{Cluster, Pool, Site, State};
use crate::text::{duration, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    Halted,
    Machine {
        name: String,
        host: Option<String>,
        state: State,
        since: Timestamp,
        deadline: SignedDuration,
        cause: Option<String>,
    },
    /// No Machine is past the deadline only because each fails, and is replaced, before it.
    Failing {
        since: Timestamp,
        deadline: SignedDuration,
    },
    Held {
        reason: Reason,
        since: Timestamp,
        deadline: SignedDuration,
    },
    PermitUnused {
        set: String,
        since: Timestamp,
        deadline: SignedDuration,
    },
}

pub fn find(site: &Site, facts: &PoolFacts, held: Option<&Held>, clock: &Clock) -> Option<Stall> {
    if !facts.rolling {
        return None;
    }
    if facts.is_halted {
        return Some(Stall::Halted);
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
        return Some(Stall::Machine {
            name: machine.name.clone(),
            host,
            state,
            since,
            deadline,
            cause: machine.cause(&site.hosts),
        });
    }
    if let Some(Streak { since, .. }) = facts.failures.streak
        && cluster.states(pool).any(|(.., state)| state.is_in_flight())
        && clock.within(deadline, since).is_none()
    {
        return Some(Stall::Failing { since, deadline });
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

/// What a pool builds and deletes while its Machines only fail is no move.
fn moves(cluster: &Cluster) -> impl Iterator<Item = Timestamp> {
    let pools = cluster.pools.iter().filter(|pool| pool.new_set().is_none_or(|new| new.failures.streak.is_none()));
    let machines =
        cluster.control_plane.iter().flat_map(|plane| &plane.machines).chain(pools.clone().flat_map(Pool::machines));
    let of_machines = machines.flat_map(|m| [Some(m.created), m.available_since, m.deleting_since]);
    of_machines.chain(pools.map(|pool| pool.shrunk_at)).flatten()
}

impl Stall {
    /// The condition's reason.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Halted => "Halted",
            Self::Machine { .. } | Self::Failing { .. } => "MachineStuck",
            Self::Held { .. } => "HeldTooLong",
            Self::PermitUnused { .. } => "PermitUnused",
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Halted => f.write_str("Too many Machines of the rollout have failed, so it has halted."),
            Self::Failing { since, deadline } => write!(
                f,
                "New Machines have failed and been replaced since {}, past the deadline of {}, and no more serve than then.",
                time(*since),
                duration(*deadline)
            ),
            Self::Machine { name, host, state, since, deadline, cause } => {
                let cause = cause.as_ref().map(|cause| format!(" {cause}.")).unwrap_or_default();
                let host = host.as_ref().map(|host| format!(" on host {host}")).unwrap_or_default();
                let way = match state {
                    _ if state.is_leaving() => "deleting",
                    _ if state.is_coming() => "not yet Available",
                    _ => "not Available",
                };
                write!(
                    f,
                    "Machine {name}{host} has been {way} since {}, past the deadline of {}. Stage: {state}.{cause}",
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

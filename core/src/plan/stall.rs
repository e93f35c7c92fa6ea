//! Notices a rollout that has stopped moving. It forces nothing.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::clock::Clock;
use super::hold::{Hold, Reason};
use super::member::Member;
use crate::model::{Cluster, Site, Stage};
use crate::text::{duration, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    Machine { name: String, host: Option<String>, stage: Stage, since: Timestamp, deadline: SignedDuration },
    Held { reason: Reason, since: Timestamp, deadline: SignedDuration },
}

pub(super) fn find(site: &Site, member: &Member, held: Option<&Hold>, clock: &Clock) -> Option<Stall> {
    if !member.rolling {
        return None;
    }
    let deadline = member.settings.deadline;
    let in_flight =
        member.pool.sets.iter().flat_map(|set| set.machines.iter().filter_map(|m| Some((m, set.in_flight(m)?))));
    if let Some((machine, (stage, since))) = in_flight.min_by_key(|(_, (_, since))| *since)
        && clock.within(deadline, since).is_none()
    {
        let host = machine.host.and_then(|host| site.hosts.get(host)).map(|host| host.name.clone());
        return Some(Stall::Machine { name: machine.name.clone(), host, stage, since, deadline });
    }
    let reason = held.map(Hold::reason).filter(|reason| !reason.is_chosen())?;
    let shown = member.pool.held.as_ref().filter(|shown| shown.is_true && shown.reason == reason.to_string());
    let began = member.pool.new_set().and_then(|set| set.marks.rollout);
    let since = moves(member.cluster).chain(began).fold(shown.map_or(clock.now, |shown| shown.since), Timestamp::max);
    clock.within(deadline, since).is_none().then_some(Stall::Held { reason, since, deadline })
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
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine { name, host, stage, since, deadline } => {
                let host = host.as_ref().map(|host| format!(" on host {host}")).unwrap_or_default();
                let way =
                    if matches!(stage, Stage::Drain | Stage::Cleaning) { "deleting" } else { "not yet Available" };
                write!(
                    f,
                    "Machine {name}{host} has been {way} since {}, past the deadline of {}. Stage: {stage}.",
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

//! The one state that a pool is shown in, and why.
//!
//! Why a pool waits is taken from its conditions, and never worked out here: only the manager
//! knows the answers to `wait-for` and its own `--max-rebuilds`.

use jiff::Timestamp;
use pacer_core::model::{Cluster, Condition, Pool, count};
use pacer_core::plan::Reason;
use pacer_core::settings::Settings;
use pacer_core::text::plain;

use super::document::State;
use crate::cli::page::harmless;

#[derive(Default)]
pub struct Explanation {
    pub reason: Option<String>,
    pub message: Option<String>,
    pub since: Option<Timestamp>,
}

pub fn of(cluster: &Cluster, pool: &Pool, settings: &Settings) -> (State, Explanation) {
    let because = |message: &str| Explanation { message: Some(message.to_owned()), ..Explanation::default() };
    let paced = pool.is_enabled();
    // An annotation changes no generation, so the condition can outlive the approval.
    let is_approved = settings.approved.is_some() && settings.approved == pool.new_set().map(|set| set.revision);
    let is_answered = |held: &Condition| is_approved && held.reason == Reason::AwaitingApproval.to_string();
    let held = pool.held.as_ref().filter(|held| paced && held.is_true && !is_answered(held));
    let stalled = pool.stalled.as_ref().filter(|stalled| paced && stalled.is_true);

    if cluster.miscounted {
        (State::Unknown, because("Some of its Cluster's objects cannot be read."))
    } else if cluster.paused {
        (State::Paused, because("Its Cluster is paused, or is being deleted."))
    } else if pool.frozen {
        (State::Paused, because("It has the annotation cluster.x-k8s.io/paused, or is being deleted."))
    } else if pool.paused {
        (State::Paused, because("It has spec.paused, so Cluster API rolls out no change."))
    } else if pool.behind {
        (State::Pending, because("Cluster API has yet to act on the latest edit."))
    } else if awaits_version(cluster, pool) {
        (State::Pending, because("The Cluster's topology has yet to give it the new version."))
    } else if !pool.is_rolling() {
        let is_whole = updated(cluster, pool) == pool.replicas && count(pool.machines()) == pool.replicas;
        // An invalid setting is reported even at rest.
        let mistake = held.map(Explanation::of).unwrap_or_default();
        (if is_whole { State::UpToDate } else { State::Converging }, mistake)
    } else if let Some(stalled) = stalled {
        let messages: Vec<_> = [stalled].into_iter().chain(held).map(|said| harmless(&said.message)).collect();
        (State::Stalled, Explanation { message: Some(messages.join(" ")), ..Explanation::of(stalled) })
    } else if let Some(held) = held {
        (State::Held, Explanation::of(held))
    } else if paced && pool.held.is_none() {
        (State::Pending, because("The manager has yet to act on the latest edit."))
    } else {
        (State::Rolling, Explanation::default())
    }
}

/// The Machines that serve at the pool's final template.
pub fn updated(cluster: &Cluster, pool: &Pool) -> u32 {
    if awaits_version(cluster, pool) {
        return 0;
    }
    let machines = pool.new_set().into_iter().flat_map(|set| &set.machines);
    count(machines.filter(|machine| machine.is_serving() && !machine.updating_in_place))
}

/// Unlike the planner's test, this goes by the last version of a chained upgrade.
fn awaits_version(cluster: &Cluster, pool: &Pool) -> bool {
    let wanted = cluster.topology.as_ref().map(|topology| &topology.version);
    pool.from_topology && !pool.is_rolling() && wanted.is_some_and(|wanted| Some(wanted) != pool.version.as_ref())
}

impl Explanation {
    fn of(condition: &Condition) -> Self {
        Self {
            reason: Some(plain(&condition.reason)),
            message: Some(harmless(&condition.message)),
            since: Some(condition.since),
        }
    }
}

//! The one state that a pool is shown in, and why.
//!
//! Why a pool waits is taken from its conditions, and never worked out here: only the manager
//! knows the answers to `wait-for` and its own `--max-rebuilds`.

use jiff::Timestamp;
use pacer_core::model::{self, Cluster, Condition, Pool, count};
use pacer_core::plan::{Held, Reason};
use pacer_core::settings::Settings;
use pacer_core::text::plain;

use super::document::{Gate, State};
use crate::cli::lease::Manager;
use crate::cli::page::harmless;

#[derive(Default)]
pub struct Explanation {
    pub reason: Option<String>,
    /// Of the state itself, or of the stall.
    pub message: Option<String>,
    pub since: Option<Timestamp>,
    pub gates: Vec<Gate>,
}

pub fn of(cluster: &Cluster, pool: &Pool, settings: &Settings, manager: Manager) -> (State, Explanation) {
    let because = |message: &str| Explanation { message: Some(message.to_owned()), ..Explanation::default() };
    let paced = pool.is_enabled();
    let held = pool
        .held
        .as_ref()
        .filter(|held| paced && held.is_true && !is_resumed(held, pool, settings))
        .and_then(|held| Explanation::of_gates(held, pool, settings));
    let stalled = pool.stalled.as_ref().filter(|stalled| paced && stalled.is_true);

    let awaiting = |message| match manager {
        // Cluster API's write of the new set fails at our webhook, so it is the one that seems to lag.
        Manager::Absent if paced => because("No manager holds the Lease, and the latest edit needs one."),
        _ => because(message),
    };

    if let Some(why) = cluster.not_enforced().filter(|_| paced) {
        (State::Unknown, Explanation { reason: Some(Reason::NotEnforced.to_string()), ..because(&format!("{why}.")) })
    } else if cluster.is_miscounted() {
        (State::Unknown, because("Some of its Cluster's objects cannot be read."))
    } else if cluster.paused {
        (State::Paused, because("Its Cluster is paused, or is being deleted."))
    } else if pool.frozen {
        (State::Paused, because("It has the annotation cluster.x-k8s.io/paused, or is being deleted."))
    } else if pool.paused {
        (State::Paused, because("It has spec.paused, so Cluster API rolls out no change."))
    } else if pool.behind {
        (State::Pending, awaiting("Cluster API has yet to act on the latest edit."))
    } else if is_between_versions(cluster, pool) {
        (State::Pending, because("The Cluster's topology has yet to give it the new version."))
    } else if !pool.is_rolling() {
        let is_whole = updated(cluster, pool) == pool.replicas && count(pool.machines()) == pool.replicas;
        // An invalid setting is reported even at rest.
        let mistake = held.unwrap_or_default();
        (if is_whole { State::UpToDate } else { State::Converging }, mistake)
    } else if let Some(stalled) = stalled.filter(|stalled| !is_resumed(stalled, pool, settings)) {
        let (reason, message) = (Some(plain(&stalled.reason)), Some(harmless(&stalled.message)));
        (State::Stalled, Explanation { reason, message, since: Some(stalled.since), ..held.unwrap_or_default() })
    } else if let Some(held) = held {
        (State::Held, held)
    } else if paced && pool.held.is_none() {
        (State::Pending, awaiting("The manager has yet to act on the latest edit."))
    } else {
        (State::Rolling, Explanation::default())
    }
}

/// The Machines that serve at the pool's final template.
pub fn updated(cluster: &Cluster, pool: &Pool) -> u32 {
    if is_between_versions(cluster, pool) {
        return 0;
    }
    let is_new = |set| pool.new_set().is_some_and(|new| std::ptr::eq(new, set));
    count(cluster.states(pool).filter(|(set, _, state)| is_new(*set) && *state == model::State::Serving))
}

/// An annotation changes no generation, so the conditions can outlive a resume.
fn is_resumed(shown: &Condition, pool: &Pool, settings: &Settings) -> bool {
    let is_over = |new: &model::MachineSet| {
        new.failures.failed.is_empty() || settings.resumed == Some(new.failures.halt_number())
    };
    Reason::named(&shown.reason) == Some(Reason::Halted) && pool.new_set().is_some_and(is_over)
}

fn is_between_versions(cluster: &Cluster, pool: &Pool) -> bool {
    cluster.has_version_to_come(pool) && !pool.is_rolling()
}

impl Explanation {
    /// Its message and those of its gates, as one.
    pub fn all_said(&self) -> Option<String> {
        let gates = self.gates.iter().enumerate().map(|(position, gate)| match position {
            0 => gate.message.clone(),
            _ => format!("Also {}: {}", gate.reason, gate.message),
        });
        self.message.iter().cloned().chain(gates).reduce(|all, next| format!("{all} {next}"))
    }

    fn of_gates(held: &Condition, pool: &Pool, settings: &Settings) -> Option<Self> {
        // An annotation changes no generation, so the condition can outlive the approval.
        let is_approved = settings.approved.is_some() && settings.approved == pool.new_set().map(|set| set.revision);
        let gates = Held::read(&held.reason, &held.message);
        let gates = gates.filter(|(reason, _)| !is_approved || Reason::named(reason) != Some(Reason::AwaitingApproval));
        let gates: Vec<_> =
            gates.map(|(reason, message)| Gate { reason: plain(reason), message: harmless(message) }).collect();
        Some(Self { reason: Some(gates.first()?.reason.clone()), message: None, since: Some(held.since), gates })
    }
}

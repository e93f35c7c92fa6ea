//! The gates, one to a file. Each returns why it is closed, or `None`.

mod budget;
mod canary;
pub mod control_plane;
pub mod hosts;
mod operator;
mod order;
mod preflight;
mod readable;
mod settle;
mod site;
mod soak;
mod surge;
mod wait_for;
mod window;

use super::clock::Clock;
use super::draft::Draft;
use super::hold::{Hold, Reason};
use super::ledger::Ledger;
use super::member::Member;
use super::spares::Classes;
use super::steps::Step;
use crate::model::Site;

/// One step, and all that a gate may judge it by. The ledger has the pool as it is `before`.
pub struct Trial<'t, 'a> {
    pub site: &'a Site,
    pub member: &'t Member<'a>,
    pub before: &'t Draft<'a>,
    pub step: &'t Step<'a>,
    pub ledger: &'t Ledger,
    pub classes: &'t Classes<'a>,
    pub clock: &'t Clock,
}

type StepGate = fn(&Trial) -> Option<Hold>;

const STEP_GATES: [(Reason, StepGate); 7] = [
    (Reason::AwaitingApproval, canary::check),
    (Reason::Soaking, soak::check),
    (Reason::GateClosed, wait_for::check),
    (Reason::BudgetSpent, budget::check),
    (Reason::SiteBusy, site::check),
    (Reason::NoSpareHost, hosts::check),
    (Reason::SurgeFull, surge::check),
];

/// The closed gates among those that do not depend on the step, in order.
pub fn standing(member: &Member, siblings: &[Member], clock: &Clock) -> Vec<Hold> {
    let mut closed = vec![readable::settings(member), readable::objects(member)];
    if member.rolling {
        closed.extend([
            operator::holds(member),
            control_plane::check(member),
            preflight::check(member),
            settle::check(member, clock),
            order::check(member, siblings),
            window::check(member, clock),
        ]);
    }
    closed.into_iter().flatten().collect()
}

/// The first closed gate that this step waits for.
pub fn first_closed(standing: &[Hold], trial: &Trial) -> Option<Hold> {
    // With a Machine out of sight, even a free step could be a wrong one.
    if trial.member.cluster.miscounted {
        return readable::objects(trial.member);
    }
    let kind = trial.step.kind;
    let standing = standing.iter().find(|hold| kind.waits_for(hold.reason())).cloned();
    let of_victim = operator::protects_victim(trial);
    let first = standing.into_iter().chain(of_victim).min_by_key(Hold::reason);
    first.or_else(|| STEP_GATES.iter().filter(|(reason, _)| kind.waits_for(*reason)).find_map(|(_, gate)| gate(trial)))
}

//! The gates, one to a file. Each says whether it is closed, and knows nothing of who may pass it.

mod budget;
mod canary;
pub mod control_plane;
mod domain;
mod faults;
mod freeze;
mod halt;
pub mod hosts;
pub mod keep;
mod link;
pub mod of_control_plane;
mod operator;
mod order;
mod preflight;
mod rank;
mod settle;
mod site;
mod soak;
mod surge;
mod wait_for;
mod wave;
mod window;

pub use self::budget::pool_short;
pub use self::canary::ahead as approval_ahead;
use super::closed::ClosedGate;
use super::planned::{Planned, PoolIndex};
use super::reason::Reason;
use super::step::Step;

/// Closed for a whole pool, whatever its next step.
type PoolGate = fn(&Planned, PoolIndex) -> Option<ClosedGate>;
/// Closed for one step, by its effect.
type StepGate = for<'a> fn(&Planned<'a>, &Step<'a>) -> Option<ClosedGate>;

fn checks(reason: Reason) -> (Option<PoolGate>, Option<StepGate>) {
    match reason {
        Reason::NotEnforced => (Some(faults::not_enforced), None),
        Reason::CannotWrite => (Some(faults::cannot_write), None),
        Reason::InvalidSetting => (Some(faults::invalid_setting), None),
        Reason::CannotRead => (Some(faults::cannot_read), None),
        Reason::Halted => (Some(halt::check), None),
        Reason::ClusterUnreachable => (Some(link::check), None),
        Reason::HeldByOperator => (Some(operator::holds), Some(operator::forgiven)),
        Reason::Kept => (None, Some(keep::check)),
        Reason::ControlPlaneBusy => (Some(control_plane::check), None),
        Reason::PreflightFailing => (Some(preflight::check), None),
        Reason::Settling => (Some(settle::check), None),
        Reason::WaitingForWave => (Some(wave::check), None),
        Reason::WaitingForPool => (Some(order::check), None),
        Reason::Frozen => (Some(freeze::check), None),
        Reason::OutsideWindow => (Some(window::check), None),
        Reason::AwaitingApproval => (None, Some(canary::check)),
        Reason::OtherDomainDown => (None, Some(domain::check)),
        Reason::WaitingForRank => (None, Some(rank::check)),
        Reason::Soaking => (None, Some(soak::check)),
        Reason::GateClosed => (None, Some(wait_for::check)),
        Reason::BudgetSpent => (None, Some(budget::check)),
        Reason::SiteBusy => (None, Some(site::check)),
        Reason::NoSpareHost => (None, Some(hosts::check)),
        Reason::SurgeFull => (None, Some(surge::check)),
    }
}

/// The gates that are closed for the whole pool, in order. With no rollout, its only step is a shrink.
pub fn closed_for_pool(planned: &Planned, pool: PoolIndex) -> Vec<ClosedGate> {
    let rolling = planned.intent(pool).facts.rolling;
    let reasons = Reason::ALL.into_iter().filter(|reason| rolling || reason.matters_at_rest());
    reasons.filter_map(|reason| checks(reason).0?(planned, pool)).collect()
}

/// Every gate that is closed for the step, in order, whether or not it waits for it.
pub fn closed_for_step<'a>(planned: &Planned<'a>, of_pool: &[ClosedGate], step: &Step<'a>) -> Vec<ClosedGate> {
    let rolling = step.after.facts.rolling;
    let closed = |reason: Reason| match of_pool.iter().find(|gate| gate.reason() == reason) {
        Some(gate) => Some(gate.clone()),
        None if rolling => checks(reason).1?(planned, step),
        None => None,
    };
    Reason::ALL.into_iter().filter_map(closed).collect()
}

/// Whether the step waits for this closed gate.
pub fn stops(gate: &ClosedGate, step: &Step) -> bool {
    // With a Machine out of sight, even a step that passes every gate could be the wrong one.
    let is_blind = gate.reason() == Reason::CannotRead && step.after.facts.cluster.is_miscounted();
    is_blind || step.kind.waits_for(gate.reason())
}

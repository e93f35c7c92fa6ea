//! `forgive`: how long a Node may be unhealthy before its health check may act.
//!
//! We steer the health check with Cluster API's own annotations and delete nothing ourselves, so
//! `maxInFlight` and external remediation work as ever.

use jiff::Timestamp;

use super::clock::Clock;
use super::member::{Member, Role};
use super::writes::{MachineWrite, Write};
use crate::model::{Machine, SetBy};
use crate::names::{REMEDIATE_MACHINE, SKIP_REMEDIATION};
use crate::settings::Forgive;

/// What the health check should do with a Machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    AsConfigured,
    Skip,
    Remediate,
}

pub(super) fn writes(member: &Member, clock: &Clock) -> Vec<Write> {
    let verdict = |machine| match member.role {
        Role::Paced => Some(verdict(member, machine, clock)),
        Role::Unpaced => Some(Verdict::AsConfigured),
        // A mistyped template leaves a pool behind for good, and its health check goes on.
        Role::Suspended if member.pool.is_enabled() && !member.cluster.paused => {
            Some(verdict(member, machine, clock)).filter(|verdict| *verdict == Verdict::Skip)
        }
        Role::Suspended | Role::Ignored => None,
    };
    let live = member.pool.machines().filter(|machine| machine.is_live());
    live.filter_map(|machine| next_write(machine, verdict(machine)?)).collect()
}

/// Until when an unhealthy Machine is to be kept; `Timestamp::MAX` for ever.
pub(super) fn until(member: &Member, machine: &Machine) -> Option<Timestamp> {
    ends(member, machine).filter(|until| !machine.is_serving() && member.now < *until)
}

/// When the forgiveness of an unhealthy Machine ends, or ended; `Timestamp::MAX` for never.
fn ends(member: &Member, machine: &Machine) -> Option<Timestamp> {
    let forgive = member.settings.forgive_for(machine)?;
    if is_out_of_sight(member, machine) {
        let was_forgiven = machine.unhealthy_since.is_some() || machine.skip_mark == Some(SetBy::Us);
        return was_forgiven.then_some(Timestamp::MAX);
    }
    // A lost connection and a silent Node are both Unknown, so the Machine's condition keeps the
    // time of the first when it turns into the second.
    let since = machine.unhealthy_since?.max(member.cluster.connected_since.unwrap_or(Timestamp::MIN));
    Some(match forgive {
        Forgive::For(period) => since.checked_add(period).unwrap_or(Timestamp::MAX),
        Forgive::Forever => Timestamp::MAX,
    })
}

fn verdict(member: &Member, machine: &Machine, clock: &Clock) -> Verdict {
    // A skip overrides a person's own request, stops no remediation that has been ordered, and
    // keeps the health check from ever taking back a failure.
    if machine.remediate_mark == Some(SetBy::Another) || machine.check_outdated {
        return Verdict::AsConfigured;
    }
    let skip = if machine.condemned { Verdict::AsConfigured } else { Verdict::Skip };
    let as_before = if machine.skip_mark == Some(SetBy::Us) { skip } else { Verdict::AsConfigured };
    // A longer `forgive` may be among what cannot be read, or be misspelt.
    let unsure = !member.cluster.unreadable.is_empty() || !member.settings.problems.is_empty();
    match (member.settings.forgive_for(machine), ends(member, machine)) {
        // Set in advance, so that it holds while we are down. A Machine that never boots is not kept.
        (Some(Forgive::Forever), _) if machine.joined => skip,
        (_, Some(end)) if clock.is_before(end) => skip,
        _ if unsure => as_before,
        // Whether mere pressure is worth a rebuild is for the health check to say.
        (_, Some(_)) if !machine.under_pressure && machine.skip_mark != Some(SetBy::Another) => Verdict::Remediate,
        _ => Verdict::AsConfigured,
    }
}

fn is_out_of_sight(member: &Member, machine: &Machine) -> bool {
    member.cluster.disconnected || machine.node_unseen
}

/// One write at a time, since each changes the precondition of the next. Whatever protects the
/// Machine comes first.
fn next_write(machine: &Machine, verdict: Verdict) -> Option<Write> {
    let skip = (SKIP_REMEDIATION, machine.skip_mark, verdict == Verdict::Skip);
    let remediate = (REMEDIATE_MACHINE, machine.remediate_mark, verdict == Verdict::Remediate);
    let in_order = if verdict == Verdict::Skip { [skip, remediate] } else { [remediate, skip] };
    let differs = |(_, mark, wanted): &_| matches!((mark, wanted), (None, true) | (Some(SetBy::Us), false));
    in_order.into_iter().find(differs).map(|(annotation, _, wanted)| MachineWrite::of(machine, annotation, wanted))
}

#[cfg(test)]
mod tests;

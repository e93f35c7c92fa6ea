//! Steers the health checks: they leave alone a Machine that is held, kept, forgiven or of a halted rollout, and
//! act when its forgiveness ends.
//!
//! We use Cluster API's own annotations and delete nothing ourselves, so `maxInFlight` and external
//! remediation work as ever.
//!
//! A skipped Machine leaves its check's count. With `unhealthyLessThanOrEqualTo: 2` and four Nodes down,
//! skipping two would hand the check the other two. Skipping all four is no cure: that takes four
//! writes, and the check runs between them. So while `triggerIf` would have stopped a check from which
//! we hide an unhealthy Machine, we pause the check, which takes one write.

use super::clock::Clock;
use super::facts::{MachineFacts, PoolFacts, Role, forgiveness_ends};
use super::write::{MarkWrite, Write};
use crate::model::{Check, Cluster, HealthCheck, Machine, Node, Problem, SetBy, Trigger, count};
use crate::names::{PAUSED, REMEDIATE_MACHINE, SKIP_REMEDIATION};
use crate::settings::Forgive;

/// What the health check should do with a Machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    AsConfigured,
    Skip,
    Remediate,
}

pub struct Remediation<'a> {
    cluster: &'a Cluster,
    /// The checks that `triggerIf` would have stopped, and that would not see so with our skips.
    blinded: Vec<&'a HealthCheck>,
}

impl<'a> Remediation<'a> {
    pub fn of(cluster: &'a Cluster, pools: &[PoolFacts], clock: &Clock) -> Self {
        let is_blinded = |check: &&HealthCheck| {
            let counted = cluster.machines().filter(|m| selects(check, m) && m.skip_mark != Some(SetBy::Another));
            let counted: Vec<_> = counted.collect();
            let mut unhealthy = counted.iter().filter(|machine| is_unhealthy(machine));
            let is_to_be_skipped = |pool: &PoolFacts| {
                let mut unhealthy = pool.live().filter(|m| is_unhealthy(m.machine) && selects(check, m.machine));
                pool.pool.is_enabled() && unhealthy.any(|machine| verdict(pool, machine, clock) == Verdict::Skip)
            };
            !check.trigger.allows(count(unhealthy.clone()), count(&counted))
                && (unhealthy.any(|machine| machine.skip_mark == Some(SetBy::Us)) || pools.iter().any(is_to_be_skipped))
        };
        let limited = cluster.health_checks.iter().filter(|check| check.trigger != Trigger::Always);
        Self { cluster, blinded: limited.filter(is_blinded).collect() }
    }

    pub fn check_writes(&self) -> Vec<Write> {
        let cluster = self.cluster;
        let is_anothers = !cluster.pools.is_empty() && cluster.pools.iter().all(|pool| pool.out_of_scope);
        if cluster.paused || is_anothers || cluster.problems.contains(&Problem::Loading) {
            return Vec::new();
        }
        let write = |check: &HealthCheck| {
            let present = self.blinded.contains(&check);
            let is_due = differs(check.pause_mark, present) && (present || !cluster.is_miscounted());
            let (name, resource_version) = (check.name.clone(), check.resource_version.clone());
            is_due.then_some(Write::HealthCheck(MarkWrite {
                name,
                resource_version,
                annotation: PAUSED,
                present,
                overrules: false,
            }))
        };
        cluster.health_checks.iter().filter_map(write).collect()
    }

    pub fn machine_writes(&self, pool: &PoolFacts, clock: &Clock) -> Vec<Write> {
        let write = |machine: &MachineFacts| {
            let wanted = match pool.role {
                Role::Paced => verdict(pool, machine, clock),
                Role::Unpaced => Verdict::AsConfigured,
                // A mistyped template leaves a pool behind for good, and its health check goes on.
                Role::Suspended if pool.pool.is_enabled() && !self.cluster.paused => {
                    Some(verdict(pool, machine, clock)).filter(|verdict| *verdict == Verdict::Skip)?
                }
                Role::Suspended | Role::Ignored => return None,
            };
            next_write(machine.machine, self.within_triggers(machine.machine, wanted)?)
        };
        pool.live().filter_map(write).collect()
    }

    /// `None` while the Machine must stay as it is, until its check has stopped. Our skips then stay too,
    /// until `triggerIf` is met again: lifted one by one, they would each be handed to the check.
    fn within_triggers(&self, machine: &Machine, wanted: Verdict) -> Option<Verdict> {
        let mut checks =
            self.blinded.iter().filter(|check| is_unhealthy(machine) && selects(check, machine)).peekable();
        if checks.peek().is_none() || machine.is_condemned() {
            Some(wanted)
        } else if machine.skip_mark == Some(SetBy::Us) {
            Some(Verdict::Skip)
        } else if wanted == Verdict::Skip {
            checks.all(|check| check.pause_mark.is_some() && check.has_stopped).then_some(wanted)
        } else {
            Some(Verdict::AsConfigured)
        }
    }
}

fn verdict(pool: &PoolFacts, facts: &MachineFacts, clock: &Clock) -> Verdict {
    let machine = facts.machine;
    // A skip stops no remediation that has been ordered, and keeps the check from ever taking a failure
    // back. But providers set `remediate-machine` too, for as little as a slow reboot.
    if machine.is_condemned() || (machine.check == Check::Outdated && machine.remediate_mark != Some(SetBy::Another)) {
        return Verdict::AsConfigured;
    }
    // A halt ends the loop of rebuilds, and keeps the evidence.
    let is_evidence = pool.is_halted && pool.sets.last().is_some_and(|new| new.has(machine));
    if facts.is_guarded() || is_evidence {
        return Verdict::Skip;
    }
    let forgive = pool.settings.forgive_for(machine);
    let ends = forgive.and_then(|forgive| forgiveness_ends(pool.cluster, machine, forgive));
    // A longer `forgive` may be among what cannot be read, or be misspelt.
    let is_unsure = pool.cluster.unreadable().next().is_some() || !pool.settings.mistakes.is_empty();
    // So may a `keep` on its host.
    let is_host_unseen =
        !pool.settings.skip.hosts && pool.pool.sets.iter().any(|set| set.template.unreadable_hosts.is_some());
    match ends {
        Some(end) if clock.is_before(end) => Verdict::Skip,
        _ if (is_unsure || (is_host_unseen && forgive.is_none())) && machine.skip_mark == Some(SetBy::Us) => {
            Verdict::Skip
        }
        _ if is_unsure => Verdict::AsConfigured,
        Some(_) if may_hasten(facts) => Verdict::Remediate,
        None if matches!(forgive, Some(Forgive::For(_))) && may_skip_in_advance(pool.cluster, machine) => Verdict::Skip,
        _ => Verdict::AsConfigured,
    }
}

/// Whether mere pressure, or a Node that has yet to become Ready, is worth a rebuild is for the check to say.
fn may_hasten(facts: &MachineFacts) -> bool {
    matches!(facts.machine.node, Node::NotReady(_))
        && !facts.state.is_in_flight()
        && facts.machine.skip_mark != Some(SetBy::Another)
}

/// A skip that stands before the Node fails holds while we are down, and beats the shortest timeout. But it
/// would blind a check to a fault that we cannot see, and shrink the total of which a percentage is taken.
fn may_skip_in_advance(cluster: &Cluster, machine: &Machine) -> bool {
    let mut checks = cluster.health_checks.iter().filter(|check| selects(check, machine)).peekable();
    machine.node == Node::Ready
        && machine.remediate_mark != Some(SetBy::Another)
        && checks.peek().is_some()
        && checks.all(|check| !check.sees_more && !matches!(check.trigger, Trigger::AtMostPercent(_)))
}

fn selects(check: &HealthCheck, machine: &Machine) -> bool {
    check.selector.matches(&machine.labels)
}

/// As `triggerIf` counts: from the moment that a Node fails, and while a Machine is built or deleted too.
fn is_unhealthy(machine: &Machine) -> bool {
    !machine.is_live()
        || machine.node != Node::Ready
        || machine.has_failed_check()
        || machine.remediate_mark == Some(SetBy::Another)
}

/// One write at a time, since each changes the precondition of the next. Whatever protects the
/// Machine comes first.
fn next_write(machine: &Machine, verdict: Verdict) -> Option<Write> {
    let skip = (SKIP_REMEDIATION, machine.skip_mark, verdict == Verdict::Skip);
    let remediate = (REMEDIATE_MACHINE, machine.remediate_mark, verdict == Verdict::Remediate);
    let in_order = if verdict == Verdict::Skip { [skip, remediate] } else { [remediate, skip] };
    let (annotation, _, wanted) = in_order.into_iter().find(|(_, mark, wanted)| differs(*mark, *wanted))?;
    Some(Write::on_machine(machine, annotation, wanted))
}

/// Another's annotation is never ours to change.
fn differs(mark: Option<SetBy>, wanted: bool) -> bool {
    matches!((mark, wanted), (None, true) | (Some(SetBy::Us), false))
}

#[cfg(test)]
mod tests;

//! What has been decided for one pool so far.

use std::collections::BTreeSet;
use std::fmt;

use crate::plan::closed::ClosedGate;
use crate::plan::facts::{ClaimId, Role};
use crate::plan::gates;
use crate::plan::held::Held;
use crate::plan::planned::{Planned, PoolIndex};
use crate::plan::reason::Reason;
use crate::plan::step::{Origin, Step};
use crate::plan::table::StepKind;

pub struct Decision {
    pub held: Option<Held>,
    /// Its standing permits no longer hold. They count as spent until they are gone.
    pub revoked: bool,
    /// The sets that we lower ourselves.
    pub lowered: BTreeSet<usize>,
    pub exceptions: Vec<Exception>,
    /// A shrink was owed a Machine before any step, so the size from before it must be remembered.
    pub is_shrinking: bool,
    /// The hosts that are kept for its next surges.
    pub reserved: u32,
    /// The hosts of the Machines that its steps take.
    pub victims: Vec<usize>,
    /// The claims for which its steps count on a host other than the one that they free.
    pub counts_on: BTreeSet<ClaimId>,
    /// The gates that are closed whatever the step.
    pub(super) closed: Vec<ClosedGate>,
    pub steps: u32,
}

/// A surge or a removal that passes closed gates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    pub kind: StepKind,
    /// `None` for a surge.
    pub machine: Option<String>,
    pub passes: Vec<Reason>,
}

impl Decision {
    pub(super) fn open(planned: &Planned, pool: PoolIndex) -> Self {
        let intent = planned.intent(pool);
        Self {
            held: None,
            revoked: false,
            lowered: BTreeSet::new(),
            exceptions: Vec::new(),
            is_shrinking: intent.is_shrinking(),
            reserved: 0,
            victims: Vec::new(),
            counts_on: BTreeSet::new(),
            closed: if intent.facts.role == Role::Paced { gates::closed_for_pool(planned, pool) } else { Vec::new() },
            steps: 0,
        }
    }

    pub(super) fn note(&mut self, step: &Step, passes: &[ClosedGate]) {
        let victim = step.change.victim().map(|victim| victim.machine.name.as_str());
        self.steps += 1;
        self.victims.extend(step.change.victim().and_then(|victim| victim.machine.host));
        let is_gated = step.kind.waits_for(Reason::NoSpareHost) && !step.after.facts.settings.skip.hosts;
        let frees = |claim| step.effect.frees_host.as_ref().is_some_and(|host| host.contains(claim));
        self.counts_on.extend(step.effect.needs_host.filter(|claim| is_gated && !frees(*claim)));
        if step.origin != Origin::Permit {
            self.lowered.insert(step.set);
        }
        // No gate is meant for these two, and the write that makes a step disproves `CannotWrite`.
        let passes: Vec<_> =
            passes.iter().map(ClosedGate::reason).filter(|gate| *gate != Reason::CannotWrite).collect();
        if !passes.is_empty() && !matches!(step.kind, StepKind::Refill | StepKind::DropReplica) {
            self.exceptions.push(Exception { kind: step.kind, machine: victim.map(str::to_owned), passes });
        }
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.machine {
            Some(machine) => write!(f, "The removal of Machine {machine}")?,
            None if self.kind.is_of_control_plane() => f.write_str("The control plane's next step")?,
            None => f.write_str("A surge")?,
        }
        let gates: Vec<_> = self.passes.iter().map(Reason::to_string).collect();
        write!(f, " passes {}, because {}.", gates.join(", "), self.kind.excuse())
    }
}

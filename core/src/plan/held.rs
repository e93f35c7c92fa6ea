//! All that a pool waits for, and the message of its `RolloutHeld` condition.

use std::fmt;

use super::closed::ClosedGate;
use super::reason::Reason;
use crate::text::some_of;

/// Starts the line of each gate after the first, as in Cluster API's own conditions.
const BULLET: &str = "\n* ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// Never empty, and one for each reason. Those that stop the next step come first.
    gates: Vec<ClosedGate>,
    /// The Cluster's workers that are down, since a gate and a dead Machine can wait for each other.
    down: Vec<String>,
    /// What the wait costs, and how to end it.
    remarks: Vec<String>,
}

impl Held {
    pub(super) fn by(gates: impl IntoIterator<Item = ClosedGate>, down: impl FnOnce() -> Vec<String>) -> Option<Self> {
        let mut distinct = Vec::<ClosedGate>::new();
        for gate in gates {
            if distinct.iter().all(|other| other.reason() != gate.reason()) {
                distinct.push(gate);
            }
        }
        let down = if distinct.iter().any(may_wait_for_down) { down() } else { Vec::new() };
        (!distinct.is_empty()).then_some(Self { gates: distinct, down, remarks: Vec::new() })
    }

    pub(super) fn with_remarks(self, remarks: Vec<String>) -> Self {
        Self { remarks, ..self }
    }

    pub fn first(&self) -> &ClosedGate {
        &self.gates[0]
    }

    pub fn reason(&self) -> Reason {
        self.first().reason()
    }

    pub fn gates(&self) -> &[ClosedGate] {
        &self.gates
    }

    /// Each gate's reason and message, from a condition. Others' text in a message never has a line break.
    pub fn read<'m>(reason: &'m str, message: &'m str) -> impl Iterator<Item = (&'m str, &'m str)> {
        let mut lines = message.split(BULLET);
        let first = lines.next().map(|message| (reason, message));
        first.into_iter().chain(lines.filter_map(|line| line.split_once(": ")))
    }
}

fn may_wait_for_down(gate: &ClosedGate) -> bool {
    matches!(gate, ClosedGate::Soaking { until: None, .. })
        || matches!(gate.reason(), Reason::GateClosed | Reason::BudgetSpent | Reason::SiteBusy)
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names_down = self.gates.iter().position(may_wait_for_down).filter(|_| !self.down.is_empty());
        for (position, gate) in self.gates.iter().enumerate() {
            if position > 0 {
                write!(f, "{BULLET}{}: ", gate.reason())?;
            }
            // They come first, since a gate's message may end with a command.
            self.remarks.iter().filter(|_| position == 0).try_for_each(|remark| write!(f, "{remark} "))?;
            gate.fmt(f)?;
            if names_down == Some(position) {
                write!(
                    f,
                    " Down, and perhaps the cause: {}. Fix such a Machine, delete it, or give its pool a MachineHealthCheck.",
                    some_of(&self.down)
                )?;
            }
        }
        Ok(())
    }
}

//! Decides a paced control plane's next step. It comes before any pool's, since workers go second.

use super::{Exception, Schedule};
use crate::control_plane_marks::{ControlPlaneMarks, StepPermit};
use crate::model::{Machine, State, count};
use crate::plan::closed::ClosedGate;
use crate::plan::facts::{ControlPlaneFacts, ControlPlaneStep, Role};
use crate::plan::gates::of_control_plane::Gates;
use crate::plan::held::Held;
use crate::plan::marking::expiry;
use crate::plan::reason::{Nature, Reason};
use crate::plan::table::StepKind;
use crate::plan::write::{ControlPlaneWrite, Write};

#[derive(Default)]
pub struct ControlPlaneDecision {
    pub held: Option<Held>,
    /// That of its next step, permitted or not.
    pub kind: Option<StepKind>,
    pub is_permitted: bool,
    pub writes: Vec<Write>,
    pub exceptions: Vec<Exception>,
}

impl Schedule<'_> {
    pub(super) fn decide_control_plane(&mut self, cluster: usize) -> Option<ControlPlaneDecision> {
        let facts = self.planned.clusters[cluster].control_plane.as_ref()?;
        if facts.role != Role::Paced {
            return Some(ControlPlaneDecision { writes: writes(facts, None), ..ControlPlaneDecision::default() });
        }
        let (gates, step) = (Gates { planned: &self.planned, cluster, facts }, facts.step());
        let kind = step.as_ref().map(|step| step.kind);
        // In the midst of a replacement it shows the gates that the next will meet.
        let stops = |gate: &ClosedGate| match kind {
            Some(kind) => kind.waits_for(gate.reason()),
            None => gate.reason().nature() == Nature::Fault || facts.plane.is_rolling(),
        };
        let (mut stopping, passed): (Vec<_>, Vec<_>) = gates.closed(step.as_ref()).into_iter().partition(stops);
        let permitted = step.filter(|step| stopping.is_empty() && !step.bearers.is_empty());
        let (failing, passed): (Vec<_>, Vec<_>) =
            passed.into_iter().partition(|gate| gate.reason() == Reason::CannotWrite);
        stopping.splice(..0, failing);

        let remarks = gates.remarks(&stopping);
        let down = || self.planned.clusters[cluster].workers_down();
        let held = Held::by(stopping, down).map(|held| held.with_remarks(remarks));
        let is_renewal = facts.plane.unused_permits().next().is_some();
        let exception = permitted.as_ref().filter(|_| !is_renewal && !passed.is_empty()).map(|step| Exception {
            kind: step.kind,
            machine: None,
            passes: passed.iter().map(ClosedGate::reason).collect(),
        });
        if let Some(step) = &permitted {
            let is_at_size = Some(count(facts.plane.live())) <= facts.plane.replicas;
            self.planned.usage.permit_control_plane(cluster, step.removes && is_at_size);
        }
        let (is_permitted, writes) = (permitted.is_some(), writes(facts, permitted.as_ref()));
        Some(ControlPlaneDecision { held, kind, is_permitted, writes, exceptions: Vec::from_iter(exception) })
    }
}

/// An unchanged value is not written, so a held control plane is silent.
fn writes(facts: &ControlPlaneFacts, permitted: Option<&ControlPlaneStep>) -> Vec<Write> {
    let plane = facts.plane;
    let permit = permitted.map(|step| {
        let expires = expiry(plane.unused_permits().map(|permit| permit.expires).max(), facts.clock);
        StepPermit { removes: step.removes, among: plane.live().map(|machine| machine.name.clone()).collect(), expires }
    });
    let write = |(machine, state): (&Machine, State)| {
        let stored = machine.marks.as_deref().cloned().unwrap_or_default();
        let bears = |step: &ControlPlaneStep| step.bearers.iter().any(|bearer| bearer.name == machine.name);
        let marks = match facts.role {
            Role::Ignored => return None,
            Role::Unpaced => ControlPlaneMarks::default(),
            Role::Suspended => ControlPlaneMarks { permit: None, ..stored.clone() },
            // One that has never had a Node goes unasked, so the rollback of an image that never booted needs no one.
            Role::Paced => ControlPlaneMarks {
                guarded: stored.guarded || machine.may_have_served(state),
                permit: permit.clone().filter(|_| permitted.is_some_and(bears)),
                notes: Some(facts.notes.clone()),
            },
        };
        let (name, resource_version) = (machine.name.clone(), machine.resource_version.clone());
        (marks != stored).then_some(Write::ControlPlane(ControlPlaneWrite { name, resource_version, marks }))
    };
    facts.states().filter(|(machine, _)| machine.is_live()).filter_map(write).collect()
}

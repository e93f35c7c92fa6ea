//! The planner's writes. Each must fail if its object has changed since the snapshot.

use crate::control_plane_marks::ControlPlaneMarks;
use crate::failures::Failures;
use crate::lineage::Lineage;
use crate::marks::Marks;
use crate::model::{Machine, MachineSet};
use crate::names::{REMEDIATE_MACHINE, SKIP_REMEDIATION};
use crate::removed::Removed;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Set(SetWrite),
    Machine(MarkWrite),
    HealthCheck(MarkWrite),
    ControlPlane(ControlPlaneWrite),
}

/// To one of a control plane's Machines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ControlPlaneWrite {
    pub name: String,
    pub resource_version: String,
    pub marks: ControlPlaneMarks,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetWrite {
    pub name: String,
    pub resource_version: String,
    pub marks: Marks,
    pub removed: Removed,
    pub failures: Failures,
    pub lineage: Option<Lineage>,
    /// Where we lower the set ourselves.
    pub replicas: Option<u32>,
    /// Removes an `enabled` that another field manager keeps on the set of a pool that opted out.
    pub disable: bool,
}

/// Sets or removes one of Cluster API's own annotations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MarkWrite {
    pub name: String,
    pub resource_version: String,
    pub annotation: &'static str,
    pub present: bool,
    /// Until Cluster API has seen it, a lowered set would give up another Machine than the one that we chose.
    pub overrules: bool,
}

impl SetWrite {
    pub(super) fn of(set: &MachineSet, marks: Marks) -> Self {
        let (name, resource_version) = (set.name.clone(), set.resource_version.clone());
        Self {
            name,
            resource_version,
            marks,
            removed: set.removed.clone(),
            failures: set.failures.clone(),
            lineage: set.lineage.clone(),
            replicas: None,
            disable: false,
        }
    }
}

impl MarkWrite {
    pub(super) fn of(machine: &Machine, annotation: &'static str, present: bool) -> Self {
        let (name, resource_version) = (machine.name.clone(), machine.resource_version.clone());
        Self { name, resource_version, annotation, present, overrules: false }
    }
}

impl Write {
    /// The Machine that it hands to its health check, if it does.
    pub(super) fn exposes(&self) -> Option<&str> {
        let Self::Machine(mark) = self else { return None };
        let exposes = mark.annotation == if mark.present { REMEDIATE_MACHINE } else { SKIP_REMEDIATION };
        exposes.then_some(&mark.name)
    }

    pub(super) fn on_machine(machine: &Machine, annotation: &'static str, present: bool) -> Self {
        Self::Machine(MarkWrite::of(machine, annotation, present))
    }
}

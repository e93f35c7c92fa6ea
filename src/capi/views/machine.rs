//! A Machine.

use pacer_core::model::{Machine, SetBy};
use pacer_core::names;
use serde::{Deserialize, Serialize};

use crate::capi::kind::{CONTROL_PLANE_LABEL, SET_LABEL};
use crate::capi::object::{Condition, Conditions, Decoded, Object};

const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
const PAST_THE_DRAIN: [&str; 4] =
    ["WaitingForInfrastructureDeletion", "WaitingForBootstrapDeletion", "DeletingNode", "DeletionCompleted"];
/// Other reasons, such as a lost connection to the workload cluster, say nothing of the Node.
const NODE_IS_DOWN: [&str; 3] = ["NodeNotReady", "NodeReadyUnknown", "NodeDeleted"];
/// The Node conditions that a Machine's `NodeHealthy` sums up. A health check may watch others too.
const SUMMED_UP: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

#[derive(Serialize, Deserialize)]
pub struct View {
    pub machine: Machine,
    pub set: Option<String>,
    pub of_control_plane: bool,
    /// The name of its infrastructure machine, by which a host names its consumer.
    pub infrastructure: String,
}

pub fn read(object: &Object) -> Decoded<View> {
    let conditions: Conditions = object.or_default("status.conditions")?;
    let with_reason =
        |name, reasons: &[&str]| conditions.get(name).filter(|condition| reasons.contains(&&*condition.reason));
    let set_by = |key| object.annotation(key).map(|value| if value == names::US { SetBy::Us } else { SetBy::Another });
    let joined = object.text("status.nodeRef.name")?.is_some();
    let check_failed = conditions.is("HealthCheckSucceeded", "False");
    let is_ready = conditions.is("NodeReady", "True");
    // A condition that was never reported dates from the Machine's creation, not from a fault.
    let down = with_reason("NodeReady", &NODE_IS_DOWN).filter(|down| !down.message.ends_with("not yet reported"));
    let pressure = with_reason("NodeHealthy", &["NodeNotHealthy"]).filter(|_| is_ready);
    let mut hooks = object.annotation(PENDING_HOOKS).unwrap_or_default().split(',');
    let machine = Machine {
        name: object.name().to_owned(),
        annotations: object.our_annotations(),
        created: object.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        deleting_since: object.deleting_since(),
        available_since: conditions.since("Available", "True"),
        provisioned: joined || object.or_default("status.initialization.infrastructureProvisioned")?,
        joined,
        drained: with_reason("Deleting", &PAST_THE_DRAIN).is_some(),
        unhealthy_since: down.or(pressure).map(|condition| condition.last_transition_time),
        under_pressure: pressure.is_some(),
        node_unseen: !is_ready && down.is_none(),
        check_outdated: check_failed
            && conditions.is("NodeHealthy", "True")
            && conditions.get("HealthCheckSucceeded").is_some_and(ends_with_recovery),
        ranks_unhealthy: check_failed || conditions.is("NodeHealthy", "False"),
        condemned: check_failed && conditions.is("OwnerRemediated", "False"),
        updating_in_place: object.annotation(UPDATE_IN_PROGRESS).is_some() || hooks.any(|hook| hook == "UpdateMachine"),
        delete_mark: set_by(names::DELETE_MACHINE),
        skip_mark: set_by(names::SKIP_REMEDIATION),
        remediate_mark: set_by(names::REMEDIATE_MACHINE),
        ..Machine::default()
    };
    Ok(View {
        machine,
        set: object.owner("MachineSet", SET_LABEL),
        of_control_plane: object.label(CONTROL_PLANE_LABEL).is_some(),
        infrastructure: object.or_default("spec.infrastructureRef.name")?,
    })
}

/// Whether a healthy Node disproves all that a failed health check holds against it.
fn ends_with_recovery(failure: &Condition) -> bool {
    let is_summed_up = |line: &str| SUMMED_UP.iter().any(|name| line.contains(&format!("* Condition {name} on Node ")));
    match failure.reason.as_str() {
        "UnhealthyNode" => failure.message.split_once('\n').is_some_and(|(_, causes)| causes.lines().all(is_summed_up)),
        reason => matches!(reason, "NodeDeleted" | "NodeStartupTimeout" | "HasRemediateAnnotation"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const READY: [&str; 4] = ["NodeReady", "True", "NodeReady", ""];

    /// Each condition is its type, status, reason and message.
    fn machine(conditions: &[[&str; 4]]) -> Machine {
        let condition = |[name, status, reason, message]: &[&str; 4]| json!({"type": name, "status": status, "reason": reason, "message": message});
        let status = json!({"conditions": conditions.iter().map(condition).collect::<Vec<_>>()});
        read(&Object { status, ..Object::default() }).unwrap().machine
    }

    #[test]
    fn only_the_node_itself_makes_a_machine_unhealthy() {
        for (reason, message, is_down) in [
            ("NodeReadyUnknown", "* Node.Ready: Kubelet stopped posting node status.", true),
            ("NodeReadyUnknown", "* Node.Ready: Condition not yet reported", false),
            ("ConnectionDown", "Last successful probe at 2026-03-01T22:00:00Z", false),
            ("InternalError", "", false),
        ] {
            let machine = machine(&[["NodeReady", "Unknown", reason, message]]);
            assert_eq!((machine.unhealthy_since.is_some(), machine.node_unseen), (is_down, !is_down), "{reason}");
        }
        let full = machine(&[READY, ["NodeHealthy", "False", "NodeNotHealthy", "* Node.DiskPressure: full"]]);
        assert!(full.unhealthy_since.is_some() && full.under_pressure);
    }

    #[test]
    fn a_failure_for_a_condition_that_we_cannot_see_is_never_outdated() {
        for (cause, is_outdated) in [("Ready", true), ("KernelDeadlock", false)] {
            let message = format!("Health check failed:\n  * Condition {cause} on Node is reporting status False");
            let failed = ["HealthCheckSucceeded", "False", "UnhealthyNode", &message];
            assert_eq!(machine(&[READY, ["NodeHealthy", "True", "", ""], failed]).check_outdated, is_outdated);
        }
    }
}

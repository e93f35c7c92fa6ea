//! A Machine.

use pacer_core::control_plane_marks::ControlPlaneMarks;
use pacer_core::model::{Check, Machine, Node, SetBy};
use pacer_core::names;
use serde::{Deserialize, Serialize};

use crate::capi::kind::{CONTROL_PLANE_LABEL, SET_LABEL};
use crate::capi::object::{Condition, Conditions, Decoded, Object, bounded};

const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
const CHECK: &str = "HealthCheckSucceeded";
const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
const PAST_THE_DRAIN: [&str; 4] =
    ["WaitingForInfrastructureDeletion", "WaitingForBootstrapDeletion", "DeletingNode", "DeletionCompleted"];
/// The reasons of `Deleting` whose messages name Pods, budgets, hooks or volumes.
const WAITS: [&str; 4] =
    ["WaitingForPreDrainHook", "DrainingNode", "WaitingForVolumeDetach", "WaitingForPreTerminateHook"];
/// Other reasons, such as a lost connection to the workload cluster, say nothing of the Node.
const NODE_IS_DOWN: [&str; 3] = ["NodeNotReady", "NodeReadyUnknown", "NodeDeleted"];
/// The Node conditions that a Machine's `NodeHealthy` sums up. A health check may watch others too.
pub const SUMMED_UP: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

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
    let node_name = object.text("status.nodeRef.name")?;
    let provider_id = object.text("spec.providerID")?;
    // Cluster API sets the provider's ID by an update. A Machine that was created with one was moved or
    // restored, and the status that it has grown since says nothing of its past.
    let is_restored = provider_id.is_some() && object.metadata.generation == Some(1);
    let created = object.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
    let is_new = node_name.is_none() && !is_restored;
    let node = match node(&conditions) {
        Some(node) => node,
        None if is_new && (provider_id.is_none() || has_looked_for_node(&conditions)) => Node::NotFound,
        None => Node::Unknown,
    };
    let mut hooks = object.annotation(PENDING_HOOKS).unwrap_or_default().split(',');
    let mut machine = Machine {
        name: object.name().to_owned(),
        resource_version: String::new(),
        labels: object.metadata.labels.clone().unwrap_or_default(),
        annotations: object.our_annotations(),
        failure_domain: object.text("spec.failureDomain")?,
        created,
        deleting_since: object.deleting_since(),
        available_since: conditions.since("Available", "True"),
        unavailable_since: match conditions.get("Available") {
            Some(available) if available.status == "True" => None,
            Some(available) if is_restored || has_changed(available, &conditions) => {
                Some(available.last_transition_time)
            }
            None if provider_id.is_some() => Some(created),
            _ => None,
        },
        provisioned: node_name.is_some()
            || provider_id.is_some()
            || object.or_default("status.initialization.infrastructureProvisioned")?,
        drained: conditions.get("Deleting").is_some_and(|deleting| PAST_THE_DRAIN.contains(&&*deleting.reason)),
        blocked_by: conditions
            .get("Deleting")
            .filter(|deleting| WAITS.contains(&&*deleting.reason))
            .map(|deleting| bounded(&deleting.message)),
        updating_in_place: object.annotation(UPDATE_IN_PROGRESS).is_some() || hooks.any(|hook| hook == "UpdateMachine"),
        node,
        node_name,
        check: check(object, &conditions, &object.or_default("status.deprecated.v1beta1.conditions")?),
        ranks_unhealthy: conditions.is(CHECK, "False") || conditions.is("NodeHealthy", "False"),
        delete_mark: object.set_by(names::DELETE_MACHINE),
        skip_mark: object.set_by(names::SKIP_REMEDIATION),
        remediate_mark: object.set_by(names::REMEDIATE_MACHINE),
        host: None,
        up_to_date: None,
        certificates_expire: None,
        marks: None,
    };
    let of_control_plane = object.label(CONTROL_PLANE_LABEL).is_some();
    if of_control_plane {
        machine.up_to_date = conditions.get("UpToDate").and_then(|is| is.status.to_lowercase().parse().ok());
        machine.certificates_expire = object.get("status.certificatesExpiryDate")?;
        machine.marks = ControlPlaneMarks::read(|key| object.annotation(key)).map(Box::new);
        machine.annotations.retain(|key, _| !ControlPlaneMarks::KEYS.contains(&key.as_str()));
    }
    Ok(View {
        machine,
        set: object.owner("MachineSet", SET_LABEL),
        of_control_plane,
        infrastructure: object.or_default("spec.infrastructureRef.name")?,
    })
}

/// What the Node's own conditions say, if they are shown.
fn node(conditions: &Conditions) -> Option<Node> {
    let ready = conditions.get("NodeReady")?;
    if ready.status == "True" {
        let pressure = conditions.get("NodeHealthy").filter(|healthy| healthy.reason == "NodeNotHealthy");
        return Some(pressure.map_or(Node::Ready, |pressure| Node::UnderPressure(pressure.last_transition_time)));
    }
    // A condition that was never reported dates from the Machine's creation, not from a fault.
    let is_down = NODE_IS_DOWN.contains(&&*ready.reason) && !ready.message.ends_with("not yet reported");
    is_down.then_some(Node::NotReady(ready.last_transition_time))
}

/// The same reason also stands for "Waiting for Cluster control plane to be initialized", as after a move.
fn has_looked_for_node(conditions: &Conditions) -> bool {
    conditions
        .get("NodeReady")
        .is_some_and(|ready| ready.reason == "InspectionFailed" && !ready.message.starts_with("Waiting for Cluster "))
}

/// Whether a condition has changed since the Machine's first status. `Deleting` dates from then, to the second.
fn has_changed(condition: &Condition, conditions: &Conditions) -> bool {
    conditions
        .since("Deleting", "False")
        .is_none_or(|first| condition.last_transition_time.duration_since(first).as_secs() > 1)
}

fn check(object: &Object, conditions: &Conditions, deprecated: &Conditions) -> Check {
    // When Metal3's reboots run out, it says so only in the old place. Nothing takes that back if the
    // Node recovers, so it counts only for the failure that it followed.
    let given_up = deprecated.since("OwnerRemediated", "False");
    match conditions.get(CHECK).filter(|check| check.status == "False") {
        None => Check::Passed,
        Some(failure) if conditions.is("NodeHealthy", "True") && ends_with_recovery(object, failure) => Check::Outdated,
        Some(_) if conditions.is("OwnerRemediated", "False") => Check::Condemned,
        Some(failure) if given_up >= Some(failure.last_transition_time) => Check::Condemned,
        Some(_) => Check::Failed,
    }
}

/// Whether a healthy Node disproves all that a failed health check holds against it.
fn ends_with_recovery(object: &Object, failure: &Condition) -> bool {
    let is_summed_up = |line: &str| SUMMED_UP.iter().any(|name| line.contains(&format!("* Condition {name} on Node ")));
    match failure.reason.as_str() {
        "UnhealthyNode" => failure.message.split_once('\n').is_some_and(|(_, causes)| causes.lines().all(is_summed_up)),
        "HasRemediateAnnotation" => object.set_by(names::REMEDIATE_MACHINE) != Some(SetBy::Another),
        reason => matches!(reason, "NodeDeleted" | "NodeStartupTimeout"),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use pacer_core::model::{Cluster, State};
    use serde_json::json;

    use super::*;

    const READY: [&str; 4] = ["NodeReady", "True", "NodeReady", ""];
    const UNAVAILABLE: [&str; 4] = ["Available", "False", "NotReady", ""];
    const LIVE: [&str; 4] = ["Deleting", "False", "NotDeleting", ""];

    /// One with a provider's ID. Each condition is its type, status, reason and message.
    fn object(conditions: &[[&str; 4]]) -> Object {
        let condition = |[name, status, reason, message]: &[&str; 4]| json!({"type": name, "status": status, "reason": reason, "message": message});
        let status = json!({"conditions": conditions.iter().map(condition).collect::<Vec<_>>()});
        Object { spec: json!({"providerID": "metal3://a"}), status, ..Object::default() }
    }

    fn machine(conditions: &[[&str; 4]]) -> Machine {
        read(&object(conditions)).unwrap().machine
    }

    fn state(object: &Object) -> (State, bool) {
        let machine = read(object).unwrap().machine;
        let state = machine.state(&Cluster::default(), None);
        (state, machine.may_have_served(state))
    }

    #[test]
    fn only_the_node_itself_makes_a_machine_unhealthy() {
        for (reason, message, node) in [
            (
                "NodeReadyUnknown",
                "* Node.Ready: Kubelet stopped posting node status.",
                Node::NotReady(Timestamp::default()),
            ),
            ("NodeReadyUnknown", "* Node.Ready: Condition not yet reported", Node::Unknown),
            ("ConnectionDown", "Last successful probe at 2026-03-01T22:00:00Z", Node::Unknown),
            ("InternalError", "", Node::Unknown),
            ("InspectionFailed", "Waiting for Cluster control plane to be initialized", Node::Unknown),
            ("InspectionFailed", "Waiting for a Node with spec.providerID metal3://a to exist", Node::NotFound),
        ] {
            assert_eq!(machine(&[["NodeReady", "Unknown", reason, message]]).node, node, "{reason}: {message}");
        }
        let full = machine(&[READY, ["NodeHealthy", "False", "NodeNotHealthy", "* Node.DiskPressure: full"]]);
        assert!(matches!(full.node, Node::UnderPressure(_)));
    }

    #[test]
    fn a_machine_that_was_moved_has_served_whatever_its_new_status_says() {
        let mut looked_for =
            object(&[LIVE, UNAVAILABLE, ["NodeReady", "Unknown", "InspectionFailed", "Waiting for a Node"]]);
        assert_eq!(state(&looked_for), (State::Joining, false));
        looked_for.metadata.generation = Some(1);
        assert_eq!(state(&looked_for), (State::Unseen, true));
        assert_eq!(state(&object(&[])), (State::Unseen, true));
    }

    #[test]
    fn a_node_that_is_not_ready_is_joining_until_it_has_been_available() {
        let mut not_ready = object(&[UNAVAILABLE, LIVE, ["NodeReady", "False", "NodeNotReady", ""]]);
        assert_eq!(state(&not_ready), (State::Joining, true));
        not_ready.status["conditions"][0]["lastTransitionTime"] = "2026-03-01T22:00:00Z".into();
        assert_eq!(state(&not_ready), (State::Down, true));
    }

    #[test]
    fn a_failure_for_a_condition_that_we_cannot_see_is_never_outdated() {
        for (cause, check) in [("Ready", Check::Outdated), ("KernelDeadlock", Check::Failed)] {
            let message = format!("Health check failed:\n  * Condition {cause} on Node is reporting status False");
            let failed = ["HealthCheckSucceeded", "False", "UnhealthyNode", &message];
            assert_eq!(machine(&[READY, ["NodeHealthy", "True", "", ""], failed]).check, check);
        }
    }
}

//! A Machine.

use pacer_core::model::{Machine, SetBy};
use pacer_core::names;

use crate::capi::object::{Conditions, Decoded, Object};

const UPDATE_IN_PROGRESS: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
const PENDING_HOOKS: &str = "runtime.cluster.x-k8s.io/pending-hooks";
const PAST_THE_DRAIN: [&str; 4] =
    ["WaitingForInfrastructureDeletion", "WaitingForBootstrapDeletion", "DeletingNode", "DeletionCompleted"];
/// Other reasons, such as a lost connection to the workload cluster, say nothing of the Node.
const NODE_IS_DOWN: [&str; 2] = ["NodeNotReady", "NodeReadyUnknown"];

#[derive(Clone, Debug, PartialEq)]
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
        unhealthy_since: with_reason("NodeReady", &NODE_IS_DOWN).map(|condition| condition.last_transition_time),
        ranks_unhealthy: check_failed || conditions.is("NodeHealthy", "False"),
        condemned: check_failed && conditions.is("OwnerRemediated", "False"),
        updating_in_place: object.annotation(UPDATE_IN_PROGRESS).is_some() || hooks.any(|hook| hook == "UpdateMachine"),
        delete_mark: set_by(names::DELETE_MACHINE),
        ..Machine::default()
    };
    Ok(View {
        machine,
        set: object.owner("MachineSet", "cluster.x-k8s.io/set-name"),
        of_control_plane: object.label("cluster.x-k8s.io/control-plane").is_some(),
        infrastructure: object.or_default("spec.infrastructureRef.name")?,
    })
}

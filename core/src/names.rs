//! The annotations and field managers by which we and Cluster API speak to each other.

pub const PREFIX: &str = "capi-pacer.io/";
pub const HOLD_PREFIX: &str = "hold.capi-pacer.io/";
pub const ENABLED: &str = "capi-pacer.io/enabled";
pub const APPROVED: &str = "capi-pacer.io/approved";
pub const APPROVED_BY: &str = "capi-pacer.io/approved-by";
pub const RESUMED: &str = "capi-pacer.io/resumed";
pub const RESUMED_BY: &str = "capi-pacer.io/resumed-by";
pub const FORGIVE: &str = "capi-pacer.io/forgive";
pub const DOMAIN: &str = "capi-pacer.io/domain";
pub const CONTROL_PLANE: &str = "capi-pacer.io/control-plane";
pub const WAVE: &str = "capi-pacer.io/wave";
pub const FLEET: &str = "capi-pacer.io/fleet";
pub const BAKE: &str = "capi-pacer.io/bake";
pub const KEEP: &str = "capi-pacer.io/keep";

pub const ROLLOUT: &str = "capi-pacer.io/rollout";
pub const WANTED: &str = "capi-pacer.io/wanted";
pub const PERMIT: &str = "capi-pacer.io/permit";
pub const SIZE: &str = "capi-pacer.io/size";
pub const GUARDED: &str = "capi-pacer.io/guarded";
pub const REMOVED: &str = "capi-pacer.io/removed";
pub const FAILURES: &str = "capi-pacer.io/failures";
pub const LINEAGE: &str = "capi-pacer.io/lineage";
pub const NOTES: &str = "capi-pacer.io/notes";

pub const HELD_CONDITION: &str = "RolloutHeld";
pub const STALLED_CONDITION: &str = "RolloutStalled";
/// The same two of a paced control plane, on its Cluster.
pub const CONTROL_PLANE_CONDITIONS: [&str; 2] = ["ControlPlaneRolloutHeld", "ControlPlaneRolloutStalled"];
/// Stands for a pool's name in a control plane's records and metrics. No MachineDeployment can have it.
pub const CONTROL_PLANE_POOL: &str = "ControlPlane";

/// Our field manager, and the value by which we know the upstream annotations that we set.
pub const US: &str = "capi-pacer";
/// Our name to clusterctl, with which it also labels our components.
pub const PROVIDER: &str = "addon-pacer";
/// The Role, the policy and its binding that keep pools held during an upgrade of ours.
pub const BACKSTOP: &str = "capi-pacer-backstop";
/// The policy and its binding that do the same for control planes.
pub const CONTROL_PLANE_BACKSTOP: &str = "capi-pacer-backstop-control-plane";
/// The field manager of Cluster API's rollout planner.
pub const ROLLOUT_PLANNER: &str = "capi-machinedeployment";

pub const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
pub const DESIRED_REPLICAS: &str = "machinedeployment.clusters.x-k8s.io/desired-replicas";
pub const ACKNOWLEDGED_MOVE: &str = "in-place-updates.internal.cluster.x-k8s.io/acknowledged-move";
pub const MOVE_MACHINES: &str = "in-place-updates.internal.cluster.x-k8s.io/move-machines-to-machineset";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const SKIP_PREFLIGHT: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
pub const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
pub const REMEDIATE_MACHINE: &str = "cluster.x-k8s.io/remediate-machine";

/// Whether an annotation is under one of our two prefixes.
pub fn is_ours(key: &str) -> bool {
    key.starts_with(PREFIX) || key.starts_with(HOLD_PREFIX)
}

/// Ours, or a slip for one, such as `holds.capi-pacer.io/me`. A hold that is ignored costs a server.
pub fn is_meant_for_us(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or(key).to_ascii_lowercase();
    domain.strip_suffix(".io").unwrap_or(&domain).rsplit('.').next() == Some(US)
}

/// Reads [`ENABLED`]. Anything but `false` is on, so that a typing mistake holds the pool and is reported.
pub fn is_enabled(value: Option<&str>) -> bool {
    value.is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

//! A Cluster.

use pacer_core::model::{Cluster, Topology};

use crate::capi::kind::Reference;
use crate::capi::object::{Conditions, Decoded, Object};

const UPGRADE_STEP: &str = "topology.internal.cluster.x-k8s.io/upgrade-step";

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub cluster: Cluster,
    pub control_plane: Option<Reference>,
}

pub fn read(object: &Object) -> Decoded<View> {
    let step = object.annotation(UPGRADE_STEP).filter(|step| !step.is_empty()).map(str::to_owned);
    let conditions: Conditions = object.or_default("status.conditions")?;
    let cluster = Cluster {
        namespace: object.namespace().to_owned(),
        name: object.name().to_owned(),
        annotations: object.our_annotations(),
        paused: object.or_default("spec.paused")?
            || object.is_paused_by_annotation()
            || object.deleting_since().is_some(),
        disconnected: conditions.is("RemoteConnectionProbe", "False"),
        connected_since: conditions.since("RemoteConnectionProbe", "True"),
        topology: object.text("spec.topology.version")?.map(|version| Topology { version, step }),
        ..Cluster::default()
    };
    Ok(View { cluster, control_plane: object.get("spec.controlPlaneRef")? })
}

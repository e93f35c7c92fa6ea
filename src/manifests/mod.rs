//! Manifests as people save them, and what applying them would make of the objects that exist.

mod applied;
pub mod class;
mod convert;
mod documents;
pub mod fields;
mod inputs;
mod malformed;
pub mod namespaces;
mod objects;
mod overlay;
mod refusals;
mod unrendered;

use std::fmt;

use pacer_core::text::plain;
use serde_json::{Value, json};

pub use self::applied::{body, set_body};
pub use self::convert::{CONTROL_PLANE_TEMPLATE, KUBEADM, to_current};
pub use self::documents::parse;
pub use self::inputs::{Input, read};
pub use self::objects::Objects;
pub use self::overlay::{LeftOut, Server, Shape, autoscaler_limits, default_replicas};
pub use self::refusals::refusals;
use crate::capi::{Kind, Object, host_kinds, kind};

pub const CONTROL_PLANE_NAME_LABEL: &str = "cluster.x-k8s.io/control-plane-name";
pub const MACHINE_POOL: Kind = Kind::of(kind::GROUP, "MachinePool");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// One object of a file, in the shape of the current API.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub object: Object,
    /// The annotations that it sets to null.
    pub removed: Vec<String>,
    /// Its file and line.
    pub origin: String,
}

impl Id {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(kind: &Kind, object: &Object) -> Self {
        Self::new(kind, object.namespace(), object.name())
    }

    /// The object that a reference in this one names.
    pub fn follow(&self, reference: &Value) -> Option<Self> {
        let text = |key| reference[key].as_str();
        let group = text("apiGroup").or_else(|| text("apiVersion")?.split('/').next())?;
        let kind = Kind { group: group.to_owned().into(), name: text("kind")?.to_owned().into() };
        Some(Self::new(&kind, &self.namespace, text("name")?))
    }

    /// A reference to it, for another object of its namespace.
    pub fn reference(&self) -> Value {
        json!({"apiGroup": self.kind.group, "kind": self.kind.name, "name": self.name})
    }

    /// The Cluster of a pool, a set or a Machine.
    pub fn cluster(&self, object: &Object) -> Option<Self> {
        Some(Self::new(&kind::CLUSTER, &self.namespace, object.spec["clusterName"].as_str()?))
    }

    pub fn control_plane(&self, cluster: &Object) -> Option<Self> {
        self.follow(&cluster.spec["controlPlaneRef"])
    }

    /// All that the object refers to, and cannot do without.
    pub fn needs(&self, object: &Object) -> Vec<Self> {
        let of_class = class::template_references(object).filter_map(|reference| self.follow(reference));
        let others = [self.cluster(object), self.control_plane(object), class::class_of(self, object)];
        self.templates(object).chain(of_class).chain(others.into_iter().flatten()).collect()
    }

    /// The templates that a pool, a set or a control plane makes its Machines from.
    pub fn templates(&self, object: &Object) -> impl Iterator<Item = Self> + use<> {
        let paths = ["template.spec.infrastructureRef", "template.spec.bootstrap.configRef", CONTROL_PLANE_TEMPLATE];
        paths.map(|path| self.follow(fields::get(&object.spec, path))).into_iter().flatten()
    }
}

impl Manifest {
    pub fn id(&self) -> Id {
        Id::of(&self.kind, &self.object)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, plain(&self.name))
    }
}

/// Whether it was read from an API server, and so tells what exists.
pub fn is_saved(object: &Object) -> bool {
    object.metadata.uid.is_some()
}

/// Whether a controller of Cluster API made it, so that it is not the user's to edit or remove.
pub fn is_generated(kind: &Kind, object: &Object) -> bool {
    let has_controller = object.metadata.owner_references.iter().flatten().any(|owner| owner.controller == Some(true));
    let names_owner = [kind::SET_LABEL, CONTROL_PLANE_NAME_LABEL].iter().any(|key| object.label(key).is_some());
    *kind == kind::SET
        || (*kind == kind::MACHINE && (has_controller || names_owner))
        || (is_infrastructure_machine(kind) && is_saved(object))
        || (*kind != kind::CLUSTER && object.label(kind::TOPOLOGY_OWNED_LABEL).is_some())
}

pub fn is_control_plane(kind: &Kind) -> bool {
    kind.group.starts_with("controlplane.") && !kind.name.ends_with("Template")
}

pub fn is_host(kind: &Kind) -> bool {
    host_kinds().any(|hosts| hosts == *kind)
}

pub fn is_template(kind: &Kind) -> bool {
    let endings = ["MachineTemplate", "ConfigTemplate", "ControlPlaneTemplate"];
    kind.group.ends_with(".x-k8s.io") && endings.iter().any(|ending| kind.name.ends_with(ending))
}

/// That of a standalone Machine says which hosts it may take.
pub fn is_infrastructure_machine(kind: &Kind) -> bool {
    kind.group == "infrastructure.cluster.x-k8s.io" && kind.name.ends_with("Machine")
}

#[cfg(test)]
mod tests;

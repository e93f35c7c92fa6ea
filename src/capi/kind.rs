//! Kinds of object, and references to objects.

use std::borrow::Cow;
use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Serialize};

pub const GROUP: &str = "cluster.x-k8s.io";
pub const VERSION: &str = "v1beta2";
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const POOL_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const SET_LABEL: &str = "cluster.x-k8s.io/set-name";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const TOPOLOGY_OWNED_LABEL: &str = "topology.cluster.x-k8s.io/owned";
pub const TOPOLOGY_NAME_LABEL: &str = "topology.cluster.x-k8s.io/deployment-name";

pub const CLUSTER: Kind = Kind::of(GROUP, "Cluster");
pub const POOL: Kind = Kind::of(GROUP, "MachineDeployment");
pub const SET: Kind = Kind::of(GROUP, "MachineSet");
pub const MACHINE: Kind = Kind::of(GROUP, "Machine");
pub const HEALTH_CHECK: Kind = Kind::of(GROUP, "MachineHealthCheck");
pub const CLASS: Kind = Kind::of(GROUP, "ClusterClass");
pub const CRD: Kind = Kind::of("apiextensions.k8s.io", "CustomResourceDefinition");

/// The kinds that are always read. All others are read once something refers to them.
pub const FIXED: [Kind; 5] = [CRD, CLUSTER, POOL, SET, MACHINE];
/// Those whose objects name their Cluster.
pub const MEMBERS: [Kind; 4] = [POOL, SET, MACHINE, HEALTH_CHECK];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub group: Cow<'static, str>,
    pub name: Cow<'static, str>,
}

/// A reference within a namespace, in the form of either contract.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "RawReference", into = "RawReference")]
pub struct Reference {
    pub kind: Kind,
    pub name: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawReference {
    api_group: Option<String>,
    api_version: String,
    kind: String,
    name: String,
}

impl Kind {
    pub const fn of(group: &'static str, name: &'static str) -> Self {
        Self { group: Cow::Borrowed(group), name: Cow::Borrowed(name) }
    }

    /// The resource of one of Cluster API's own kinds, or of CRDs. A provider's is found by `Store::resource`.
    pub fn resource(&self) -> ApiResource {
        self.resource_at(if *self == CRD { "v1" } else { VERSION })
    }

    pub fn resource_at(&self, version: &str) -> ApiResource {
        let mut resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&self.group, version, &self.name));
        if self.name == "Hardware" {
            "hardware".clone_into(&mut resource.plural);
        }
        resource
    }
}

impl From<RawReference> for Reference {
    fn from(raw: RawReference) -> Self {
        let group = raw.api_group.unwrap_or_else(|| raw.api_version.split_once('/').unwrap_or_default().0.to_owned());
        Self { kind: Kind { group: group.into(), name: raw.kind.into() }, name: raw.name }
    }
}

impl From<Reference> for RawReference {
    fn from(Reference { kind, name }: Reference) -> Self {
        Self { api_group: Some(kind.group.into()), api_version: String::new(), kind: kind.name.into(), name }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&pacer_core::text::plain(&self.name))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, pacer_core::text::plain(&self.name))
    }
}

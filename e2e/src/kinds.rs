//! The kinds of object that scenarios read and write.

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural, namespaced: true }
    }

    pub const fn cluster_scoped(mut self) -> Self {
        self.namespaced = false;
        self
    }

    pub fn group(self) -> &'static str {
        split(self.api_version).0
    }

    pub fn version(self) -> &'static str {
        split(self.api_version).1
    }

    /// A reference by contract, as Cluster API's v1beta2 objects hold them.
    pub fn reference(self, name: &str) -> Value {
        json!({"apiGroup": self.group(), "kind": self.name, "name": name})
    }

    pub fn resource(self) -> ApiResource {
        let kind = GroupVersionKind::gvk(self.group(), self.version(), self.name);
        ApiResource::from_gvk_with_plural(&kind, self.plural)
    }
}

/// An API version's group, which may be empty, and version.
pub(crate) fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const CLUSTER: Kind = Kind::new(CORE, "Cluster", "clusters");
pub const CLUSTER_CLASS: Kind = Kind::new(CORE, "ClusterClass", "clusterclasses");
pub const POOL: Kind = Kind::new(CORE, "MachineDeployment", "machinedeployments");
pub const SET: Kind = Kind::new(CORE, "MachineSet", "machinesets");
pub const RECORD: Kind = Kind::new("capi-pacer.io/v1alpha1", "RolloutRecord", "rolloutrecords");
pub const MACHINE: Kind = Kind::new(CORE, "Machine", "machines");
pub const HEALTH_CHECK: Kind = Kind::new(CORE, "MachineHealthCheck", "machinehealthchecks");

pub const KUBEADM_CONTROL_PLANE: Kind =
    Kind::new("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", "kubeadmcontrolplanes");
pub const KUBEADM_CONFIG_TEMPLATE: Kind =
    Kind::new("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate", "kubeadmconfigtemplates");

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const EVENT: Kind = Kind::new("events.k8s.io/v1", "Event", "events");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces").cluster_scoped();
pub const NODE: Kind = Kind::new("v1", "Node", "nodes").cluster_scoped();
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const CRD: Kind =
    Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions").cluster_scoped();

pub const CLUSTER_ROLE: Kind =
    Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles").cluster_scoped();
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
pub const DISRUPTION_BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const ISSUER: Kind = Kind::new("cert-manager.io/v1", "Issuer", "issuers");
pub const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate", "certificates");
pub const INVENTORY: Kind = Kind::new("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider", "providers");

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub const WEBHOOKS: Kind =
    Kind::new(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations").cluster_scoped();
pub const POLICY: Kind =
    Kind::new(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies").cluster_scoped();
pub const POLICY_BINDING: Kind =
    Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings").cluster_scoped();

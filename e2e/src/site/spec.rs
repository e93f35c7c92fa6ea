//! What a scenario starts from. Anything that has no method here can be said with `patched`.

use serde_json::{Value, json};

use super::{Link, VERSION};
use crate::stand_in::Dialect;

#[derive(Clone, Copy)]
pub(super) enum Runs {
    Nothing,
    Kubeadm,
    StandIn(Dialect),
}

/// By default the Cluster `prod`, with `settle: 1s`, hosts to spare, and a stand-in control plane of 3 with no Machines.
#[derive(Clone)]
pub struct ClusterSpec {
    pub(super) name: String,
    pub(super) annotations: Value,
    pub(super) hosts: Option<usize>,
    pub(super) runs: Runs,
    pub(super) control_plane: Value,
    pub(super) control_plane_machines: bool,
    pub(super) topology: bool,
    pub(super) link: Option<u16>,
}

impl Default for ClusterSpec {
    fn default() -> Self {
        Self::named("prod")
    }
}

impl ClusterSpec {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            annotations: json!({"capi-pacer.io/settle": "1s"}),
            hosts: None,
            runs: Runs::StandIn(Dialect::STAND_IN),
            control_plane: json!({"version": VERSION, "replicas": 3}),
            control_plane_machines: false,
            topology: false,
            link: None,
        }
    }

    /// One of our settings, named without its prefix.
    pub fn with(mut self, setting: &str, value: &str) -> Self {
        self.annotations[format!("capi-pacer.io/{setting}")] = value.into();
        self
    }

    /// Cluster API reaches the workload cluster over this link.
    pub fn behind(mut self, link: &Link) -> Self {
        self.link = Some(link.port);
        self
    }

    /// Racks exactly this many hosts, with no labels.
    pub fn hosts(mut self, count: usize) -> Self {
        self.hosts = Some(count);
        self
    }

    /// The real KubeadmControlPlane and kubeadm bootstrap, which need `Setup::Kubeadm`.
    pub fn kubeadm(mut self) -> Self {
        self.runs = Runs::Kubeadm;
        self.control_plane_machines()
    }

    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.runs = Runs::StandIn(dialect);
        self
    }

    /// One control-plane Machine that no provider owns.
    pub fn no_control_plane(mut self) -> Self {
        self.runs = Runs::Nothing;
        self
    }

    /// The stand-in control plane has Machines, and so needs hosts.
    pub fn control_plane_machines(mut self) -> Self {
        self.control_plane_machines = true;
        self
    }

    pub fn control_plane_surge(self, surge: usize) -> Self {
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge}});
        self.control_plane_patched(&json!({"rollout": {"strategy": strategy}}))
    }

    /// Merges into the control plane's spec.
    pub fn control_plane_patched(mut self, spec: &Value) -> Self {
        json_patch::merge(&mut self.control_plane, spec);
        self
    }

    /// The Cluster, its stand-in control plane and its pools come from a ClusterClass.
    pub fn cluster_class(mut self) -> Self {
        self.topology = true;
        self
    }
}

#[derive(Clone)]
pub struct PoolSpec {
    pub(super) name: String,
    pub(super) host_labels: Value,
    /// The part of the MachineDeployment that the scenario chooses.
    pub(super) manifest: crate::Object,
}

impl PoolSpec {
    /// A paced pool. The pair is maxSurge and maxUnavailable.
    pub fn new(name: &str, replicas: usize, (surge, unavailable): (usize, usize)) -> Self {
        let limits = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        let manifest = json!({
            "metadata": {"annotations": {"capi-pacer.io/enabled": "true"}},
            "spec": {
                "replicas": replicas,
                "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": limits}},
                "template": {"spec": {"version": VERSION}},
            },
        });
        Self { name: name.to_owned(), host_labels: json!({}), manifest: crate::Object(manifest) }
    }

    pub fn unpaced(self) -> Self {
        self.patched(&json!({"metadata": {"annotations": {"capi-pacer.io/enabled": null}}}))
    }

    /// One of our settings, named without its prefix.
    pub fn with(self, setting: &str, value: &str) -> Self {
        let annotations = json!({format!("capi-pacer.io/{setting}"): value});
        self.patched(&json!({"metadata": {"annotations": annotations}}))
    }

    pub fn version(self, version: &str) -> Self {
        self.patched(&json!({"spec": {"template": {"spec": {"version": version}}}}))
    }

    /// Its Machines take only hosts with this label.
    pub fn on_hosts(mut self, key: &str, value: &str) -> Self {
        self.host_labels[key] = value.into();
        self
    }

    /// Merges into the MachineDeployment.
    pub fn patched(mut self, patch: &Value) -> Self {
        json_patch::merge(&mut self.manifest.0, patch);
        self
    }
}

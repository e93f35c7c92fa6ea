//! How each control-plane provider words its status.

use serde_json::{Value, json};

use super::roll::Step;
use crate::{Kind, Object};

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub kind: Kind,
    /// The Cluster API contract that its CRD's label declares, which the version's name does not tell.
    pub contract: &'static str,
    pub up_to_date: Option<&'static str>,
    /// The condition that it shows while it rolls, and that condition's status then.
    pub rolling: Option<(&'static str, bool)>,
    pub observes_generation: bool,
    pub reports_version: bool,
}

const V1BETA2: &str = "controlplane.cluster.x-k8s.io/v1beta2";

impl Dialect {
    /// Words it as KubeadmControlPlane does.
    pub const STAND_IN: Self = Self {
        kind: Kind::new(V1BETA2, "StandInControlPlane", "standincontrolplanes"),
        contract: "v1beta2",
        up_to_date: Some("upToDateReplicas"),
        rolling: Some(("RollingOut", true)),
        observes_generation: true,
        reports_version: true,
    };
    pub const RKE2: Self = Self { kind: Kind::new(V1BETA2, "RKE2ControlPlane", "rke2controlplanes"), ..Self::STAND_IN };
    pub const K3S: Self = Self {
        kind: Kind::new(V1BETA2, "KThreesControlPlane", "kthreescontrolplanes"),
        contract: "v1beta1",
        up_to_date: Some("updatedReplicas"),
        rolling: Some(("MachinesSpecUpToDate", false)),
        ..Self::STAND_IN
    };
    pub const TALOS: Self = Self {
        kind: Kind::new("controlplane.cluster.x-k8s.io/v1alpha3", "TalosControlPlane", "taloscontrolplanes"),
        up_to_date: None,
        ..Self::K3S
    };
    pub const K0S: Self = Self {
        kind: Kind::new(V1BETA2, "K0sControlPlane", "k0scontrolplanes"),
        rolling: None,
        observes_generation: false,
        ..Self::STAND_IN
    };
    pub const K0SMOTRON: Self = Self {
        kind: Kind::new("controlplane.cluster.x-k8s.io/v1beta1", "K0smotronControlPlane", "k0smotroncontrolplanes"),
        contract: "v1beta1",
        up_to_date: Some("updatedReplicas"),
        ..Self::K0S
    };
    pub const KAMAJI: Self = Self {
        kind: Kind::new("controlplane.cluster.x-k8s.io/v1alpha2", "KamajiControlPlane", "kamajicontrolplanes"),
        ..Self::K0S
    };

    pub(super) fn status(&self, step: Step, rolled: &Object, version: &str) -> Value {
        let mut status = json!({"replicas": step.total, "readyReplicas": step.available});
        if self.contract == "v1beta1" {
            status["initialized"] = true.into();
            status["ready"] = true.into();
            status["unavailableReplicas"] = (step.total - step.available).into();
        } else {
            status["initialization"] = json!({"controlPlaneInitialized": true});
            status["availableReplicas"] = step.available.into();
        }
        if let Some(counter) = self.up_to_date {
            status[counter] = step.up_to_date.into();
        }
        if self.observes_generation {
            status["observedGeneration"] = rolled["metadata"]["generation"].clone();
        }
        if self.reports_version {
            status["version"] = version.into();
        }
        // The condition is absent until the first roll.
        if let Some((name, while_rolling)) = self.rolling
            && rolled.count("/metadata/generation") > 1
        {
            let value = if step.outdated == while_rolling { "True" } else { "False" };
            status["conditions"] = json!([
                {"type": name, "status": value, "reason": name, "lastTransitionTime": super::now()},
            ]);
        }
        status
    }
}

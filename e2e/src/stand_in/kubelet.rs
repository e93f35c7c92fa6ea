//! What a server's kubelet would report: its Node, and on a kubeadm control plane its static Pods.

use anyhow::Result;
use serde_json::{Value, json};

use crate::kinds::{NODE, POD};
use crate::recorder::SITE_LABEL;
use crate::{Mirror, Object};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub fn node_name(namespace: &str, machine: &str) -> String {
    format!("{machine}.{namespace}")
}

pub fn join(site: &Mirror, machine: &Object, provider_id: &str) -> Result<()> {
    let name = node_name(site.namespace(), machine.name());
    let mut node = json!({
        "metadata": {"labels": {SITE_LABEL: site.namespace()}},
        "spec": {"providerID": provider_id},
        "status": status("True"),
    });
    if machine["metadata"]["ownerReferences"][0]["kind"] == "KubeadmControlPlane" {
        node["metadata"]["labels"][CONTROL_PLANE] = "".into();
        node["spec"]["taints"] = json!([{"key": CONTROL_PLANE, "effect": "NoSchedule"}]);
        run_static_pods(site, &name)?;
    }
    site.apply(NODE, &name, node).map(drop)
}

pub fn status(ready: &str) -> Value {
    let condition = |kind, status| json!({"type": kind, "status": status, "lastTransitionTime": super::now()});
    json!({"conditions": [
        condition("Ready", ready),
        condition("MemoryPressure", "False"),
        condition("DiskPressure", "False"),
        condition("PIDPressure", "False"),
    ]})
}

/// The Pods are bound to no Node, so that a drain does not wait for them.
fn run_static_pods(site: &Mirror, node: &str) -> Result<()> {
    let api = site.api().within("kube-system");
    for component in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let name = format!("{component}-{node}");
        let pod = json!({
            "metadata": {"labels": {"tier": "control-plane", "component": component}},
            "spec": {"containers": [{"name": component, "image": component}]},
        });
        api.apply(POD, &name, pod)?;
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        api.patch_status(POD, &name, &ready)?;
    }
    Ok(())
}

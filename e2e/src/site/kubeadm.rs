//! What the real kubeadm controllers need in order to run with no servers.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use super::Site;
use crate::kinds::{CONFIG_MAP, KUBEADM_CONFIG_TEMPLATE};

impl Site<'_> {
    /// For a scenario that writes its own manifests: creates all else that a kubeadm Cluster needs, and returns what
    /// the specs of its KubeadmControlPlane and of its infrastructure cluster must have.
    pub fn prepare_kubeadm(&self, cluster: &str) -> Result<(Value, Value)> {
        self.secret(cluster, "kubeconfig", &json!({"value": fs::read_to_string(self.management.kubeconfig())?}))?;
        Ok((prepare(self, cluster)?, json!({"controlPlaneEndpoint": self.endpoint()})))
    }
}

/// Creates what `kubeadm init` would, and returns what the KubeadmControlPlane's spec must add.
pub fn prepare(site: &Site, cluster: &str) -> Result<Value> {
    let read = |file| fs::read_to_string(site.management.certificates().join(file));
    site.secret(cluster, "etcd", &json!({"tls.crt": read("ca.crt")?}))?;
    let client = json!({"tls.crt": read("tls.crt")?, "tls.key": read("tls.key")?});
    site.secret(cluster, "apiserver-etcd-client", &client)?;

    let configuration = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n";
    let data = json!({"data": {"ClusterConfiguration": configuration}});
    site.api().within("kube-system").apply(CONFIG_MAP, "kubeadm-config", data)?;

    // Without external etcd and a known expiry, the controller would port-forward to Pods.
    let etcd = json!({"external": {
        "endpoints": [site.management.etcd_url()],
        "caFile": "/etcd/ca.crt", "certFile": "/etcd/tls.crt", "keyFile": "/etcd/tls.key",
    }});
    let expiry = json!({"machine.cluster.x-k8s.io/certificates-expiry": "2099-01-01T00:00:00Z"});
    Ok(json!({
        "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": etcd}},
        "machineTemplate": {"metadata": {"annotations": expiry}},
    }))
}

/// Creates a pool's bootstrap template, and returns a reference to it.
pub fn config_template(site: &Site, pool: &str) -> Result<Value> {
    let template = json!({"spec": {"template": {"spec": {"format": "cloud-config"}}}});
    site.apply(KUBEADM_CONFIG_TEMPLATE, pool, template)?;
    Ok(KUBEADM_CONFIG_TEMPLATE.reference(pool))
}

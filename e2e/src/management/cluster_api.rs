//! Cluster API's own managers, CRDs and webhooks.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::kubernetes::THRIFTY;
use super::{Management, Setup};
use crate::{Api, Process, free_port, tools};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V1_13,
    V1_14,
}

pub fn start(management: &Management, setup: Setup) -> Result<Vec<Process>> {
    let components: &[&str] = match setup {
        Setup::Core(Release::V1_13) => &["v1.13/core"],
        Setup::CrdsOnly | Setup::Core(Release::V1_14) => &["v1.14/core"],
        Setup::Kubeadm => &["v1.14/core", "v1.14/control-plane", "v1.14/bootstrap"],
    };
    for component in components {
        for crd in manifests(component, "crds.yaml")? {
            install_crd(management.api(), crd)?;
        }
    }
    if setup == Setup::CrdsOnly {
        return Ok(Vec::new());
    }
    let start = |component: &&str| start_manager(management, component);
    components.iter().map(start).collect()
}

fn manifests(component: &str, file: &str) -> Result<Vec<Value>> {
    let path = tools::installed(&format!("cluster-api/{component}/{file}"))?;
    tools::documents(&without_descriptions(&fs::read_to_string(path)?))
}

/// Descriptions are most of a CRD, and the API server goes over them again whenever another CRD is added.
fn without_descriptions(yaml: &str) -> String {
    let mut description_at = None;
    let kept = |line: &&str| {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if description_at.is_none_or(|at| indent <= at && !text.is_empty()) {
            description_at = text.starts_with("description: ").then_some(indent);
        }
        description_at.is_none()
    };
    yaml.split_inclusive('\n').filter(kept).collect()
}

/// Only the storage version is served, so no conversion webhook is needed.
fn install_crd(api: &Api, mut crd: Value) -> Result<()> {
    let versions = crd["spec"]["versions"].as_array_mut();
    let versions = versions.context("a CRD has no versions")?;
    versions.retain(|version| version["storage"] == true);
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": "v1beta2", "clusterctl.cluster.x-k8s.io": ""});
    let crd = api.apply_manifest(&crd)?;
    let (group, version) = (crd.text("/spec/group"), crd.text("/spec/versions/0/name"));
    api.wait_served(&format!("{group}/{version}"), crd.text("/spec/names/plural"))
}

fn start_manager(management: &Management, component: &str) -> Result<Process> {
    let (webhook, health) = (free_port()?, free_port()?);
    let name = format!("capi-{}", component.replace('/', "-"));
    for mut configuration in manifests(component, "webhooks.yaml")? {
        configuration["metadata"]["name"] = name.as_str().into();
        management.pki.redirect_webhooks(&mut configuration, webhook);
        management.api().apply_manifest(&configuration)?;
    }
    let args = [
        &format!("--kubeconfig={}", management.kubeconfig().display()),
        &format!("--webhook-port={webhook}"),
        &format!("--webhook-cert-dir={}", management.certificates().display()),
        &format!("--health-addr=127.0.0.1:{health}"),
        "--diagnostics-address=0",
        "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        "--feature-gates=ClusterTopology=true",
    ];
    let program = tools::installed(&format!("cluster-api/{component}/manager"))?;
    let log = management.folder().join(format!("{name}.log"));
    let mut process = Process::spawn(&program, &args, THRIFTY, &log)?;
    let health = Api::on_port(health)?;
    process.wait_ready(|| health.text("/readyz").map(drop))?;
    Ok(process)
}

//! Cluster API's own managers, CRDs and webhooks.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::kubernetes::THRIFTY;
use super::{Management, Setup};
use crate::wait::lock;
use crate::{Api, Process, free_port, tools};

const WEBHOOK_LABEL: &str = "e2e.example.com/cluster-api";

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
    let start = |component: &&str| start_manager(management, component, &[]);
    components.iter().map(start).collect()
}

fn manifests(component: &str, file: &str) -> Result<Vec<Value>> {
    installed_manifests(&format!("cluster-api/{component}/{file}"))
}

pub(super) fn installed_manifests(path: &str) -> Result<Vec<Value>> {
    let path = tools::installed(path)?;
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
pub(super) fn install_crd(api: &Api, mut crd: Value) -> Result<()> {
    let versions = crd["spec"]["versions"].as_array_mut();
    let versions = versions.context("a CRD has no versions")?;
    versions.retain(|version| version["storage"] == true);
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": "v1beta2", "clusterctl.cluster.x-k8s.io": ""});
    let crd = api.apply_manifest(&crd)?;
    let (group, version) = (crd.text("/spec/group"), crd.text("/spec/versions/0/name"));
    api.wait_served(&format!("{group}/{version}"), crd.text("/spec/names/plural"))
}

fn start_manager(management: &Management, component: &str, more_flags: &[&str]) -> Result<Process> {
    let ports @ (webhook, health) = (free_port()?, free_port()?);
    let name = format!("capi-{}", component.replace('/', "-"));
    for mut configuration in manifests(component, "webhooks.yaml")? {
        configuration["metadata"]["name"] = name.as_str().into();
        configuration["metadata"]["labels"] = json!({WEBHOOK_LABEL: ""});
        management.pki.redirect_webhooks(&mut configuration, webhook);
        // The most that is allowed. On a starved machine a write has taken 18 s, and a scenario sends each only once.
        for webhook in configuration["webhooks"].as_array_mut().into_iter().flatten() {
            webhook["timeoutSeconds"] = 30.into();
        }
        management.api().apply_manifest(&configuration)?;
    }
    let mut args = flags(management, ports);
    args.push("--feature-gates=ClusterTopology=true".into());
    if component.ends_with("control-plane") {
        let token = &management.kubernetes.controller_token;
        let kubeconfig = management.write_kubeconfig(&name, management.api_server_port(), token)?;
        args.push(format!("--kubeconfig={}", kubeconfig.display()));
    }
    args.extend(more_flags.iter().map(ToString::to_string));
    let mut process = Process::spawn(&program(component)?, &args, THRIFTY, &management.log(&name))?;
    let health = Api::on_port(health)?;
    process.wait_ready(|| health.text("/readyz").map(drop))?;
    Ok(process)
}

impl Management {
    /// Ends Cluster API's managers and removes their webhooks. Its CRDs and objects stay.
    pub fn stop_cluster_api(&self) -> Result<()> {
        lock(&self.controllers).clear();
        for kind in ["mutating", "validating"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            self.api().send("DELETE", &format!("{path}?labelSelector={WEBHOOK_LABEL}"), "application/json", vec![])?;
        }
        Ok(())
    }

    /// Ends Cluster API's managers, and starts v1.14's core manager again with more flags.
    pub fn restart_cluster_api(&self, more_flags: &[&str]) -> Result<()> {
        let mut controllers = lock(&self.controllers);
        controllers.clear();
        controllers.push(start_manager(self, "v1.14/core", more_flags)?);
        Ok(())
    }

    /// Starts a core manager with Go's and its own defaults, and does not wait for it. No webhook leads to it.
    pub fn spawn_cluster_api(&self, more_flags: &[&str]) -> Result<Process> {
        let ports = (free_port()?, free_port()?);
        let mut args = flags(self, ports);
        args.extend(more_flags.iter().map(ToString::to_string));
        self.spawn(&format!("capi-{}", ports.0), &program("v1.14/core")?, &args)
    }
}

fn program(component: &str) -> Result<PathBuf> {
    tools::installed(&format!("cluster-api/{component}/manager"))
}

fn flags(management: &Management, (webhook, health): (u16, u16)) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", management.kubeconfig().display()),
        format!("--webhook-port={webhook}"),
        format!("--webhook-cert-dir={}", management.certificates().display()),
        format!("--health-addr=127.0.0.1:{health}"),
        "--diagnostics-address=0".into(),
        "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields".into(),
    ]
}

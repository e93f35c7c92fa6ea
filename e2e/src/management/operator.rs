//! The real Cluster API Operator, used as docs/install.md says. Its webhooks, which only fill in defaults, are left out.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::addon::{Addon, CORE, Files, LATER};
use super::{Management, cluster_api};
use crate::kinds::{CONFIG_MAP, NAMESPACE};
use crate::{Api, Kind, Process, eventually, free_port, tools};

const GROUP: &str = "operator.cluster.x-k8s.io/v1alpha2";
const CORE_PROVIDER: Kind = Kind::new(GROUP, "CoreProvider", "coreproviders");
const ADDON_PROVIDER: Kind = Kind::new(GROUP, "AddonProvider", "addonproviders");

pub struct Operator<'m> {
    pub addon: Addon<'m>,
    pacer: Provider,
    _process: Process,
}

/// One of the Operator's provider objects.
struct Provider {
    api: Api,
    kind: Kind,
    name: &'static str,
}

impl Management {
    /// Starts the Operator, and has it install the add-on. No Pod runs until [`Addon::run_pod`].
    pub fn install_with_operator(&self) -> Result<Operator<'_>> {
        let addon = Addon::build(self, "capi-pacer-system")?;
        for crd in cluster_api::installed_manifests("operator/crds.yaml")? {
            cluster_api::install_crd(self.api(), crd)?;
        }
        self.collect_garbage()?;
        let args = [
            format!("--kubeconfig={}", self.kubeconfig().display()),
            format!("--webhook-port={}", free_port()?),
            format!("--webhook-cert-dir={}", self.certificates().display()),
            "--health-addr=0".into(),
            "--diagnostics-address=0".into(),
            "--profiler-address=".into(),
        ];
        let process = self.spawn("operator", &tools::installed("operator/manager")?, &args)?;
        let install = |kind, namespace, name, version, files| {
            self.api().apply(NAMESPACE, namespace, json!({}))?;
            let provider = Provider { api: self.api().within(namespace), kind, name };
            provider.ask_for(version, files)?;
            provider.wait_installed(version).map(|()| provider)
        };

        let core_files = Files::of_core();
        let core = install(CORE_PROVIDER, "capi-system", "cluster-api", CORE, &core_files)?;
        // The Operator would learn this from the core provider's Deployment.
        let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let add = json!([{"op": "add", "path": "/status/conditions/-", "value": ready}]);
        let status = format!("{}/{}/status", core.api.path(core.kind), core.name);
        core.api.json("PATCH", &status, "application/json-patch+json", &add)?;

        let pacer = install(ADDON_PROVIDER, &addon.namespace, "pacer", &addon.version, &addon.files)?;
        Ok(Operator { addon, pacer, _process: process })
    }
}

impl Operator<'_> {
    /// Sets off the pass that it also makes every `--sync-period`.
    pub fn resync(&self) -> Result<()> {
        let Provider { api, kind, name } = &self.pacer;
        api.patch(*kind, name, &json!({"metadata": {"annotations": {"e2e/wake": fastrand::u64(..).to_string()}}}))
            .map(drop)
    }

    pub fn start_upgrade(&self) -> Result<()> {
        // It refuses a selector that matches two ConfigMaps.
        self.pacer.api.delete(CONFIG_MAP, &self.addon.version)?;
        self.pacer.ask_for(LATER, &self.addon.files)
    }

    pub fn wait_upgraded(&self) -> Result<()> {
        self.pacer.wait_installed(LATER)
    }

    pub fn delete(&self) -> Result<()> {
        let Provider { api, kind, name } = &self.pacer;
        api.delete(*kind, name)?;
        eventually("the AddonProvider is gone", || api.get(*kind, name).err().map(drop).context("it is there"))
    }
}

impl Provider {
    fn ask_for(&self, version: &str, Files { components, metadata }: &Files) -> Result<()> {
        let labels = json!({"provider-components": self.name});
        let data = json!({"components": components, "metadata": metadata});
        self.api.apply(CONFIG_MAP, version, json!({"metadata": {"labels": labels}, "data": data}))?;
        let spec = json!({"version": version, "fetchConfig": {"selector": {"matchLabels": labels}}});
        self.api.apply(self.kind, self.name, json!({"spec": spec})).map(drop)
    }

    fn wait_installed(&self, version: &str) -> Result<()> {
        eventually(&format!("the Operator has installed {} {version}", self.name), || {
            let provider = self.api.get(self.kind, self.name)?;
            let status = &provider["status"];
            ensure!(provider.is_observed() && status["installedVersion"] == version, "{status}");
            Ok(())
        })
    }
}

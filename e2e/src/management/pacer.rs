//! The product: installed from `config/default`, and run as the ServiceAccount that it ships with.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::Management;
use super::service::{Endpoints, Service};
use crate::wait::lock;
use crate::{Api, Process, eventually, free_port, kinds, tools};

const NAMESPACE: &str = "capi-pacer-system";
const ACCOUNT: &str = "capi-pacer-manager";

pub fn user() -> String {
    format!("system:serviceaccount:{NAMESPACE}:{ACCOUNT}")
}

pub struct Installation {
    webhook: Service,
}

/// One replica of `capi-pacer manager`. Dropping it kills it.
pub struct Manager {
    /// Its `POD_NAME`.
    pub name: String,
    pub webhook_port: u16,
    pub health_port: u16,
    process: Process,
    endpoints: Endpoints,
}

impl Management {
    /// Applies `config/default`, the first time. The Deployment is only validated: no kubelet runs it.
    pub fn install_pacer(&self) -> Result<()> {
        self.webhook_endpoints().map(drop)
    }

    /// Stands in for our entry in clusterctl's inventory, on which a manager puts its backstop in place.
    pub fn enter_in_inventory(&self) -> Result<()> {
        self.install_pacer()?;
        self.api().define(kinds::INVENTORY, "none")?;
        self.api().within(NAMESPACE).apply(kinds::INVENTORY, "addon-pacer", json!({})).map(drop)
    }

    fn webhook_endpoints(&self) -> Result<Endpoints> {
        let mut installed = lock(&self.pacer);
        if let Some(Installation { webhook }) = &*installed {
            return Ok(webhook.endpoints.clone());
        }
        let webhook = Service::start()?;
        for mut manifest in tools::kustomize("config/default")? {
            if manifest["apiVersion"] != "cert-manager.io/v1" {
                self.pki.redirect_webhooks(&mut manifest, webhook.port);
                self.api().apply_manifest(&manifest)?;
            }
        }
        // The authorizer learns of new bindings from a watch.
        let account = self.https(self.api_server_port(), Some(&self.pacer_token()?))?;
        let crds = format!("{}?limit=1&labelSelector=none", account.path(kinds::CRD));
        eventually("our RBAC is in force", || account.text(&crds))?;
        let endpoints = webhook.endpoints.clone();
        *installed = Some(Installation { webhook });
        Ok(endpoints)
    }

    /// A client of the webhook's Service.
    pub fn webhook(&self) -> Result<Api> {
        let port = lock(&self.pacer).as_ref().map(|installed| installed.webhook.port);
        self.https(port.context("the product is not installed")?, None)
    }

    /// A token of our ServiceAccount.
    pub fn pacer_token(&self) -> Result<String> {
        self.token(NAMESPACE, ACCOUNT)
    }

    /// A token of any ServiceAccount.
    pub fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let answer = self.api().json("POST", &path, "application/json", &request)?;
        Ok(answer.text("/status/token").to_owned())
    }

    /// Installs the product if need be, starts one more replica, and waits until it is ready.
    pub fn start_manager(&self, flags: &[&str]) -> Result<Manager> {
        let mut manager = self.spawn_manager(tools::capi_pacer()?, flags)?;
        manager.wait_serving()?;
        Ok(manager)
    }

    /// As [`Self::start_manager`], with a wall clock that is this many seconds ahead.
    pub fn start_skewed_manager(&self, seconds: i32, flags: &[&str]) -> Result<Manager> {
        let library = tools::installed("conda/libfaketime/lib/faketime/libfaketimeMT.so.1")?;
        let (library, offset) = (library.to_string_lossy(), format!("{seconds:+}"));
        let env = [("LD_PRELOAD", &*library), ("FAKETIME", &offset), ("DONT_FAKE_MONOTONIC", "1")];
        let mut manager = self.spawn_manager_with(tools::capi_pacer()?, flags, &env)?;
        manager.wait_serving()?;
        Ok(manager)
    }

    /// Starts a replica without waiting. A flag written `--name=value` takes the place of the harness's own.
    pub fn spawn_manager(&self, program: &Path, flags: &[&str]) -> Result<Manager> {
        self.spawn_manager_with(program, flags, &[])
    }

    fn spawn_manager_with(&self, program: &Path, flags: &[&str], more_env: &[(&str, &str)]) -> Result<Manager> {
        let endpoints = self.webhook_endpoints()?;
        let (webhook_port, health_port) = (free_port()?, free_port()?);
        let name = format!("capi-pacer-{webhook_port}");
        let token = self.pacer_token()?;
        let kubeconfig = self.write_kubeconfig(&name, self.api_server_port(), &token)?;
        let defaults = [
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--webhook-port={webhook_port}"),
            format!("--webhook-cert-dir={}", self.certificates().display()),
            format!("--health-addr=127.0.0.1:{health_port}"),
            "--webhook-host=127.0.0.1".into(),
            "--diagnostics-address=0".into(),
        ];
        let given = |default: &str| {
            let mut names = flags.iter().map(|flag| flag.split('=').next());
            names.any(|name| name == default.split('=').next())
        };
        let mut args = vec!["manager"];
        args.extend(defaults.iter().map(String::as_str).filter(|d| !given(d)));
        args.extend(flags);
        // As the Deployment sets them.
        let env = [("MALLOC_ARENA_MAX", "1"), ("POD_NAME", name.as_str()), ("POD_NAMESPACE", NAMESPACE)];
        let (env, log) = ([&env, more_env].concat(), self.log(&name));
        Ok(Manager { process: Process::spawn(program, &args, &env, &log)?, name, webhook_port, health_port, endpoints })
    }
}

impl Manager {
    /// Waits until it is ready, and then sends it its share of the webhook's calls.
    pub fn wait_serving(&mut self) -> Result<()> {
        let health = Api::on_port(self.health_port)?;
        self.wait_ready(|| health.text("/readyz").map(drop))?;
        self.endpoints.add(self.webhook_port);
        Ok(())
    }

    /// The other replicas get all the webhook's calls, until [`Self::wait_serving`].
    pub fn leave_service(&self) {
        self.endpoints.remove(self.webhook_port);
    }

    /// Stops it with SIGSTOP, and takes it out of the Service as its readiness probe would.
    pub fn freeze(&self) -> Result<()> {
        self.leave_service();
        self.signal("STOP")
    }
}

impl Deref for Manager {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Manager {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        self.leave_service();
    }
}

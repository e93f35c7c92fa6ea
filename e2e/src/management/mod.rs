//! A management cluster: etcd, kube-apiserver and Cluster API's managers as child processes, with no containers.

mod addon;
mod audit;
mod cluster_api;
mod clusterctl;
mod kubernetes;
mod operator;
mod pacer;
mod pki;
mod proxy;
mod service;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

pub use addon::Addon;
pub use audit::Audited;
pub use cluster_api::Release;
pub use clusterctl::Clusterctl;
pub use operator::Operator;
pub use pacer::Manager;
pub use proxy::{Network, Proxy};

use crate::stand_in::{self, Metal3, Provider};
use crate::wait::lock;
use crate::{Api, Process, tools};
use kubernetes::Kubernetes;
use pki::Pki;

/// What runs in a management cluster, beside Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// The CRDs of Cluster API v1.14, with no controller and no webhook.
    CrdsOnly,
    /// Cluster API's core manager, with ClusterClass enabled.
    Core(Release),
    /// v1.14 with the kubeadm control-plane and bootstrap managers too. It has room for one KubeadmControlPlane,
    /// which takes every control-plane Node for its own.
    Kubeadm,
}

pub struct Management {
    // Fields are dropped in this order: clients, then servers, then their files.
    controllers: Mutex<Vec<Process>>,
    pacer: Mutex<Option<pacer::Installation>>,
    kubernetes: Kubernetes,
    pki: Pki,
    folder: Folder,
}

/// Holds the logs and the data. It is removed unless something has failed.
struct Folder {
    path: PathBuf,
    keep: AtomicBool,
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.path.join("etcd"));
        if !*self.keep.get_mut() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Management {
    pub fn start(name: &str, setup: Setup) -> Result<Self> {
        let parent = tools::root().join("target/e2e");
        fs::create_dir_all(&parent)?;
        let path = tempfile::TempDir::with_prefix_in(format!("{name}-"), parent)?.keep();
        let failed = format!("starting the management cluster in {}", path.display());
        Self::start_in(path, setup).context(failed)
    }

    fn start_in(path: PathBuf, setup: Setup) -> Result<Self> {
        let keep = AtomicBool::new(true);
        let folder = Folder { path, keep };
        let pki = Pki::generate(&folder.path)?;
        let management = Self {
            controllers: Mutex::default(),
            pacer: Mutex::default(),
            kubernetes: Kubernetes::start(&folder.path, &pki)?,
            pki,
            folder,
        };
        stand_in::define_kinds(management.api())?;
        Metal3.kinds().define(management.api())?;
        *lock(&management.controllers) = cluster_api::start(&management, setup)?;
        let keep = std::env::var_os("E2E_KEEP_LOGS").is_some();
        management.folder.keep.store(keep, Ordering::Relaxed);
        Ok(management)
    }

    /// The API server, as its administrator.
    pub fn api(&self) -> &Api {
        &self.kubernetes.api
    }

    /// The API server, as a control plane's controller.
    pub fn controller_api(&self) -> Result<Api> {
        self.https(self.api_server_port(), Some(&self.kubernetes.controller_token))
    }

    /// A client that trusts this cluster's authority, for an HTTPS port.
    pub fn https(&self, port: u16, token: Option<&str>) -> Result<Api> {
        self.pki.client(port, token)
    }

    pub fn api_server_port(&self) -> u16 {
        self.kubernetes.port
    }

    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.kubernetes.etcd_port)
    }

    /// A client of etcd's JSON gateway.
    pub fn etcd(&self) -> Result<Api> {
        Api::on_port(self.kubernetes.etcd_port)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubernetes.kubeconfig
    }

    /// Writes a kubeconfig for a token, and for the API server's port or that of a proxy to it.
    pub fn write_kubeconfig(&self, name: &str, port: u16, token: &str) -> Result<PathBuf> {
        let path = self.folder().join(format!("{name}.kubeconfig"));
        fs::write(&path, self.pki.kubeconfig(port, token))?;
        Ok(path)
    }

    /// Holds `tls.crt` and `tls.key`, good for `localhost` and 127.0.0.1, and their authority, `ca.crt`.
    pub fn certificates(&self) -> &Path {
        &self.pki.folder
    }

    /// Writes a new `tls.crt` and `tls.key` for these names, signed by the cluster's authority.
    pub fn issue_certificate(&self, folder: &Path, names: Vec<String>) -> Result<()> {
        self.pki.issue(folder, names)
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    pub fn keep_logs(&self) {
        self.folder.keep.store(true, Ordering::Relaxed);
    }

    /// Starts a program, with its output in `NAME.log`.
    pub fn spawn(&self, name: &str, program: &Path, args: &[String]) -> Result<Process> {
        Process::spawn(program, args, &[], &self.log(name))
    }

    fn log(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.log"))
    }

    /// Kills the API server and starts it again, on the same port and data.
    pub fn restart_api_server(&self) -> Result<()> {
        self.restart_api_server_with(&[])
    }

    pub fn restart_api_server_with(&self, flags: &[&str]) -> Result<()> {
        self.kubernetes.restart_api_server(flags)
    }

    /// The same with Kubernetes 1.29, which is too old for us.
    pub fn downgrade_api_server(&self) -> Result<()> {
        self.kubernetes.run_api_server("conda/old-kubernetes/bin/kube-apiserver", &[])
    }

    /// From now on, deleting a namespace or an owner deletes what it holds.
    pub fn collect_garbage(&self) -> Result<()> {
        let process = self.run_controllers("namespace-controller,garbage-collector-controller")?;
        lock(&self.controllers).push(process);
        Ok(())
    }

    /// Starts these of Kubernetes' own controllers.
    pub fn run_controllers(&self, controllers: &str) -> Result<Process> {
        let name = "kube-controller-manager";
        let args = [
            format!("--kubeconfig={}", self.kubeconfig().display()),
            format!("--controllers={controllers}"),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
        ];
        self.spawn(name, &tools::installed(&format!("bin/{name}"))?, &args)
    }
}

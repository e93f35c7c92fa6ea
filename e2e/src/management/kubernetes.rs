//! etcd and kube-apiserver.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use super::{Pki, audit};
use crate::wait::lock;
use crate::{Api, Process, free_port, tools};

pub const CONTROLLER: &str = "system:serviceaccount:control-plane-system:manager";

pub struct Kubernetes {
    pub api: Api,
    pub port: u16,
    pub etcd_port: u16,
    /// The administrator's.
    pub token: String,
    pub kubeconfig: PathBuf,
    /// That of a control plane's controller, which must not pass for a person.
    pub controller_token: String,
    folder: PathBuf,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
}

impl Kubernetes {
    pub fn start(folder: &Path, pki: &Pki) -> Result<Self> {
        let port = free_port()?;
        let token = format!("{:032x}", fastrand::u128(..));
        let kubeconfig = folder.join("admin.kubeconfig");
        fs::write(&kubeconfig, pki.kubeconfig(port, &token))?;
        let controller_token = format!("{:032x}", fastrand::u128(..));
        let users = format!("{token},admin,admin,system:masters\n{controller_token},{CONTROLLER},cp,system:masters\n");
        fs::write(folder.join("tokens.csv"), users)?;
        fs::write(folder.join(audit::POLICY), audit::policy().to_string())?;

        let etcd_port = free_port()?;
        let kubernetes = Self {
            api: pki.client(port, Some(&token))?,
            _etcd: start_etcd(folder, etcd_port)?,
            api_server: Mutex::default(),
            folder: folder.to_owned(),
            port,
            etcd_port,
            token,
            kubeconfig,
            controller_token,
        };
        kubernetes.restart_api_server(&[])?;
        Ok(kubernetes)
    }

    pub fn restart_api_server(&self, flags: &[&str]) -> Result<()> {
        self.run_api_server("bin/kube-apiserver", flags)
    }

    /// In the place of the one that runs.
    pub fn run_api_server(&self, program: &str, flags: &[&str]) -> Result<()> {
        let folder = self.folder.display();
        let args = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            &format!("--secure-port={}", self.port),
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
            &format!("--tls-cert-file={folder}/pki/tls.crt"),
            &format!("--tls-private-key-file={folder}/pki/tls.key"),
            &format!("--token-auth-file={folder}/tokens.csv"),
            &format!("--service-account-key-file={folder}/pki/sa.pub"),
            &format!("--service-account-signing-key-file={folder}/pki/sa.key"),
            "--service-account-issuer=https://localhost",
            &format!("--audit-policy-file={folder}/{}", audit::POLICY),
            &format!("--audit-log-path={folder}/{}", audit::LOG),
            // In MB. Scenarios count its lines, so it must not be rotated.
            "--audit-log-maxsize=100000",
            "--authorization-mode=RBAC",
            "--enable-priority-and-fairness=false",
            "--endpoint-reconciler-type=none",
            // These two rely on controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ];
        let mut running = lock(&self.api_server);
        *running = None;
        let program = tools::installed(program)?;
        let log = self.folder.join("kube-apiserver.log");
        let process = running.insert(Process::spawn(&program, &[&args, flags].concat(), THRIFTY, &log)?);
        process.wait_ready(|| self.api.text("/readyz").map(drop))
    }
}

/// Go programs collect garbage less often with this: the suite is short of CPU, not of memory. Without the limit,
/// the benchmark's API server grows past 23 GiB.
pub const THRIFTY: &[(&str, &str)] = &[("GOGC", "300"), ("GOMEMLIMIT", "16GiB")];

fn start_etcd(folder: &Path, port: u16) -> Result<Process> {
    let [url, peer] = [port, free_port()?].map(|port| format!("http://127.0.0.1:{port}"));
    let args = [
        format!("--data-dir={}/etcd", folder.display()),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".into(),
    ];
    let program = tools::installed("etcd/etcd")?;
    Process::spawn(&program, &args, THRIFTY, &folder.join("etcd.log"))
}

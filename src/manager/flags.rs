//! The manager's flags, with Cluster API's names and defaults.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};

use crate::scope::Scope;

#[derive(Args, Debug)]
pub struct Flags {
    /// The kubeconfig file; by default that in KUBECONFIG, else the Pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Pace only the pools in this namespace
    #[arg(long)]
    pub namespace: Option<String>,
    /// Pace only the pools whose MachineSets have this value in the label cluster.x-k8s.io/watch-filter
    #[arg(long, value_name = "VALUE")]
    pub watch_filter: Option<String>,
    /// Plan only while holding the Lease, so that several replicas may run
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub leader_elect: bool,
    /// The port of the admission webhook
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    pub webhook_port: u16,
    /// The folder with the webhook's tls.crt and tls.key
    #[arg(long, value_name = "DIR", default_value = "/tmp/k8s-webhook-server/serving-certs/")]
    pub webhook_cert_dir: PathBuf,
    /// The address of /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = ":9440")]
    pub health_addr: String,
    /// The address of /metrics; 0 for none
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    pub diagnostics_address: String,
    /// The most rebuilds that may be under way in all Clusters together; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub max_rebuilds: u32,
    /// How much to log: 4 adds each admission, 6 the libraries' detail
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value_t = 2)]
    pub verbosity: u8,
    /// The form of the log
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub logging_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Flags {
    /// As in Cluster API, an empty value restricts nothing.
    pub fn scope(&self) -> Scope {
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        Scope { namespace: given(&self.namespace), watch_filter: given(&self.watch_filter) }
    }
}

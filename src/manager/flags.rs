//! The manager's flags, with Cluster API's names and defaults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, ValueEnum};

use super::lease::Timing;
use super::operator_flags::Ignored;
use crate::scope::Scope;

// As in Go, the last of a repeated flag counts.
#[derive(Args, Debug)]
#[command(args_override_self = true)]
pub struct Flags {
    /// The kubeconfig file; by default that in KUBECONFIG, else the Pod's ServiceAccount
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// Pace only the pools in this namespace
    #[arg(long)]
    pub namespace: Option<String>,
    /// Pace only the pools whose MachineSets have this value in the label cluster.x-k8s.io/watch-filter
    #[arg(long, value_name = "VALUE")]
    pub watch_filter: Option<String>,
    /// Plan only while holding the Lease, so that several replicas may run
    #[arg(long, go_bool = ())]
    pub leader_elect: bool,
    /// The Lease, as NAME in the Pod's namespace or as NAMESPACE/NAME
    #[arg(long, value_name = "LEASE", default_value = pacer_core::names::US)]
    pub leader_election_id: String,
    /// How long the other replicas wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    leader_elect_lease_duration: Duration,
    /// How long a leader that cannot renew the Lease goes on writing
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    leader_elect_renew_deadline: Duration,
    /// The time between tries to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    leader_elect_retry_period: Duration,
    /// The host on which the admission webhook listens; by default all
    #[arg(long, value_name = "HOST")]
    webhook_host: Option<String>,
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
    /// Serve /metrics over plain HTTP, to anyone
    #[arg(long, go_bool = ())]
    pub insecure_diagnostics: bool,
    /// The most rebuilds that may be under way in all Clusters together; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub max_rebuilds: u32,
    #[command(flatten)]
    pub prometheus: super::prometheus::Flags,
    /// How much to log: 4 adds each admission, 6 the libraries' detail
    #[arg(long = "v", short = 'v', value_name = "LEVEL", default_value_t = 2)]
    pub verbosity: u8,
    /// The form of the log
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub logging_format: LogFormat,
    #[command(flatten)]
    pub ignored: Ignored,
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

    pub fn webhook_address(&self) -> String {
        format!("{}:{}", self.webhook_host.as_deref().unwrap_or_default(), self.webhook_port)
    }

    pub fn election_timing(&self) -> Result<Timing> {
        let timing = Timing {
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(
            Duration::ZERO < timing.retry_period
                && timing.retry_period < timing.renew_deadline
                && timing.renew_deadline < timing.lease_duration,
            "--leader-elect-retry-period, --leader-elect-renew-deadline and --leader-elect-lease-duration \
             must be above zero and each longer than the one before, or two replicas could plan at once"
        );
        Ok(timing)
    }
}

/// A boolean as Go reads it: `--flag`, `--flag=true` or `--flag=false`.
trait GoBool {
    fn go_bool(self, _: ()) -> Self;
}

impl GoBool for Arg {
    fn go_bool(self, (): ()) -> Self {
        let optional = self.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        optional.default_value("false").default_missing_value("true").value_parser(BoolishValueParser::new())
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = pacer_core::settings::parse_duration(text).ok().and_then(|d| d.try_into().ok());
    duration.ok_or("give a duration such as 15s or 1m30s")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Manager {
        #[command(flatten)]
        flags: Flags,
    }

    fn parse(line: &str) -> Flags {
        Manager::parse_from(["manager"].into_iter().chain(line.split(' '))).flags
    }

    #[test]
    fn booleans_and_repeats_are_read_as_go_reads_them() {
        assert!(!parse("--v=1").leader_elect);
        assert!(parse("--leader-elect --v 1").leader_elect);
        assert!(parse("--insecure-diagnostics=True").insecure_diagnostics);
        assert!(!parse("--leader-elect --leader-elect=false").leader_elect);
    }

    #[test]
    fn timings_under_which_two_replicas_could_plan_are_refused() {
        assert!(parse("--leader-elect-lease-duration=1m0s").election_timing().is_ok());
        for unsafe_flag in ["lease-duration=10s", "renew-deadline=2s", "retry-period=0"] {
            assert!(parse(&format!("--leader-elect-{unsafe_flag}")).election_timing().is_err(), "{unsafe_flag}");
        }
    }
}

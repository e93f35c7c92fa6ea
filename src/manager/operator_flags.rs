//! Flags that the Cluster API Operator appends to any provider, and that mean nothing to us.
//! Refusing one would stop the manager, and so hold every rollout.

use std::ffi::OsString;

use clap::Args;

#[derive(Args, Debug)]
pub struct Ignored {
    #[arg(long = "KIND-concurrency", alias = "concurrency", hide = true)]
    concurrency: Option<String>,
    #[arg(long, hide = true)]
    max_concurrent_reconciles: Option<String>,
    #[arg(long, hide = true)]
    sync_period: Option<String>,
    #[arg(long, hide = true)]
    feature_gates: Option<String>,
    #[arg(long, hide = true)]
    profiler_address: Option<String>,
    /// Obeying it would serve the metrics with no authentication.
    #[arg(long, hide = true)]
    metrics_bind_addr: Option<String>,
}

impl Ignored {
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--KIND-concurrency", &self.concurrency),
            ("--max-concurrent-reconciles", &self.max_concurrent_reconciles),
            ("--sync-period", &self.sync_period),
            ("--feature-gates", &self.feature_gates),
            ("--profiler-address", &self.profiler_address),
            ("--metrics-bind-addr", &self.metrics_bind_addr),
        ];
        flags.into_iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name)
    }
}

/// Turns `--KIND-concurrency=N`, where the Operator's user chooses the kind, into a flag that can be declared.
pub fn with_known_name(argument: OsString) -> OsString {
    match argument.to_str().and_then(|text| text.split_once('=')) {
        Some((name, value)) if name.starts_with("--") && name.ends_with("-concurrency") => {
            format!("--concurrency={value}").into()
        }
        _ => argument,
    }
}

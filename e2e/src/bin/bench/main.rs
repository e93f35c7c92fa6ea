//! Measures the manager on a large fleet, beside Cluster API's own. `docs/figures.md` has the method.

mod etcd;
mod fleet;
mod managers;
mod model;
mod permits;
mod probes;
mod rollout;
mod table;
mod trials;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use e2e::kinds::MACHINE;
use e2e::stand_in::{Metal3, Provider};
use e2e::{Management, Setup};

use fleet::Fleet;
use permits::Permits;
use trials::Trials;

/// Measures the manager on two fleets, the second ten times the first, beside Cluster API's own manager
#[derive(Parser)]
#[command(bin_name = "hack/bench")]
struct Options {
    #[arg(long, hide = true)]
    manager: PathBuf,
    /// The Clusters of the first fleet, which is also how many roll in each
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=400))]
    clusters: u16,
    /// How many Clusters share a namespace, and so its hosts
    #[arg(long, default_value = "1")]
    per_namespace: NonZero<usize>,
    /// How long a stand-in server takes to rebuild, on average
    #[arg(long, default_value_t = 20)]
    rebuild_seconds: u64,
    /// More flags for the manager
    #[arg(last = true)]
    flags: Vec<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let management = Management::start("bench", Setup::Kubeadm)?;
    measure(&management, &options).with_context(|| {
        management.keep_logs();
        format!("the logs are in {}", management.folder().display())
    })
}

fn measure(management: &Management, options: &Options) -> Result<()> {
    eprintln!("Building one Cluster with the real controllers");
    let fleet = Fleet::new(management, options.per_namespace.get())?;
    management.audit_only_pacer()?;
    management.enter_in_inventory()?;
    let permits = Permits::watch(management.api());
    let trials = Trials { management, options, fleet: &fleet, permits: &permits };

    let clusters = usize::from(options.clusters);
    let (small, pacer) = trials.carry(0..clusters)?;
    let churn = trials.churn(&pacer, clusters..11 * clusters)?;
    pacer.stop()?;
    fleet.remove(0..clusters)?;
    let (large, _) = trials.carry(11 * clusters..21 * clusters)?;

    let [machine, host] = [MACHINE, Metal3.kinds().host].map(|kind| fleet.model.bytes(kind));
    println!("A Machine has {machine} bytes and a host {host}. Clusters in a namespace: {}.\n", options.per_namespace);
    table::print(&[small, large], &churn);
    Ok(())
}

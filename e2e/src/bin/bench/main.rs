//! Measures the manager and the commands on a large fleet, beside Cluster API's own. `docs/figures.md` has the method.

mod commands;
mod etcd;
mod fleet;
mod managers;
mod model;
mod permits;
mod probes;
mod profile;
mod rollout;
mod table;
mod trials;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use e2e::kinds::MACHINE;
use e2e::stand_in::{Metal3, Provider, Tinkerbell};
use e2e::{Management, Setup};

use fleet::Fleet;
use model::Model;
use permits::Permits;
use trials::Trials;

/// Measures the manager on a small fleet and a large one, beside Cluster API's own manager
#[derive(Parser)]
#[command(bin_name = "hack/bench")]
struct Options {
    #[arg(long, hide = true)]
    manager: PathBuf,
    /// The Clusters of the large fleet, each of 10 Machines. A tenth of them roll at once
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(100..=4000))]
    clusters: u16,
    /// How many Clusters share a namespace, and so its hosts
    #[arg(long, default_value = "10000")]
    per_namespace: NonZero<usize>,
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
    eprintln!("Building a Cluster on each provider with the real controllers");
    let manager = management.spawn_manager(&options.manager, &[]).and_then(|mut it| it.wait_serving().map(|()| it))?;
    let models = trials::in_parallel(&[&Metal3 as &'static dyn Provider, &Tinkerbell], |provider| {
        Model::build(management, *provider)
    })?;
    management.stop_cluster_api()?;
    drop(manager);
    let fleets = models.into_iter().map(|model| Fleet::new(management, model, options.per_namespace.get()));
    let fleets = fleets.collect::<Result<Vec<_>>>()?;
    management.audit_only_pacer()?;
    management.enter_in_inventory()?;
    let permits = Permits::watch(management.api());
    let mut trials = Trials::new(management, options, &fleets[0], &permits)?;

    let [machine, host] = [MACHINE, Metal3.kinds().host].map(|kind| fleets[0].model.bytes(kind));
    println!("A Machine has {machine} bytes and a host {host}.\n");
    let (small, churn) = trials.small()?;
    let (large, only_large) = trials.large()?;
    table::print(&small, &large, &churn, &only_large);
    table::print_tinkerbell(&trials.starts_on(&fleets[1])?);
    Ok(())
}

//! A management cluster with one small workload cluster, left running for `docs/tutorial.md`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use e2e::kinds::MACHINE;
use e2e::stand_in::{Hardware, Metal3};
use e2e::{ClusterSpec, Management, Mirror, PoolSpec, Setup, Site, State, Value, block_on, json, tools};
use tokio::signal::unix::{SignalKind, signal};

/// As in Metal3, a host is off for as long as it has an annotation under this.
const POWER_OFF: &str = "reboot.metal3.io/";

fn main() -> Result<()> {
    let file = PathBuf::from(std::env::args_os().nth(1).context("name the file for the shell's variables")?);
    let [mut interrupt, mut terminate] =
        block_on(async { anyhow::Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]) })?;

    println!("Starting etcd, kube-apiserver, Cluster API and capi-pacer. Only the servers are stand-ins.");
    let management = Management::start("playground", Setup::Kubeadm)?;
    let _manager = management.start_manager(&["--leader-elect"])?;

    println!("Creating the Cluster paris in the namespace prod (about a minute)");
    let site = Site::new(&management, "prod", &Metal3)?;
    let spec = ClusterSpec::named("paris").kubeadm().control_plane_patched(&json!({"replicas": 1})).hosts(1);
    let (cluster, []) = site.start(spec, [])?;
    site.hardware.rack(3, &json!({}))?;
    for pool in cluster.add_pools([PoolSpec::new("workers", 3, (0, 1)).unpaced()])? {
        pool.image_patch("v2")?;
    }
    let hardware = site.hardware.clone();
    site.run(move |_: &Mirror, state: &State| follow_power(&hardware, state))?;

    let mut kubeconfig: Value = serde_json::from_str(&fs::read_to_string(management.kubeconfig())?)?;
    kubeconfig["contexts"][0]["context"]["namespace"] = site.namespace().into();
    let path = management.folder().join("kubeconfig");
    fs::write(&path, kubeconfig.to_string())?;
    let (ours, theirs) = (tools::capi_pacer()?.with_file_name(""), tools::installed("bin")?);
    let (path, ours, theirs) = (path.display(), ours.display(), theirs.display());
    fs::write(&file, format!("export KUBECONFIG='{path}' PATH='{ours}:{theirs}':\"$PATH\"\n"))?;
    println!(
        "\nIt is ready. In another terminal, run\n\n  . {}\n\nand follow docs/tutorial.md. Ctrl-C ends it.",
        file.display()
    );

    block_on(futures::future::select(Box::pin(interrupt.recv()), Box::pin(terminate.recv())));
    Ok(fs::remove_file(file)?)
}

fn follow_power(hardware: &Hardware, state: &State) -> Result<()> {
    for machine in state.all(MACHINE) {
        let Some((host, node)) = hardware.host_of(state, machine.name()).zip(state.node(machine)) else { continue };
        let is_off = host["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, _)| key.starts_with(POWER_OFF));
        if is_off == node.is("Ready") {
            hardware.set_ready(machine.name(), if is_off { "Unknown" } else { "True" })?;
        }
    }
    Ok(())
}

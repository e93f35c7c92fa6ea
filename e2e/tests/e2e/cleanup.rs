//! `capi-pacer cleanup` in one namespace. `lifecycle` has the one that follows an uninstall.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use e2e::kinds::{CLUSTER, CLUSTER_CLASS, MACHINE, POOL, SET, WEBHOOKS};
use e2e::{ClusterSpec, HOLD, Kind, PoolSpec, Result, Scenario, Site, json, scenario, tools};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(it_lists_and_asks_before_it_lets_a_rollout_go)]
}

fn it_lists_and_asks_before_it_lets_a_rollout_go(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("workers", 1, (0, 1)), PoolSpec::new("resting", 1, (0, 1))];
    let (cluster, [workers, resting]) = site.start(ClusterSpec::default().cluster_class(), pools)?;
    let start = cluster.annotate(HOLD, Some("not yet"))?;
    // Not a later time: Cluster API sets no alarm for it.
    let after = json!({"after": format!("{:.0}", jiff::Timestamp::now())});
    workers.patch(&json!({"spec": {"rollout": after}}))?;
    workers.wait_held("HeldByOperator")?;
    let (old, bystander) = (workers.machines().remove(0), resting.machines().remove(0));
    site.annotate(MACHINE, &bystander, "cluster.x-k8s.io/delete-machine", Some("a person's choice"))?;
    site.annotate(MACHINE, &bystander, "capi-pacer.io/forgive", Some("forever"))?;
    site.wait("it is forgiven", |state| {
        state.get(MACHINE, &bystander).is_some_and(|m| m.annotation("cluster.x-k8s.io/skip-remediation").is_some())
    })?;

    let here = format!("--namespace={}", site.namespace());
    let listed = cleanup(site, &[&here, "--dry-run", "--yes"], "")?;
    let rollouts: Vec<_> = listed.lines().filter(|line| line.contains("replaces")).map(str::trim).collect();
    assert_eq!(rollouts, [format!("{}/workers: replaces up to 1 Machine, now held: HeldByOperator", site.namespace())]);
    assert!(listed.contains(&format!("may wipe any that is down:\n  {}/{bystander}\n", site.namespace())), "{listed}");
    for answer in ["", "n\n", "yes please\n"] {
        let refusal = cleanup(site, &[&here], answer).err().context("it went on")?;
        assert!(refusal.to_string().contains("nothing was changed"), "{refusal}");
    }
    site.wait_quiet(2)?;
    site.during(start..).untouched()?;

    cleanup(site, &[&here], " Y\r\n")?;
    site.wait_gone(&old)?;
    // The manager still runs here, and a pass of its own may have written after cleanup's last look.
    site.wait_quiet(2)?;
    cleanup(site, &[&here, "--yes"], "")?;
    assert_no_trace(site, &[CLUSTER_CLASS, CLUSTER, POOL, SET, MACHINE])?;
    assert!(site.api().get(MACHINE, &bystander)?.annotation("cluster.x-k8s.io/delete-machine").is_some());
    site.api().get(WEBHOOKS, "capi-pacer").map(drop)
}

/// Runs the command with `answer` as its input, and returns what it printed.
pub fn cleanup(site: &Site, args: &[&str], answer: &str) -> Result<String> {
    let mut command = Command::new(tools::capi_pacer()?);
    command.env_clear().env("KUBECONFIG", site.management.kubeconfig()).arg("cleanup").args(args);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no pipe")?.write_all(answer.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Field managers count as traces too.
pub fn assert_no_trace(site: &Site, kinds: &[Kind]) -> Result<()> {
    for kind in kinds {
        for object in site.api().list(*kind)? {
            let text = object.to_string();
            let trace = ["capi-pacer", "RolloutHeld", "RolloutStalled"].into_iter().find(|trace| text.contains(trace));
            ensure!(trace.is_none(), "{trace:?} is left in {text}");
        }
    }
    Ok(())
}

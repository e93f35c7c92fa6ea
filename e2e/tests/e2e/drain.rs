//! Pods that Cluster API really drains, under Kubernetes' own controllers for replicas and disruptions.

use anyhow::ensure;
use e2e::kinds::{DISRUPTION_BUDGET, MACHINE, NODE, POD, REPLICA_SET};
use e2e::{ClusterSpec, PoolSpec, Result, Scenario, Site, State, json, scenario, stand_in};

use crate::cli::shell::Shell;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(a_hold_evicts_nothing_and_a_blocked_drain_stalls)]
}

fn running(state: &State) -> usize {
    state.all(POD).filter(|pod| pod.is("Ready") && !pod.is_deleting()).count()
}

fn a_hold_evicts_nothing_and_a_blocked_drain_stalls(site: &Site) -> Result<()> {
    let _controllers = site.management.run_controllers("replicaset-controller,disruption-controller")?;
    // Cluster API drains nothing in a Cluster that has no control-plane Machine.
    let cluster = ClusterSpec::default().control_plane_machines().control_plane_patched(&json!({"replicas": 1}));
    let (_, [pool]) = site.start(cluster, [PoolSpec::new("workers", 2, (0, 1))])?;
    site.watch(POD)?;
    site.run(stand_in::run_pods)?;
    let (labels, selector) = (json!({"app": "db"}), json!({"matchLabels": {"app": "db"}}));
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
    site.apply(REPLICA_SET, "db", json!({"spec": {"replicas": 2, "selector": selector, "template": pod}}))?;
    let keep =
        |pods| site.apply(DISRUPTION_BUDGET, "db", json!({"spec": {"minAvailable": pods, "selector": selector}}));
    keep(2)?;
    site.wait("both Pods run", |state| running(state) == 2)?;

    let held = pool.hold_rollout("b")?;
    site.wait_quiet(2)?;
    let released = pool.release()?;
    site.wait("the budget blocks a drain", |state| {
        state.all(MACHINE).any(|machine| machine.condition("Deleting").to_string().contains("disruption budget db"))
    })?;
    let names_both = |text: &str| text.contains("/db-") && text.contains("disruption budget db");
    let status = Shell::of(site)?.ok("capi-pacer status")?.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(names_both(&status), "{status}");
    let progress = Shell::of(site)?.run("capi-pacer wait --timeout 0")?.stderr;
    ensure!(names_both(&progress), "{progress}");
    pool.set("deadline", "1s")?;
    let stall = pool.wait_condition("RolloutStalled", "MachineStuck")?;
    ensure!(stall.contains(&pool.wait_deleting(1)?[0]) && stall.contains("drain") && names_both(&stall), "{stall}");
    pool.unset("deadline")?;
    let eased = site.mark("the budget is eased")?;
    keep(1)?;
    pool.wait_whole()?;
    site.wait("both Pods run again", |state| running(state) == 2)?;

    let history = site.history();
    let is_open = |node: &e2e::Object| node["spec"]["unschedulable"] != true;
    history.always(held..released, "no Node was cordoned", |state| state.all(NODE).all(is_open))?;
    history.always(held..eased, "both Pods ran", |state| running(state) == 2)?;
    history.always(held.., "a Pod ran, and none had lost its Node", |state| {
        let mut nodes = state.all(POD).filter(|pod| !pod.is_deleting()).map(|pod| pod.text("/spec/nodeName"));
        running(state) >= 1 && nodes.all(|node| node.is_empty() || state.get(NODE, node).is_some())
    })?;
    assert_eq!((pool.during(held..eased).deleted.len(), pool.during(held..).most_down), (1, 1));
    Ok(())
}

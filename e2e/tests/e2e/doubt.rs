//! The fourth promise: a server that has served is never wiped while a gate that its operator set is closed.

use anyhow::{Context, ensure};
use e2e::kinds::{EVENT, MACHINE, POOL, SET};
use e2e::{ClusterSpec, Mark, NEXT_VERSION, Pool, PoolSpec, Result, Scenario, Site, Value, eventually, json, scenario};
use jiff::{Timestamp, ToSpan};

use crate::cli::shell::Shell;
use crate::wait_for::Storage;

const DELETE: &str = "cluster.x-k8s.io/delete-machine";

/// Each of these alone holds a pool, and names its reason. The shared manager has no Prometheus.
const GATES: [(&str, &str); 6] = [
    ("hold", "HeldByOperator"),
    ("window", "OutsideWindow"),
    ("freeze", "Frozen"),
    ("canary", "AwaitingApproval"),
    ("soak", "Soaking"),
    ("wait-for", "GateClosed"),
];

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(a_reboot_costs_nothing_behind_a_pools_own_gates),
        scenario!(a_reboot_costs_nothing_behind_order_the_budget_and_hosts),
        scenario!(a_restart_of_ours_and_a_lost_link_cost_nothing).alone(),
        scenario!(all_blink_and_wait_out_min_ready_seconds),
        scenario!(marks_pass_no_gate_without_a_shrink),
        scenario!(surge_that_is_owed_waits_for_the_operators_gate),
        scenario!(a_paused_set_holds_its_pool),
        scenario!(an_image_that_never_booted_is_rolled_back_with_no_person),
        scenario!(a_blink_after_the_deadline_is_no_stall),
        scenario!(the_surge_for_a_forgiven_machine_is_permitted).alone(),
        scenario!(two_closed_gates_both_show),
        scenario!(a_spent_budget_says_who_has_spent_it),
        scenario!(status_counts_a_dead_node_in_a_pool_that_awaits_its_version),
    ]
}

fn closed_window() -> String {
    let [opens, closes] = [3, 9].map(|hours| (Timestamp::now() + hours.hours()).strftime("%H:%M").to_string());
    format!("{opens}-{closes} UTC")
}

/// A pool that is named after the gate that holds it.
fn behind((gate, _): (&str, &str)) -> PoolSpec {
    let pool = PoolSpec::new(gate, 2, (0, 1));
    match gate {
        "hold" => pool.patched(&json!({"metadata": {"annotations": {"hold.capi-pacer.io/sre": ""}}})),
        "window" => pool.with(gate, &closed_window()),
        "freeze" => pool.with(gate, "2020-01-01..2099-01-01 UTC"),
        "canary" => pool.with(gate, "0"),
        "soak" => pool.with(gate, "1h"),
        _ => pool.with(gate, "up"),
    }
}

/// Starts a rollout in each pool, and waits until each is held for its reason.
fn hold_each<'a>(site: &Site, pools: impl IntoIterator<Item = (&'a Pool<'a>, &'a str)> + Clone) -> Result<Mark> {
    let start = site.mark("the rollouts begin")?;
    pools.clone().into_iter().try_for_each(|(pool, _)| pool.set_image("b").map(drop))?;
    pools.into_iter().try_for_each(|(pool, reason)| pool.wait_held(reason).map(drop))?;
    Ok(start)
}

fn wait_available(site: &Site, machines: &[String], is_available: bool) -> Result<()> {
    site.wait(&format!("Available is {is_available} for {machines:?}"), |state| {
        // One that is wiped meanwhile fails the scenario at its end, with a better message.
        let live = machines.iter().filter_map(|name| state.get(MACHINE, name)).filter(|machine| !machine.is_deleting());
        live.into_iter().all(|machine| machine.is("Available") == is_available)
    })
}

/// The Nodes are away until Cluster API has seen it, `meanwhile` is done, and we have had our say.
pub fn reboot(site: &Site, machines: &[String], meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = site.mark("the reboot begins")?;
    machines.iter().try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    wait_available(site, machines, false)?;
    meanwhile()?;
    site.wait_quiet(4)?;
    let deleted = site.during(start..).deleted;
    ensure!(deleted.is_empty(), "{deleted:?} went during a reboot");
    machines.iter().try_for_each(|machine| site.hardware.set_ready(machine, "True").map(drop))?;
    wait_available(site, machines, true)
}

fn last_of_each(pools: &[Pool]) -> Vec<String> {
    pools.iter().filter_map(|pool| pool.machines().pop()).collect()
}

fn a_reboot_costs_nothing_behind_a_pools_own_gates(site: &Site) -> Result<()> {
    let (_, pools) = site.start(ClusterSpec::default(), GATES.map(behind))?;
    let start = hold_each(site, pools.iter().zip(GATES.map(|(_, reason)| reason)))?;
    reboot(site, &last_of_each(&pools), || Ok(()))?;
    site.during(start..).untouched()
}

fn a_reboot_costs_nothing_behind_order_the_budget_and_hosts(site: &Site) -> Result<()> {
    let pool = |name| PoolSpec::new(name, 2, (0, 1));
    let pools = [
        behind(GATES[0]),
        pool("later").with("order", "1"),
        pool("moving").with("group", "other"),
        pool("budget").with("group", "other"),
    ];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;
    let [held, later, moving, budget] = &pools;
    let start = hold_each(site, [(held, "HeldByOperator"), (later, "WaitingForPool")])?;
    // Its new template asks for hosts that the site does not have.
    let (provider, labels) = (site.hardware.provider, json!({"rack": "none"}));
    let template = provider.kinds().machine_template;
    site.apply(template, "elsewhere", json!({"spec": {"template": {"spec": provider.machine_spec("b", &labels)}}}))?;
    moving.patch(&json!({"spec": {"template": {"spec": {"infrastructureRef": template.reference("elsewhere")}}}}))?;
    moving.wait_held("NoSpareHost")?;
    reboot(site, &last_of_each(&pools[1..3]), || Ok(()))?;

    // A dead Node elsewhere has spent the budget, a clear second before this pool's reboots.
    cluster.set("max-unavailable", "1")?;
    let dead = last_of_each(&pools[..1]);
    site.hardware.set_ready(&dead[0], "Unknown")?;
    wait_available(site, &dead, false)?;
    hold_each(site, [(budget, "BudgetSpent")])?;
    site.wait_quiet(2)?;
    reboot(site, &last_of_each(&pools[3..]), || Ok(()))?;
    site.during(start..).untouched()
}

fn a_restart_of_ours_and_a_lost_link_cost_nothing(site: &Site) -> Result<()> {
    // The shortest that Cluster API accepts.
    site.management
        .restart_cluster_api(&["--remote-conditions-grace-period=2m", "--remote-connection-grace-period=20s"])?;
    let (mut manager, link) = (Some(site.management.start_manager(&[])?), site.link()?);
    let (_, pools) = site.start(ClusterSpec::default().behind(&link), GATES.map(behind))?;
    let gated = || pools.iter().zip(GATES.map(|(_, reason)| reason));
    let start = hold_each(site, gated())?;
    reboot(site, &last_of_each(&pools), || {
        drop(manager.take());
        site.management.start_manager(&[]).map(|restarted| manager = Some(restarted))
    })?;

    // The control plane is hosted, and stays idle.
    link.cut();
    let all: Vec<_> = pools.iter().flat_map(Pool::machines).collect();
    wait_available(site, &all, false)?;
    site.wait_quiet(4)?;
    site.during(start..).untouched()?;
    pools.iter().try_for_each(|pool| pool.wait_held("ClusterUnreachable").map(drop))?;
    // With every gate of its own open, a pool still waits for the link.
    pools[3].unset("canary")?;
    site.wait_quiet(4)?;
    site.during(start..).untouched()?;
    link.restore();
    pools[3].wait_whole()?;
    ensure!(site.during(start..).deleted.len() == 2, "only the pool with no gate should have rolled");
    Ok(())
}

fn all_blink_and_wait_out_min_ready_seconds(site: &Site) -> Result<()> {
    let slow = json!({"spec": {"template": {"spec": {"minReadySeconds": 20}}}});
    let (_, [pool]) =
        site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1)).with("canary", "0").patched(&slow)])?;
    let (start, machines) = (hold_each(site, [(&pool, "AwaitingApproval")])?, pool.machines());
    machines.iter().try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    wait_available(site, &machines, false)?;
    machines.iter().try_for_each(|machine| site.hardware.set_ready(machine, "True").map(drop))?;
    wait_available(site, &machines, true)?;
    pool.during(start..).untouched()
}

fn marks_pass_no_gate_without_a_shrink(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (1, 0))])?;
    let marked = pool.machines().split_off(1);
    let start = site.mark("two are marked to go first")?;
    marked.iter().try_for_each(|machine| site.annotate(MACHINE, machine, DELETE, Some("yes")).map(drop))?;
    site.hardware.hold_provisioning(true);
    pool.set_image("b")?;
    pool.wait_machines(4)?;
    pool.hold()?;
    site.hardware.hold_provisioning(false);
    pool.wait_available_on("b")?;
    site.wait_quiet(4)?;
    assert_eq!(pool.during(start..).deleted, [""; 0]);

    pool.scale(2)?;
    site.wait_gone(&marked[0])?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(4)?;
    assert_eq!(pool.during(start..).deleted, marked[..1], "a shrink by one takes one");
    Ok(())
}

fn surge_that_is_owed_waits_for_the_operators_gate(site: &Site) -> Result<()> {
    let spec = ClusterSpec::default().control_plane_machines().control_plane_patched(&json!({"replicas": 1}));
    let (cluster, [pool]) = site.start(spec.hosts(4), [PoolSpec::new("storage", 2, (1, 0))])?;
    let surged = pool.hold_after_one_surge("b")?;
    pool.set("wait-for", "up")?;
    cluster.control_plane.set_image("b")?;
    site.wait("the control plane needs the host", |state| state.control_plane_machines("prod").count() == 2)?;
    pool.release()?;
    site.wait_quiet(4)?;
    pool.during(surged..).untouched()?;
    pool.wait_held("GateClosed")?;

    pool.unset("wait-for")?;
    cluster.control_plane.finish()?;
    eventually("an Event says which gate it passed, and why", || {
        let said = |event: &e2e::Object| {
            event["reason"] == "GatePassed" && event.text("/note").contains("passes ControlPlaneBusy, because")
        };
        site.api().list(EVENT)?.iter().any(said).then_some(()).context("none does")
    })
}

fn a_paused_set_holds_its_pool(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let start = pool.hold_rollout("b")?;
    let new = site.now().sets("workers").find(|set| set.replicas() == 0).context("no new set")?.name().to_owned();
    site.annotate(SET, &new, "cluster.x-k8s.io/paused", Some(""))?;
    pool.release()?;
    site.wait_quiet(4)?;
    pool.during(start..).untouched()?;
    assert!(pool.wait_held("PreflightFailing")?.contains(&new));
    site.annotate(SET, &new, "cluster.x-k8s.io/paused", None)?;
    pool.wait_whole().map(drop)
}

fn an_image_that_never_booted_is_rolled_back_with_no_person(site: &Site) -> Result<()> {
    let cluster = ClusterSpec::default().with("max-unavailable", "1");
    let (_, [pool]) = site.start(cluster, [PoolSpec::new("workers", 2, (0, 1)).with("canary", "1")])?;
    site.hardware.never_boot("b");
    pool.set_image("b")?;
    pool.wait("has a Machine that finds no Node", |state, _| {
        state
            .machines("workers")
            .any(|m| m.condition("NodeReady")["message"].to_string().contains("Waiting for a Node"))
    })?;
    pool.patch(&json!({"metadata": {"annotations": {"capi-pacer.io/wait-for": "up", "capi-pacer.io/soak": "1h"}}}))?;
    pool.set_image("a")?;
    pool.wait_whole().map(drop)
}

fn a_blink_after_the_deadline_is_no_stall(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    pool.hold_after_one_replacement("b")?;
    let rebuilt = pool.machines_on("b");
    site.wait_quiet(15)?;
    pool.set("deadline", "15s")?;
    let (start, away) = (site.mark("it blinks")?, Timestamp::now());
    reboot(site, &rebuilt, || Ok(()))?;
    // On a starved machine the blink itself can outlast the deadline.
    site.history().always(start.., "it does not stall early", |state| {
        let stalled = state.get(POOL, "workers").filter(|pool| pool.is("RolloutStalled"));
        let since = stalled.and_then(|pool| {
            pool.condition("RolloutStalled")["lastTransitionTime"].as_str()?.parse::<Timestamp>().ok()
        });
        since.is_none_or(|since| since >= away + 13.seconds())
    })
}

fn the_surge_for_a_forgiven_machine_is_permitted(site: &Site) -> Result<()> {
    let storage = Storage::start(site)?;
    let spec = PoolSpec::new("workers", 1, (1, 1)).with("forgive", "6h").with("wait-for", "vector(1)");
    let _manager = site.management.start_manager(&[&storage.flag])?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [spec])?;
    let dead = pool.machines();
    site.hardware.set_ready(&dead[0], "Unknown")?;
    wait_available(site, &dead, false)?;
    let start = pool.set_image("b")?;
    pool.wait("has a Machine that serves", |state, _| state.serving("workers") == 1)?;
    assert!(pool.wait_held("HeldByOperator")?.contains("is forgiven until"));
    assert_eq!(pool.during(start..).deleted, [""; 0]);
    Ok(())
}

fn two_closed_gates_both_show(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1)).with("canary", "1")])?;
    pool.set_image("b")?;
    pool.wait_held("AwaitingApproval")?;
    pool.wait_available_on("b")?;
    pool.set("window", &closed_window())?;
    assert!(pool.wait_held("OutsideWindow")?.contains("\n* AwaitingApproval: "));

    let shell = Shell::of(site)?;
    let status: Value = serde_json::from_str(&shell.exits(4, "capi-pacer wait workers --timeout 5m -o json")?)?;
    let gates = &status["clusters"][0]["pools"][0]["gates"];
    assert_eq!([&gates[0]["reason"], &gates[1]["reason"]], ["OutsideWindow", "AwaitingApproval"]);
    let shown = shell.ok("capi-pacer status")?;
    assert!(shown.contains(": OutsideWindow") && shown.contains("Also AwaitingApproval"), "{shown}");
    Ok(())
}

fn a_spent_budget_says_who_has_spent_it(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("long", 4, (0, 1)), PoolSpec::new("short", 2, (0, 1))];
    let (_, pools) = site.start(ClusterSpec::default().with("max-unavailable", "1"), pools)?;
    let start = site.mark("the rollouts begin")?;
    pools.iter().try_for_each(|pool| pool.set_image("b").map(drop))?;
    pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
    let messages = |state: &e2e::State| -> Vec<String> {
        let held = state.all(POOL).map(|pool| pool.condition("RolloutHeld")["message"].to_string());
        held.filter(|message| message.contains("max-unavailable allows")).collect()
    };
    ensure!(site.history().first(start.., |state| !messages(state).is_empty()).is_some(), "the budget was never spent");
    site.history()
        .always(start.., "it names the pool", |state| messages(state).iter().all(|message| message.contains(": 1 in ")))
}

fn status_counts_a_dead_node_in_a_pool_that_awaits_its_version(site: &Site) -> Result<()> {
    let (cluster, [pool]) =
        site.start(ClusterSpec::default().cluster_class(), [PoolSpec::new("workers", 3, (0, 1))])?;
    cluster.control_plane.freeze();
    cluster.patch(&json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    site.wait("the control plane has the version", |state| {
        cluster.control_plane.get(state).is_some_and(|plane| plane.text("/spec/version") == NEXT_VERSION)
    })?;
    let dead = last_of_each(&[pool]);
    site.hardware.set_ready(&dead[0], "Unknown")?;
    wait_available(site, &dead, false)?;
    let shown = Shell::of(site)?.ok("capi-pacer status")?;
    ensure!(shown.contains("Workers down   1 of 3"), "{shown}");
    Ok(())
}

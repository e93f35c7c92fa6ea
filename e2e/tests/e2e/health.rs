//! A pool that is stuck or unprotected never looks healthy.

use anyhow::ensure;
use e2e::kinds::{CLUSTER, CLUSTER_ROLE, LEASE, WEBHOOKS};
use e2e::{ClusterSpec, Network, Pool, PoolSpec, Proxy, Result, Scenario, Site, eventually, json, scenario};

use crate::cli::shell::{Shell, wait_printed};

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        scenario!(each_fault_of_ours_is_shown).alone(),
        scenario!(a_permit_outlasts_a_lag_in_cluster_api).alone(),
        scenario!(wait_ends_when_its_cluster_is_deleted),
        scenario!(wait_sees_a_rollback_through_after_a_stall),
        scenario!(near_misses_are_pointed_out),
    ];
    if let Some(pools) = std::env::var("E2E_BACKLOG").ok().and_then(|count| count.parse().ok()) {
        scenarios.push(scenario!(every_pool_finishes_in_a_backlog, "on_request", pools).alone());
    }
    scenarios
}

fn each_fault_of_ours_is_shown(site: &Site) -> Result<()> {
    let proxy = site.management.start_proxy()?;
    let manager = site.management.start_manager(&[&proxy.flag, "--leader-elect"])?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let shell = Shell::of(site)?;
    pruned_webhook(site, &shell, &pool)?;
    no_right_to_patch(site, &pool)?;
    confirmation_fails(site, &proxy, &pool)?;

    // With the manager dead, Cluster API cannot create the new set, and so seems to be the one that lags.
    drop(manager);
    site.api().within("capi-pacer-system").delete(LEASE, "capi-pacer")?;
    pool.set_image("unseen")?;
    let status = shell.ok("capi-pacer status workers -o json")?;
    ensure!(status.contains("the latest edit needs one") && !status.contains("Cluster API has yet"), "{status}");

    // No manager is there to set the condition, as when the add-on was never installed.
    site.api().delete(WEBHOOKS, "capi-pacer")?;
    ensure!(shell.ok("capi-pacer status")?.contains("NotEnforced"));
    Ok(())
}

fn pruned_webhook(site: &Site, shell: &Shell, pool: &Pool) -> Result<()> {
    let api = site.management.api();
    let webhooks = api.get(WEBHOOKS, "capi-pacer")?["webhooks"].clone();
    let held = pool.hold()?;
    api.delete(WEBHOOKS, "capi-pacer")?;
    let message = pool.wait_condition("RolloutHeld", "NotEnforced")?;
    ensure!(message.contains("no MutatingWebhookConfiguration"), "{message}");
    // This reader learns of it only from the condition.
    let tenant = Shell::of_tenant(site, "tenant", &["get", "list", "watch", "patch"])?;
    for shell in [shell, &tenant] {
        ensure!(shell.ok("capi-pacer status")?.contains("NotEnforced"));
        shell.refuses("capi-pacer hold workers --by e2e", "NotEnforced")?;
        let waited = shell.run("capi-pacer wait workers")?;
        ensure!(waited.code == 1 && waited.stderr.contains("NotEnforced"), "{waited:?}");
    }

    let register = |namespaces| {
        let mut webhooks = webhooks.clone();
        webhooks[0]["namespaceSelector"] = namespaces;
        api.apply(WEBHOOKS, "capi-pacer", json!({"webhooks": webhooks}))
    };
    register(json!({"matchLabels": {"paced": "yes"}}))?;
    pool.wait("blames the selector", |_, pool| {
        pool.condition("RolloutHeld").to_string().contains("namespaceSelector")
    })?;
    register(json!({"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}))?;
    pool.wait("is protected again", |_, pool| pool.condition("RolloutHeld")["reason"] == "NotRolling")?;
    pool.during(held..).untouched()?;
    pool.release().map(drop)
}

fn no_right_to_patch(site: &Site, pool: &Pool) -> Result<()> {
    const ROLE: &str = "capi-pacer-system-manager";
    let old = pool.hold_cleaning();
    pool.set_image("b")?;
    pool.wait_deleting(1)?;
    let rules = site.api().get(CLUSTER_ROLE, ROLE)?["rules"].clone();
    let mut fewer = rules.clone();
    for rule in fewer.as_array_mut().into_iter().flatten() {
        rule["resources"].as_array_mut().into_iter().for_each(|kinds| kinds.retain(|kind| kind != "machinesets"));
    }
    let read =
        json!({"apiGroups": ["cluster.x-k8s.io"], "resources": ["machinesets"], "verbs": ["get", "list", "watch"]});
    fewer.as_array_mut().into_iter().for_each(|rules| rules.push(read.clone()));
    site.api().patch(CLUSTER_ROLE, ROLE, &json!({"rules": fewer}))?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;

    let message = pool.wait_held("CannotWrite")?;
    ensure!(message.contains("MachineSet workers-") && message.contains("forbidden"), "{message}");
    site.api().patch(CLUSTER_ROLE, ROLE, &json!({"rules": rules}))?;
    pool.wait_whole()?;
    pool.wait_unmarked().map(drop)
}

fn confirmation_fails(site: &Site, proxy: &Proxy, pool: &Pool) -> Result<()> {
    proxy.set(Network::MachineListsHang);
    let edit = pool.set_image("c")?;
    let message = pool.wait_held("CannotRead")?;
    ensure!(message.contains("did not answer"), "{message}");
    pool.hold()?;
    pool.wait("shows the failure and the hold", |_, pool| {
        let shown = pool.condition("RolloutHeld").to_string();
        shown.contains("CannotRead") && shown.contains("HeldByOperator")
    })?;
    proxy.set(Network::Sound);
    pool.wait_held("HeldByOperator")?;
    site.during(edit..).untouched()
}

/// Cluster API always takes longer to come back to the pool than a permit lives.
fn a_permit_outlasts_a_lag_in_cluster_api(site: &Site) -> Result<()> {
    let (proxy, _manager) = (site.management.proxy_cluster_api()?, site.management.start_manager(&[])?);
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;
    let (edit, old) = (pool.hold_rollout("b")?, pool.machines().remove(0));
    site.wait_quiet(3)?;

    proxy.set(Network::StepsLag);
    let released = pool.release()?;
    site.wait_gone(&old)?;
    proxy.set(Network::Sound);
    pool.wait_whole()?;
    pool.during(edit..=released).untouched()
}

/// The same for real: Cluster API gets one request a second for all these pools.
fn every_pool_finishes_in_a_backlog(site: &Site, count: usize) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    let (cluster, []) = site.start(ClusterSpec::default().hosts(count), [])?;
    let pools = cluster.add_pools((0..count).map(|number| PoolSpec::new(&format!("pool-{number:02}"), 1, (0, 1))))?;

    site.management.restart_cluster_api(&["--kube-api-qps=1", "--kube-api-burst=5"])?;
    let edit = site.mark("every pool gets a new image")?;
    pools.iter().try_for_each(|pool| pool.set_image("b").map(drop))?;
    pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
    assert_eq!(site.during(edit..).deleted.len(), count);
    Ok(())
}

fn wait_ends_when_its_cluster_is_deleted(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;
    // What is left is finished, which must not pass for the end of the rollout.
    site.start(ClusterSpec::named("other"), [PoolSpec::new("idle", 0, (0, 1))])?;
    pool.hold_rollout("b")?;
    let mut waiter = Shell::of(site)?.start("capi-pacer wait")?;
    wait_printed(&waiter, "HeldByOperator")?;

    // A reader's own lack of rights is one line, and no verdict on the rollout.
    let seen = Shell::of_tenant(site, "viewer", &["get", "list", "watch"])?.ok("capi-pacer status")?;
    ensure!(seen.matches("Warning").count() == 1 && seen.contains("You may not") && !seen.contains("No end"), "{seen}");

    site.delete(CLUSTER, "prod")?;
    let (code, output) = (waiter.wait_exit()?.code(), waiter.output()?);
    ensure!(code == Some(1) && output.contains("prod was deleted"), "{code:?}: {output}");
    Ok(())
}

fn wait_sees_a_rollback_through_after_a_stall(site: &Site) -> Result<()> {
    let (_, [pool]) =
        site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (1, 0)).with("deadline", "20s")])?;
    let shell = Shell::of(site)?;
    site.hardware.never_boot("bad");
    let edit = pool.set_image("bad")?;
    pool.wait_condition("RolloutStalled", "MachineStuck")?;
    shell.exits(3, "capi-pacer wait")?;

    // The Machine that never booted is still there, and still past the deadline.
    shell.ok("capi-pacer hold cluster/prod")?;
    pool.set_image("a")?;
    pool.wait_held("HeldByOperator")?;
    shell.exits(5, "capi-pacer wait --timeout 0")?;
    pool.unset("deadline")?;
    shell.ok("capi-pacer release cluster/prod && capi-pacer wait")?;
    assert_eq!(pool.during(edit..).most_down, 0);
    Ok(())
}

fn near_misses_are_pointed_out(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 0, (0, 1))])?;
    let shell = Shell::of(site)?;
    shell.refuses("capi-pacer status -n typo", "namespace typo does not exist")?;

    pool.annotate("holds.capi-pacer.io/me", Some("backup"))?;
    let message = pool.wait_condition("RolloutHeld", "InvalidSetting")?;
    ensure!(message.contains("holds.capi-pacer.io/me") && message.contains("hold.capi-pacer.io/"), "{message}");
    pool.annotate("holds.capi-pacer.io/me", None)?;

    pool.set("soak", "30")?;
    let waited = shell.run("capi-pacer wait workers")?;
    ensure!(waited.code == 1 && waited.stderr.contains("capi-pacer.io/soak"), "{waited:?}");
    pool.unset("soak")?;
    eventually("the wait ends well", || shell.ok("capi-pacer wait workers")).map(drop)
}

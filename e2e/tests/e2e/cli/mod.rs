//! The commands, each run as a process. The names are short because the namespaces are in the snapshots.

pub mod shell;

use anyhow::ensure;
use e2e::kinds::{CLUSTER, CLUSTER_CLASS, LEASE};
use e2e::{ClusterSpec, NEXT_VERSION, PoolSpec, Result, Scenario, Site, Value, eventually, free_port, json, scenario};
use insta::assert_snapshot;

use self::shell::{Shell, wait_printed};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(a_canary_rollout),
        scenario!(each_keeps_its_hold),
        scenario!(wait_follows_a_topology),
        scenario!(mistakes_get_one_line),
        scenario!(watchers_outlast_an_outage).alone(),
    ]
}

fn a_canary_rollout(site: &Site) -> Result<()> {
    let pools = [
        PoolSpec::new("web", 2, (0, 1)).with("canary", "1"),
        PoolSpec::new("db", 1, (0, 1)).with("order", "1"),
        PoolSpec::new("lab", 0, (0, 1)).unpaced().with("soak", "1h"),
    ];
    let (cluster, [web, db, _]) = site.start(ClusterSpec::default().with("max-unavailable", "1").hosts(4), pools)?;
    let shell = Shell::of(site)?;
    let watcher = shell.start("capi-pacer status web --watch -o json")?;
    wait_printed(&watcher, r#""state":"UpToDate""#)?;

    cluster.control_plane.begin_roll()?;
    let old = web.hold_cleaning();
    web.set_image("b")?;
    db.set_image("b")?;
    wait_settled(&web, "ControlPlaneBusy")?;
    let status = shell.ok("capi-pacer status")?;
    assert!(status.contains(": ControlPlaneBusy") && !status.contains("idle"), "{status}");
    assert!(shell.exits(5, "capi-pacer wait --timeout 1s")?.contains("/prod-cp, "));
    cluster.control_plane.finish()?;

    // The canary's old Machine is stuck in cleaning.
    wait_settled(&db, "WaitingForPool")?;
    wait_printed(&watcher, r#""stage":"Cleaning""#)?;
    assert!(shell.ok("capi-pacer status web")?.contains(&web.wait_deleting(1)?[0]));
    web.set("deadline", "1s")?;
    web.wait("has stalled", |_, pool| pool.condition("RolloutStalled").to_string().contains("Stage: cleaning"))?;
    assert!(shell.exits(3, "kubectl pacer wait")?.contains("Stage: cleaning"));
    web.unset("deadline")?;
    web.wait("is no longer stalled", |_, pool| !pool.is("RolloutStalled"))?;
    for machine in &old {
        site.hardware.finish_cleaning(machine)?;
    }

    shell.exits(4, "clusterctl pacer wait")?;
    assert_eq!(web.machines_on("b").len(), 1);
    for pool in [&web, &db] {
        // The manager may see the next ask before it sees the canary Available.
        pool.wait("has budget", |_, pool| !pool.condition("RolloutHeld").to_string().contains("BudgetSpent"))?;
    }
    assert_snapshot!(
        "awaiting_approval",
        shell.transcript(&["kubectl pacer status", "capi-pacer status web -o yaml"])?
    );
    let approvals = ["capi-pacer approve web --revision 1", "clusterctl pacer approve web --kubeconfig-context e2e"];
    assert_snapshot!("approve", shell.transcript(&approvals)?);

    // At once: the condition may still ask for approval.
    let end: Value = serde_json::from_str(&shell.ok("kubectl pacer wait -o json")?)?;
    assert_eq!(end["clusters"][0]["workersDown"], 0);
    assert_eq!([web.machines_on("b").len(), db.machines_on("b").len()], [2, 1]);

    // Straight after an edit, and the approval does not carry over.
    web.set_image("c")?;
    assert!(shell.exits(4, "capi-pacer wait web")?.contains("capi-pacer approve web --revision=3"));
    for line in watcher.output()?.lines().rev().skip(1) {
        assert_eq!(serde_json::from_str::<Value>(line)?["clusters"][0]["pools"][0]["name"], "web");
    }
    Ok(())
}

fn each_keeps_its_hold(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("web", 1, (0, 1)), PoolSpec::new("lab", 0, (0, 1)).unpaced()];
    let (_, [web, _]) = site.start(ClusterSpec::default(), pools)?;
    let (shell, machine) = (Shell::of(site)?, web.machines().remove(0));

    let holds = shell.transcript(&[
        "capi-pacer hold web --reason \"disk errors\r\n on \x1b[2Jthe new image\" >/dev/null",
        "kubectl pacer hold cluster/prod --by Freeze --reason 'until Monday'",
        &format!("clusterctl pacer hold machine/{machine} --by backup -o json"),
    ])?;
    let edit = web.set_image("b")?;
    wait_settled(&web, "HeldByOperator")?;
    let releases = shell.transcript(&[
        "capi-pacer status",
        "capi-pacer release web --by bob",
        "kubectl pacer --context e2e release md/web",
        "clusterctl pacer release cluster/prod --by freeze",
    ])?;
    assert_snapshot!("holds", format!("{holds}\n\n{releases}").replace('\x1b', "ESC"));
    web.wait("is held by the backup alone", |_, pool| {
        let message = pool.condition("RolloutHeld")["message"].to_string();
        message.contains("backup") && !message.contains("alice") && !message.contains("freeze")
    })?;
    web.during(edit..).untouched()?;

    // The command that status suggests can be pasted as it stands.
    let status = shell.ok("kubectl pacer status web --kubeconfig $KUBECONFIG")?;
    let (_, rest) = status.split_once("$ ").unwrap_or_default();
    let (suggested, _) = rest.split_once("\n    next").unwrap_or_default();
    assert!(shell.ok(&format!("unset KUBECONFIG; {suggested}"))?.contains("released by backup"), "{status}");
    shell.ok("capi-pacer wait web")?;
    assert_eq!(web.machines_on("b").len(), 1);
    assert!(shell.ok("capi-pacer release web")?.contains("has no hold"));
    Ok(())
}

fn wait_follows_a_topology(site: &Site) -> Result<()> {
    let (cluster, [web]) = site.start(ClusterSpec::default().cluster_class(), [PoolSpec::new("web", 1, (0, 1))])?;
    let shell = Shell::of(site)?;
    shell.ok("capi-pacer wait")?;

    // The pool and its Machines look finished while the topology cannot pass an edit on.
    let class = |paused| site.annotate(CLUSTER_CLASS, "prod", "cluster.x-k8s.io/paused", paused);
    class(Some("true"))?;
    site.edit(
        CLUSTER_CLASS,
        "prod",
        &json!({"spec": {"infrastructure": {"naming": {"template": "{{ .cluster.name }}"}}}}),
    )?;
    site.wait("the topology waits for its class", |state| {
        state.get(CLUSTER, "prod").is_some_and(|c| !c.is("TopologyReconciled"))
    })?;
    assert!(shell.exits(5, "capi-pacer wait web --timeout 0")?.contains("Cluster API to confirm"));
    class(None)?;
    shell.ok("capi-pacer wait web")?;

    // And while the control plane takes the new version first.
    let old = web.machines();
    cluster.control_plane.freeze();
    cluster.patch(&json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    let mut waiter = shell.start("capi-pacer wait web")?;
    wait_printed(&waiter, "has yet to give it the new version")?;
    cluster.control_plane.thaw();
    assert_eq!(waiter.wait_exit()?.code(), Some(0));
    assert!(web.machines().iter().all(|machine| !old.contains(machine)), "{}", waiter.output()?);
    Ok(())
}

fn mistakes_get_one_line(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("workers", 0, (0, 1)), PoolSpec::new("lab", 0, (0, 1)).unpaced()];
    let (_, [workers, _]) = site.start(ClusterSpec::default(), pools)?;
    workers.wait("is connected and at rest", |state, pool| {
        state.get(CLUSTER, "prod").is_some_and(|cluster| cluster.is("RemoteConnectionProbe"))
            && pool.condition("RolloutHeld")["reason"] == "NotRolling"
    })?;
    let shell = Shell::of(site)?;
    for command in ["status", "status --watch", "hold", "release", "approve", "wait"] {
        shell.refuses(&format!("kubectl pacer {command} wrokers"), "which has workers, lab")?;
    }
    shell.refuses("capi-pacer hold prod", "there is cluster/prod")?;
    shell.refuses("capi-pacer hold lab", "would stop nothing")?;
    shell.refuses("capi-pacer hold workers --by 'a b'", "cannot name a holder")?;
    shell.refuses(&format!("capi-pacer hold workers --reason {}", "x".repeat(201)), "longer than 200")?;
    shell.refuses("capi-pacer approve workers", "no rollout to approve")?;
    shell.refuses("capi-pacer wait -n elsewhere", "no pool in namespace elsewhere")?;
    shell.refuses("capi-pacer status -n 'a/b\x1b'", "a/b\\u{1b}")?;
    shell.refuses("capi-pacer status --context typo", "typo")?;
    shell.refuses("capi-pacer status --kubeconfig no-such-file", "no-such-file")?;
    assert!(shell.run("capi-pacer wait --timeout 90")?.stderr.contains("it has no unit"));
    shell.exits(2, "capi-pacer status -o xml")?;

    let closed = free_port()?;
    let kubeconfig = |port| site.management.write_kubeconfig(&format!("cli-{port}"), port, "wrong");
    Shell::new(site, "far", &kubeconfig(closed)?)?.refuses("capi-pacer wait", &format!("127.0.0.1:{closed}"))?;
    let stranger = Shell::new(site, "stranger", &kubeconfig(site.management.api_server_port())?)?;
    stranger.refuses("capi-pacer status", "Unauthorized")?;
    Shell::of_tenant(site, "blind", &["get"])?.refuses("capi-pacer status", "forbidden")?;

    let reader = Shell::of_tenant(site, "reader", &["get", "list", "watch"])?;
    reader.refuses("capi-pacer hold workers", "cannot patch")?;
    reader.refuses("capi-pacer status -A", "forbidden")?;
    reader.refuses("capi-pacer wait", "name a pool")?;
    reader.ok("capi-pacer wait workers")?;
    reader.refuses("capi-pacer plan", "CustomResourceDefinition objects")?;
    assert_snapshot!("few_rights", reader.transcript(&["capi-pacer status"])?);

    let completions = ["hol", "status --w", "status -o y", "hold ''", "approve -n elsewhere ''", "wait workers ''"];
    let completions = completions.map(|words| format!("kubectl __complete pacer {words} 2>/dev/null"));
    let lines: Vec<_> = completions.iter().map(String::as_str).chain(["kubectl pacer hold --help"]).collect();
    // After 5 s, completion offers no names.
    let plugin = eventually("completion answers in time", || {
        let text = shell.transcript(&lines)?;
        ensure!(text.contains("cluster/prod\nlab\n"), "{text}");
        Ok(text)
    })?;
    assert_snapshot!("plugin", plugin);
    assert!(shell.ok("capi-pacer completion bash")?.contains("--all-namespaces"));
    assert!(shell.ok("CLICOLOR_FORCE=1 capi-pacer status")?.contains('\x1b'));
    assert!(!shell.ok("NO_COLOR=1 CLICOLOR_FORCE=1 capi-pacer status")?.contains('\x1b'));
    Ok(())
}

fn watchers_outlast_an_outage(site: &Site) -> Result<()> {
    const ABSENT: &str = "No manager holds the Lease";
    let manager = site.management.start_manager(&["--leader-elect"])?;
    let (_, [web]) = site.start(ClusterSpec::default(), [PoolSpec::new("web", 1, (0, 1))])?;
    let shell = Shell::of(site)?;
    web.hold_rollout("b")?;
    eventually("the manager leads", || {
        let status = shell.ok("capi-pacer status -A")?;
        ensure!(!status.contains(ABSENT), "{status}");
        Ok(())
    })?;
    let (watcher, mut waiter) = (shell.start("capi-pacer status --watch")?, shell.start("capi-pacer wait")?);
    wait_printed(&watcher, "HeldByOperator")?;
    wait_printed(&waiter, "HeldByOperator")?;

    drop(manager);
    site.management.restart_api_server()?;
    let leases = site.management.api().within("capi-pacer-system");
    leases.patch(LEASE, "capi-pacer", &json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}))?;
    wait_printed(&watcher, ABSENT)?;
    wait_printed(&waiter, ABSENT)?;

    let _manager = site.management.start_manager(&[])?;
    web.release()?;
    assert_eq!(waiter.wait_exit()?.code(), Some(0));
    wait_printed(&watcher, "Up to date")?;
    assert!(!watcher.output()?.contains('\x1b'));
    Ok(())
}

/// For its first second a rollout also shows `Settling`, which a transcript would catch only now and then.
fn wait_settled(pool: &e2e::Pool, reason: &str) -> Result<()> {
    pool.wait_held(reason)?;
    pool.wait("has settled", |_, pool| !pool.condition("RolloutHeld")["message"].to_string().contains("Settling"))?;
    Ok(())
}

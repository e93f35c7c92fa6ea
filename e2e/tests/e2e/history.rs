//! The records of rollouts, beside the test's own recording of Machines.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use e2e::kinds::{CLUSTER_ROLE, MACHINE, RECORD};
use e2e::{ClusterSpec, Kind, Object, PoolSpec, Result, Scenario, Site, Value, eventually, json, scenario};

use crate::choice::host;
use crate::cli::shell::{Shell, wait_printed};

const EVENT: Kind = Kind::new("events.k8s.io/v1", "Event", "events");

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(the_change_report_says_which_servers_when_how_long_and_who),
        scenario!(it_agrees_with_what_happened_though_the_manager_is_killed_throughout).alone(),
        scenario!(a_record_that_is_edited_deleted_or_forbidden_stops_nothing).alone(),
        scenario!(ten_records_of_a_pool_are_kept),
    ]
}

/// The rollouts of `history -o json`, once they are as wanted: records are stored a moment after the fact.
pub fn history(shell: &Shell, is_wanted: impl Fn(&[Object]) -> bool) -> Result<Vec<Object>> {
    eventually("the history has caught up", || {
        let document = Object(serde_json::from_str(&shell.ok("capi-pacer history -o json")?)?);
        let rollouts: Vec<_> = document.items("/rollouts").iter().cloned().map(Object).collect();
        ensure!(is_wanted(&rollouts), "{}", document.0);
        Ok(rollouts)
    })
}

/// The names of a rollout's `old` or `new` Machines.
pub fn names(rollout: &Object, side: &str) -> BTreeSet<String> {
    rollout.items("/rebuilds").iter().filter_map(|rebuild| rebuild[side]["name"].as_str()).map(str::to_owned).collect()
}

fn has_finished(count: usize) -> impl Fn(&[Object]) -> bool {
    move |all| all.len() == count && all.iter().all(|rollout| rollout["outcome"] == "Finished")
}

fn the_change_report_says_which_servers_when_how_long_and_who(site: &Site) -> Result<()> {
    let spec = PoolSpec::new("workers", 2, (0, 1)).with("canary", "1");
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(2), [spec])?;
    let (shell, old) = (Shell::of(site)?, pool.machines());
    let hosts = old.iter().map(|machine| host(site, machine)).collect::<Result<Vec<_>>>()?;
    ensure!(shell.ok("capi-pacer history")?.starts_with("No rollout is recorded"));
    site.hardware.set_times(Duration::from_secs(4), Duration::from_secs(4));
    shell.ok("capi-pacer hold workers --by backup --reason '=1+1 <b>'")?;
    let edit = pool.set_image("b")?;
    history(&shell, |all| all.first().is_some_and(|rollout| rollout.items("/acts").len() == 1))?;
    // Each stage lasts until it has been told of.
    let finish_once_told = |machine: &String| {
        eventually("an Event tells of the removal", || {
            let tells = |event: &Object| event["reason"] == "RebuildStarted" && event.text("/note").contains(machine);
            ensure!(site.api().list(EVENT)?.iter().any(tells), "none does");
            Ok(())
        })?;
        site.hardware.finish_cleaning(machine)
    };
    pool.hold_cleaning();
    site.hardware.hold_provisioning(true);
    shell.ok("capi-pacer release workers --by backup")?;
    let mut waiting = shell.start("capi-pacer wait --timeout 10m")?;
    wait_printed(&waiting, &format!("{}  is being removed on {}.", old[0], hosts[0]))?;
    finish_once_told(&old[0])?;
    wait_printed(&waiting, &format!("{}  is gone from {}.", old[0], hosts[0]))?;
    wait_printed(&waiting, &format!("  is being built on {}.", hosts[0]))?;
    site.hardware.hold_provisioning(false);
    wait_printed(&waiting, &format!("  serves on {}.", hosts[0]))?;
    waiting.wait_exit()?;
    shell.ok("capi-pacer approve workers --reason 'the canary is well'")?;
    finish_once_told(&old[1])?;
    pool.wait_whole()?;

    let (rollout, seen) = (history(&shell, has_finished(1))?.remove(0), pool.during(edit..));
    for (position, rebuild) in rollout.items("/rebuilds").iter().enumerate() {
        let pair = ["old", "new"].map(|side| json!([rebuild[side]["name"], rebuild[side]["host"]]));
        assert_eq!(pair, [&seen.deleted, &seen.created].map(|names| json!([names[position], hosts[position]])));
        let built = site.api().get(MACHINE, &seen.created[position])?;
        assert_eq!(
            (&rebuild["ended"], &rebuild["outcome"]),
            (&built.condition("Available")["lastTransitionTime"], &json!("Serving"))
        );
    }
    let acts: Vec<Value> =
        rollout.items("/acts").iter().map(|act| json!([act["what"], act["by"], act["reason"]])).collect();
    assert_eq!(
        json!(acts),
        json!([["Hold", "backup", "=1+1 <b>"], ["Release", "backup", ""], ["Approval", "alice", "the canary is well"]])
    );
    ensure!(
        rollout.text("/changes/0").ends_with("workers-b") && rollout["secondsHeld"]["AwaitingApproval"].is_i64(),
        "{}",
        rollout.0
    );

    assert_eq!(shell.ok("capi-pacer history workers --since 1h -o csv")?.lines().count(), 3);
    let ticket = shell.ok("capi-pacer history -o markdown")?;
    ensure!(ticket.contains("<svg") && ticket.contains("by alice") && !ticket.contains("<b>"), "{ticket}");
    let row = shell.ok("kubectl get rolloutrecords --no-headers")?;
    assert_eq!(row.split_whitespace().skip(1).take(5).collect::<Vec<_>>(), ["prod", "workers", "2", "Finished", "2/2"]);
    eventually("Events tell of each rebuild", || {
        let events = site.api().list(EVENT)?;
        for reason in ["RebuildStarted", "RebuildFinished"] {
            let names_host =
                |host| events.iter().any(|event| event["reason"] == reason && event.text("/note").contains(host));
            ensure!(hosts.iter().all(names_host), "{reason} is lacking");
        }
        Ok(())
    })?;

    // The next forecast goes by this rollout. With the default of 2 minutes, its two drains alone would take 4.
    pool.set("canary", "0")?;
    pool.set_image("c")?;
    pool.wait_held("AwaitingApproval")?;
    let plan = shell.run("capi-pacer plan")?.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(plan.contains("workers goes by its own records") && plan.contains("s to drain, "), "{plan}");
    Ok(())
}

fn it_agrees_with_what_happened_though_the_manager_is_killed_throughout(site: &Site) -> Result<()> {
    let start = || site.management.start_manager(&[]);
    let mut manager = start()?;
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(5), [PoolSpec::new("workers", 4, (0, 1))])?;
    let (shell, edit) = (Shell::of(site)?, pool.hold_rollout("b")?);
    history(&shell, |all| all.len() == 1)?;
    let old = pool.hold_cleaning();
    pool.release()?;
    // It dies as each Machine is deleted and as each is created, and every other ends while it is away.
    for (done, machine) in old.iter().enumerate() {
        pool.wait_deleting(1)?;
        drop(manager);
        site.hardware.finish_cleaning(machine)?;
        if done % 2 == 0 {
            site.wait_gone(machine)?;
        }
        site.hardware.hold_provisioning(true);
        manager = start()?;
        pool.wait("has created the replacement", |_, _| pool.during(edit..).created.len() > done)?;
        drop(manager);
        site.hardware.hold_provisioning(false);
        if done % 2 == 1 {
            pool.wait_serving(4)?;
        }
        manager = start()?;
        site.wait_gone(machine)?;
    }
    pool.wait_whole()?;

    let (rollout, seen) = (history(&shell, has_finished(1))?.remove(0), pool.during(edit..));
    assert_eq!([names(&rollout, "old"), names(&rollout, "new")], [seen.deleted, seen.created].map(BTreeSet::from_iter));
    let unwatched = rollout
        .items("/rebuilds")
        .iter()
        .map(|rebuild| &rebuild["old"])
        .filter(|m| m["name"] == old[0] || m["name"] == old[2]);
    let ends: Vec<_> = unwatched.map(|machine| json!([machine["outcome"], machine["stages"]["gone"]])).collect();
    assert_eq!(ends, [json!(["NotSeen", null]), json!(["NotSeen", null])]);
    Ok(())
}

fn a_record_that_is_edited_deleted_or_forbidden_stops_nothing(site: &Site) -> Result<()> {
    let (manager, api) = (site.management.start_manager(&[])?, site.management.api());
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let shell = Shell::of(site)?;
    pool.hold_rollout("b")?;
    history(&shell, |all| all.len() == 1)?;
    let name = site.api().list(RECORD)?[0].name().to_owned();
    drop(manager);
    let nonsense = json!({"machines": [{"name": "x", "stages": {"lunch": "2026-03-01T12:00:00Z"}}]});
    site.api().patch(RECORD, &name, &json!({"spec": nonsense}))?;
    ensure!(shell.run("capi-pacer history")?.stderr.contains("cannot be read"));
    let _manager = site.management.start_manager(&[])?;
    history(&shell, |all| all.len() == 1)?;
    site.api().delete(RECORD, &name)?;
    pool.release()?;
    pool.wait_whole()?;
    history(&shell, has_finished(1))?;

    let mut rules = api.get(CLUSTER_ROLE, "capi-pacer-system-manager")?.items("/rules").to_vec();
    rules.retain(|rule| rule["resources"][0] != RECORD.plural);
    api.patch(CLUSTER_ROLE, "capi-pacer-system-manager", &json!({"rules": rules}))?;
    let edit = pool.set_image("c")?;
    pool.wait("rolls", |_, _| pool.during(edit..).created.len() == 2)?;
    pool.wait_whole()?;
    let is_faulty =
        |pool: &Object| pool.condition("RolloutHeld")["reason"].as_str().is_some_and(|why| why.starts_with("Cannot"));
    site.history().always(edit.., "the pool shows no fault", |state| !state.all(e2e::kinds::POOL).any(is_faulty))
}

fn ten_records_of_a_pool_are_kept(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;
    for day in 10..22 {
        let labels = json!({"cluster.x-k8s.io/cluster-name": "prod", "cluster.x-k8s.io/deployment-name": "workers", "capi-pacer.io/open": "false"});
        let spec = json!({"pool": "workers", "outcome": "Finished", "started": format!("2020-01-{day}T00:00:00Z")});
        site.api().apply(
            RECORD,
            &format!("workers-{}-202001{day}-000000", 30 - day),
            json!({"metadata": {"labels": labels}, "spec": spec}),
        )?;
    }
    pool.set_image("b")?;
    let all = history(&Shell::of(site)?, has_finished(10))?;
    assert_eq!((all[0].text("/started"), &all[9]["revision"]), ("2020-01-13T00:00:00Z", &json!(2)));
    Ok(())
}

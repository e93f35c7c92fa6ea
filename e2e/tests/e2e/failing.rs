//! Rollouts whose Machines fail, beside the real MachineHealthCheck controller.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use e2e::kinds::{HEALTH_CHECK, MACHINE};
use e2e::{Cluster, ClusterSpec, Pool, PoolSpec, Result, Scenario, Site, json, scenario};

use crate::choice::host;
use crate::cli::shell::Shell;
use crate::forgiveness::{SKIP, US, wait_mark};
use crate::history::history;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(an_image_whose_nodes_die_later_halts_and_is_rolled_back),
        scenario!(a_loop_halts_and_stays_halted_through_a_crash).alone(),
        scenario!(a_bad_host_is_named_and_the_rollout_resumes_without_it),
    ]
}

/// A Machine with no Node is condemned after the shortest time that Cluster API allows.
fn check_start_up(site: &Site, cluster: &Cluster) -> Result<()> {
    cluster.check_health(1, None)?;
    site.patch(HEALTH_CHECK, &cluster.name, &json!({"spec": {"checks": {"nodeStartupTimeoutSeconds": 30}}})).map(drop)
}

/// Returns the pool's message, and the Machine that is kept as evidence.
fn wait_halted(site: &Site, pool: &Pool) -> Result<(String, String)> {
    let why = pool.wait_condition("RolloutHeld", "Halted")?;
    pool.wait_condition("RolloutStalled", "Halted")?;
    let evidence = site.wait_for("a Machine of the new image is skipped", |state| {
        let is_kept =
            |name: &String| state.get(MACHINE, name).is_some_and(|m| !m.is_deleting() && m.annotation(SKIP) == US);
        pool.machines_on("b").into_iter().find(is_kept)
    })?;
    Ok((why, evidence))
}

fn wait_counted(site: &Site, any_of: &[String]) -> Result<()> {
    site.wait(&format!("a failure of {any_of:?} is counted"), |state| {
        let mut notes = state.sets("workers").filter_map(|set| set.annotation("capi-pacer.io/failures"));
        notes.any(|note| any_of.iter().any(|machine| note.contains(machine)))
    })
}

/// A failure is counted from the Machine, so its cleaning must outlast any stall of ours, as a real one does.
fn finish_once_counted(site: &Site, machine: &str) -> Result<()> {
    wait_counted(site, &[machine.to_owned()])?;
    site.hardware.finish_cleaning(machine).map(drop)
}

fn an_image_whose_nodes_die_later_halts_and_is_rolled_back(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default().hosts(8), [PoolSpec::new("workers", 8, (0, 1))])?;
    cluster.check_health(1, None)?;
    let (shell, edit) = (Shell::of(site)?, pool.set_image("b")?);
    // Each new Node dies once the rollout has moved on to the next server. With no spare, a replacement gets the
    // same host, and three deaths on one host would rightly be laid to that host.
    let (mut dead, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    while dead.len() < 3 {
        let victim = site.wait_for("a new Machine serves, and a later one is under way", |state| {
            let serves = |name: &String| state.get(MACHINE, name).is_some_and(|machine| state.is_serving(machine));
            let has_moved_on = pool.during(edit..).deleted.len() > 2 * dead.len() + 1;
            let is_on_another = |name: &String| host(site, name).is_ok_and(|host| !hosts.contains(&host));
            pool.machines_on("b").into_iter().find(|name| has_moved_on && serves(name) && is_on_another(name))
        })?;
        hosts.insert(host(site, &victim)?);
        site.hardware.hold_cleaning(&victim);
        site.hardware.set_ready(&victim, "Unknown")?;
        finish_once_counted(site, &victim)?;
        dead.insert(victim);
    }
    let (why, _) = wait_halted(site, &pool)?;
    ensure!(dead.iter().all(|machine| why.contains(machine)) && why.contains("suspect the image"), "{why}");
    ensure!(shell.exits(3, "capi-pacer wait --timeout 10m")?.contains("halted"));

    // What was under way ends, and from then on nothing goes: no old server, and no new one that dies.
    pool.wait_serving(8)?;
    let (halted, new) = (site.mark("it has halted")?, pool.machines_on("b"));
    new.iter().try_for_each(|machine| wait_mark(site, machine, SKIP, US))?;
    site.hardware.set_ready(&new[0], "Unknown")?;
    site.wait_quiet(20)?;
    ensure!(!pool.machines_on("a").is_empty(), "no old server was left to protect");
    pool.during(halted..).untouched()?;

    pool.set_image("a")?;
    pool.wait_whole()?;
    pool.wait_unmarked().map(drop)
}

fn a_loop_halts_and_stays_halted_through_a_crash(site: &Site) -> Result<()> {
    let start = || site.management.start_manager(&[]);
    let manager = start()?;
    let (cluster, [pool]) = site.start(ClusterSpec::default().hosts(4), [PoolSpec::new("workers", 4, (0, 2))])?;
    check_start_up(site, &cluster)?;
    site.hardware.never_boot("b");
    let edit = pool.set_image("b")?;
    pool.wait("has built two", |_, _| pool.during(edit..).created.len() >= 2)?;
    let first = pool.during(edit..).created;
    for machine in &first {
        site.hardware.hold_cleaning(machine);
    }
    first.iter().try_for_each(|machine| finish_once_counted(site, machine))?;
    pool.wait("has built two more", |_, _| pool.during(edit..).created.len() >= 4)?;
    let second = pool.during(edit..).created.split_off(2);
    for machine in &second {
        site.hardware.hold_cleaning(machine);
    }
    drop(manager);
    let manager = start()?;
    wait_counted(site, &second)?;
    second.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    wait_halted(site, &pool)?;
    site.wait("those that were condemned before the halt are going", |state| {
        state.machines("workers").all(|m| m.is_deleting() || m.condition("OwnerRemediated")["status"] != "False")
    })?;

    drop(manager);
    let _manager = start()?;
    let (again, _) = (site.mark("another manager leads")?, wait_halted(site, &pool)?);
    site.wait_quiet(5)?;
    assert_eq!(pool.machines_on("a").len(), 2);
    ensure!(pool.during(edit..).created.len() <= 6 && pool.during(again..).deleted.len() <= 1, "the loop goes on");
    ensure!(Shell::of(site)?.exits(6, "capi-pacer plan")?.contains("resume"));
    Ok(())
}

fn a_bad_host_is_named_and_the_rollout_resumes_without_it(site: &Site) -> Result<()> {
    let spec = PoolSpec::new("workers", 2, (1, 0)).with("max-failures", "2");
    let (cluster, [pool]) = site.start(ClusterSpec::default().hosts(2), [spec])?;
    let (shell, kind) = (Shell::of(site)?, site.hardware.provider.kinds().host);
    let spare = site.hardware.rack(1, &json!({}))?.remove(0);
    site.hardware.never_boot_on(&spare);
    check_start_up(site, &cluster)?;
    shell.refuses("capi-pacer resume workers", "has not halted")?;
    pool.set_image("b")?;
    let (why, evidence) = wait_halted(site, &pool)?;
    ensure!(why.contains(&format!("on host {spare}, so suspect that host")), "{why}");
    site.wait("the evidence has the host", |_| host(site, &evidence).is_ok_and(|host| host == spare))?;
    ensure!(shell.ok("capi-pacer status")?.contains("$ capi-pacer resume workers"));

    // As the message says.
    let mark = why.split_whitespace().find(|word| word.contains("metal3.io/")).context("it does not say how")?;
    site.annotate(kind, &spare, mark.trim_end_matches('.'), Some(""))?;
    site.hardware.rack(1, &json!({}))?;
    shell.ok("capi-pacer resume workers --by ops --reason 'the host is set aside'")?;
    shell.ok("capi-pacer wait --timeout 10m")?;
    let (provider, api) = (site.hardware.provider, site.api());
    let images: Vec<_> = api.list(provider.kinds().machine)?.iter().map(|it| provider.image(it).to_owned()).collect();
    assert_eq!(images, ["b", "b"]);

    let rollout = history(&shell, |all| all.first().is_some_and(|rollout| rollout["outcome"] == "Finished"))?.remove(0);
    let acts: Vec<_> = rollout.items("/acts").iter().map(|act| (act["what"].as_str(), act["by"].as_str())).collect();
    assert_eq!(acts, [(Some("Halt"), Some("")), (Some("Resume"), Some("ops"))]);
    let failed = rollout.items("/rebuilds").iter().filter(|rebuild| rebuild["outcome"] == "Failed");
    assert_eq!(failed.map(|rebuild| rebuild["new"]["host"].as_str()).collect::<BTreeSet<_>>(), [Some(&*spare)].into());
    Ok(())
}

//! Limits that pools share: the Cluster's budget, the site's rebuilds, and order. And rollouts that stall.

use anyhow::{Result, ensure};
use e2e::kinds::{MACHINE, POOL};
use e2e::{ClusterSpec, Mark, NEXT_VERSION, Pool, PoolSpec, Scenario, Site, scenario};
use serde_json::json;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(the_budget_is_reached_and_never_passed),
        scenario!(a_budget_spent_by_a_bad_image_does_not_stop_its_rollback),
        scenario!(a_dead_node_in_a_later_pool_does_not_deadlock_a_cluster_class),
        scenario!(a_powered_off_machine_goes_first),
        scenario!(pools_take_turns_within_a_group_and_groups_run_side_by_side),
        scenario!(a_stuck_deletion_is_named_and_not_forced),
        scenario!(max_rebuilds_holds_across_clusters).alone(),
    ]
}

fn in_place(name: &str, replicas: usize) -> PoolSpec {
    PoolSpec::new(name, replicas, (0, 1))
}

/// Gives every pool a new image, with none ahead of the others, and waits for them all.
fn roll_together(site: &Site, pools: &[&Pool], at_once: usize) -> Result<Mark> {
    let start = site.mark("all pools change")?;
    pools.iter().try_for_each(|pool| pool.hold_rollout("b").map(drop))?;
    site.hardware.hold_provisioning(true);
    pools.iter().try_for_each(|pool| pool.release().map(drop))?;
    site.wait(&format!("{at_once} are down at once"), |state| {
        let down =
            |pool: &&Pool| state.get(POOL, &pool.name).is_some_and(|it| state.serving(&pool.name) < it.replicas());
        pools.iter().copied().filter(down).count() >= at_once
    })?;
    site.hardware.hold_provisioning(false);
    pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
    Ok(start)
}

fn the_budget_is_reached_and_never_passed(site: &Site) -> Result<()> {
    let spec = ClusterSpec::default().with("max-unavailable", "25%");
    let (_, pools) = site.start(spec, ["a", "b", "c", "d"].map(|name| in_place(name, 2)))?;

    let start = roll_together(site, &pools.each_ref(), 2)?;

    let record = site.during(start..);
    ensure!((record.most_down, record.deleted.len()) == (2, 8), "{record:?}");
    Ok(())
}

fn a_budget_spent_by_a_bad_image_does_not_stop_its_rollback(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().with("max-unavailable", "1"), [in_place("workers", 2)])?;
    site.hardware.never_boot("bad");

    let edit = pool.set_image("bad")?;
    site.wait("the bad image is on a host", |state| {
        state.all(site.hardware.provider.kinds().machine).any(|it| site.hardware.provider.image(it) == "bad")
    })?;
    pool.set_image("a")?;
    pool.wait_whole()?;

    let record = pool.during(edit..);
    ensure!((record.most_down, record.deleted.len()) == (1, 2), "{record:?}");
    Ok(())
}

fn a_dead_node_in_a_later_pool_does_not_deadlock_a_cluster_class(site: &Site) -> Result<()> {
    let spec = ClusterSpec::default().cluster_class().with("max-unavailable", "1");
    let (cluster, [first, second]) = site.start(spec, [in_place("first", 2), in_place("second", 2)])?;

    cluster.control_plane.freeze();
    let edit = cluster.patch(&json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    let dead = second.machines().remove(1);
    site.hardware.set_ready(&dead, "Unknown")?;
    site.wait("its Machine is not Available", |state| state.get(MACHINE, &dead).is_some_and(|m| !m.is("Available")))?;
    cluster.control_plane.thaw();
    for pool in [&first, &second] {
        pool.wait("has the new version", |_, pool| pool.text("/spec/template/spec/version") == NEXT_VERSION)?;
        pool.wait_whole()?;
    }

    let record = second.during(edit..);
    ensure!(record.deleted.first() == Some(&dead) && record.most_down == 1, "{record:?}");
    Ok(())
}

fn a_powered_off_machine_goes_first(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().with("max-unavailable", "1"), [in_place("workers", 3)])?;
    let dead = pool.machines().remove(2);

    let fault = site.hardware.set_ready(&dead, "Unknown")?;
    pool.wait_unavailable(1)?;
    pool.set_image("b")?;
    pool.wait_whole()?;

    let record = pool.during(fault..);
    ensure!(record.deleted.first() == Some(&dead) && record.most_down == 1, "{record:?}");
    Ok(())
}

fn pools_take_turns_within_a_group_and_groups_run_side_by_side(site: &Site) -> Result<()> {
    // The orders go against the names, so that neither can pass for the other.
    let names = ["db-3", "db-2", "db-1", "app-3", "app-2", "app-1"];
    let member = |name: &str| {
        let (group, number) = name.split_once('-').unwrap_or_default();
        in_place(name, 1).with("group", group).with("order", &format!("-{number}"))
    };
    let (_, pools) = site.start(ClusterSpec::default(), names.map(member))?;

    let start = roll_together(site, &pools.each_ref(), 2)?;

    for group in names.chunks(3) {
        let record = site.history().record(start.., group);
        let in_order = record.deleted.iter().zip(group).all(|(machine, pool)| machine.starts_with(pool));
        ensure!(in_order && (record.most_down, record.deleted.len()) == (1, 3), "{record:?}");
    }
    Ok(())
}

fn a_stuck_deletion_is_named_and_not_forced(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [in_place("workers", 2).with("deadline", "3s")])?;
    let stuck = pool.machines().remove(0);
    let host = site.hardware.host_of(&site.now(), &stuck).map(|host| host.name().to_owned()).unwrap_or_default();
    site.hardware.hold_cleaning(&stuck);
    // A hook that nobody removes stands in for a drain that never ends.
    let hook = "pre-drain.delete.hook.machine.cluster.x-k8s.io/e2e";
    site.annotate(MACHINE, &stuck, hook, Some("e2e"))?;

    let edit = pool.set_image("b")?;
    let stalls_in = |stage: &str| {
        pool.wait(&format!("is stalled in {stage}"), |_, pool| {
            let message = pool.condition("RolloutStalled")["message"].as_str().unwrap_or_default();
            message.starts_with(&format!("Machine {stuck} on host {host} "))
                && message.contains(&format!("Stage: {stage}."))
        })
    };
    stalls_in("drain")?;
    site.annotate(MACHINE, &stuck, hook, None)?;
    stalls_in("cleaning")?;
    let cleaned = site.hardware.finish_cleaning(&stuck)?;
    pool.wait_whole()?;
    pool.wait("is not stalled", |_, pool| !pool.is("RolloutStalled"))?;

    let record = pool.during(edit..=cleaned);
    ensure!(record.deleted == [stuck] && record.created.is_empty(), "{record:?}");
    Ok(())
}

fn max_rebuilds_holds_across_clusters(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&["--max-rebuilds=1"])?;
    let (_, [a]) = site.start(ClusterSpec::named("one"), [in_place("a", 1)])?;
    let (_, [b]) = site.start(ClusterSpec::named("two"), [in_place("b", 1)])?;

    site.hardware.hold_provisioning(true);
    let edit = a.set_image("b")?;
    a.wait("has lost its Machine", |state, _| state.serving("a") == 0)?;
    b.set_image("b")?;
    let message = b.wait_held("SiteBusy")?;
    ensure!(message.contains("allows the site 1 rebuild at once"), "{message}");
    site.hardware.hold_provisioning(false);
    a.wait_whole()?;
    b.wait_whole()?;

    ensure!(site.during(edit..).most_down == 1, "two were rebuilt at once");
    Ok(())
}

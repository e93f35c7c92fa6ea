//! A held pool comes to no harm: it is resized and repaired as ever, and it costs the API server nothing.

use e2e::kinds::{HEALTH_CHECK, MACHINE};
use e2e::{ClusterSpec, HOLD, PoolSpec, Refused, Result, Scenario, Site, json, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(it_causes_no_write_and_no_webhook_call),
        scenario!(a_dead_machine_and_no_other_is_replaced, "no_surge", (0, 1)),
        scenario!(a_dead_machine_and_no_other_is_replaced, "surge", (1, 0)),
        scenario!(a_blip_of_every_node_replaces_only_the_condemned),
        scenario!(it_shrinks_and_grows, "no_surge", (0, 1)),
        scenario!(it_shrinks_and_grows, "surge", (1, 0)),
        scenario!(the_autoscaler_removes_the_machine_that_it_marked),
        scenario!(a_resize_that_comes_with_a_new_template_is_only_a_resize),
        scenario!(it_grows_while_paused),
        scenario!(pausing_does_not_release_its_last_old_machine),
        scenario!(a_lost_machine_is_replaced_from_the_new_set, "rolling_update", false),
        scenario!(a_lost_machine_is_replaced_from_the_new_set, "on_delete", true),
    ]
}

fn it_causes_no_write_and_no_webhook_call(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("a", 1, (0, 1)), PoolSpec::new("b", 1, (1, 0))];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;
    let edit = cluster.control_plane.begin_roll()?;
    for pool in &pools {
        pool.set_image("b")?;
        pool.wait_held("ControlPlaneBusy")?;
    }

    // Longer than a permit lasts, and than any retry of Cluster API's.
    site.wait_quiet(35)?;
    site.during(edit..).untouched()?;

    let all = site.management.audit(site.namespace())?;
    let (ours, calls) = (all.iter().any(|w| w.by_pacer), all.iter().any(|w| w.called_pacer));
    assert!(ours && calls, "the audit log should show the hold begin");
    Ok(())
}

fn a_dead_machine_and_no_other_is_replaced(site: &Site, limits: (usize, usize)) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, limits)])?;
    cluster.check_health(1, None)?;
    let edit = cluster.control_plane.begin_roll()?;
    pool.set_image("b")?;
    pool.wait_held("ControlPlaneBusy")?;

    let dead = pool.machines().remove(2);
    site.hardware.set_ready(&dead, "Unknown")?;
    site.wait_gone(&dead)?;
    pool.wait_serving(3)?;
    pool.wait_held("ControlPlaneBusy")?;
    let rolled = cluster.control_plane.finish()?;

    let held = pool.during(edit..=rolled);
    assert_eq!((held.deleted, held.created.len()), (vec![dead], 1));
    Ok(())
}

fn a_blip_of_every_node_replaces_only_the_condemned(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1))])?;
    cluster.check_health(3, Some(1))?;
    let edit = cluster.control_plane.begin_roll()?;
    pool.set_image("b")?;
    pool.wait_held("ControlPlaneBusy")?;

    let machines = pool.machines();
    for machine in &machines {
        site.hardware.set_ready(machine, "False")?;
    }
    site.wait("the health check fails them and short-circuits", |state| {
        let failed = state.all(MACHINE).filter(|m| m.condition("HealthCheckSucceeded")["status"] == "False");
        failed.count() > 1 && state.all(HEALTH_CHECK).all(|check| !check.is("RemediationAllowed"))
    })?;
    site.wait_quiet(4)?;
    for machine in pool.machines_on("a") {
        // One that was condemned may have lost its Node already.
        if let Err(error) = site.hardware.set_ready(&machine, "True")
            && !Refused::with(404, &error)
        {
            return Err(error);
        }
    }
    pool.wait_serving(3)?;
    let rolled = cluster.control_plane.finish()?;

    for machine in pool.during(edit..=rolled).deleted {
        let condemned = site.history().first(edit..=rolled, |state| {
            let machine = state.get(MACHINE, &machine);
            machine.is_some_and(|m| m.condition("OwnerRemediated")["status"] == "False")
        });
        assert!(condemned.is_some(), "{machine} went, but was never condemned");
    }
    Ok(())
}

fn it_shrinks_and_grows(site: &Site, limits: (usize, usize)) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 4, limits)])?;
    let edit = pool.hold_rollout("b")?;

    pool.scale(3)?;
    pool.wait_serving(3)?;
    site.wait_quiet(3)?;
    let grown = pool.scale(5)?;
    pool.wait_serving(5)?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(3)?;

    let (shrink, growth) = (pool.during(edit..grown), pool.during(grown..));
    assert_eq!((shrink.deleted.len(), shrink.created.len()), (1, 0));
    assert_eq!((growth.deleted.len(), growth.created.len()), (0, 2));
    assert_eq!(pool.machines_on("b").len(), 2);
    Ok(())
}

fn the_autoscaler_removes_the_machine_that_it_marked(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (1, 0))])?;
    pool.hold_after_one_replacement("b")?;

    let chosen = pool.machines_on("a").remove(1);
    let marked = site.annotate(MACHINE, &chosen, "cluster.x-k8s.io/delete-machine", Some("now"))?;
    pool.scale(2)?;
    pool.wait_serving(2)?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(3)?;

    let record = pool.during(marked..);
    assert_eq!((record.deleted, record.created), (vec![chosen], vec![]));
    Ok(())
}

fn a_resize_that_comes_with_a_new_template_is_only_a_resize(site: &Site) -> Result<()> {
    let all_at_once = json!({"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}}});
    let pools = [
        PoolSpec::new("shrunk", 3, (0, 1)),
        PoolSpec::new("filled", 0, (0, 1)),
        PoolSpec::new("emptied", 2, (0, 1)),
        PoolSpec::new("single", 1, (0, 1)).patched(&all_at_once),
    ];
    let sizes = [(3_usize, 2_usize), (0, 2), (2, 0), (1, 1)];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;

    let held = cluster.annotate(HOLD, Some("a freeze"))?;
    for (pool, (_, to)) in pools.iter().zip(sizes) {
        let mut patch = pool.image_patch("b")?;
        patch["spec"]["replicas"] = to.into();
        pool.patch(&patch)?;
    }
    for (pool, (from, to)) in pools.iter().zip(sizes) {
        pool.wait_serving(to)?;
        if from.min(to) > 0 {
            pool.wait_held("HeldByOperator")?;
        }
    }
    site.wait_quiet(3)?;

    for (pool, (from, to)) in pools.iter().zip(sizes) {
        let record = pool.during(held..);
        let resize = (from.saturating_sub(to), to.saturating_sub(from));
        assert_eq!((record.deleted.len(), record.created.len()), resize, "{}", pool.name);
    }
    Ok(())
}

fn it_grows_while_paused(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let edit = pool.hold_rollout("b")?;

    pool.set_paused(true)?;
    pool.scale(3)?;
    pool.wait_serving(3)?;
    site.wait_quiet(3)?;

    let record = pool.during(edit..);
    assert_eq!((record.deleted.len(), record.created.len()), (0, 1));
    Ok(())
}

fn pausing_does_not_release_its_last_old_machine(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (1, 0))])?;
    let full = pool.hold_after_one_surge("b")?;

    pool.set_paused(true)?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(5)?;

    pool.during(full..).untouched()
}

fn a_lost_machine_is_replaced_from_the_new_set(site: &Site, on_delete: bool) -> Result<()> {
    let mut spec = PoolSpec::new("workers", 2, (0, 1));
    if on_delete {
        let strategy = json!({"type": "OnDelete", "rollingUpdate": null});
        spec = spec.patched(&json!({"spec": {"rollout": {"strategy": strategy}}}));
    }
    let (_, [pool]) = site.start(ClusterSpec::default(), [spec])?;
    let edit = pool.hold()?;
    pool.set_image("b")?;
    pool.wait("has a new set", |state, _| state.sets("workers").count() == 2)?;
    site.delete(site.hardware.provider.kinds().machine_template, "workers-a")?;

    let lost = pool.machines().remove(1);
    site.delete(MACHINE, &lost)?;
    site.wait_gone(&lost)?;
    pool.wait_serving(2)?;
    site.wait_quiet(3)?;

    assert_eq!(pool.during(edit..).deleted, [lost]);
    assert_eq!(pool.machines_on("b").len(), 1);
    Ok(())
}

//! Edits that come in the middle of a rollout: a change of mind, a pause, a new control plane, an opt-out, a restore.

use e2e::kinds::SET;
use e2e::{ClusterSpec, NEXT_VERSION, PoolSpec, Result, Scenario, Site, json, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(a_mind_changed_while_held_replaces_nothing),
        scenario!(a_rollback_halfway_replaces_only_the_new_machines),
        scenario!(a_hold_lifted_in_a_paused_cluster_leaves_no_stale_permit),
        scenario!(the_last_old_machine_goes_though_preflight_now_fails),
        scenario!(opting_out_works_though_a_set_keeps_the_annotation),
        scenario!(a_restored_set_keeps_its_replicas).quick(),
    ]
}

fn a_mind_changed_while_held_replaces_nothing(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;

    let edit = pool.hold_rollout("b")?;
    for image in ["c", "b"] {
        pool.set_image(image)?;
        pool.wait_held("HeldByOperator")?;
    }
    pool.set_image("a")?;
    pool.release()?;
    pool.wait_whole()?;
    pool.wait_unmarked()?;

    pool.during(edit..).untouched()
}

fn a_rollback_halfway_replaces_only_the_new_machines(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let halfway = pool.hold_after_one_replacement("b")?;
    let replaced = pool.machines_on("b");

    // A rollback is a rollout, so the hold stops it too.
    let rollback = pool.set_image("a")?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(2)?;
    let released = pool.release()?;
    pool.wait_whole()?;

    pool.during(halfway..released).untouched()?;
    assert_eq!(pool.during(rollback..).deleted, replaced);
    assert_eq!(replaced.len(), 1);
    Ok(())
}

fn a_hold_lifted_in_a_paused_cluster_leaves_no_stale_permit(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let edit = pool.hold_rollout("b")?;

    cluster.set_paused(true)?;
    pool.wait("is paused", |_, pool| pool.is("Paused"))?;
    pool.set_version(NEXT_VERSION)?;
    pool.release()?;
    site.wait_quiet(3)?;
    cluster.set_paused(false)?;
    pool.wait_held("PreflightFailing")?;
    site.wait_quiet(3)?;

    pool.during(edit..).untouched()
}

fn the_last_old_machine_goes_though_preflight_now_fails(site: &Site) -> Result<()> {
    // Three minors behind is as far as preflight allows.
    let pools = [PoolSpec::new("workers", 1, (1, 0)).version("v1.30.0")];
    let (cluster, [pool]) = site.start(ClusterSpec::default(), pools)?;
    let full = pool.hold_after_one_surge("b")?;

    cluster.control_plane.freeze();
    cluster.control_plane.set_version(NEXT_VERSION)?;
    pool.release()?;
    pool.wait_held("ControlPlaneBusy")?;
    let rolled = cluster.control_plane.finish()?;
    pool.wait_whole()?;

    pool.during(full..=rolled).untouched()
}

fn opting_out_works_though_a_set_keeps_the_annotation(site: &Site) -> Result<()> {
    const ENABLED: &str = "capi-pacer.io/enabled";
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    pool.hold_rollout("b")?;
    for set in site.now().sets("workers") {
        site.apply(SET, set.name(), json!({"metadata": {"annotations": {ENABLED: "true"}}}))?;
    }

    pool.unset("enabled")?;
    pool.wait_whole()?;
    pool.wait_unmarked()?;
    site.wait("no set is enabled", |state| state.all(SET).all(|set| set.annotation(ENABLED).is_none()))
}

fn a_restored_set_keeps_its_replicas(site: &Site) -> Result<()> {
    let (cluster, _) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 0, (0, 1))])?;
    cluster.set_paused(true)?;
    let mut set = site.api().list(SET)?.remove(0).0;
    set["spec"]["replicas"] = 3.into();
    set["metadata"] = json!({
        "name": "restored",
        "labels": set["metadata"]["labels"],
        "annotations": {
            "capi-pacer.io/enabled": "true",
            "capi-pacer.io/rollout": "2026-01-01T00:00:00Z",
            "machinedeployment.clusters.x-k8s.io/revision": "7",
            "machinedeployment.clusters.x-k8s.io/desired-replicas": "3",
        },
    });

    for (writer, replicas) in [("clusterctl", 3), ("velero", 3), ("capi-machinedeployment", 0)] {
        let path = format!("{}?dryRun=All&fieldManager={writer}", site.api().path(SET));
        let stored = e2e::eventually("it is answered", || site.api().json("POST", &path, "application/json", &set))?;
        assert_eq!(stored.replicas(), replicas, "created by {writer}");
    }
    Ok(())
}

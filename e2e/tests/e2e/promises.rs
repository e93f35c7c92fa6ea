//! The three promises, each beside the same run on an unpaced pool, which shows the fault that it prevents.

use std::time::Duration;

use e2e::{ClusterSpec, NEXT_VERSION, PoolSpec, Release, Result, Scenario, Setup, Site, VERSION, scenario};

pub fn scenarios() -> Vec<Scenario> {
    let stand_in = || ClusterSpec::default().control_plane_machines();
    vec![
        scenario!(on_kubeadm, "one_apply", one_apply_loses_no_worker).alone_with(Setup::Kubeadm),
        scenario!(one_apply_loses_no_worker, "v1_13", stand_in()).on(Release::V1_13),
        scenario!(one_apply_costs_each_unpaced_pool_a_worker),
        scenario!(on_kubeadm, "same_version", workers_wait_for_a_roll_at_the_same_version).alone_with(Setup::Kubeadm),
        scenario!(workers_wait_for_a_roll_at_the_same_version, "v1_13", stand_in()).on(Release::V1_13),
        scenario!(a_mistake_taken_back_costs_nothing).quick(),
        scenario!(a_mistake_taken_back_costs_an_unpaced_pool_a_server).quick(),
        scenario!(a_pool_paused_late_keeps_its_surge, "v1_14"),
        scenario!(a_pool_paused_late_keeps_its_surge, "v1_13").on(Release::V1_13),
        scenario!(an_unpaced_pool_paused_late_overshoots),
    ]
}

fn on_kubeadm(site: &Site, play: fn(&Site, ClusterSpec) -> Result<()>) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    play(site, ClusterSpec::default().kubeadm())
}

fn one_apply_loses_no_worker(site: &Site, cluster: ClusterSpec) -> Result<()> {
    let pools = ["a", "b"].map(|name| PoolSpec::new(name, 3, (0, 1)));
    let (cluster, pools) = site.start(cluster.control_plane_surge(0).hosts(9), pools)?;

    cluster.control_plane.freeze();
    let apply = cluster.control_plane.set_version(NEXT_VERSION)?;
    for pool in &pools {
        pool.set_version(NEXT_VERSION)?;
    }
    for pool in &pools {
        pool.wait_held("ControlPlaneBusy")?;
    }
    let rolled = cluster.control_plane.finish()?;
    for pool in &pools {
        pool.wait_whole()?;
        pool.wait_unmarked()?;
    }

    let roll = site.during(apply..=rolled);
    roll.untouched()?;
    assert_eq!(roll.node_time_lost, Duration::ZERO);
    assert_eq!(site.during(rolled..).deleted.len(), 6);
    Ok(())
}

fn one_apply_costs_each_unpaced_pool_a_worker(site: &Site) -> Result<()> {
    let pools = ["a", "b"].map(|name| PoolSpec::new(name, 3, (0, 1)).unpaced());
    let (cluster, pools) = site.start(ClusterSpec::default().hosts(6), pools)?;

    cluster.control_plane.freeze();
    let apply = cluster.control_plane.set_version(NEXT_VERSION)?;
    for pool in &pools {
        pool.set_version(NEXT_VERSION)?;
    }
    for pool in &pools {
        pool.wait_serving(2)?;
    }
    let rolled = cluster.control_plane.finish()?;

    let roll = site.during(apply..=rolled);
    assert_eq!(roll.most_down, 2);
    assert!(roll.node_time_lost > Duration::ZERO);
    Ok(())
}

fn workers_wait_for_a_roll_at_the_same_version(site: &Site, cluster: ClusterSpec) -> Result<()> {
    let pools = [PoolSpec::new("workers", 3, (1, 0))];
    let (cluster, [pool]) = site.start(cluster.with("settle", "1h"), pools)?;

    let edit = pool.set_image("b")?;
    pool.wait_held("Settling")?;
    cluster.control_plane.freeze();
    cluster.control_plane.set_image("b")?;
    pool.wait_held("ControlPlaneBusy")?;
    cluster.set("settle", "0s")?;
    let rolled = cluster.control_plane.finish()?;
    pool.wait_whole()?;

    pool.during(edit..=rolled).untouched()?;
    assert_eq!(pool.during(edit..).most_down, 0);
    Ok(())
}

fn a_mistake_taken_back_costs_nothing(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1))])?;

    let mistake = pool.set_version(NEXT_VERSION)?;
    let message = pool.wait_held("PreflightFailing")?;
    assert!(message.contains("1.34") && message.contains("1.33"), "{message}");
    site.wait_quiet(3)?;
    pool.set_version(VERSION)?;
    pool.wait_whole()?;
    pool.wait_unmarked()?;

    pool.during(mistake..).untouched()
}

fn a_mistake_taken_back_costs_an_unpaced_pool_a_server(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("workers", 3, (0, 1)).unpaced()];
    let (_, [pool]) = site.start(ClusterSpec::default(), pools)?;

    let mistake = pool.set_version(NEXT_VERSION)?;
    pool.wait_serving(2)?;
    pool.set_version(VERSION)?;
    pool.wait_whole()?;

    assert_eq!(pool.during(mistake..).deleted.len(), 1);
    Ok(())
}

fn a_pool_paused_late_keeps_its_surge(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;

    let (edit, last) = pool.pause_late("b")?;
    pool.wait_held("SurgeFull")?;
    // Longer than a permit lasts: an apply and a patch that chased each other would never rest.
    site.wait_quiet(20)?;
    site.hardware.finish_cleaning(&last)?;
    pool.wait_whole()?;

    assert_eq!(pool.during(edit..).most_machines, 2);
    Ok(())
}

fn an_unpaced_pool_paused_late_overshoots(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("workers", 2, (0, 1)).unpaced()];
    let (_, [pool]) = site.start(ClusterSpec::default(), pools)?;

    let (edit, _) = pool.pause_late("b")?;
    pool.wait_machines(3)?;

    assert_eq!(pool.during(edit..).most_machines, 3);
    Ok(())
}

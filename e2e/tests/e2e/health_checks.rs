//! Holds and `forgive` beside the real MachineHealthCheck controller and its `triggerIf`.

use std::time::Duration;

use e2e::kinds::{HEALTH_CHECK, MACHINE};
use e2e::{ClusterSpec, PoolSpec, Result, Scenario, Site, scenario};

use crate::cli::shell::Shell;
use crate::forgiveness::{REMEDIATE, SKIP, US, wait_mark};

const HOLD: &str = "hold.capi-pacer.io/dba";
/// The check looks at most this often.
const PERIOD: Duration = Duration::from_secs(15);

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(forgiveness_does_not_turn_a_rack_outage_into_remediations),
        scenario!(holds_do_not_turn_an_outage_into_remediations),
        scenario!(a_hold_in_the_midst_of_an_outage_costs_no_other_machine),
        scenario!(a_held_machine_is_kept_at_rest_and_as_the_canary),
        scenario!(a_provider_cannot_lift_forever),
        scenario!(a_shrink_takes_a_held_machine_last),
    ]
}

/// The outage is the input, and lasts this long unless a Machine goes before.
fn lasts(site: &Site, time: Duration) -> Result<()> {
    let end = std::time::Instant::now() + time;
    e2e::eventually("the outage has lasted", || {
        let has_lost = site.now().all(MACHINE).any(e2e::Object::is_deleting);
        anyhow::ensure!(has_lost || std::time::Instant::now() >= end, "it has not");
        Ok(())
    })
}

fn wait_failed(site: &Site, machine: &str) -> Result<()> {
    site.wait(&format!("{machine} fails its health check"), |state| {
        state.get(MACHINE, machine).is_none_or(|machine| machine.condition("HealthCheckSucceeded")["status"] == "False")
    })
}

fn forgiveness_does_not_turn_a_rack_outage_into_remediations(site: &Site) -> Result<()> {
    let (cluster, [pool]) =
        site.start(ClusterSpec::default(), [PoolSpec::new("workers", 6, (0, 1)).with("forgive", "50s")])?;
    cluster.check_health(45, Some(2))?;
    let (start, rack) = (site.mark("all is well")?, pool.machines().split_off(2));
    for machine in &rack {
        site.hardware.set_ready(machine, "Unknown")?;
        lasts(site, Duration::from_secs(10))?;
    }
    lasts(site, Duration::from_secs(40) + PERIOD * 2)?;
    pool.during(start..).untouched()?;

    // With two back, Cluster API alone would remediate the other two.
    rack[..2].iter().try_for_each(|machine| site.hardware.set_ready(machine, "True").map(drop))?;
    rack[2..].iter().try_for_each(|machine| site.wait_gone(machine))?;
    assert_eq!(pool.during(start..).deleted.len(), 2);
    Ok(())
}

fn holds_do_not_turn_an_outage_into_remediations(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 6, (0, 1))])?;
    let rack = pool.machines().split_off(2);
    rack[..2].iter().try_for_each(|machine| site.annotate(MACHINE, machine, HOLD, Some("")).map(drop))?;
    cluster.check_health(45, Some(2))?;
    rack[..2].iter().try_for_each(|machine| wait_mark(site, machine, SKIP, US))?;
    let start = site.mark("all is well")?;
    rack.iter().try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    lasts(site, Duration::from_secs(45) + PERIOD * 2)?;

    // The held come back last, since the check is at work again once they have.
    rack.iter().rev().try_for_each(|machine| site.hardware.set_ready(machine, "True").map(drop))?;
    pool.wait_whole()?;
    site.wait("the check is at work again", |state| {
        state.get(HEALTH_CHECK, "prod").is_some_and(|check| check.annotation("cluster.x-k8s.io/paused").is_none())
    })?;
    pool.during(start..).untouched()
}

/// The first skip by itself would bring the count within the limit, and wake the check.
fn a_hold_in_the_midst_of_an_outage_costs_no_other_machine(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1))])?;
    cluster.check_health(20, Some(1))?;
    let (start, rack) = (site.mark("all is well")?, pool.machines().split_off(1));
    rack.iter().try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    // A check that `triggerIf` has stopped sets itself no timer.
    lasts(site, Duration::from_secs(21))?;
    site.annotate(HEALTH_CHECK, "prod", "example.com/wake", Some(""))?;
    rack.iter().try_for_each(|machine| wait_failed(site, machine))?;
    lasts(site, PERIOD)?;
    let ran = Shell::of(site)?.run(&format!("capi-pacer hold machine/{}", rack[0]))?;
    assert!(ran.stderr.contains("cannot be taken back"), "{ran:?}");
    wait_mark(site, &rack[0], SKIP, US)?;
    lasts(site, PERIOD * 2)?;
    pool.during(start..).untouched()
}

fn a_held_machine_is_kept_at_rest_and_as_the_canary(site: &Site) -> Result<()> {
    let pool = |name, replicas| PoolSpec::new(name, replicas, (0, 1));
    let pools = [pool("rest", 1), pool("rolling", 2).with("canary", "1"), pool("witness", 1)];
    let (cluster, [rest, rolling, witness]) = site.start(ClusterSpec::default(), pools)?;
    rolling.set_image("b")?;
    let canary = rolling.wait_available_on("b")?;
    let (held, witness) = ([rest.machines().remove(0), canary], witness.machines().remove(0));
    let start = site.mark("the holds are placed")?;
    held.iter().try_for_each(|machine| site.annotate(MACHINE, machine, HOLD, Some("")).map(drop))?;
    held.iter().try_for_each(|machine| wait_mark(site, machine, SKIP, US))?;
    cluster.check_health(1, None)?;
    held.iter().chain([&witness]).try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    site.wait_gone(&witness)?;
    assert_eq!(site.during(start..).deleted, [witness.as_str()]);

    site.annotate(MACHINE, &held[0], HOLD, None)?;
    site.wait_gone(&held[0])
}

fn a_provider_cannot_lift_forever(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("kept", 1, (0, 1)).with("forgive", "forever"), PoolSpec::new("witness", 1, (0, 1))];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;
    let [kept, witness] = pools.each_ref().map(|pool| pool.machines().remove(0));
    wait_mark(site, &kept, SKIP, US)?;
    cluster.check_health(86_400, None)?;
    let start = site.annotate(MACHINE, &kept, REMEDIATE, Some(""))?;
    site.wait_quiet(3)?;
    site.annotate(MACHINE, &witness, REMEDIATE, Some(""))?;
    site.wait_gone(&witness)?;
    pools[0].during(start..).untouched()
}

fn a_shrink_takes_a_held_machine_last(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1))])?;
    let held = pool.machines().remove(1);
    site.annotate(MACHINE, &held, HOLD, Some(""))?;
    site.hardware.set_ready(&held, "False")?;
    pool.wait_unavailable(1)?;
    pool.wait("is guarded", |state, _| {
        state.sets("workers").any(|set| set.annotation("capi-pacer.io/guarded").is_some())
    })?;
    site.wait_quiet(3)?;
    pool.scale(2)?;
    pool.wait_machines(2)?;
    assert!(pool.machines().contains(&held), "the held Machine went");
    Ok(())
}

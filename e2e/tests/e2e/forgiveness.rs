//! `forgive`, against the real MachineHealthCheck controller. It looks at most every 15 s, so times are lower bounds.

use e2e::kinds::{HEALTH_CHECK, MACHINE};
use e2e::{Cluster, ClusterSpec, PoolSpec, Result, Scenario, Site, scenario};
use jiff::{Timestamp, ToSpan};

use crate::controls::deleted_at;

pub const SKIP: &str = "cluster.x-k8s.io/skip-remediation";
pub const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
pub const US: Option<&str> = Some("capi-pacer");

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(each_pool_is_remediated_at_its_own_time),
        scenario!(a_short_time_does_not_wait_for_the_health_check),
        scenario!(a_slow_reboot_is_kept_and_only_our_own_marks_are_removed),
        scenario!(forgiveness_holds_while_the_manager_is_down).alone(),
    ]
}

fn pool(name: &str, forgive: Option<&str>) -> PoolSpec {
    forgive.into_iter().fold(PoolSpec::new(name, 1, (0, 1)), |pool, time| pool.with("forgive", time))
}

pub fn wait_mark(site: &Site, machine: &str, key: &str, value: Option<&str>) -> Result<()> {
    site.wait(&format!("{machine} has {key}={value:?}"), |state| {
        state.get(MACHINE, machine).is_some_and(|machine| machine.annotation(key) == value)
    })
}

/// Powers the Machines off. So that a starved manager cannot lose the race with the health check's
/// timer, the check looks away until we have marked those that are `forgiven`.
fn power_off(site: &Site, cluster: &Cluster, plain: &str, forgiven: &[&str]) -> Result<()> {
    let pause = |value| site.annotate(HEALTH_CHECK, &cluster.name, "cluster.x-k8s.io/paused", value);
    pause(Some("true"))?;
    forgiven.iter().chain([&plain]).try_for_each(|machine| site.hardware.set_ready(machine, "Unknown").map(drop))?;
    site.wait("the forgiven are marked", |state| {
        let mut machines = forgiven.iter().filter_map(|name| state.get(MACHINE, name));
        machines.all(|machine| machine.annotation(SKIP).or(machine.annotation(REMEDIATE)).is_some())
    })?;
    pause(None).map(drop)
}

fn each_pool_is_remediated_at_its_own_time(site: &Site) -> Result<()> {
    let pools =
        [pool("plain", None), pool("later", Some("25s")), pool("sooner", Some("2s")), pool("kept", Some("forever"))];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;
    let [plain, later, sooner, kept] = pools.each_ref().map(|pool| pool.machines().remove(0));
    cluster.check_health(8, None)?;
    let (start, failed) = (site.mark("all is well")?, Timestamp::from_second(Timestamp::now().as_second())?);
    power_off(site, &cluster, &plain, &[&later, &sooner, &kept])?;

    for (machine, seconds, cause) in
        [(&sooner, 2, "HasRemediateAnnotation"), (&plain, 8, "UnhealthyNode"), (&later, 25, "HasRemediateAnnotation")]
    {
        site.wait_gone(machine)?;
        assert!(deleted_at(site, machine)? >= failed + seconds.seconds(), "{machine} went too soon");
        site.history().always(start.., &format!("{machine} goes for {cause}"), |state| {
            let live = state.get(MACHINE, machine).filter(|machine| !machine.is_deleting());
            let verdict = live.map(|machine| machine.condition("HealthCheckSucceeded"));
            verdict.is_none_or(|verdict| verdict["status"] != "False" || verdict["reason"] == cause)
        })?;
    }
    pools[3].during(start..).untouched()
}

fn a_short_time_does_not_wait_for_the_health_check(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [pool("workers", Some("forever"))])?;
    let machine = pool.machines().remove(0);
    site.annotate(MACHINE, &machine, "capi-pacer.io/forgive", Some("2s"))?;
    cluster.check_health(86_400, None)?;
    site.hardware.set_ready(&machine, "False")?;
    site.wait_gone(&machine)?;
    pool.wait_whole()?;
    wait_mark(site, &pool.machines()[0], SKIP, US)
}

fn a_slow_reboot_is_kept_and_only_our_own_marks_are_removed(site: &Site) -> Result<()> {
    let pools = [pool("plain", None), PoolSpec::new("slow", 3, (0, 1)).with("forgive", "1h")];
    let (cluster, [plain, slow]) = site.start(ClusterSpec::default(), pools)?;
    let (witness, machines) = (plain.machines().remove(0), slow.machines());
    let (returns, stays_down, theirs) = (&machines[0], &machines[1], &machines[2]);
    cluster.check_health(1, None)?;
    let start = site.annotate(MACHINE, theirs, SKIP, Some(""))?;
    power_off(site, &cluster, &witness, &[returns, stays_down, theirs])?;
    site.wait_gone(&witness)?;

    site.hardware.set_ready(returns, "True")?;
    site.wait("it is back", |state| state.get(MACHINE, returns).is_some_and(|machine| machine.is("Available")))?;
    let opted_out = slow.set("enabled", "false")?;
    site.wait_gone(stays_down)?;
    wait_mark(site, returns, SKIP, None)?;

    slow.during(start..=opted_out).untouched()?;
    assert_eq!(slow.during(start..).deleted, [stays_down.as_str()]);
    wait_mark(site, theirs, SKIP, Some(""))
}

fn forgiveness_holds_while_the_manager_is_down(site: &Site) -> Result<()> {
    let manager = site.management.start_manager(&[])?;
    let pools = [pool("plain", None), pool("kept", Some("forever")), pool("timed", Some("1h"))];
    let (cluster, pools) = site.start(ClusterSpec::default(), pools)?;
    let [plain, kept, timed] = pools.each_ref().map(|pool| pool.machines().remove(0));
    cluster.check_health(1, None)?;
    [&kept, &timed].into_iter().try_for_each(|machine| wait_mark(site, machine, SKIP, US))?;
    drop(manager);

    let failed = site.hardware.set_ready(&kept, "Unknown")?;
    site.hardware.set_ready(&timed, "Unknown")?;
    site.hardware.set_ready(&plain, "Unknown")?;
    site.wait_gone(&plain)?;
    pools[1..].iter().try_for_each(|pool| pool.during(failed..).untouched())
}

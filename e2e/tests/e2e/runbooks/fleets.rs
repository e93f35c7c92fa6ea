//! The runbooks of paced control planes, waves and freezes.

use anyhow::Context;
use e2e::kinds::MACHINE;
use e2e::{ClusterSpec, NEXT_VERSION, Object, PoolSpec, Result, Scenario, Setup, Site, scenario};
use jiff::{Timestamp, ToSpan};

use super::{open, paris};
use crate::wait_for::Storage;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(three_nodes_with_storage).alone_with(Setup::Kubeadm),
        scenario!(staging_first),
        scenario!(change_freeze),
    ]
}

/// The control plane's rollout begins while a worker is rebuilt. Ceph is unhealthy after each removal.
fn three_nodes_with_storage(site: &Site) -> Result<()> {
    let ceph = Storage::start(site)?;
    let _manager = site.management.start_manager(&["--leader-elect", &ceph.flag_for_any_cluster()])?;
    let spec = paris().kubeadm().control_plane_surge(0).hosts(5);
    let (cluster, [workers]) = site.start(spec, [PoolSpec::new("workers", 2, (0, 1))])?;
    let (plane, mut old) = (&cluster.control_plane, workers.hold_cleaning());
    old.extend(plane.machines().into_iter().inspect(|member| site.hardware.hold_cleaning(member)));
    let start = workers.hold_rollout("v2")?;
    let mut page = open(site, &cluster, "three-node-cluster.md")?;
    page.read("soak: 15m", "soak: 1s").read("2027-03-01T22:00:00Z", &format!("{:.0}", Timestamp::now()));
    page.through("doctor")?;
    workers.release()?;

    let mut order = String::new();
    for turn in 0..old.len() {
        ceph.set_healthy(true);
        let removed = site.wait_for("a server goes", |state| state.all(MACHINE).find(|m| m.is_deleting()).cloned())?;
        order.push(if removed.is_control_plane() { 'c' } else { 'w' });
        if turn == 0 {
            page.through("kubectl apply")?;
            plane.wait_refused()?;
            plane.wait_held("Soaking")?;
            page.through("status")?;
        }
        ceph.set_healthy(false);
        let closed = site.mark("Ceph recovers")?;
        ceph.wait_scraped()?;
        site.hardware.finish_cleaning(removed.name())?;
        site.wait_gone(removed.name())?;
        plane.wait_serving(3)?;
        workers.wait_serving(2)?;
        if turn < 3 {
            plane.wait_refused()?;
        }
        assert_eq!([plane.during(closed..).deleted, workers.during(closed..).deleted].concat(), [""; 0]);
    }
    page.finish()?;
    assert_eq!(order, "wcccw");
    site.history()
        .always(start.., "four serve", |state| state.all(MACHINE).filter(|m| state.is_serving(m)).count() >= 4)
}

/// Production's version is raised first.
fn staging_first(site: &Site) -> Result<()> {
    let one = e2e::json!({"replicas": 1});
    let spec = paris().control_plane_machines().control_plane_patched(&one);
    let (paris, [workers]) = site.start(spec, [PoolSpec::new("workers", 1, (1, 0))])?;
    let (_, [staging]) = site.start(ClusterSpec::named("staging"), [PoolSpec::new("staging-workers", 1, (1, 0))])?;
    let (mut page, start) = (open(site, &paris, "staging-first.md")?, site.mark("the runbook starts")?);
    page.read("bake: 2d", "bake: 5s").through("kubectl apply")?;
    page.through("kubectl apply")?;
    assert!(paris.control_plane.wait_held("WaitingForWave")?.contains(NEXT_VERSION));
    paris.control_plane.wait_refused()?;
    page.through("status")?;
    page.finish()?;

    let history = site.history();
    let is_new = |machine: &Object| machine["spec"]["version"] == NEXT_VERSION;
    let staged = history.first(start.., |state| state.machines(&staging.name).all(is_new)).context("staging is old")?;
    let begun =
        history.first(start.., |state| state.control_plane_machines("paris").any(is_new)).context("paris is old")?;
    // By the stored times, since our own watch may lag. Staging's host is the first to be cleaned.
    let (state, time) = (site.now(), |object: &Object, at: &str| object.text(at).parse::<Timestamp>().ok());
    let hosts = state.all(site.hardware.provider.kinds().host);
    let freed = hosts.filter_map(|host| time(host, "/status/operationHistory/deprovision/end")).min();
    let born = state.control_plane_machines("paris").find_map(|member| time(member, "/metadata/creationTimestamp"));
    let (freed, born) = freed.zip(born).context("nothing was rebuilt")?;
    assert!(staged < begun && born.as_second() - freed.as_second() >= 5, "{freed} {born}");
    workers.during(start..=begun).untouched()
}

/// Applied on the eve of the freeze. The scenario then moves the freeze, in place of the calendar.
fn change_freeze(site: &Site) -> Result<()> {
    let (cluster, [workers]) = site.start(paris(), [PoolSpec::new("workers", 2, (0, 1))])?;
    workers.image_patch("v2")?;
    let (mut page, old) = (open(site, &cluster, "change-freeze.md")?, workers.hold_cleaning());
    page.read("2027-12", "2037-12").read("2028-01", "2038-01").through("capi-pacer plan")?;
    let forecast = page.shell.ok("cd; capi-pacer plan -f site.yaml --start '2037-12-22T22:55:00Z'")?;
    assert!(forecast.contains("It finishes Sat 2 Jan 2038 23:"), "{forecast}");
    page.through("kubectl apply")?;

    let first = workers.wait_deleting(1)?.remove(0);
    let until = |end: Timestamp| cluster.set("freeze", &format!("2020-01-01..{} UTC", end.strftime("%F %T")));
    let frozen = until(Timestamp::now() + 240.hours())?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    site.wait_gone(&first)?;
    workers.wait_serving(2)?;
    workers.wait_held("Frozen")?;
    page.through("status")?;

    let end = Timestamp::from_second(Timestamp::now().as_second() + 8)?;
    let shortened = until(end)?;
    page.finish()?;
    assert_eq!(workers.during(frozen..shortened).deleted, [""; 0]);
    site.history().always(shortened.., "nothing goes before the end", |state| {
        let deletions = state.machines("workers").filter_map(|m| m.text("/metadata/deletionTimestamp").parse().ok());
        deletions.into_iter().all(|at: Timestamp| at >= end)
    })
}

//! Each page of `docs/runbooks`, followed from top to bottom. A scenario plays only the world around it.

mod fleets;
mod page;
mod tutorial;

use anyhow::Context;
use e2e::kinds::POOL;
use e2e::{Cluster, ClusterSpec, PoolSpec, Result, Scenario, Site, json, scenario, tools};
use jiff::{Timestamp, ToSpan};

use self::page::Page;
use crate::choice::{Racks, host};
use crate::doubt::reboot;
use crate::plan::{Manifests, home};
use crate::wait_for::{Storage, wait_closed};

const IN_CHART: &str = "chart/templates/site.yaml";

pub fn scenarios() -> Vec<Scenario> {
    let own = [
        scenario!(adopting_a_site).alone(),
        scenario!(no_spare_host),
        scenario!(nightly_image),
        scenario!(storage_cluster),
        scenario!(storage_cluster_while_its_nodes_reboot).alone(),
        scenario!(rack_by_rack).alone(),
        scenario!(primary_last),
        scenario!(flaky_server),
        scenario!(stalled_rollout),
        scenario!(stop_and_roll_back),
        scenario!(gitops),
    ];
    own.into_iter().chain(fleets::scenarios()).chain(tutorial::scenarios()).collect()
}

fn paris() -> ClusterSpec {
    ClusterSpec::named("paris")
}

fn open<'s>(site: &'s Site, cluster: &Cluster, page: &str) -> Result<Page<'s>> {
    Page::open(site, page, Manifests::of(site, cluster)?, "site.yaml")
}

/// The site is a Helm release, which owns this pool.
fn open_with_helm<'s>(site: &'s Site, cluster: &Cluster, page: &str, name: &str) -> Result<Page<'s>> {
    let page = Page::open(site, page, Manifests::of(site, cluster)?, IN_CHART)?;
    let home = home(&page.shell)?;
    std::os::unix::fs::symlink(tools::installed("bin/helm")?, home.join("helm"))?;
    std::fs::write(home.join("chart/Chart.yaml"), "{apiVersion: v2, name: paris, version: 1.0.0}")?;
    page.shell.ok("cd; helm install paris ./chart --take-ownership --force-conflicts")?;
    // As if Helm had created the pool.
    e2e::eventually("Helm alone owns the pool's spec", || {
        let pool = site.api().get(POOL, name)?;
        let mut owners = pool.items("/metadata/managedFields").to_vec();
        owners.retain(|owner| owner["manager"] != "e2e");
        let version = &pool["metadata"]["resourceVersion"];
        site.patch(POOL, name, &json!({"metadata": {"resourceVersion": version, "managedFields": owners}}))
    })?;
    Ok(page)
}

fn adopting_a_site(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&["--leader-elect"])?;
    let pools = [PoolSpec::new("storage", 1, (0, 1)).unpaced(), PoolSpec::new("workers", 1, (1, 0)).unpaced()];
    let (cluster, _) = site.start(paris().hosts(3), pools)?;
    let (page, start) = (open(site, &cluster, "adopt-a-site.md")?, site.mark("the runbook starts")?);
    page.finish()?;
    site.wait_quiet(2)?;
    site.during(start..).untouched()
}

fn no_spare_host(site: &Site) -> Result<()> {
    let spec = paris().control_plane_machines().control_plane_surge(1).hosts(5);
    let (cluster, [workers]) = site.start(spec, [PoolSpec::new("workers", 2, (1, 0))])?;
    let (mut page, start) = (open(site, &cluster, "no-spare-host.md")?, site.mark("the runbook starts")?);
    site.hardware.hold_provisioning(true);
    page.through("kubectl apply")?;
    workers.wait_held("ControlPlaneBusy")?;
    // It rests there, so `status` cannot read its Machines before a step and its counters after.
    site.wait("the control plane's first new Machine is on its way", |state| {
        cluster.control_plane.get(state).is_some_and(|plane| plane.count("/status/upToDateReplicas") == 1)
    })?;
    page.through("status")?;
    site.hardware.hold_provisioning(false);
    page.finish()?;

    let record = workers.during(start..);
    assert_eq!((record.created.len(), record.most_down), (2, 1));
    Ok(())
}

fn nightly_image(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("batch", 2, (1, 0)), PoolSpec::new("web", 1, (1, 0))];
    let (cluster, [batch, web]) = site.start(paris().hosts(4), pools)?;
    batch.image_patch("v2")?;
    web.image_patch("v2")?;
    let (mut page, start) = (open(site, &cluster, "nightly-image.md")?, site.mark("the runbook starts")?);
    let [opens, closes] = [3, 9].map(|hours| (Timestamp::now() + hours.hours()).strftime("%H:%M").to_string());
    page.read("Mon-Fri 22:00-05:00 Europe/Paris", &format!("{opens}-{closes} UTC"));
    page.through("kubectl apply")?;
    batch.wait_held("OutsideWindow")?;
    page.through("status")?;
    site.during(start..).untouched()?;

    cluster.set("window", "00:00-24:00 UTC")?;
    page.finish()?;
    let record = site.during(start..);
    assert_eq!((record.created.len(), record.most_down), (3, 0));
    Ok(())
}

/// The shared manager has no Prometheus, which is the loss that the page's step 4 is for. Helm makes the
/// changes, so that step must not conflict with it.
fn storage_cluster(site: &Site) -> Result<()> {
    let (cluster, [storage]) = site.start(paris(), [PoolSpec::new("storage", 2, (0, 1))])?;
    storage.image_patch("v2")?;
    let mut page = open_with_helm(site, &cluster, "storage-cluster.md", &storage.name)?;
    let (start, apply) =
        (site.mark("the runbook starts")?, format!("kubectl apply -n {} -f site.yaml", site.namespace()));
    page.read(&apply, "helm upgrade paris ./chart").read("site.yaml", IN_CHART);
    page.read("soak: 15m", "soak: 1s").read("soak: 90m", "soak: 2s");
    page.through("kubectl apply")?;
    storage.wait_held("GateClosed")?;
    page.through("release")?;
    storage.during(start..).untouched()?;
    page.finish()?;
    assert_eq!((storage.machines_on("v2").len(), storage.during(start..).most_down), (2, 1));
    Ok(())
}

/// Ceph is unhealthy at the start and after each removal, and meanwhile any of the Nodes reboot.
fn storage_cluster_while_its_nodes_reboot(site: &Site) -> Result<()> {
    let ceph = Storage::start(site)?;
    let _manager = site.management.start_manager(&[&ceph.flag_for_any_cluster()])?;
    let (cluster, [storage]) = site.start(paris(), [PoolSpec::new("storage", 2, (0, 1))])?;
    storage.image_patch("v2")?;
    let (mut page, start) = (open(site, &cluster, "storage-cluster.md")?, site.mark("the runbook starts")?);
    let (old, mut dice) = (storage.hold_cleaning(), fastrand::Rng::with_seed(1));
    page.read("soak: 15m", "soak: 1s").through("kubectl apply")?;
    wait_closed(&storage, "0 or NaN")?;
    page.through("release")?;
    page.skip(2);
    let mut closed = start;
    for _ in &old {
        wait_closed(&storage, "0 or NaN")?;
        for most in [2, 1, 2] {
            reboot(site, &dice.choose_multiple(storage.machines(), most), || Ok(()))?;
        }
        assert_eq!(storage.during(closed..).deleted, [""; 0]);

        ceph.set_healthy(true);
        let removed = storage.wait_deleting(1)?.remove(0);
        ceph.set_healthy(false);
        closed = site.mark("Ceph recovers")?;
        ceph.wait_scraped()?;
        site.hardware.finish_cleaning(&removed)?;
        site.wait_gone(&removed)?;
        storage.wait_serving(2)?;
    }
    page.finish()?;
    assert_eq!(storage.machines_on("v2").len(), 2);
    Ok(())
}

fn rack_by_rack(site: &Site) -> Result<()> {
    let ceph = Storage::start(site)?;
    ceph.set_healthy(true);
    let _manager = site.management.start_manager(&[&ceph.flag_for_any_cluster()])?;
    let (cluster, [storage]) = site.start(paris().hosts(4), [PoolSpec::new("storage", 4, (0, 1))])?;
    let (racks, old) = (Racks::deal(site, &[&storage], "ab")?, storage.hold_cleaning());
    storage.image_patch("v2")?;
    let (mut page, start) = (open(site, &cluster, "rack-by-rack.md")?, site.mark("the runbook starts")?);
    page.through("kubectl apply")?;
    storage.wait_deleting(2)?;
    page.through("status")?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    page.finish()?;
    assert_eq!(racks.of(&storage.during(start..).deleted), "aabb");
    Racks::never_two_down(site, start)
}

fn primary_last(site: &Site) -> Result<()> {
    let (cluster, [db]) = site.start(paris(), [PoolSpec::new("db", 2, (1, 0))])?;
    db.image_patch("v2")?;
    let (mut page, start) = (open(site, &cluster, "primary-last.md")?, site.mark("the runbook starts")?);
    let [primary, replica] = <[_; 2]>::try_from(db.machines()).ok().context("it has not 2 Machines")?;
    page.read("db-7f9c4-x2k8p", &primary).read("rack2-07", &host(site, &primary)?);
    page.through("capi-pacer wait")?;
    site.wait_gone(&replica)?;
    assert_eq!(db.during(start..).deleted, [replica.as_str()]);
    page.finish()?;
    site.wait_gone(&primary)?;
    assert_eq!((db.during(start..).deleted, db.machines_on("v2").len()), (vec![replica, primary], 2));
    Ok(())
}

fn flaky_server(site: &Site) -> Result<()> {
    let (cluster, [workers]) = site.start(paris().hosts(3), [PoolSpec::new("workers", 2, (0, 1))])?;
    let (mut page, start) = (open(site, &cluster, "flaky-server.md")?, site.mark("the runbook starts")?);
    let flaky = workers.machines().remove(1);
    page.read("workers-7f9c4-x2k8p", &flaky).read("rack2-07", &host(site, &flaky)?);
    page.finish()?;
    site.wait_gone(&flaky)?;
    assert_eq!(workers.during(start..).deleted, [flaky]);
    site.history().always(start.., "two serve", |state| state.serving("workers") >= 2)
}

fn stalled_rollout(site: &Site) -> Result<()> {
    let (cluster, [workers]) = site.start(paris(), [PoolSpec::new("workers", 2, (0, 1)).with("deadline", "1s")])?;
    let old = workers.hold_cleaning();
    workers.set_image("v2")?;
    let mut page = open(site, &cluster, "stalled-rollout.md")?;
    let stuck = workers.wait_deleting(1)?.remove(0);
    workers.wait("has stalled in cleaning", |state, pool| {
        let host = site.hardware.host_of(state, &stuck);
        pool.condition("RolloutStalled")["message"].to_string().contains("Stage: cleaning")
            && host.is_some_and(|host| host.text("/status/provisioning/state") == "deprovisioning")
    })?;
    let state = site.now();
    let host = site.hardware.host_of(&state, &stuck).context("it has no host")?;
    page.read("workers-7f9c4-x2k8p", &stuck).read("rack2-07", host.name());
    page.through("get baremetalhost")?;
    assert!(page.shell.exits(6, "capi-pacer plan")?.contains("Stalled"));
    assert!(page.shell.ok("capi-pacer status")?.contains("no end as things stand"));

    workers.unset("deadline")?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    workers.wait("is no longer stalled", |_, pool| !pool.is("RolloutStalled"))?;
    page.through("capi-pacer wait")?;

    workers.set("soak", "30")?;
    workers.wait_condition("RolloutHeld", "InvalidSetting")?;
    page.through("kubectl apply")?;
    workers.wait_unmarked()?;
    page.finish()
}

fn stop_and_roll_back(site: &Site) -> Result<()> {
    let (cluster, [workers]) = site.start(paris(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let old = workers.hold_cleaning();
    let start = workers.set_image("v2")?;
    workers.wait_deleting(1)?;
    let mut page = open(site, &cluster, "stop-and-roll-back.md")?;
    page.through("capi-pacer hold")?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    workers.wait_serving(2)?;
    workers.wait_held("HeldByOperator")?;
    page.finish()?;

    assert_eq!(workers.machines_on("a").len(), 2);
    assert_eq!(workers.during(start..).deleted.iter().filter(|machine| old.contains(machine)).count(), 1);
    Ok(())
}

fn gitops(site: &Site) -> Result<()> {
    let (cluster, [workers]) = site.start(paris(), [PoolSpec::new("workers", 1, (0, 1))])?;
    workers.image_patch("v2")?;
    let (mut page, plane) =
        (open_with_helm(site, &cluster, "gitops.md", &workers.name)?, cluster.control_plane.kind()?);
    page.read("kubeadmcontrolplanes", plane.plural);
    page.finish()?;
    assert_eq!(workers.machines_on("v2").len(), 1);
    Ok(())
}

//! `control-plane: paced`. The three-node cluster with storage is a runbook.

use e2e::kinds::{CLUSTER, MACHINE};
use e2e::stand_in::Dialect;
use e2e::{
    Cluster, ClusterSpec, HOLD, Mark, NEXT_VERSION, Object, PoolSpec, Result, Scenario, Setup, Site, eventually, json,
    scenario,
};
use jiff::{Timestamp, ToSpan};

use crate::cli::shell::Shell;
use crate::history::history;

const MEMBER: &str = "cluster.x-k8s.io/control-plane";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(merged_at_noon_with_no_surge_and_a_stranded_worker).alone_with(Setup::Kubeadm),
        scenario!(merged_at_noon_with_a_surge).alone_with(Setup::Kubeadm),
        scenario!(another_provider_waits_too, "rke2", Dialect::RKE2, 1),
        scenario!(another_provider_waits_too, "k3s", Dialect::K3S, 1),
        scenario!(a_member_given_up_in_the_old_conditions_goes_while_we_are_down).alone(),
        scenario!(with_no_machines_it_protects_nothing),
    ]
}

pub fn paced() -> ClusterSpec {
    ClusterSpec::default().with("control-plane", "paced").control_plane_machines()
}

/// From then on the control plane is held without us too.
pub fn wait_guarded(site: &Site, cluster: &Cluster) -> Result<()> {
    site.wait("we have seen the control plane serve", |state| {
        state.control_plane_machines(&cluster.name).all(|machine| machine.annotation("capi-pacer.io/guarded").is_some())
    })
}

fn at_noon(surge: usize) -> ClusterSpec {
    let [opens, closes] = [3, 9].map(|hours| (Timestamp::now() + hours.hours()).strftime("%H:%M").to_string());
    paced()
        .kubeadm()
        .control_plane_surge(surge)
        .with("window", &format!("{opens}-{closes} UTC"))
        .with("max-unavailable", "1")
}

/// Its health check condemns a member, and the control plane is whole again. Returns that moment.
fn a_member_dies(site: &Site, cluster: &Cluster) -> Result<Mark> {
    let (plane, start) = (&cluster.control_plane, site.mark("a member dies")?);
    let dead = plane.machines().remove(0);
    cluster.check_health_of(MEMBER, 1, None)?;
    site.hardware.set_ready(&dead, "Unknown")?;
    site.wait("it is condemned", |state| {
        state.get(MACHINE, &dead).is_some_and(|machine| machine.condition("OwnerRemediated")["status"] == "False")
    })?;
    // v1.14.2 remediates only with stacked etcd, which needs servers. So we make that one call for it.
    site.management.controller_api()?.within(site.namespace()).delete(MACHINE, &dead)?;
    site.wait_gone(&dead)?;
    plane.wait_serving(3)?;
    assert_eq!(plane.during(start..).deleted, [dead]);
    site.mark("it has healed")
}

fn never_two_members_out(site: &Site, since: Mark) -> Result<()> {
    site.history().always(since.., "two members serve", |state| {
        state.control_plane_machines("prod").filter(|machine| state.is_serving(machine)).count() >= 2
    })
}

fn merged_at_noon_with_no_surge_and_a_stranded_worker(site: &Site) -> Result<()> {
    site.management.enter_in_inventory()?;
    let manager = site.management.start_manager(&[])?;
    let (cluster, [pool]) = site.start(at_noon(0).hosts(5), [PoolSpec::new("workers", 2, (0, 1))])?;
    let (plane, shell) = (&cluster.control_plane, Shell::of(site)?);
    wait_guarded(site, &cluster)?;

    let noon = plane.set_version(NEXT_VERSION)?;
    pool.set_version(NEXT_VERSION)?;
    plane.wait_held("OutsideWindow")?;
    plane.wait_refused()?;
    eventually("status says why, and at what cost", || {
        let status = shell.ok("capi-pacer status cluster/prod")?;
        anyhow::ensure!(status.contains("OutsideWindow") && status.contains("repairs and adds no worker"), "{status}");
        Ok(())
    })?;
    assert!(shell.ok("capi-pacer plan cluster/prod")?.contains("window"));
    shell.exits(5, "capi-pacer wait cluster/prod --timeout 2s")?;

    let rebooting = plane.machines().remove(0);
    site.hardware.set_ready(&rebooting, "Unknown")?;
    site.wait("it is down", |state| plane.get(state).is_some_and(|it| it.count("/status/availableReplicas") == 2))?;
    let deletion = site.management.controller_api()?.within(site.namespace()).delete(MACHINE, &rebooting);
    assert!(
        deletion.is_err_and(|error| e2e::Refused::with(403, &error)),
        "its controller may take a member that is down"
    );
    site.hardware.set_ready(&rebooting, "True")?;
    plane.wait_serving(3)?;

    drop(manager);
    plane.wait_refused()?;
    plane.during(noon..).untouched()?;
    let healed = a_member_dies(site, &cluster)?;
    plane.wait_refused()?;
    site.during(noon..).untouched()?;

    let _manager = site.management.start_manager(&[])?;
    let stranded = pool.machines().remove(0);
    site.delete(MACHINE, &stranded)?;
    site.wait_gone(&stranded)?;
    let night = cluster.set("window", "always")?;
    let rolled = plane.finish()?;
    pool.wait_whole()?;

    plane.during(healed..night).untouched()?;
    assert_eq!(pool.during(noon..=rolled).deleted, [stranded]);
    let is_its_own = |rollout: &Object| rollout["pool"] == "ControlPlane" && rollout["outcome"] == "Finished";
    history(&shell, |all| all.iter().any(|r| is_its_own(r) && r["secondsHeld"]["OutsideWindow"].is_number()))?;
    never_two_members_out(site, noon)
}

fn merged_at_noon_with_a_surge(site: &Site) -> Result<()> {
    site.management.enter_in_inventory()?;
    let _manager = site.management.start_manager(&[])?;
    let (cluster, []) = site.start(at_noon(1).hosts(4), [])?;
    let plane = &cluster.control_plane;
    let noon = plane.set_version(NEXT_VERSION)?;
    plane.wait_held("OutsideWindow")?;
    plane.wait_refused()?;
    plane.during(noon..).untouched()?;

    cluster.annotate(HOLD, Some("not now"))?;
    let healed = a_member_dies(site, &cluster)?;
    plane.wait_refused()?;
    plane.during(healed..).untouched()?;

    // A hold stops even the removal that ends a surge. The window does not, as it only says when a rebuild may begin.
    site.hardware.hold_provisioning(true);
    cluster.annotate(HOLD, None)?;
    let window = site.api().get(CLUSTER, "prod")?.annotation("capi-pacer.io/window").unwrap_or_default().to_owned();
    let night = cluster.set("window", "always")?;
    site.wait("it has surged", |state| state.control_plane_machines("prod").count() == 4)?;
    cluster.annotate(HOLD, Some("not now"))?;
    cluster.set("window", &window)?;
    site.hardware.hold_provisioning(false);
    plane.wait_serving(4)?;
    plane.wait_refused()?;
    assert_eq!(plane.during(night..).deleted, [""; 0]);
    cluster.annotate(HOLD, None)?;
    plane.wait_serving(3)?;
    plane.wait_held("OutsideWindow")?;
    plane.wait_refused()?;
    let record = plane.during(night..);
    assert_eq!((record.created.len(), record.deleted.len()), (1, 1));
    never_two_members_out(site, noon)?;

    // It still has a Machine to replace, and is still held.
    plane.patch_spec(&json!({"replicas": 1}))?;
    plane.wait_serving(1)?;
    site.delete(CLUSTER, "prod")?;
    site.wait("the Cluster is gone", |state| state.get(CLUSTER, "prod").is_none() && state.all(MACHINE).count() == 0)
}

/// These do not say on a Machine whether it is up to date.
fn another_provider_waits_too(site: &Site, dialect: Dialect, surge: usize) -> Result<()> {
    let spec = paced().dialect(dialect).control_plane_surge(surge).control_plane_patched(&json!({"replicas": 1}));
    let (cluster, []) = site.start(spec, [])?;
    let (plane, shell) = (&cluster.control_plane, Shell::of(site)?);
    let old = plane.machines().remove(0);
    shell.ok(&format!("capi-pacer keep machine/{old}"))?;
    let edit = plane.set_image("b")?;
    plane.wait_held("Kept")?;
    plane.wait_refused()?;
    plane.during(edit..).untouched()?;

    shell.ok(&format!("capi-pacer keep machine/{old} --let-go"))?;
    shell.ok("capi-pacer wait cluster/prod --timeout 10m")?;
    assert_eq!(plane.during(edit..).deleted, [old]);
    Ok(())
}

/// As when Metal3's reboots have run out.
fn a_member_given_up_in_the_old_conditions_goes_while_we_are_down(site: &Site) -> Result<()> {
    let manager = site.management.start_manager(&[])?;
    let (cluster, []) = site.start(paced().control_plane_surge(0), [])?;
    let plane = &cluster.control_plane;
    wait_guarded(site, &cluster)?;
    cluster.annotate(HOLD, Some(""))?;
    let edit = plane.set_version(NEXT_VERSION)?;
    plane.wait_held("HeldByOperator")?;
    drop(manager);
    plane.wait_refused()?;
    plane.during(edit..).untouched()?;

    // Whichever its controller wants to take.
    let given_up =
        json!({"type": "OwnerRemediated", "status": "False", "lastTransitionTime": format!("{:.0}", Timestamp::now())});
    for member in plane.machines() {
        site.patch_status(MACHINE, &member, &json!({"deprecated": {"v1beta1": {"conditions": [given_up]}}}))?;
    }
    site.wait("a member goes", |_| !plane.during(edit..).deleted.is_empty())
}

fn with_no_machines_it_protects_nothing(site: &Site) -> Result<()> {
    site.start(ClusterSpec::default().with("control-plane", "paced"), [])?;
    let status = Shell::of(site)?.ok("capi-pacer status")?;
    assert!(status.contains("Warning:") && status.contains("capi-pacer.io/control-plane"), "{status}");
    Ok(())
}

//! Where the real providers do other than one would guess. Each stand-in says what its provider does.

use anyhow::{Context, ensure};
use e2e::kinds::{HEALTH_CHECK, MACHINE};
use e2e::stand_in::{self, CONFIG, CONFIG_TEMPLATE, Dialect, Hetzner, Metal3};
use e2e::{ClusterSpec, Mark, Pool, PoolSpec, Release, Result, Scenario, Site, VERSION, Value, json, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(an_adopted_host_would_not_come_back),
        scenario!(a_spare_is_none_while_metal3_may_pick_a_detached_host),
        scenario!(a_spare_is_none_while_metal3_waits_for_a_kept_host),
        scenario!(a_host_comes_back_without_its_servicing_error_and_its_label),
        scenario!(a_metal3_machine_is_replaced_once_its_reboots_have_run_out),
        scenario!(a_hetzner_machine_is_replaced_unless_its_error_is_permanent).hosts(&Hetzner),
        scenario!(a_hetzner_host_with_no_disk_hints_is_no_spare).hosts(&Hetzner),
        scenario!(a_bootstrap_template_skips_preflight, "v1_14", true),
        scenario!(a_bootstrap_template_skips_preflight, "not_in_v1_13", false).on(Release::V1_13),
        scenario!(k0s_controllers_without_nodes_are_no_rebuilds).alone(),
    ]
}

/// A pool of 1 with these limits, and its Machine and host.
fn lone<'s>(site: &'s Site, hosts: usize, limits: (usize, usize)) -> Result<(Pool<'s>, String, String)> {
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(hosts), [PoolSpec::new("workers", 1, limits)])?;
    let machine = pool.machines().remove(0);
    let host = host_of(site, &machine)?;
    Ok((pool, machine, host))
}

fn host_of(site: &Site, machine: &str) -> Result<String> {
    Ok(site.hardware.host_of(&site.now(), machine).context("it has no host")?.name().to_owned())
}

fn edit_host(site: &Site, host: &str, patch: &Value) -> Result<Mark> {
    site.edit(site.hardware.provider.kinds().host, host, patch)
}

fn report_on_host(site: &Site, host: &str, status: &Value) -> Result<Mark> {
    let mark = site.mark(&format!("{host} reports {status}"))?;
    site.patch_status(site.hardware.provider.kinds().host, host, status).map(|_| mark)
}

/// Gives the pool a new image, and checks that it waits for a host, with this in its message, until `fix`.
fn waits_for_a_host(site: &Site, pool: &Pool, cause: &str, fix: impl FnOnce() -> Result<Mark>) -> Result<()> {
    // A permit rests only on the hosts that the manager knows of, and its watch may lag.
    let edit = pool.hold_rollout("b")?;
    pool.wait_held_saying("HeldByOperator", cause)?;
    pool.release()?;
    pool.wait_held_saying("NoSpareHost", cause)?;
    site.wait_quiet(2)?;
    let fixed = fix()?;
    pool.wait_whole()?;
    pool.during(edit..=fixed).untouched()
}

fn rack_a_spare(site: &Site) -> Result<Mark> {
    let mark = site.mark("a spare is racked")?;
    site.hardware.rack(1, &json!({})).map(|_| mark)
}

fn an_adopted_host_would_not_come_back(site: &Site) -> Result<()> {
    let (pool, _, host) = lone(site, 1, (0, 1))?;
    edit_host(site, &host, &json!({"spec": {"externallyProvisioned": true}}))?;
    report_on_host(site, &host, &json!({"provisioning": {"state": "externally provisioned"}}))?;
    waits_for_a_host(site, &pool, "1 externally provisioned", || rack_a_spare(site))
}

fn a_spare_is_none_while_metal3_may_pick_a_detached_host(site: &Site) -> Result<()> {
    let (pool, ..) = lone(site, 2, (1, 0))?;
    let detached = site.hardware.rack(1, &json!({}))?.remove(0);
    let annotate = |key: &str| edit_host(site, &detached, &json!({"metadata": {"annotations": {key: ""}}}));
    annotate("baremetalhost.metal3.io/detached")?;
    waits_for_a_host(site, &pool, &detached, || annotate("capm3.metal3.io/unhealthy"))
}

fn a_spare_is_none_while_metal3_waits_for_a_kept_host(site: &Site) -> Result<()> {
    let (pool, ..) = lone(site, 2, (0, 1))?;
    let kept = site.hardware.rack(1, &json!({"infrastructure.cluster.x-k8s.io/node-reuse": "md-workers"}))?.remove(0);
    let enter = |state| report_on_host(site, &kept, &json!({"provisioning": {"state": state}}));
    enter("preparing")?;
    waits_for_a_host(site, &pool, &kept, || enter("available"))?;
    assert_eq!(host_of(site, &pool.machines()[0])?, kept);
    Ok(())
}

fn a_host_comes_back_without_its_servicing_error_and_its_label(site: &Site) -> Result<()> {
    let (pool, _, host) = lone(site, 1, (0, 1))?;
    report_on_host(site, &host, &json!({"errorType": "power management error", "errorMessage": "no BMC"}))?;
    let patch = pool.image_patch("b")?;
    let unused = json!({"matchExpressions": [{"key": "cluster.x-k8s.io/cluster-name", "operator": "!"}]});
    let template = site.hardware.provider.kinds().machine_template;
    site.patch(template, "workers-b", &json!({"spec": {"template": {"spec": {"hostSelector": unused}}}}))?;

    let edit = pool.patch(&patch)?;
    pool.wait_held("NoSpareHost")?;
    let fixed = report_on_host(site, &host, &json!({"errorType": "servicing error", "errorMessage": "firmware"}))?;
    pool.wait_whole()?;
    pool.during(edit..=fixed).untouched()
}

fn a_metal3_machine_is_replaced_once_its_reboots_have_run_out(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    let template = Metal3::REMEDIATION_TEMPLATE;
    for kind in [Metal3::REMEDIATION, template] {
        site.api().define(kind, "v1beta2")?;
    }
    site.watch(Metal3::REMEDIATION)?;
    site.apply(template, "reboot", json!({"spec": {"template": {"spec": {"strategy": {"type": "Reboot"}}}}}))?;
    cluster.check_health(1, None)?;
    let reference = json!({"apiVersion": template.api_version, "kind": template.name, "name": "reboot"});
    site.patch(HEALTH_CHECK, &cluster.name, &json!({"spec": {"remediation": {"templateRef": reference}}}))?;
    site.wait("the health check has its template", |state| state.all(HEALTH_CHECK).all(e2e::Object::is_observed))?;
    let (held, machine) = (pool.hold_rollout("b")?, pool.machines().remove(1));

    site.hardware.set_ready(&machine, "Unknown")?;
    site.wait("it is being rebooted", |state| state.get(Metal3::REMEDIATION, &machine).is_some())?;
    site.wait_quiet(3)?;
    let given_up = Metal3::give_up_rebooting(site, &machine, &host_of(site, &machine)?)?;
    site.wait_gone(&machine)?;
    pool.wait_serving(2)?;
    pool.wait_held("HeldByOperator")?;

    assert_eq!(pool.during(held..).deleted, [machine]);
    pool.during(held..=given_up).untouched()
}

fn a_hetzner_machine_is_replaced_unless_its_error_is_permanent(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default().hosts(2), [PoolSpec::new("workers", 2, (0, 1))])?;
    cluster.check_health(3600, None)?;
    let held = pool.hold_rollout("b")?;
    let [fatal, permanent] = <[String; 2]>::try_from(pool.machines()).ok().context("it has not two Machines")?;

    Hetzner::fail(site, &fatal, &host_of(site, &fatal)?, "fatal error")?;
    site.wait_gone(&fatal)?;
    pool.wait_serving(2)?;

    Hetzner::fail(site, &permanent, &host_of(site, &permanent)?, "permanent error")?;
    pool.release()?;
    let message = pool.wait_held("NoSpareHost")?;
    ensure!(message.contains("1 in error"), "{message}");
    assert_eq!(pool.during(held..).deleted, [fatal]);
    Ok(())
}

fn a_hetzner_host_with_no_disk_hints_is_no_spare(site: &Site) -> Result<()> {
    let (pool, ..) = lone(site, 1, (1, 0))?;
    site.apply(site.hardware.provider.kinds().host, "bare", json!({"spec": {}}))?;
    // The provider takes it last, so it is no danger once there is another.
    waits_for_a_host(site, &pool, "1 with no rootDeviceHints", || rack_a_spare(site))
}

/// A pool four minors behind its control plane fails preflight, unless that check is skipped.
fn a_bootstrap_template_skips_preflight(site: &Site, is_honoured: bool) -> Result<()> {
    const SKIP: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
    site.watch(CONFIG)?;
    site.run(stand_in::bootstrap)?;
    let template = json!({"metadata": {"annotations": {SKIP: "All"}}, "spec": {"template": {"spec": {}}}});
    site.apply(CONFIG_TEMPLATE, "lax", template)?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;

    let bootstrap = json!({"dataSecretName": null, "configRef": CONFIG_TEMPLATE.reference("lax")});
    let edit = pool.patch(&json!({"spec": {"template": {"spec": {"version": "v1.29.0", "bootstrap": bootstrap}}}}))?;
    if !is_honoured {
        pool.wait_held("PreflightFailing")?;
        pool.during(edit..).untouched()?;
        pool.annotate(SKIP, Some("All"))?;
    }
    pool.wait_whole().map(drop)
}

fn k0s_controllers_without_nodes_are_no_rebuilds(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&["--max-rebuilds=3"])?;
    let spec = ClusterSpec::default().dialect(Dialect::K0S).hosts(4);
    let (cluster, [pool]) = site.start(spec, [PoolSpec::new("workers", 1, (0, 1))])?;
    cluster.control_plane.freeze();
    site.hardware.never_boot("controller");
    site.hardware.hold_provisioning(true);
    let provider = site.hardware.provider;
    for name in ["controller-0", "controller-1", "controller-2"] {
        let labels = json!({"cluster.x-k8s.io/cluster-name": cluster.name, "cluster.x-k8s.io/control-plane": ""});
        let server = json!({"metadata": {"labels": labels}, "spec": provider.machine_spec("controller", &json!({}))});
        site.apply(provider.kinds().machine, name, server)?;
        let spec = json!({
            "clusterName": cluster.name, "version": VERSION, "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": provider.kinds().machine.reference(name),
        });
        site.apply(MACHINE, name, json!({"metadata": {"labels": labels}, "spec": spec}))?;
    }
    let status = json!({"externalManagedControlPlane": true, "readyReplicas": 0, "availableReplicas": 0});
    site.patch_status(Dialect::K0S.kind, "prod-cp", &status)?;

    // While they are being provisioned, they do count.
    site.wait("each has a host", |state| {
        state.control_plane_machines("prod").all(|machine| site.hardware.host_of(state, machine.name()).is_some())
    })?;
    pool.set_image("b")?;
    pool.wait_held("SiteBusy")?;
    site.hardware.hold_provisioning(false);
    pool.wait_whole()?;
    ensure!(site.now().control_plane_machines("prod").all(|machine| !machine.is("Available")), "one has a Node");
    Ok(())
}

//! Scarce hosts. The stand-in providers pick at random among the hosts that fit.

use anyhow::{Result, ensure};
use e2e::kinds::{CLUSTER_ROLE, MACHINE};
use e2e::stand_in::{Hetzner, Tinkerbell};
use e2e::{ClusterSpec, Mark, Object, Pool, PoolSpec, Scenario, Site, scenario};
use serde_json::json;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(no_spare_holds_until_the_pool_may_delete_first),
        scenario!(false_spares_are_counted_by_cause_until_a_real_one_is_racked),
        scenario!(one_spare_is_passed_between_pools_and_clusters),
        scenario!(a_freed_host_goes_back_to_the_pool_that_is_owed_it),
        scenario!(surge_is_given_back_to_a_control_plane_that_needs_the_host),
        scenario!(a_paused_pool_never_deletes_first),
        scenario!(an_unreadable_selector_holds_the_rollout),
        scenario!(a_hetzner_host_in_maintenance_is_no_spare).hosts(&Hetzner),
        // Its Hardware ties all namespaces into one site, which would slow the other scenarios.
        scenario!(tinkerbell_hardware_is_counted_and_a_forbidden_inventory_holds).hosts(&Tinkerbell).alone(),
    ]
}

fn surging(name: &str, replicas: usize) -> PoolSpec {
    PoolSpec::new(name, replicas, (1, 0))
}

/// Fails if the site ever had more Machines than hosts. One that has given its host back may linger, and needs none.
fn never_outnumbered(site: &Site, since: Mark, hosts: usize) -> Result<()> {
    site.history().always(since.., "there was a host for every Machine", |state| {
        let needs_host = |m: &&Object| !m.is_deleting() || site.hardware.host_of(state, m.name()).is_some();
        state.all(MACHINE).filter(needs_host).count() <= hosts
    })
}

fn finish(pools: &[&Pool]) -> Result<()> {
    pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))
}

fn no_spare_holds_until_the_pool_may_delete_first(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(3), [surging("workers", 3)])?;

    let edit = pool.set_image("b")?;
    let message = pool.wait_held("NoSpareHost")?;
    ensure!(message.contains("Of 3 hosts: 3 in use."), "{message}");
    let allowed = pool.set("replace", "delete-first-if-no-spare")?;
    pool.wait_whole()?;

    pool.during(edit..=allowed).untouched()?;
    let record = pool.during(edit..);
    ensure!((record.most_down, record.deleted.len()) == (1, 3), "{record:?}");
    never_outnumbered(site, edit, 3)
}

fn false_spares_are_counted_by_cause_until_a_real_one_is_racked(site: &Site) -> Result<()> {
    let storage = json!({"role": "storage"});
    site.hardware.rack(1, &storage)?;
    let (_, [pool]) =
        site.start(ClusterSpec::default().hosts(2), [surging("workers", 1).on_hosts("role", "storage")])?;
    let unhealthy = site.hardware.rack(1, &storage)?.remove(0);
    site.annotate(site.hardware.provider.kinds().host, &unhealthy, "capm3.metal3.io/unhealthy", Some(""))?;

    let edit = pool.set_image("b")?;
    let causes = "with role=storage. Of 4 hosts: 1 in use, 2 not matching the selector, 1 marked unhealthy.";
    pool.wait_held_saying("NoSpareHost", causes)?;
    let racked = site.mark("a real spare is racked")?;
    site.hardware.rack(1, &storage)?;
    pool.wait_whole()?;

    pool.during(edit..=racked).untouched()
}

fn one_spare_is_passed_between_pools_and_clusters(site: &Site) -> Result<()> {
    let (_, [a, b]) = site.start(ClusterSpec::named("one").hosts(4), [surging("a", 2), surging("b", 2)])?;
    let (_, [c]) = site.start(ClusterSpec::named("two").hosts(3), [surging("c", 2)])?;

    let edit = a.set_image("b")?;
    b.set_image("b")?;
    c.set_image("b")?;
    finish(&[&a, &b, &c])?;

    let record = site.during(edit..);
    ensure!((record.most_down, record.created.len()) == (0, 6), "{record:?}");
    never_outnumbered(site, edit, 7)
}

fn a_freed_host_goes_back_to_the_pool_that_is_owed_it(site: &Site) -> Result<()> {
    let (_, [a, b]) = site.start(ClusterSpec::default().hosts(3), [PoolSpec::new("a", 2, (0, 1)), surging("b", 1)])?;

    let edit = b.set_image("b")?;
    b.wait_held("NoSpareHost")?;
    a.set_image("b")?;
    a.wait_whole()?;

    b.during(edit..).untouched()?;
    never_outnumbered(site, edit, 3)
}

fn surge_is_given_back_to_a_control_plane_that_needs_the_host(site: &Site) -> Result<()> {
    let spec = ClusterSpec::default().control_plane_machines().control_plane_patched(&json!({"replicas": 1}));
    let (cluster, [pool]) = site.start(spec.hosts(5), [surging("workers", 3)])?;

    site.hardware.hold_provisioning(true);
    let edit = pool.set_image("b")?;
    pool.wait_machines(4)?;
    site.wait("the surge has the only spare", |state| {
        state.machines("workers").all(|machine| site.hardware.host_of(state, machine.name()).is_some())
    })?;
    let rolling = cluster.control_plane.set_image("b")?;
    pool.wait_condition("RolloutHeld", "ControlPlaneBusy")?;
    site.hardware.hold_provisioning(false);
    let rolled = cluster.control_plane.finish()?;
    pool.wait_whole()?;

    let meanwhile = pool.during(rolling..=rolled);
    ensure!(meanwhile.created.is_empty() && meanwhile.deleted.len() == 1, "{meanwhile:?}");
    ensure!(pool.during(edit..).most_down == 0, "a worker was down");
    Ok(())
}

fn a_paused_pool_never_deletes_first(site: &Site) -> Result<()> {
    let (_, [pool]) =
        site.start(ClusterSpec::default().hosts(2), [surging("workers", 2).with("replace", "delete-first")])?;

    let edit = pool.hold_rollout("b")?;
    pool.set_paused(true)?;
    pool.release()?;
    pool.wait("has lost its hold", |_, pool| pool.condition("RolloutHeld")["reason"] != "HeldByOperator")?;
    site.wait_quiet(3)?;
    let resumed = pool.set_paused(false)?;
    pool.wait_whole()?;

    pool.during(edit..=resumed).untouched()?;
    never_outnumbered(site, edit, 2)
}

fn an_unreadable_selector_holds_the_rollout(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;

    let (provider, term) = (site.hardware.provider, json!({"key": "role", "operator": "DoesNotExist"}));
    let (kind, mut spec) = (provider.kinds().machine_template, provider.machine_spec("b", &json!({})));
    spec["hostSelector"]["matchExpressions"] = json!([term]);
    site.apply(kind, "workers-b", json!({"spec": {"template": {"spec": spec}}}))?;
    let edit =
        pool.patch(&json!({"spec": {"template": {"spec": {"infrastructureRef": kind.reference("workers-b")}}}}))?;

    let message = pool.wait_held("CannotRead")?;
    ensure!(message.contains("workers-b") && message.contains("\"DoesNotExist\""), "{message}");
    site.wait_quiet(2)?;
    pool.during(edit..).untouched()
}

fn a_hetzner_host_in_maintenance_is_no_spare(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(2), [surging("workers", 2)])?;
    let (kind, spare) = (site.hardware.provider.kinds().host, site.hardware.rack(1, &json!({}))?.remove(0));
    site.edit(kind, &spare, &json!({"spec": {"maintenanceMode": true}}))?;

    let edit = pool.set_image("b")?;
    pool.wait_held_saying("NoSpareHost", "2 in use, 1 in maintenance")?;
    let mended = site.edit(kind, &spare, &json!({"spec": {"maintenanceMode": false}}))?;
    pool.wait_whole()?;

    pool.during(edit..=mended).untouched()?;
    never_outnumbered(site, edit, 3)
}

fn tinkerbell_hardware_is_counted_and_a_forbidden_inventory_holds(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    let worker = json!({"type": "worker"});
    site.hardware.rack(2, &worker)?;
    let (_, [pool]) =
        site.start(ClusterSpec::default().hosts(1), [surging("workers", 2).on_hosts("type", "worker")])?;

    let edit = pool.set_image("b")?;
    let message = pool.wait_held("NoSpareHost")?;
    ensure!(message.contains("with type=worker. Of 3 hosts: 2 in use, 1 not matching"), "{message}");

    // CAPT goes by name, so it would pick this before the real spare, and fail on it for ever.
    let hardware = site.hardware.provider.kinds().host;
    site.apply(hardware, "a-stray", json!({"metadata": {"labels": worker}, "spec": {}}))?;
    site.apply(hardware, "z-stray", json!({"metadata": {"labels": worker}, "spec": {}}))?;
    site.hardware.rack(1, &worker)?;
    pool.wait("names the stray", |_, pool| {
        let message = pool.condition("RolloutHeld")["message"].to_string();
        message.contains("Of 6 hosts") && message.contains("a-stray")
    })?;

    // The manager's open watch still shows the spare, but its read before the permit is refused.
    let restore = forbid(site, "tinkerbell.org")?;
    site.delete(hardware, "a-stray")?;
    let message = pool.wait_held("CannotRead")?;
    ensure!(message.contains("Hardware objects in tinkerbell.org cannot be read: it is forbidden"), "{message}");
    let allowed = site.mark("the inventory may be read again")?;
    restore()?;
    pool.wait_whole()?;

    pool.during(edit..=allowed).untouched()?;
    never_outnumbered(site, edit, 3)
}

/// Takes an API group out of the manager's ClusterRole, and returns what puts it back.
fn forbid<'s>(site: &'s Site, group: &str) -> Result<impl FnOnce() -> Result<()> + use<'s>> {
    const ROLE: &str = "capi-pacer-system-manager";
    let role = site.api().get(CLUSTER_ROLE, ROLE)?;
    let others: Vec<_> = role.items("/rules").iter().filter(|rule| rule["apiGroups"][0] != group).collect();
    site.api().patch(CLUSTER_ROLE, ROLE, &json!({"rules": others}))?;

    let review = json!({"spec": {
        "user": "system:serviceaccount:capi-pacer-system:capi-pacer-manager",
        "resourceAttributes": {"group": group, "resource": site.hardware.provider.kinds().host.plural, "verb": "list"},
    }});
    e2e::eventually("the API server refuses the manager", || {
        let answer = site.api().json(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            "application/json",
            &review,
        )?;
        ensure!(answer["status"]["allowed"] == false, "it is still allowed");
        Ok(())
    })?;
    Ok(move || site.api().patch(CLUSTER_ROLE, ROLE, &json!({"rules": role["rules"]})).map(drop))
}

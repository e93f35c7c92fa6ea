//! Sharing scarce hosts, and deleting first.

use super::build::*;

fn surge(name: &str, role: &str) -> Pool {
    pool(name, 2, (1, 0), "SS", "").asks(2, 1).on_role(role)
}

#[test]
fn one_spare_goes_to_one_pool_even_across_clusters() {
    let mut site = site([surge("a", "x"), surge("b", "x")]).spares([host("x")]);
    assert_eq!(site.outcome(), "a-new permit 1, b NoSpareHost");
    let pools = site.clusters[0].pools.split_off(1);
    site.clusters.push(Cluster { pools, ..site.clusters[0].clone() });
    assert_eq!(site.outcome(), "a-new permit 1, b NoSpareHost");
}

#[test]
fn the_message_counts_the_hosts_that_were_ruled_out() {
    let site = site([surge("a", "x")]).spares([
        host("y"),
        Host { fault: Some(HostFault::Unhealthy), ..host("x") },
        Host { reserved_for: Some("md-b".into()), ..host("x") },
        Host { busy: true, ..host("x") },
    ]);
    assert_eq!(
        site.message(),
        "A new Machine might find no host with role=x. Of 6 hosts: 2 in use, 1 not matching the selector, 1 marked unhealthy, \
         1 kept for another pool's reuse, 1 not yet available. Add or free a host, or set capi-pacer.io/replace: delete-first-if-no-spare."
    );
}

#[test]
fn a_host_that_is_owed_is_not_spare() {
    for owed in [
        pool("b", 2, (0, 1), "S", ""),
        pool("b", 2, (0, 1), "S", "-"),
        pool("b", 2, (0, 1), "S", "W"),
        pool("b", 2, (1, 0), "SS", "").asks(2, 1).permitted(),
    ] {
        let outcome = site([surge("a", "x"), owed.on_role("x")]).spares([host("x")]).outcome();
        assert!(outcome.starts_with("a NoSpareHost"), "{outcome}");
    }
    let short = site([surge("a", "x")]).spares([host("x")]).control_plane(|plane| {
        plane.claim = Some(claim("x", "cp-cp"));
        plane.machines.pop();
    });
    assert_eq!(short.outcome(), "a NoSpareHost");
}

#[test]
fn a_hole_is_covered_by_its_own_returning_host_but_a_surge_is_not() {
    let beside_a_deletion = site([surge("a", "x"), pool("b", 2, (0, 1), "SD", "").on_role("x")]);
    assert_eq!(beside_a_deletion.outcome(), "a NoSpareHost");
    assert_eq!(beside_a_deletion.spares([host("x")]).outcome(), "a-new permit 1");
}

#[test]
fn a_wide_selector_may_not_risk_the_only_host_of_a_narrow_one() {
    let site = site([surge("a", ""), pool("b", 2, (0, 1), "S", "-").on_role("x")]).spares([host("x"), host("y")]);
    assert_eq!(site.outcome(), "a NoSpareHost");
    assert_eq!(site.spares([host("x")]).outcome(), "a-new permit 1");
}

#[test]
fn a_removal_needs_a_host_for_its_replacement_which_may_be_its_own() {
    let removal = || pool("a", 2, (0, 1), "SS", "").asks(1, 0).on_role("x");
    assert_eq!(site([removal()]).outcome(), "a-old permit 1");

    let moving = site([removal().new_template(|template| template.claim = Some(claim("y", "md-a")))]);
    assert_eq!(moving.outcome(), "a NoSpareHost");
    assert_eq!(moving.spares([host("y")]).outcome(), "a-old permit 1");

    let mut unhealthy = site([removal()]);
    unhealthy.hosts[0].fault = Some(HostFault::Unhealthy);
    assert_eq!(unhealthy.marks(), "a-old-1 +delete-machine", "one blocked server does not stop the other");
    unhealthy.hosts[1].fault = Some(HostFault::Unhealthy);
    assert_eq!(unhealthy.outcome(), "a NoSpareHost");
}

#[test]
fn a_host_that_is_kept_for_reuse_is_safe_from_a_pool_that_waits_for_one() {
    let beside_a_waiter = |reuses_hosts| {
        let mut removal = pool("a", 2, (0, 1), "SS", "").asks(1, 0).on_role("x");
        removal.sets[0].template.claim.as_mut().unwrap().reuses_hosts = reuses_hosts;
        site([removal, pool("b", 1, (0, 1), "", "W").on_role("x")]).outcome()
    };
    assert_eq!(beside_a_waiter(false), "a NoSpareHost");
    assert_eq!(beside_a_waiter(true), "a-old permit 1");
}

#[test]
fn surge_is_given_back_to_a_control_plane_that_lacks_the_host() {
    let surged = || pool("a", 2, (1, 0), "SS", "S").asks(1, 1).on_role("x");
    let rolling = |pool, role: &str| {
        site([pool]).control_plane_rolling().control_plane(|plane| {
            plane.claim = Some(claim(role, "cp-cp"));
            plane.machines.push(machine("cp-3", 'W'));
        })
    };
    assert_eq!(rolling(surged(), "x").outcome(), "a-old permit 1, a ControlPlaneBusy");
    assert_eq!(rolling(surged(), "x").spares([host("x")]).outcome(), "a ControlPlaneBusy");
    assert_eq!(rolling(surged(), "y").outcome(), "a ControlPlaneBusy");
    assert_eq!(rolling(surged().on_hold(), "x").outcome(), "a HeldByOperator");
}

#[test]
fn surge_is_given_back_to_an_earlier_pool_that_lacks_the_host() {
    let later = pool("b", 2, (1, 0), "SS", "S").asks(1, 1).on_role("x").with("order", "1");
    assert_eq!(site([surge("a", "x"), later]).outcome(), "a NoSpareHost, b-old permit 1, b WaitingForPool");
}

#[test]
fn delete_first_lowers_the_old_set_by_one_behind_every_gate() {
    let always = || surge("a", "x").with("replace", "delete-first");
    let if_needed = || surge("a", "x").with("replace", "Delete-First-If-No-Spare");
    assert_eq!(site([always()]).spares([host("x")]).outcome(), "a-old lowered to 1");
    assert_eq!(site([if_needed()]).outcome(), "a-old lowered to 1");
    assert_eq!(site([if_needed()]).spares([host("x")]).outcome(), "a-new permit 1");
    assert_eq!(site([always()]).control_plane_rolling().outcome(), "a ControlPlaneBusy");
    let down = pool("b", 2, (0, 1), "S", "B");
    assert_eq!(site([always(), down]).with("max-unavailable", "1").outcome(), "a BudgetSpent");
}

#[test]
fn delete_first_takes_one_machine_at_a_time_and_none_when_paused() {
    let outcome = |pool: Pool| site([pool.on_role("x").with("replace", "delete-first")]).outcome();
    assert_eq!(outcome(pool("a", 3, (1, 0), "SSD", "").asks(2, 1)), "");
    assert_eq!(outcome(pool("a", 3, (1, 0), "SS", "B").asks(2, 2)), "");
    assert_eq!(outcome(pool("a", 3, (1, 0), "SS", "S").asks(2, 2)), "a-old lowered to 1");
    assert_eq!(outcome(pool("a", 3, (1, 0), "SS", "S").paused().asks(2, 2)), "a SurgeFull");
}

#[test]
fn delete_first_frees_a_host_for_a_surge_that_already_waits() {
    let hung = pool("a", 2, (1, 0), "SS", "W").on_role("x").with("replace", "delete-first-if-no-spare");
    assert_eq!(site([hung]).outcome(), "a-old lowered to 1");
}

#[test]
fn an_inventory_that_cannot_be_read_holds_unless_the_host_gate_is_skipped() {
    let blind = || {
        pool("a", 2, (1, 0), "SS", "").asks(2, 1).new_template(|template| template.unreadable_hosts = Some("No".into()))
    };
    assert_eq!(site([blind()]).outcome(), "a CannotRead");
    assert_eq!(site([blind().with("skip", "NoSpareHost")]).outcome(), "a-new permit 1");
}

#[test]
fn no_host_counts_that_the_provider_may_pass_over_for_one_that_never_provisions() {
    let detached = |role| Host { name: "odd".into(), fault: Some(HostFault::Detached), ..host(role) };
    let kept = |busy| Host { reserved_for: Some("md-a".into()), busy, ..host("x") };
    let outcome = |spares: [Host; 2]| site([surge("a", "x")]).spares(spares).outcome();

    assert_eq!(outcome([host("x"), detached("y")]), "a-new permit 1");
    assert_eq!(outcome([host("x"), detached("x")]), "a NoSpareHost");
    assert_eq!(outcome([kept(false), detached("x")]), "a-new permit 1", "a kept host comes first");
    assert_eq!(outcome([host("x"), kept(true)]), "a NoSpareHost", "and is waited for");
    assert!(site([surge("a", "x")]).spares([host("x"), detached("x")]).message().contains("may choose odd first"));
}

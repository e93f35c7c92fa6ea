//! Which steps count as free, and how pools that compete keep out of deadlock.

use super::build::*;

/// The pool gets a third template, so its two sets are both old.
fn edited_again(mut pool: Pool, wanted: u32) -> Pool {
    let mut third = self::pool("c", 0, (0, 0), "", "").asks(0, wanted).sets.remove(1);
    third.revision = 3;
    pool.sets.push(third);
    pool
}

#[test]
fn another_edit_does_not_make_the_surge_look_like_a_shrink() {
    let held = pool("a", 3, (1, 0), "SSS", "S").asks(2, 1).on_hold();
    assert_eq!(site([edited_again(held, 0)]).outcome(), "a HeldByOperator");
}

#[test]
fn deleting_first_waits_for_approval_even_if_the_machine_is_down() {
    let down = pool("a", 2, (1, 0), "SO", "").asks(2, 1).with("replace", "delete-first").with("canary", "0");
    assert_eq!(site([down]).outcome(), "a AwaitingApproval");
}

#[test]
fn the_fix_of_a_bad_image_does_not_wait_for_that_image_to_boot() {
    let fixed = edited_again(pool("a", 3, (1, 0), "SS", "B").with("soak", "1m"), 1);
    assert_eq!(Site { max_rebuilds: Some(1), ..site([fixed]) }.outcome(), "c-new permit 1");
}

#[test]
fn holes_that_cannot_be_filled_are_no_rebuilds() {
    let mistyped = pool("b", 3, (0, 1), "", "---").new_template(|template| template.missing.push("Template b".into()));
    let site = site([pool("a", 2, (0, 1), "SS", "").asks(1, 0), mistyped]);
    assert_eq!(Site { max_rebuilds: Some(1), ..site }.outcome(), "a-old permit 1");
}

#[test]
fn surge_is_given_back_out_of_turn_only_if_the_earlier_pool_has_none() {
    let beside = |earlier: Pool| {
        let later = pool("b", 2, (1, 0), "SS", "S").asks(1, 1).with("order", "1");
        site([earlier.on_role("x"), later.on_role("x")]).outcome()
    };
    assert_eq!(beside(pool("a", 2, (1, 0), "SS", "B")), "b WaitingForPool");
    assert_eq!(beside(pool("a", 2, (1, 0), "SS", "").asks(2, 1)), "a NoSpareHost, b-old permit 1, b WaitingForPool");
}

#[test]
fn a_repair_that_frees_an_awaited_host_still_passes_a_hold() {
    let later = pool("b", 2, (1, 0), "CS", "S").asks(1, 1).with("order", "1").on_hold();
    let site = site([pool("a", 2, (1, 0), "SS", "").asks(2, 1).on_role("x"), later.on_role("x")]);
    assert_eq!(site.outcome(), "a NoSpareHost, b-old permit 1, b HeldByOperator");
}

#[test]
fn a_shrink_spares_a_machine_with_a_hold_of_its_own() {
    let shrunk = site([pool("a", 1, (0, 1), "HS", "").asks(1, 0)]);
    assert_eq!(shrunk.outcome(), "a-old permit 1, a HeldByOperator");
    assert_eq!(shrunk.marks(), "a-old-0 +skip-remediation, a-old-1 +delete-machine");
}

#[test]
fn a_shrink_spares_a_held_machine_whose_pool_has_the_same_hold() {
    let victim = |from_topology| {
        let shrunk = Pool { from_topology, ..pool("a", 1, (0, 1), "SS", "").asks(1, 0).on_hold() };
        site([shrunk.holding(0, "storage", "disk swap")]).marks()
    };
    assert!(victim(false).ends_with("a-old-1 +delete-machine"));
    assert_eq!(victim(true), "a-old-0 +delete-machine", "under ClusterClass it is a copy");
}

#[test]
fn a_later_pool_replaces_the_dead_node_that_spends_the_budget() {
    let later = pool("b", 2, (1, 0), "SO", "").asks(2, 1).with("order", "1");
    let site = site([pool("a", 2, (0, 1), "SS", "").asks(1, 0), later]);
    assert_eq!(site.clone().with("max-unavailable", "1").outcome(), "a BudgetSpent, b-new permit 1, b WaitingForPool");
    assert_eq!(site.with("max-unavailable", "2").outcome(), "a-old permit 1, b WaitingForPool");
}

#[test]
fn a_control_plane_whose_machines_are_out_of_sight_is_owed_only_its_holes() {
    let site = site([pool("a", 2, (1, 0), "SS", "").asks(2, 1).on_role("x")]).spares([host("x")]);
    let site = site.control_plane(|plane| (plane.claim, plane.machines) = (Some(claim("x", "cp-cp")), Vec::new()));
    assert_eq!(site.outcome(), "a-new permit 1");
}

#[test]
fn a_soak_does_not_wait_for_a_removal_that_cluster_api_will_not_ask_for() {
    assert_eq!(site([pool("a", 3, (2, 0), "OSO", "S").asks(3, 2).with("soak", "5m")]).outcome(), "a-new permit 2");
}

#[test]
fn the_pool_with_the_most_left_does_not_wait_to_be_asked() {
    let beside =
        |long: Pool, other| site([long.on_role("x"), other]).with("max-unavailable", "1").spares([host("x")]).outcome();
    let removal = pool("b", 2, (0, 1), "SS", "").asks(1, 0);
    assert_eq!(beside(pool("a", 4, (0, 1), "SSS", "S"), removal), "a-old lowered to 2, b BudgetSpent");
    let surge = pool("b", 2, (1, 0), "SS", "").asks(2, 1).on_role("x");
    assert_eq!(beside(pool("a", 4, (1, 0), "SSS", "S"), surge), "a-new permit 2, b NoSpareHost");
}

#[test]
fn every_slot_is_used_and_none_beyond() {
    let outcome = |pool: Pool| site([pool]).outcome();
    assert_eq!(outcome(pool("a", 8, (0, 4), "SSSSSSD", "B")), "a-old lowered to 4");
    assert_eq!(outcome(pool("a", 8, (0, 4), "SSSSDDD", "B")), "");
    assert_eq!(outcome(pool("a", 8, (0, 4), "SSSSSSD", "B").paused()), "");
    assert_eq!(outcome(Pool { on_delete: true, ..pool("a", 2, (0, 0), "SS", "S") }), "");
}

#[test]
fn a_host_that_is_free_before_its_machine_is_gone_is_kept_for_the_pool_with_the_most_left() {
    let outcome = |long: Pool| {
        let mut site = site([long, pool("b", 2, (1, 0), "SS", "").asks(2, 1)].map(|pool| pool.on_role("x")));
        let released = &mut site.clusters[0].pools[0].sets[0].machines[3];
        released.drained = true;
        site.hosts[released.host.take().unwrap()] = host("x");
        site.outcome()
    };
    let long = || pool("a", 4, (1, 0), "SSSD", "S");
    assert_eq!([outcome(long()), outcome(long().on_hold())], ["b NoSpareHost", "a HeldByOperator, b-new permit 1"]);
}

#[test]
fn a_replica_that_is_to_go_is_owed_a_host_until_it_has_gone() {
    for dropped in ["-", "W"] {
        let dropping = pool("a", 1, (1, 0), dropped, "S").asks(0, 1).permitted();
        let site = site([dropping.on_role("x"), pool("b", 1, (1, 0), "S", "").asks(1, 1).on_role("x")]);
        assert_eq!(site.spares([host("x")]).outcome(), "b NoSpareHost");
    }
}

#[test]
fn deleting_first_goes_on_in_a_pool_that_is_too_large() {
    let shrunk = pool("a", 1, (2, 0), "OS", "").asks(2, 1).with("replace", "delete-first");
    assert_eq!(site([shrunk]).outcome(), "a-old lowered to 1");
}

#[test]
fn a_removal_does_not_wait_for_the_machine_that_needs_its_host() {
    let starved = pool("a", 2, (1, 1), "SS", "W").asks(1, 1).with("soak", "1m").on_role("x");
    assert_eq!(Site { max_rebuilds: Some(1), ..site([starved]) }.outcome(), "a-old permit 1");
}

#[test]
fn a_machine_that_is_all_but_gone_does_not_put_off_the_next() {
    let rolled_back = pool("a", 3, (3, 0), "SSD", "SD-").asks(2, 3).on_role("x");
    let mut site = site([rolled_back]);
    let machine = &mut site.clusters[0].pools[0].sets[1].machines[1];
    (machine.host, machine.drained) = (None, true);
    assert_eq!(site.spares([host("x")]).outcome(), "a NoSpareHost");
}

#[test]
fn a_machine_with_a_free_host_in_sight_earns_its_pool_no_removal() {
    let pools = [pool("a", 2, (1, 1), "SS", "W").asks(1, 1), pool("b", 1, (0, 1), "", "-")];
    let site = site(pools.map(|pool| pool.on_role("x"))).spares([host("x")]);
    assert_eq!(Site { max_rebuilds: Some(2), ..site }.outcome(), "a SiteBusy");
}

#[test]
fn surge_is_given_back_during_the_rebuild_that_waits_for_its_host() {
    let pools = [pool("a", 2, (1, 0), "SS", "S").asks(1, 1).with("soak", "1m"), pool("b", 2, (0, 1), "S", "W")];
    let site = site(pools.map(|pool| pool.on_role("x")));
    assert_eq!(Site { max_rebuilds: Some(1), ..site }.outcome(), "a-old permit 1");
}

#[test]
fn a_replica_that_nothing_will_fill_does_not_buy_a_removal_past_the_canary() {
    let mut pool = pool("a", 2, (2, 0), "S", "S").asks(1, 2).with("replace", "delete-first").with("canary", "1");
    let mut lost = MachineSet { name: "a-lost".into(), machines: Vec::new(), ..pool.sets[0].clone() };
    lost.template.missing.push("Template a".into());
    pool.sets.insert(1, lost);
    assert_eq!(site([pool]).outcome(), "a-lost lowered to 0");
}

#[test]
fn a_shrink_does_not_trade_a_machine_for_a_replica_that_cannot_be_built() {
    let shrunk =
        pool("a", 2, (0, 1), "SS", "-").asks(1, 1).new_template(|template| template.version = Some("v1.36.0".into()));
    assert_eq!(site([shrunk]).outcome(), "a PreflightFailing");
}

#[test]
fn permits_that_were_granted_together_are_not_revoked() {
    let pool = pool("a", 3, (1, 1), "BSS", "").asks(2, 1).with("canary", "0");
    assert_eq!(site([pool.clone()]).outcome(), "a-new permit 1, a-old permit 2");
    assert_eq!(site([pool.permitted()]).outcome(), "");
}

#[test]
fn a_soak_does_not_hide_why_surge_is_not_given_back() {
    let mut both = site([pool("a", 3, (2, 0), "SSS", "S").asks(2, 2).with("soak", "5m")]);
    assert_eq!(both.outcome(), "a-old permit 2, a Soaking");
    both.clusters.extend(site([pool("b", 2, (0, 1), "SD", "")]).clusters);
    assert_eq!(Site { max_rebuilds: Some(1), ..both }.outcome(), "a SiteBusy");
}

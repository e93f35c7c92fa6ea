//! The budget, the site's limit, order, and stalls.

use super::build::*;
use crate::plan::Stall;

fn two(name: &str) -> Pool {
    pool(name, 2, (0, 1), "SS", "").asks(1, 0)
}

#[test]
fn the_budget_is_reached_and_not_passed() {
    let site = site(["a", "b", "c", "d"].map(two)).with("max-unavailable", "25%");
    assert_eq!(site.outcome(), "a-old permit 1, b-old permit 1, c BudgetSpent, d BudgetSpent");
}

#[test]
fn the_pool_with_the_most_left_goes_first() {
    let site = site([two("a"), pool("b", 3, (0, 1), "SSS", "").asks(2, 0)]).with("max-unavailable", "1");
    assert_eq!(site.outcome(), "a BudgetSpent, b-old permit 2");
}

#[test]
fn unused_permits_and_unpaced_pools_spend_the_budget() {
    let beside = |other| site([two("a"), other]).with("max-unavailable", "1");
    assert_eq!(beside(two("b").permitted()).outcome(), "a BudgetSpent");
    assert_eq!(
        beside(pool("b", 2, (0, 1), "", "SO").with("enabled", "false")).message(),
        "1 of the Cluster's 4 workers are missing, not Available or about to go, and max-unavailable allows 1: 1 in b. The rollout goes on when one is back. \
         Down, and perhaps the cause: b-new-1. Fix such a Machine, delete it, or give its pool a MachineHealthCheck."
    );
}

#[test]
fn a_spent_budget_stops_neither_a_rollback_nor_a_surge() {
    let site = site([pool("a", 3, (0, 1), "B", "SS").asks(0, 2), pool("b", 2, (1, 0), "S", "SS").asks(0, 2)]);
    assert_eq!(site.with("max-unavailable", "1").outcome(), "a-old permit 0, b-old permit 0");
}

#[test]
fn a_pool_that_awaits_its_version_counts_toward_neither_budget_nor_order() {
    let waiting =
        Pool { version: Some("v1.32.0".into()), from_topology: true, ..pool("b", 2, (0, 1), "SO", "").paused() };
    let site = site([two("a").with("order", "1"), waiting]).with("max-unavailable", "1");
    assert_eq!(site.outcome(), "a WaitingForPool");
    let topology = Some(Topology { version: "v1.33.0".into(), step: None });
    assert_eq!(site.cluster(|cluster| cluster.topology = topology).outcome(), "a-old permit 1");
}

#[test]
fn a_pool_whose_version_is_pinned_counts_and_may_differ_from_the_control_plane() {
    let older = Some("v1.32.0".to_owned());
    let pinned =
        |pool: Pool| Pool { version: older.clone(), pinned_version: older.clone(), from_topology: true, ..pool };
    let topology = |cluster: &mut Cluster| cluster.topology = Some(Topology { version: "v1.33.0".into(), step: None });
    let beside = site([two("a"), pinned(pool("b", 2, (0, 1), "", "SO").at_rest())]).with("max-unavailable", "1");
    assert_eq!(beside.cluster(topology).outcome(), "a BudgetSpent");
    let rolling = pinned(two("a").new_template(|template| template.version.clone_from(&older)));
    assert_eq!(site([rolling]).cluster(topology).outcome(), "a-old permit 1");
}

#[test]
fn max_rebuilds_spans_clusters() {
    let mut both = site([pool("a", 2, (0, 1), "SD", "")]);
    both.clusters.extend(site([two("b"), two("c")]).clusters);
    assert_eq!(Site { max_rebuilds: Some(2), ..both }.outcome(), "b-old permit 1, c SiteBusy");
}

#[test]
fn order_holds_within_a_group_only() {
    let member = |name, group, order| two(name).with("group", group).with("order", order);
    let site = site([member("a", "DB", "2"), member("b", "db", "-1"), member("c", "app", "5")]);
    assert_eq!(site.outcome(), "a WaitingForPool, b-old permit 1, c-old permit 1");
}

fn stall(site: &Site) -> Option<Stall> {
    match &site.planned().clusters[0].pools[0].report {
        Report::Paced { stalled, .. } => stalled.clone(),
        _ => None,
    }
}

#[test]
fn a_stall_names_the_machine_its_host_and_the_stage() {
    let stuck = |old, new, deadline| site([pool("a", 2, (0, 1), old, new).on_role("db").with("deadline", deadline)]);
    assert_eq!(
        stall(&stuck("SD", "", "5m")).unwrap().to_string(),
        "Machine a-old-1 on host db-host has been deleting since 2027-01-15T07:55:00Z, past the deadline of 5m. Stage: drain."
    );
    for (new, stage) in [("W", "waiting for a host."), ("B", "provisioning.")] {
        assert!(stall(&stuck("S", new, "5m")).unwrap().to_string().ends_with(stage));
    }
    let in_time = stuck("SD", "", "6m");
    assert_eq!((stall(&in_time), in_time.planned().wake_at()), (None, Some(ago(-1))));
}

#[test]
fn a_long_hold_is_a_stall_unless_a_person_chose_it() {
    let held_for_an_hour = |pool: Pool, reason: Reason| {
        let shown = Condition {
            is_true: true,
            reason: reason.to_string(),
            message: String::new(),
            since: ago(60),
            observed_generation: 1,
        };
        stall(&site([Pool { held: Some(shown), ..pool.with("deadline", "30m") }]).control_plane_rolling())
    };
    assert_eq!(held_for_an_hour(two("a"), Reason::ControlPlaneBusy).map(|stall| stall.reason()), Some("HeldTooLong"));
    assert_eq!(held_for_an_hour(two("a").on_hold(), Reason::HeldByOperator), None);
}

#[test]
fn a_permit_that_cluster_api_never_uses_is_a_stall() {
    let shown = Condition {
        is_true: false,
        reason: "Progressing".into(),
        message: String::new(),
        since: ago(60),
        observed_generation: 1,
    };
    let unused = |deadline| {
        stall(&site([Pool { held: Some(shown.clone()), ..two("a").permitted().with("deadline", deadline) }]))
    };
    assert_eq!(
        [unused("30m").map(|stall| stall.reason()), unused("2h").map(|stall| stall.reason())],
        [Some("PermitUnused"), None]
    );
}

const MOST_REPLICAS: u32 = i32::MAX.unsigned_abs();

#[test]
fn a_mistyped_replica_count_is_permitted_a_thousand_at_a_time() {
    for replicas in [5_000, MOST_REPLICAS] {
        let huge = pool("a", replicas, (1, 0), "S", "").asks(1, replicas);
        assert_eq!(site([huge.clone(), two("b")]).outcome(), "a-new permit 1000, b-old permit 1");
        // No plan gave this permit.
        assert_eq!(site([huge.permitted()]).outcome(), "a-new ask kept");
    }
    assert_eq!(site([pool("a", 5_000, (1, 0), "S", "").asks(1, 1_000).permitted()]).outcome(), "");
}

#[test]
fn sums_of_the_largest_replica_counts_do_not_overflow() {
    let mut huge = pool("a", MOST_REPLICAS, (1, 0), "SD", "SB").on_role("").with("replace", "delete-first");
    huge.sets[1].machines[0].available_since = Some(NOW);
    huge.sets.splice(..0, [huge.sets[0].clone(), huge.sets[0].clone()]);
    for set in &mut huge.sets {
        set.replicas = MOST_REPLICAS;
    }
    assert_eq!(site([huge.asks(0, 0)]).planned().clusters[0].rebuilds, u32::MAX);
}

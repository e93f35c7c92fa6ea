//! In-place updates: lowering the old set moves a Machine, and that is a rebuild for every gate.

use super::build::*;

fn updating(old: &str, new: &str) -> Pool {
    pool("a", 3, (0, 1), old, new).in_place().on_role("x")
}

#[test]
fn an_update_needs_no_host_and_waits_to_be_asked_for() {
    let mut site = site([updating("SSS", "").asks(2, 0)]);
    site.hosts.iter_mut().for_each(|host| host.fault = Some(HostFault::Unhealthy));
    assert_eq!(site.outcome(), "a-old permit 2");
    assert_eq!(self::site([updating("SSS", "")]).outcome(), "");
}

#[test]
fn a_machine_with_no_node_buys_no_update_past_a_gate() {
    assert_eq!(site([updating("SSB", "").asks(2, 0).with("canary", "0")]).outcome(), "a AwaitingApproval");
}

#[test]
fn a_last_machine_that_has_no_host_to_be_updated_on_is_a_reason() {
    assert_eq!(site([updating("W", "SS").asks(0, 2)]).outcome(), "a NoSpareHost");
}

#[test]
fn an_update_under_way_is_a_rebuild() {
    let beside = |other: Pool| {
        site(
            [updating("SS", "P"), pool("b", 2, (0, 1), "SS", "").asks(1, 0).on_role("x")]
                .map(|pool| Pool { annotations: other.annotations.clone(), ..pool }),
        )
    };
    let with = |setting, value| beside(pool("c", 0, (0, 0), "", "").with(setting, value));
    assert_eq!(with("soak", "1m").outcome(), "b Soaking");
    assert_eq!(with("order", "0").with("max-unavailable", "1").outcome(), "b BudgetSpent");
    assert_eq!(Site { max_rebuilds: Some(1), ..with("order", "0") }.outcome(), "b SiteBusy");
}

#[test]
fn a_machine_that_has_arrived_is_not_taken_for_one_too_many() {
    let mut arrived = updating("SS", "P");
    arrived.sets[1].replicas = 0;
    let site = site([arrived, pool("b", 1, (1, 0), "S", "").asks(1, 1).on_role("x")]).spares([host("x")]);
    assert_eq!((site.outcome().as_str(), site.marks().as_str()), ("b-new permit 1", ""));
}

#[test]
fn an_update_that_needs_no_surge_goes_one_at_a_time_behind_every_gate() {
    let outcome = |pool: Pool, asked| {
        let mut pool = pool.in_place().asks(asked, 2 - asked);
        (pool.sets[0].moves_without_surge, pool.sets[1].marks.wanted) = (true, None);
        site([pool]).outcome()
    };
    assert_eq!(outcome(pool("a", 3, (1, 0), "SSS", ""), 2), "a-old permit 2");
    assert_eq!(outcome(pool("a", 3, (1, 0), "SS", "P"), 1), "a BudgetSpent");
    assert_eq!(outcome(pool("a", 3, (1, 0), "SSS", "").on_hold(), 2), "a HeldByOperator");
}

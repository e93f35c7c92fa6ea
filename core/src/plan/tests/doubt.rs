//! The fourth promise: a server that has served is never wiped while a gate that its operator set is closed.

use super::build::*;
use crate::plan::Held;

/// Each closes one gate for the pool `a`.
fn behind_each_gate(a: &Pool) -> Vec<(Site, Reason)> {
    let with = |setting, value| site([a.clone().with(setting, value)]);
    let beside_a_rebuild = |a: Pool| site([a, pool("b", 2, (0, 1), "SD", "")]);
    vec![
        (site([a.clone().on_hold()]), Reason::HeldByOperator),
        (with("window", "Sun 01:00-02:00 UTC"), Reason::OutsideWindow),
        (with("canary", "0"), Reason::AwaitingApproval),
        (with("wait-for", "up"), Reason::GateClosed),
        (beside_a_rebuild(a.clone().with("soak", "1m")), Reason::Soaking),
        (beside_a_rebuild(a.clone().with("order", "1")), Reason::WaitingForPool),
        (beside_a_rebuild(a.clone()).with("max-unavailable", "1"), Reason::BudgetSpent),
        (Site { max_rebuilds: Some(1), ..beside_a_rebuild(a.clone()) }, Reason::SiteBusy),
        (site([a.clone().new_template(|template| template.claim = Some(claim("y", "md-a")))]), Reason::NoSpareHost),
    ]
}

#[test]
fn a_machine_that_is_down_unseen_or_marked_waits_for_every_gate() {
    for old in ["SSO", "RSS", "SUS", "UUU", "SMM"] {
        for (site, reason) in behind_each_gate(&pool("a", 3, (0, 1), old, "").asks(2, 0)) {
            assert_eq!((site.outcome(), site.marks()), (format!("a {reason}"), String::new()), "{old}");
        }
    }
}

#[test]
fn one_that_never_had_a_node_waits_only_for_holds_and_the_window() {
    for (site, reason) in behind_each_gate(&pool("a", 3, (0, 1), "B", "SS").asks(0, 2)) {
        let waits = matches!(reason, Reason::HeldByOperator | Reason::OutsideWindow);
        assert_eq!(site.outcome().starts_with("a-old permit 0"), !waits, "{reason}");
    }
}

#[test]
fn a_node_that_has_yet_to_be_ready_may_hold_data() {
    let mut pool = pool("a", 3, (0, 1), "B", "SS").asks(0, 2).with("wait-for", "up");
    (pool.sets[0].machines[0].provisioned, pool.sets[0].machines[0].node) = (true, Node::NotReady(ago(1)));
    assert_eq!(site([pool]).outcome(), "a GateClosed");
}

#[test]
fn with_every_gate_open_the_longest_down_goes_first() {
    assert_eq!(site([pool("a", 3, (0, 1), "RSO", "").asks(2, 0)]).marks(), "a-old-2 +delete-machine");
}

#[test]
fn going_down_neither_opens_the_budget_nor_spends_it_twice() {
    let beside =
        |old, other| site([pool("a", 3, (0, 2), old, "").asks(1, 0), pool("b", 2, (0, 1), "", other).at_rest()]);
    let outcome = |old, other| beside(old, other).with("max-unavailable", "1").outcome();
    assert_eq!(outcome("SSR", "SO"), "a BudgetSpent");
    assert_eq!(outcome("SSO", "SR"), "a-old permit 2, a BudgetSpent");
    assert_eq!(outcome("OOO", "SR"), "a-old permit 2, a BudgetSpent", "one at a time, however many are down");
}

#[test]
fn nothing_is_removed_while_the_link_is_lost() {
    for old in ["SSS", "SSC", "SSB", "SSSS"] {
        let site = site([pool("a", 3, (0, 1), old, "").asks(2, 0)]).cluster(|cluster| cluster.disconnected = true);
        assert_eq!(site.outcome(), "a ClusterUnreachable", "{old}");
    }
}

#[test]
fn a_mark_passes_the_gates_once_for_each_replica_of_a_shrink() {
    let held = |old, new| pool("a", 2, (1, 0), old, new).asks(0, 1).on_hold();
    assert_eq!(site([held("MM", "S")]).outcome(), "a HeldByOperator");
    assert_eq!(site([held("MM", "SS").shrunk_from(3)]).outcome(), "a-old permit 1, a HeldByOperator");
    assert_eq!(site([held("SS", "S").shrunk_from(3)]).outcome(), "a-new stamp only, a-old ask kept, a HeldByOperator");
}

#[test]
fn an_empty_replica_is_not_dropped_past_a_gate_while_a_rebooting_machine_could_go_for_it() {
    let held = |old| site([pool("a", 3, (0, 1), old, "").asks(2, 0).on_hold()]).outcome();
    assert_eq!([held("SS-"), held("RS-")], ["a-old permit 2, a HeldByOperator", "a HeldByOperator"]);
}

#[test]
fn less_surge_is_no_shrink() {
    assert_eq!(site([pool("a", 3, (0, 1), "SSS", "SS").asks(1, 2).on_hold()]).outcome(), "a HeldByOperator");
}

#[test]
fn the_surge_of_a_remediation_that_was_called_off_buys_no_removal() {
    assert_eq!(site([pool("a", 3, (1, 0), "SSS", "S").asks(2, 1).with("canary", "0")]).outcome(), "a AwaitingApproval");
}

#[test]
fn surge_is_given_back_only_once_the_operators_gates_are_open() {
    let surged = pool("a", 2, (1, 0), "SS", "S").asks(1, 1).on_role("x").with("wait-for", "up");
    let owed = |unmet: Option<&str>| {
        let answer = Answer { query: "up".into(), asked_at: NOW, unmet: unmet.map(Into::into) };
        site([Pool { answer: Some(answer), ..surged.clone() }]).control_plane_rolling().control_plane(|plane| {
            plane.claim = Some(claim("x", "cp-cp"));
            plane.machines.push(machine("cp-3", 'W'));
        })
    };
    assert_eq!(owed(Some("no")).outcome(), "a GateClosed");
    assert_eq!(
        owed(None).planned().clusters[0].pools[0].exceptions[0].to_string(),
        "The removal of Machine a-old-0 passes ControlPlaneBusy, because a control plane or an earlier pool has no other host."
    );
}

#[test]
fn an_answer_from_before_a_node_went_down_counts_for_nothing() {
    let asked = |seconds| {
        let mut pool = pool("a", 3, (0, 1), "SSR", "").asks(2, 0).with("wait-for", "up");
        pool.sets[0].machines[2].unavailable_since = Some(NOW - jiff::SignedDuration::from_secs(5));
        pool.answer =
            Some(Answer { query: "up".into(), asked_at: NOW - jiff::SignedDuration::from_secs(seconds), unmet: None });
        site([pool]).outcome()
    };
    assert_eq!([asked(6), asked(4)], ["a GateClosed", "a-old permit 2"]);
}

#[test]
fn a_paused_set_holds_the_pool() {
    for paused in [0, 1] {
        let mut pool = pool("a", 3, (0, 1), "SSS", "").asks(2, 0).with("skip", "PreflightFailing");
        pool.sets[paused].paused = true;
        assert_eq!(site([pool]).outcome(), "a PreflightFailing");
    }
}

#[test]
fn a_shrink_at_rest_is_a_step_while_a_machine_is_held_and_takes_another() {
    let mut at_rest = pool("a", 3, (0, 1), "", "SSH").at_rest();
    let guard = site([at_rest.clone()]).planned().clusters.remove(0).pools.remove(0).writes.remove(1);
    let Write::Set(guard) = guard else { panic!("{guard:?}") };
    assert!(guard.marks.guarded);

    at_rest.sets[0].marks = guard.marks;
    at_rest.sets[0].machines[2].ranks_unhealthy = true;
    let shrunk = site([Pool { replicas: 2, ..at_rest }.asks(2, 0)]);
    assert_eq!(shrunk.outcome(), "a-new permit 2");
    assert!(shrunk.marks().ends_with("a-new-0 +delete-machine"), "{}", shrunk.marks());
}

#[test]
fn every_closed_gate_is_reported_and_can_be_read_back() {
    let gated = |pool: Pool| site([pool.with("canary", "1").with("window", "Sun 01:00-02:00 UTC")]).message();
    // The second has yet to give its surge back, which needs no approval.
    for message in [pool("a", 3, (0, 1), "SS", "S").asks(1, 1), pool("a", 3, (1, 0), "SSS", "S").asks(2, 1)].map(gated)
    {
        let reasons: Vec<_> = Held::read("OutsideWindow", &message).map(|(reason, _)| reason).collect();
        assert_eq!(reasons, ["OutsideWindow", "AwaitingApproval"], "{message}");
    }
}

#[test]
fn a_dead_machine_that_may_keep_a_gate_closed_is_named_with_the_ways_out() {
    assert_eq!(
        site([pool("a", 3, (0, 1), "SSO", "").asks(2, 0).with("wait-for", "up")]).message(),
        "wait-for \"up\" is not met: there is no fresh answer yet. Down, and perhaps the cause: a-old-2. \
         Fix such a Machine, delete it, or give its pool a MachineHealthCheck."
    );
    assert_eq!(site([pool("a", 3, (0, 1), "SS", "O")]).outcome(), "a BudgetSpent");
}

#[test]
fn the_query_is_asked_while_the_last_old_machine_is_forgiven() {
    let pool = pool("a", 3, (1, 1), "O", "SS").asks(0, 3).with("forgive", "6h").with("wait-for", "up");
    assert_eq!(site([pool]).planned().clusters[0].pools[0].query.as_deref(), Some("up"));
}

#[test]
fn a_rebuilt_machine_that_is_away_for_a_moment_is_no_stall() {
    let stall = |letter| {
        let mut pool = pool("a", 3, (0, 1), "SS", letter).with("deadline", "5m").on_hold();
        pool.sets[1].machines[0].created = ago(50);
        let Report::Paced { stalled, .. } = site([pool]).planned().clusters.remove(0).pools.remove(0).report else {
            panic!()
        };
        stalled.map(|stall| stall.reason())
    };
    assert_eq!([stall("R"), stall("O")], [None, Some("MachineStuck")]);
}

#[test]
fn a_replica_whose_drop_could_take_a_server_waits_for_the_budget() {
    let dropping =
        |letters| site([pool("a", 3, (0, 1), letters, "").asks(2, 0)]).with("max-unavailable", "1").outcome();
    assert!(dropping("SS-").contains("a-old permit 2"));
    assert!(!dropping("SM-").contains("a-old permit"));
}

#[test]
fn a_shrink_by_one_passes_the_gates_once_though_two_machines_are_marked() {
    let mut shrunk = pool("a", 1, (1, 0), "M", "SM").asks(0, 1).shrunk_from(2).on_hold();
    shrunk.sets[1].marks.guarded = true;
    assert_eq!(site([shrunk]).outcome(), "a-new permit 1, a HeldByOperator");
}

//! The three promises, and what goes on while a pool is held.

use super::build::*;

fn removal() -> Pool {
    pool("a", 3, (0, 1), "SSS", "").asks(2, 0)
}

fn surge() -> Pool {
    pool("a", 3, (1, 0), "SSS", "").asks(3, 1)
}

#[test]
fn with_every_gate_open_an_ask_is_permitted() {
    assert_eq!(site([removal()]).outcome(), "a-old permit 2");
    assert_eq!(site([surge()]).outcome(), "a-new permit 1");
    assert_eq!(site([surge()]).cluster(|cluster| cluster.control_plane = None).outcome(), "a-new permit 1");
}

#[test]
fn a_deleting_machine_counts_toward_surge_even_when_paused() {
    let late = |old| site([pool("a", 2, (0, 1), old, "S").paused().asks(0, 2)]);
    assert_eq!(late("D").outcome(), "a SurgeFull");
    assert_eq!(
        late("D").message(),
        "The pool has 2 Machines, all that 2 replicas and maxSurge 0 allow. The next is created when the deletion of a-old-0 ends."
    );
    assert_eq!(late("").outcome(), "a-new permit 2");
}

#[test]
fn a_paused_pool_grows_no_set_past_its_replicas() {
    let outcome =
        |old, new, asks: (u32, u32)| site([pool("a", 3, (2, 0), old, new).paused().asks(asks.0, asks.1)]).outcome();
    assert_eq!(outcome("SSS", "S", (4, 1)), "a SurgeFull");
    assert_eq!(outcome("S", "SSS", (1, 4)), "a SurgeFull");
    assert_eq!(outcome("SS", "SS", (3, 2)), "a-old permit 3");
}

#[test]
fn any_one_sign_of_a_changing_control_plane_holds_the_workers() {
    let signs: [fn(&mut ControlPlane); 7] = [
        |plane| plane.behind = true,
        |plane| plane.counters.total = Some(4),
        |plane| plane.counters.up_to_date = Some(0),
        |plane| plane.counters.available = Some(2),
        |plane| plane.running_versions.push("v1.32.4".into()),
        |plane| plane.rolling = Some("RollingOut=True".into()),
        |plane| plane.machines[0].deleting_since = Some(NOW),
    ];
    for sign in signs {
        for pool in [removal(), surge()] {
            assert_eq!(site([pool]).control_plane(sign).outcome(), "a ControlPlaneBusy");
        }
    }
    assert_eq!(
        site([removal()]).control_plane(|plane| plane.counters = Counters::default()).outcome(),
        "a-old permit 2"
    );
    assert_eq!(site([removal().with("skip", "ControlPlaneBusy")]).control_plane_rolling().outcome(), "a-old permit 2");
}

#[test]
fn a_dead_control_plane_node_is_named() {
    let site = site([removal()]).control_plane(|plane| {
        plane.counters.available = Some(2);
        plane.machines[1].available_since = None;
    });
    assert_eq!(
        site.message(),
        "KubeadmControlPlane cp wants 3 replicas and has 3 in all, 3 up to date, 2 available (not Available: cp-1). Workers go on when it is idle."
    );
}

#[test]
fn nothing_is_removed_while_its_replacement_would_fail_preflight() {
    let version = |version: &str, kubeadm| {
        removal().new_template(|template| (template.version, template.kubeadm) = (Some(version.into()), kubeadm))
    };
    for (pool, cause) in [
        (version("v1.34.0", false), "is newer than the control plane's v1.33.0 (KubernetesVersionSkew)"),
        (version("v1.29.0", false), "is more than 3 minors behind"),
        (version("v1.32.0", true), "(KubeadmVersionSkew)"),
        (
            removal().new_template(|template| template.missing.push("Metal3MachineTemplate b".into())),
            "b does not exist",
        ),
    ] {
        let site = site([pool]);
        assert_eq!(site.outcome(), "a PreflightFailing");
        assert!(site.message().contains(cause), "{}", site.message());
    }
    assert_eq!(site([version("v1.30.0", false)]).outcome(), "a-old permit 2");
}

#[test]
fn a_control_plane_that_reports_no_version_holds_unless_upstream_is_told_to_skip_the_check() {
    let silent = |pool| site([pool]).control_plane(|plane| plane.running_versions.clear());
    assert!(silent(removal()).message().contains("cp reports no status.version (ControlPlaneIsStable)"));
    for (skipped, outcome) in
        [("All", "a-old permit 2"), ("ControlPlaneIsStable", "a-old permit 2"), ("all", "a PreflightFailing")]
    {
        assert_eq!(
            silent(removal().new_template(|template| template.skipped_checks = vec![skipped.into()])).outcome(),
            outcome
        );
    }
}

#[test]
fn preflight_does_not_keep_the_last_old_machine() {
    let last =
        pool("a", 2, (1, 0), "S", "SS").asks(0, 2).new_template(|template| template.version = Some("v1.20.0".into()));
    assert_eq!(site([last]).outcome(), "a-old permit 0");
}

#[test]
fn a_young_rollout_settles_and_the_plan_wakes_when_it_has() {
    let site = site([removal()]).with("settle", "90 min");
    assert_eq!((site.outcome().as_str(), site.planned().wake_at()), ("a Settling", Some(ago(-30))));
}

#[test]
fn a_held_pool_is_shrunk_and_grown_by_just_what_the_user_asked() {
    assert_eq!(
        site([pool("a", 3, (0, 1), "SSSS", "").asks(2, 0).on_hold()]).outcome(),
        "a-old permit 3, a HeldByOperator"
    );
    assert_eq!(
        site([pool("a", 5, (1, 0), "SSS", "").asks(3, 3).on_hold()]).outcome(),
        "a-new permit 2, a HeldByOperator"
    );
    assert_eq!(site([pool("a", 4, (0, 1), "SSS", "").paused().asks(4, 0).on_hold()]).outcome(), "a-old permit 4");
}

#[test]
fn a_held_pool_keeps_its_surplus_unless_the_autoscaler_marked_it() {
    let held = |old| site([pool("a", 2, (1, 0), old, "S").shrunk_from(3).asks(1, 1).on_hold()]).outcome();
    assert!(!held("SS").contains("permit"));
    assert_eq!(held("SM"), "a-old permit 1, a HeldByOperator");
}

#[test]
fn a_condemned_machine_is_replaced_while_the_pool_is_held() {
    let held = |pool: Pool| site([pool.on_hold()]).control_plane_rolling().outcome();
    assert_eq!(held(pool("a", 3, (0, 2), "SSC", "").asks(1, 0)), "a-old permit 2, a HeldByOperator");
    assert_eq!(held(pool("a", 3, (2, 0), "SSC", "").asks(3, 2)), "a-new permit 1, a HeldByOperator");
    assert_eq!(held(pool("a", 3, (0, 1), "SSO", "").asks(2, 0)), "a HeldByOperator");
}

#[test]
fn a_repair_spares_a_machine_that_is_itself_held() {
    let pool = pool("a", 3, (0, 2), "SSC", "").asks(1, 0).holding(2, "sre", "\u{1b}[31mforensics");
    assert_eq!(
        site([pool]).message(),
        "Held by sre on Machine a-old-2 (\"\\u{1b}[31mforensics\"). The rollout goes on when every hold is released."
    );
}

#[test]
fn a_lost_old_machine_is_replaced_from_the_new_set() {
    assert_eq!(
        site([pool("a", 3, (0, 1), "SS-", "").asks(2, 0).on_hold()]).outcome(),
        "a-old permit 2, a HeldByOperator"
    );

    let mut surging = pool("a", 3, (1, 0), "SS-", "").asks(3, 1).on_hold();
    assert_eq!(site([surging.clone()]).outcome(), "a HeldByOperator");
    surging.sets[0].template.missing.push("Metal3MachineTemplate a".into());
    assert_eq!(site([surging]).outcome(), "a-new permit 1, a HeldByOperator");
}

#[test]
fn what_cannot_be_read_holds_the_rollout_and_a_miscount_holds_even_a_refill() {
    let hole = || {
        site([pool("a", 3, (1, 0), "SS", "").asks(2, 2)])
            .cluster(|cluster| cluster.problems.push(Problem::Unreadable("No".into())))
    };
    assert_eq!(hole().outcome(), "a-new permit 1, a CannotRead");
    assert_eq!(
        hole().cluster(|cluster| cluster.problems.push(Problem::Uncounted("No".into()))).outcome(),
        "a CannotRead"
    );
    assert_eq!(site([removal().with("setle", "1s")]).outcome(), "a InvalidSetting");
}

#[test]
fn a_machines_hold_is_a_copy_of_its_pools_only_under_cluster_class() {
    let outcome = |from_topology| {
        let mut pool = Pool { from_topology, ..pool("a", 3, (0, 1), "SSC", "").asks(2, 0).on_hold() };
        pool.sets[0].machines[2].annotations = pool.annotations.clone();
        pool.sets[0].marks.guarded = !from_topology;
        site([pool]).outcome()
    };
    assert_eq!([outcome(false), outcome(true)], ["a HeldByOperator", "a-old permit 2, a HeldByOperator"]);
}

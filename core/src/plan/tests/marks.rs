//! The life of permits, asks, stamps and victims' marks.

use super::build::*;

fn permitted() -> Pool {
    pool("a", 3, (0, 1), "SSS", "").asks(2, 0).permitted()
}

#[test]
fn a_standing_permit_is_not_written_again() {
    assert_eq!(site([permitted()]).outcome(), "");
}

#[test]
fn an_unused_permit_is_renewed_while_its_gates_stay_open() {
    let with_seconds_left = |seconds| {
        let mut pool = permitted();
        pool.sets[0].marks.permit.as_mut().unwrap().expires = NOW + jiff::SignedDuration::from_secs(seconds);
        site([pool]).outcome()
    };
    assert_eq!([with_seconds_left(9), with_seconds_left(8)], ["", "a-old permit 2"]);
}

#[test]
fn a_permit_is_revoked_when_a_gate_closes() {
    assert_eq!(site([permitted().on_hold()]).outcome(), "a-old ask kept, a HeldByOperator");
}

#[test]
fn an_expired_permit_goes_with_its_ask() {
    let mut pool = permitted();
    pool.sets[0].marks.permit.as_mut().unwrap().expires = NOW;
    assert_eq!(site([pool]).outcome(), "a-old stamp only");
}

#[test]
fn a_paused_cluster_or_an_unseen_edit_gets_a_revocation_and_nothing_else() {
    let suspensions: [fn(&mut Cluster); 3] = [
        |cluster| cluster.paused = true,
        |cluster| cluster.pools[0].frozen = true,
        |cluster| cluster.pools[0].behind = true,
    ];
    for suspend in suspensions {
        assert_eq!(site([permitted()]).cluster(suspend).outcome(), "a-old ask kept");
        let asking = site([pool("a", 3, (0, 1), "SSS", "").asks(2, 0)]).cluster(suspend).planned();
        assert_eq!(
            (&asking.clusters[0].pools[0].report, asking.clusters[0].pools[0].writes.len()),
            (&Report::Unchanged, 0)
        );
    }
}

#[test]
fn another_managers_pool_is_left_alone() {
    assert_eq!(site([Pool { out_of_scope: true, ..permitted().on_hold() }]).outcome(), "");
}

#[test]
fn a_pool_that_is_switched_on_in_mid_rollout_is_stamped_and_settles() {
    let mut pool = pool("a", 3, (0, 1), "SS", "S");
    for set in &mut pool.sets {
        set.marks.rollout = None;
    }
    assert_eq!(site([pool]).outcome(), "a-new stamp only, a-old stamp only, a Settling");
}

#[test]
fn the_marks_go_once_the_last_machine_is_available() {
    assert_eq!(site([pool("a", 2, (0, 1), "", "SB")]).outcome(), "");
    assert_eq!(site([pool("a", 2, (0, 1), "", "SS")]).outcome(), "a-new cleared, a-old cleared");
}

#[test]
fn opting_out_removes_a_lingering_enabled() {
    assert_eq!(site([permitted().with("enabled", " False")]).outcome(), "a-new disabled, a-old disabled");
}

#[test]
fn our_mark_stays_on_a_victim_only_while_it_is_leaving() {
    let marked = |mut pool: Pool, replicas| {
        pool.sets[0].machines[2].delete_mark = Some(SetBy::Us);
        pool.sets[0].replicas = replicas;
        site([pool]).marks()
    };
    let powered_off = || pool("a", 3, (0, 1), "SSO", "");
    assert_eq!(marked(powered_off().asks(2, 0), 3), "");
    assert_eq!(marked(powered_off().on_hold(), 2), "");
    assert_eq!(marked(powered_off().on_hold(), 3), "a-old-2 -delete-machine");
}

#[test]
fn a_stale_ask_to_grow_an_old_set_is_not_permitted() {
    assert_eq!(site([pool("a", 3, (1, 0), "S", "SSB").asks(2, 3)]).outcome(), "");
}

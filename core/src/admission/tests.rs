use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::marks::Permit;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn at(seconds: i64) -> Timestamp {
    NOW + SignedDuration::from_secs(seconds)
}

/// Cluster API's apply to a set of a paced pool of 3.
fn apply(have: u32, want: u32) -> Request {
    Request {
        writer: Writer::RolloutPlanner,
        enabled: true,
        deleting: false,
        have: Some(have),
        want,
        desired: 3,
        begins: false,
        changes_method: false,
        acknowledged: 0,
        marks: Marks::default(),
    }
}

fn stored(request: &Request) -> u32 {
    decide(request, NOW).map_or(request.want, |decision| decision.replicas)
}

#[test]
fn a_removal_is_kept_back_and_noted_until_it_is_permitted() {
    let asked = decide(&apply(3, 2), NOW).unwrap();
    assert_eq!((asked.replicas, asked.marks.wanted), (3, Some(Ask { replicas: 2, by_patch: false })));

    let marks = Marks { permit: Some(Permit { replicas: 2, expires: at(1) }), ..asked.marks };
    assert_eq!(decide(&Request { marks, ..apply(3, 2) }, NOW), Some(Decision { replicas: 2, marks: Marks::default() }));
}

#[test]
fn a_resize_at_rest_never_reaches_us() {
    assert!(!concerns(&apply(5, 3)));
    assert!(!concerns(&apply(2, 3)));
}

#[test]
fn a_new_set_starts_empty_but_a_restored_one_keeps_its_replicas() {
    let create = Request { have: None, begins: true, ..apply(0, 3) };
    assert_eq!(decide(&create, NOW).map(|d| (d.replicas, d.marks.rollout)), Some((0, Some(NOW))));
    assert_eq!(stored(&Request { writer: Writer::Other, ..create }), 3);
}

#[test]
fn a_shrink_is_a_step_only_in_a_guarded_set() {
    let shrink = |guarded| Request { desired: 2, marks: Marks { guarded, ..Marks::default() }, ..apply(3, 2) };
    assert_eq!([stored(&shrink(false)), stored(&shrink(true))], [2, 3]);
}

#[test]
fn a_permit_to_delete_is_none_to_update_in_place() {
    let marks = Marks { permit: Some(Permit { replicas: 2, expires: Timestamp::MAX }), ..Marks::default() };
    assert_eq!(stored(&Request { marks, changes_method: true, ..apply(3, 2) }), 3);
}

#[test]
fn an_in_place_move_is_acknowledged_without_a_permit() {
    let marks = Marks { rollout: Some(NOW), ..Marks::default() };
    assert_eq!(stored(&Request { marks, acknowledged: 1, ..apply(0, 2) }), 1);
}

#[test]
fn a_no_change_apply_withdraws_its_own_ask_but_not_that_of_a_patch() {
    let asked = |by_patch| Marks { wanted: Some(Ask { replicas: 2, by_patch }), ..Marks::default() };
    assert_eq!(decide(&Request { marks: asked(false), ..apply(3, 3) }, NOW).unwrap().marks, Marks::default());
    assert!(!concerns(&Request { marks: asked(true), ..apply(3, 3) }));
    assert!(!concerns(&Request { marks: asked(false), writer: Writer::Other, ..apply(3, 3) }));
}

prop_compose! {
    fn marks()(
        rollout in prop::option::of(-60..0_i64),
        wanted in prop::option::of((0..6_u32, any::<bool>())),
        permit in prop::option::of((0..6_u32, -2..3_i64)),
    ) -> Marks {
        Marks {
            size: None,
            guarded: false,
            rollout: rollout.map(at),
            wanted: wanted.map(|(replicas, by_patch)| Ask { replicas, by_patch }),
            permit: permit.map(|(replicas, expires)| Permit { replicas, expires: at(expires) }),
        }
    }
}

prop_compose! {
    fn requests()(
        writer in prop::sample::select(vec![Writer::RolloutPlanner, Writer::RolloutPlanner, Writer::Other, Writer::Us]),
        (enabled, deleting, begins) in (prop::bool::weighted(0.9), prop::bool::weighted(0.1), prop::bool::weighted(0.2)),
        (have, want, desired) in (prop::option::weighted(0.9, 0..6_u32), 0..6_u32, 0..6_u32),
        acknowledged in prop::sample::select(vec![0, 0, 0, 1, 2]),
        marks in marks(),
    ) -> Request {
        let marks = have.map_or_else(Marks::default, |_| marks);
        Request { writer, enabled, deleting, have, want, desired, begins, changes_method: false, acknowledged, marks }
    }
}

proptest! {
    #![proptest_config(Config { cases: 4096, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_result_lies_between_what_is_and_what_is_wanted(request in requests()) {
        let have = request.have.unwrap_or(0);
        prop_assert!((have.min(request.want)..=have.max(request.want)).contains(&stored(&request)));
    }

    #[test]
    fn no_machine_of_a_rollout_goes_beyond_a_live_permit(request in requests()) {
        let have = request.have.unwrap_or(0);
        if request.enabled && !request.deleting && request.writer != Writer::Us && request.want < request.desired {
            let permit = request.marks.permit.filter(|permit| permit.expires > NOW && !request.begins);
            prop_assert!(stored(&request) >= permit.map_or(have, |permit| permit.replicas.min(have)));
        }
    }

    #[test]
    fn no_machine_of_a_rollout_comes_beyond_a_live_permit(request in requests()) {
        let have = request.have.unwrap_or(0);
        let stamped = request.begins || request.marks.rollout.is_some();
        if request.enabled && !request.deleting && request.writer == Writer::RolloutPlanner && stamped {
            let permit = request.marks.permit.filter(|permit| permit.expires > NOW && !request.begins);
            prop_assert!(stored(&request) <= permit.map_or(0, |permit| permit.replicas).max(have + request.acknowledged));
        }
    }

    #[test]
    fn a_permit_is_used_once_and_an_ask_stands_only_while_it_is_unmet(request in requests()) {
        if let Some(decision) = decide(&request, NOW) {
            prop_assert_eq!(decision.marks.permit, None);
            let unmet = (decision.replicas != request.want).then_some(request.want);
            prop_assert_eq!(decision.marks.wanted.map(|ask| ask.replicas), unmet);
        }
    }

    #[test]
    fn asking_again_changes_nothing(request in requests()) {
        if let Some(first) = decide(&request, NOW) {
            let again = Request { have: Some(first.replicas), begins: false, acknowledged: 0, marks: first.marks, ..request };
            prop_assert_eq!(decide(&again, at(1)).unwrap_or(first), first);
        }
    }

    #[test]
    fn unpaced_pools_and_our_own_writes_never_reach_us(request in requests()) {
        let unpaced = Request { enabled: false, ..request };
        let ours = Request { writer: Writer::Us, ..request };
        prop_assert!(!concerns(&unpaced) && !concerns(&ours));
    }
}

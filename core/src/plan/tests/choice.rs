//! Which server goes next.

use jiff::SignedDuration;

use super::build::*;
use crate::fleet::{Ledger, Next, Pass};
use crate::model::SetBy;
use crate::plan::Write;
use crate::removed::Removed;

/// Its Machines stand in these racks, those of the old set first.
fn racked(mut pool: Pool, racks: &str) -> Pool {
    for (machine, rack) in pool.sets.iter_mut().flat_map(|set| &mut set.machines).zip(racks.chars()) {
        machine.labels.insert("rack".into(), rack.into());
    }
    pool.with("domain", "rack")
}

fn on_machine(mut pool: Pool, position: usize, setting: &str, value: &str) -> Pool {
    pool.sets[0].machines[position].annotations.insert(format!("capi-pacer.io/{setting}"), value.into());
    pool
}

fn having_lost(mut pool: Pool, stored: &str) -> Pool {
    pool.sets[1].removed = Removed::read(Some(stored));
    pool
}

fn victims(site: &Site) -> String {
    site.marks().split(", ").filter_map(|mark| mark.strip_suffix(" +delete-machine")).collect::<Vec<_>>().join(" ")
}

#[test]
fn pools_work_on_the_same_rack_and_begin_with_the_first_that_any_has() {
    let site = site([racked(pool("a", 4, (0, 3), "SSSS", ""), "zzzy"), racked(pool("b", 3, (0, 3), "SSS", ""), "yxx")]);
    assert_eq!(victims(&site), "b-old-1 b-old-2");
    assert!(site.message().contains("domain \"x\" is out: Machine b-old-1 of pool b"), "{}", site.message());
}

#[test]
fn a_dead_node_picks_the_rack_but_opens_no_gate() {
    let dead = || racked(pool("a", 4, (0, 3), "SSSO", ""), "xxyy");
    assert_eq!(victims(&site([dead()])), "a-old-2 a-old-3");
    assert_eq!(victims(&site([dead().with("wait-for", "up")])), "");
}

#[test]
fn a_rack_stays_open_while_its_first_removal_is_out_and_only_for_the_same_query() {
    let begun = |stored| having_lost(racked(pool("a", 3, (0, 3), "SS", "B"), "xy"), stored).with("wait-for", "up");
    let opened = r#"{"domains":["x"],"opened":"x"}"#;
    assert_eq!(victims(&site([begun(opened)])), "a-old-0");
    assert_eq!(victims(&site([begun(r#"{"domains":["x"],"opening":"x"}"#)])), "", "that step was never taken");

    let other = |query| racked(pool("b", 2, (0, 2), "SS", ""), "xy").with("wait-for", query);
    assert_eq!(victims(&site([begun(opened), other("up")])), "a-old-0 b-old-0");
    assert_eq!(victims(&site([begun(opened), other("healthy")])), "a-old-0");

    let replaced = having_lost(racked(pool("a", 3, (0, 3), "SS", "S"), "xyx"), opened).with("wait-for", "up");
    assert_eq!(victims(&site([replaced])), "");
}

#[test]
fn a_higher_rank_waits_for_the_replacements_of_the_lower() {
    let last = |new| on_machine(pool("a", 3, (0, 3), "SS", new), 0, "rank", "1");
    assert_eq!(victims(&site([last("S")])), "a-old-1");
    let only = |new| on_machine(pool("a", 2, (0, 2), "S", new), 0, "rank", "1");
    assert_eq!(site([only("B")]).outcome(), "a WaitingForRank");
    assert!(site([having_lost(only("B"), r#"{"rank":1}"#)]).outcome().contains("a-old lowered to 0"));
}

/// Which pools' sets a pass writes, so many milliseconds after `NOW`.
fn stepping(ledger: &mut Ledger, site: &Site, milliseconds: i64) -> Vec<bool> {
    let mut pass = Pass::over([site.clusters[0].key()].into(), ledger, &mut &*site, |_| true);
    loop {
        if let Next::Write(_, plan) = pass.decide(ledger, &mut &*site, NOW + SignedDuration::from_millis(milliseconds))
        {
            let pools = plan.clusters[0].pools.iter();
            return pools.map(|pool| pool.writes.iter().any(|write| matches!(write, Write::Set(_)))).collect();
        }
    }
}

#[test]
fn no_step_is_taken_until_a_mark_that_overrules_cluster_api_has_stood_for_a_second() {
    let keeping = |kept| {
        site([on_machine(pool("a", 3, (0, 1), "SSS", ""), kept, "keep", "forever"), pool("b", 1, (0, 1), "S", "")])
    };
    assert_eq!(stepping(&mut Ledger::default(), &keeping(1), 0), [true, true], "it would take the first anyway");

    let (mut ledger, mut site) = (Ledger::default(), keeping(0));
    assert_eq!(stepping(&mut ledger, &site, 0), [false, false]);
    site.clusters[0].pools[0].write_failure = Some("it is forbidden".into());
    assert_eq!(stepping(&mut ledger, &site, 100), [false, true], "a refused mark holds up only its own pool");
    site.clusters[0].pools[0].write_failure = None;
    site.clusters[0].pools[0].sets[0].machines[1].delete_mark = Some(SetBy::Us);
    let later = [5000, 5900, 6000].map(|milliseconds| stepping(&mut ledger, &site, milliseconds));
    assert_eq!(later, [[false, false], [false, false], [true, true]]);
}

#[test]
fn a_pool_with_only_kept_machines_left_builds_no_more_and_lets_the_next_pool_go() {
    let kept = |new| on_machine(pool("a", 2, (1, 0), "S", new).asks(1, 2), 0, "keep", "forever");
    let later = || pool("b", 1, (0, 1), "S", "").with("order", "1");
    assert_eq!(site([kept("S"), later()]).outcome(), "a-old stamp only, a Kept, b-old lowered to 0");
    assert_eq!(site([kept("B"), later()]).outcome(), "a-old stamp only, a Kept, b WaitingForPool");

    let late = on_machine(pool("a", 2, (1, 0), "S", "SS").asks(0, 2), 0, "keep", "until 2099-01-01 UTC");
    assert_eq!(
        site([late]).message(),
        "All is replaced but what is kept: a-old-0 until 2099-01-02T00:00:00Z. The pool has 1 Machine more than its replicas until then. To let one go, run: capi-pacer keep machine/a-old-0 --let-go -n prod"
    );
}

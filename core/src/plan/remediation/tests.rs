use crate::names::{ENABLED, FORGIVE};
use crate::plan::tests::build::*;

const US: Option<SetBy> = Some(SetBy::Us);
const ANOTHER: Option<SetBy> = Some(SetBy::Another);

fn healthy() -> Machine {
    Machine::serving("m".into(), ago(900))
}

fn down_for(minutes: i64) -> Machine {
    Machine {
        node: Node::NotReady(ago(minutes)),
        available_since: None,
        unavailable_since: Some(ago(minutes)),
        ..healthy()
    }
}

fn skipped(machine: Machine) -> Machine {
    Machine { skip_mark: US, ..machine }
}

/// One paced pool of one Machine.
fn cluster(forgive: &str, machine: Machine) -> Cluster {
    let settings = [(ENABLED, "true"), (FORGIVE, forgive)].into_iter().filter(|(_, value)| !value.is_empty());
    let pool = Pool {
        annotations: settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        replicas: 1,
        sets: vec![MachineSet { replicas: 1, machines: vec![machine], ..MachineSet::default() }],
        ..Pool::default()
    };
    Cluster { pools: vec![pool], ..Cluster::default() }
}

/// Every write, plan after plan, until there is none: "+remediate -skip".
fn writes_in(cluster: Cluster) -> String {
    let (mut site, mut made) = (Site { clusters: vec![cluster], ..Site::default() }, Vec::new());
    while let [Write::Machine(write)] = &plan(&site, ago(0)).clusters[0].pools[0].writes[..] {
        let machine = &mut site.clusters[0].pools[0].sets[0].machines[0];
        let (name, mark) = match write.annotation {
            "cluster.x-k8s.io/skip-remediation" => ("skip", &mut machine.skip_mark),
            "cluster.x-k8s.io/remediate-machine" => ("remediate", &mut machine.remediate_mark),
            other => panic!("{other}"),
        };
        *mark = US.filter(|_| write.present);
        made.push(format!("{}{name}", if write.present { '+' } else { '-' }));
        assert!(made.len() < 5, "it never comes to rest: {made:?}");
    }
    made.join(" ")
}

fn writes(forgive: &str, machine: Machine) -> String {
    writes_in(cluster(forgive, machine))
}

#[test]
fn a_machine_is_skipped_for_the_forgiven_time_and_then_remediated() {
    assert_eq!(writes("", down_for(90)), "");
    assert_eq!(writes("1h", healthy()), "");
    assert_eq!(writes("1h", down_for(59)), "+skip");
    assert_eq!(writes("1h", skipped(down_for(60))), "+remediate -skip");
    let site = Site { clusters: vec![cluster("1h", skipped(down_for(20)))], ..Site::default() };
    assert_eq!(plan(&site, ago(0)).wake_at(), Some(ago(-40)));
}

#[test]
fn forever_is_set_before_any_fault_but_not_before_the_node_joins() {
    assert_eq!(writes("forever", healthy()), "+skip");
    assert_eq!(writes("forever", skipped(down_for(800))), "");
    assert_eq!(writes("forever", Machine::default()), "");
    // A move loses the status.
    assert_eq!(writes("forever", skipped(Machine { node: Node::Unknown, node_name: None, ..down_for(1) })), "");
}

#[test]
fn recovery_a_longer_time_and_opting_out_each_take_our_marks_back() {
    assert_eq!(writes("1h", Machine { remediate_mark: US, ..skipped(healthy()) }), "-remediate -skip");
    assert_eq!(writes("6h", Machine { remediate_mark: US, ..down_for(90) }), "+skip -remediate");
    assert_eq!(writes("", skipped(down_for(5))), "-skip");
    let mut unpaced = cluster("forever", skipped(down_for(5)));
    unpaced.pools[0].annotations.remove(ENABLED);
    assert_eq!(writes_in(unpaced), "-skip");
}

#[test]
fn anothers_skip_stands() {
    for forgive in ["", "1m", "1h", "forever"] {
        assert_eq!(writes(forgive, Machine { skip_mark: ANOTHER, ..down_for(5) }), "");
    }
}

#[test]
fn a_providers_request_for_remediation_does_not_end_forgiveness() {
    let asked = |machine| Machine { remediate_mark: ANOTHER, ..skipped(machine) };
    assert_eq!(writes("forever", asked(down_for(5))), "");
    assert_eq!(writes("forever", asked(Machine { check: Check::Outdated, ..healthy() })), "");
    assert_eq!(writes("1h", asked(down_for(5))), "");
    assert_eq!(writes("1h", asked(down_for(60))), "-skip");
}

#[test]
fn a_lost_connection_spends_no_forgiveness_and_its_return_finds_the_machine_skipped() {
    let unseen = || Machine { node: Node::Unknown, ..down_for(5) };
    assert_eq!(writes("1m", unseen()), "+skip");
    assert_eq!(writes("1m", skipped(unseen())), "");
    assert_eq!(writes("1m", Machine { remediate_mark: US, ..unseen() }), "+skip -remediate");
    assert_eq!(writes_in(Cluster { disconnected: true, ..cluster("1m", skipped(down_for(3))) }), "");
    assert_eq!(writes_in(Cluster { connected_since: Some(ago(1)), ..cluster("1h", down_for(180)) }), "+skip");
}

#[test]
fn pressure_is_forgiven_but_never_hastened() {
    assert_eq!(writes("1h", Machine { node: Node::UnderPressure(ago(5)), ..down_for(5) }), "+skip");
    assert_eq!(writes("1h", Machine { node: Node::UnderPressure(ago(90)), ..skipped(down_for(90)) }), "-skip");
}

#[test]
fn a_health_check_that_was_first_can_take_its_verdict_back() {
    assert_eq!(writes("forever", Machine { check: Check::Condemned, ..skipped(down_for(5)) }), "-skip");
    assert_eq!(writes("forever", Machine { check: Check::Outdated, ..skipped(healthy()) }), "-skip");
}

#[test]
fn what_cannot_be_read_costs_no_machine() {
    assert_eq!(writes("6 huors", skipped(down_for(90))), "");
    for forgive in ["", "1h"] {
        let problems = vec![Problem::Unreadable("Cluster prod is forbidden".to_owned())];
        assert_eq!(writes_in(Cluster { problems, ..cluster(forgive, skipped(down_for(90))) }), "");
    }
}

#[test]
fn a_machine_overrides_its_pool() {
    let own = |value: &str| Machine { annotations: [(FORGIVE.to_owned(), value.to_owned())].into(), ..down_for(90) };
    assert_eq!(writes("1h", own(" 6 H\r\n")), "+skip");
    assert_eq!(writes("1h", own("6")), "+skip");
    assert_eq!(writes("forever", own("1h")), "+remediate");
}

#[test]
fn nothing_is_written_while_the_cluster_is_paused_or_the_machine_is_deleting() {
    assert_eq!(writes_in(Cluster { paused: true, ..cluster("1h", down_for(5)) }), "");
    assert_eq!(writes("1h", Machine { deleting_since: Some(ago(1)), ..down_for(5) }), "");
}

#[test]
fn a_pool_that_is_behind_is_still_protected_but_never_hastened() {
    let behind = |machine| {
        let mut cluster = cluster("1h", machine);
        cluster.pools[0].behind = true;
        writes_in(cluster)
    };
    assert_eq!([behind(down_for(5)), behind(skipped(down_for(90)))], ["+skip", ""]);
}

#[test]
fn a_misspelt_key_or_an_ambiguous_time_costs_no_machine() {
    let annotations = [("capi-pacer.io/forgiv".to_owned(), "forever".to_owned())].into();
    assert_eq!(writes("1h", Machine { annotations, ..skipped(down_for(90)) }), "");
    for ambiguous in ["0", "0s", "6M"] {
        assert_eq!(writes(ambiguous, down_for(90)), "+skip");
    }
}

fn check(trigger: Trigger) -> HealthCheck {
    let (name, resource_version, selector) = ("check".into(), String::new(), Selector::default());
    HealthCheck { name, resource_version, selector, trigger, sees_more: false, pause_mark: None, has_stopped: false }
}

#[test]
fn a_timed_skip_is_set_in_advance_unless_the_check_would_miss_something() {
    let under = |check, machine| writes_in(Cluster { health_checks: vec![check], ..cluster("1h", machine) });
    assert_eq!(under(check(Trigger::Always), healthy()), "+skip");
    assert_eq!(under(check(Trigger::AtMost(2)), skipped(down_for(60))), "+remediate -skip");
    assert_eq!(under(check(Trigger::AtMostPercent(40)), healthy()), "");
    assert_eq!(under(HealthCheck { sees_more: true, ..check(Trigger::Always) }, healthy()), "");
}

#[test]
fn a_node_that_has_yet_to_become_ready_is_never_hastened() {
    assert_eq!(writes("2m", Machine { unavailable_since: None, ..skipped(down_for(5)) }), "-skip");
}

#[test]
fn a_hold_keeps_the_health_check_off_its_machine_at_rest_too() {
    assert_eq!(site([pool("a", 1, (0, 1), "", "H").at_rest()]).marks(), "a-new-0 +skip-remediation");
    let mut dead = pool("a", 1, (0, 1), "O", "").with("forgive", "1m").holding(0, "dba", "");
    dead.sets[0].machines[0].skip_mark = US;
    assert_eq!(site([dead]).marks(), "");
}

/// Six Machines under a check that allows two to be unhealthy. The first `skipped` have our skip.
fn outage(letters: &str, forgive: &str, skipped: usize, check: impl FnOnce(&mut HealthCheck)) -> String {
    let mut pool = pool("a", 6, (0, 1), "", letters).with("forgive", forgive);
    pool.sets[1].machines[..skipped].iter_mut().for_each(|machine| machine.skip_mark = US);
    let mut limit = HealthCheck { sees_more: true, ..self::check(Trigger::AtMost(2)) };
    check(&mut limit);
    site([pool]).cluster(|cluster| cluster.health_checks.push(limit)).marks()
}

#[test]
fn a_check_is_paused_before_our_skips_could_defeat_its_trigger() {
    assert_eq!(outage("OOSSSS", "1h", 1, |_| {}), "a-new-1 +skip-remediation");
    assert_eq!(outage("OOOSSS", "1h", 0, |_| {}), "check +paused");
    assert_eq!(outage("OOOSSS", "1h", 2, |check| check.pause_mark = US), "");
    let stopped = |check: &mut HealthCheck| (check.pause_mark, check.has_stopped) = (US, true);
    assert_eq!(outage("OOOSSS", "1h", 2, stopped), "a-new-2 +skip-remediation");
    assert_eq!(outage("OOOOSS", "1m", 4, stopped), "", "forgiveness has ended, and the outage has not");
    assert!(outage("OOSSSS", "1m", 2, stopped).starts_with("check -paused, a-new-0 +remediate-machine"));
}

#[test]
fn a_check_from_which_we_hide_nothing_is_left_to_itself() {
    assert!(!outage("OOOOSS", "1m", 0, |_| {}).contains("check"));
    assert_eq!(outage("SSSSSS", "1h", 0, |check| check.pause_mark = ANOTHER), "");
}

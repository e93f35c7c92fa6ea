use jiff::{Timestamp, ToSpan};

use crate::model::{Cluster, Machine, MachineSet, Pool, SetBy, Site};
use crate::names::{ENABLED, FORGIVE};
use crate::plan::{Write, plan};

const US: Option<SetBy> = Some(SetBy::Us);
const ANOTHER: Option<SetBy> = Some(SetBy::Another);

fn ago(minutes: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) - minutes.minutes()
}

fn healthy() -> Machine {
    Machine { joined: true, available_since: Some(ago(900)), ..Machine::default() }
}

fn down_for(minutes: i64) -> Machine {
    Machine { joined: true, unhealthy_since: Some(ago(minutes)), ..Machine::default() }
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
    assert_eq!(plan(&site, ago(0)).wake_at, Some(ago(-40)));
}

#[test]
fn forever_is_set_before_any_fault_but_not_before_the_node_joins() {
    assert_eq!(writes("forever", healthy()), "+skip");
    assert_eq!(writes("forever", skipped(down_for(800))), "");
    assert_eq!(writes("forever", Machine { node_unseen: true, ..Machine::default() }), "");
    // A move loses the status.
    assert_eq!(writes("forever", skipped(Machine { node_unseen: true, ..Machine::default() })), "");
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
fn the_annotations_of_others_stand_and_prevail() {
    for forgive in ["", "1m", "1h", "forever"] {
        assert_eq!(writes(forgive, Machine { skip_mark: ANOTHER, ..down_for(5) }), "");
        assert_eq!(writes(forgive, Machine { remediate_mark: ANOTHER, ..skipped(down_for(5)) }), "-skip");
    }
}

#[test]
fn a_lost_connection_neither_starts_nor_spends_forgiveness() {
    let unseen = || Machine { joined: true, node_unseen: true, ..Machine::default() };
    assert_eq!(writes("1m", unseen()), "");
    assert_eq!(writes("1m", skipped(unseen())), "");
    assert_eq!(writes("1m", Machine { remediate_mark: US, ..unseen() }), "-remediate");
    assert_eq!(writes_in(Cluster { disconnected: true, ..cluster("1m", skipped(down_for(3))) }), "");
    assert_eq!(writes_in(Cluster { connected_since: Some(ago(1)), ..cluster("1h", down_for(180)) }), "+skip");
}

#[test]
fn pressure_is_forgiven_but_never_hastened() {
    assert_eq!(writes("1h", Machine { under_pressure: true, ..down_for(5) }), "+skip");
    assert_eq!(writes("1h", Machine { under_pressure: true, ..skipped(down_for(90)) }), "-skip");
}

#[test]
fn a_health_check_that_was_first_can_take_its_verdict_back() {
    assert_eq!(writes("forever", Machine { condemned: true, ..skipped(down_for(5)) }), "-skip");
    assert_eq!(writes("forever", Machine { check_outdated: true, ..skipped(healthy()) }), "-skip");
}

#[test]
fn what_cannot_be_read_costs_no_machine() {
    assert_eq!(writes("6 huors", skipped(down_for(90))), "");
    for forgive in ["", "1h"] {
        let unreadable = vec!["Cluster prod is forbidden".to_owned()];
        assert_eq!(writes_in(Cluster { unreadable, ..cluster(forgive, skipped(down_for(90))) }), "");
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

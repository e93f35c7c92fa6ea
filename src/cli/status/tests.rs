use anstream::adapter::strip_str;
use jiff::{SignedDuration, Timestamp};
use pacer_core::marks::Marks;
use pacer_core::model::{Cluster, Condition, ControlPlane, Machine, MachineSet, Pool, Site, Topology};
use serde_json::Value;

use super::document::{State, Status};
use super::{Question, render};
use crate::cli::invocation::Invocation;
use crate::cli::page::WIDTH;
use crate::cli::sight::Sight;

const NOW: Timestamp = Timestamp::constant(1_772_402_400, 0);

fn ago(minutes: i64) -> Timestamp {
    NOW - SignedDuration::from_mins(minutes)
}

fn serving(name: String) -> Machine {
    Machine::serving(name, ago(600))
}

/// A paced pool, with so many old and new Machines that all serve.
fn pool(name: &str, old: u32, new: u32) -> Pool {
    let set = |revision, replicas| MachineSet {
        revision,
        replicas,
        marks: Marks { rollout: (old > 0).then(|| ago(90)), ..Marks::default() },
        machines: (0..replicas).map(|n| serving(format!("{name}-{revision}-{n}"))).collect(),
        ..MachineSet::default()
    };
    Pool {
        name: name.to_owned(),
        annotations: [("capi-pacer.io/enabled".to_owned(), "true".to_owned())].into(),
        replicas: old + new,
        version: Some("v1.34.1".to_owned()),
        sets: vec![set(1, old), set(2, new)],
        ..Pool::default()
    }
}

fn condition(reason: &str, message: &str) -> Condition {
    let (reason, message) = (reason.to_owned(), message.to_owned());
    Condition { is_true: true, reason, message, since: ago(75), observed_generation: 1 }
}

fn cluster(pools: Vec<Pool>) -> Cluster {
    let plane = ControlPlane { kind: "KubeadmControlPlane".into(), name: "cp".into(), ..ControlPlane::default() };
    Cluster { namespace: "prod".into(), name: "paris".into(), control_plane: Some(plane), pools, ..Cluster::default() }
}

fn status(cluster: Cluster) -> Status {
    let site = Site { clusters: vec![cluster], ..Site::default() };
    let sight = Sight::of(site);
    let invocation = Invocation { program: "capi-pacer", flags: Vec::new() };
    Status::of(
        &sight,
        &Question { target: None, selected: None, namespace: Some("prod"), invocation: &invocation },
        NOW,
    )
    .unwrap()
}

fn text(status: &Status) -> String {
    strip_str(&render(status, "", NOW).join("\n")).to_string()
}

fn state(pool: Pool) -> State {
    status(cluster(vec![pool])).clusters[0].pools[0].state
}

/// It has something in every list of the document.
fn troubled() -> Cluster {
    let mut stalled = pool(&"storage-".repeat(7), 2, 1);
    stalled.sets[0].machines[0].deleting_since = Some(ago(200));
    stalled.stalled = Some(condition("MachineStuck", "A Machine has been deleting for too long."));
    stalled.held = Some(condition("SurgeFull", "The pool is full."));
    let mut degraded = pool("general", 0, 120);
    for machine in &mut degraded.sets[1].machines[..8] {
        machine.become_unavailable(ago(3));
        machine.node = pacer_core::model::Node::NotReady(ago(3));
    }
    let mut resting = pool("gpu", 0, 2);
    resting.sets[1].machines[0].annotations.insert("hold.capi-pacer.io/backup".into(), "restoring".into());
    let mut cluster = cluster(vec![degraded, resting, pool("idle", 0, 0), stalled]);
    cluster.annotations.insert("capi-pacer.io/max-unavailable".into(), "2".into());
    cluster
}

#[test]
fn long_names_and_long_lists_keep_the_layout() {
    let page = text(&status(troubled()));
    assert!(page.lines().all(|line| line.chars().count() <= WIDTH), "{page}");
    insta::assert_snapshot!(page);
}

#[test]
fn every_field_of_the_document_is_in_the_manual() {
    fn keys(value: &Value) -> Vec<String> {
        match value {
            Value::Object(fields) => fields.keys().cloned().chain(fields.values().flat_map(keys)).collect(),
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            _ => Vec::new(),
        }
    }
    let manual = include_str!("../../../docs/cli.md");
    for key in keys(&serde_json::to_value(status(troubled())).unwrap()) {
        assert!(manual.contains(&format!("`{key}`")), "docs/cli.md lacks {key}");
    }
}

#[test]
fn no_text_from_the_cluster_reaches_any_output_with_a_control_code() {
    let nasty = "a\x1b[2J\u{9b}31m\r\n\u{202e}b";
    let mut pool = pool("workers", 1, 1);
    pool.annotations.insert("hold.capi-pacer.io/someone".into(), nasty.into());
    (pool.version, pool.held) = (Some(nasty.into()), Some(condition(nasty, nasty)));
    let status =
        status(Cluster { problems: vec![pacer_core::model::Problem::Unreadable(nasty.into())], ..cluster(vec![pool]) });

    let lines = render(&status, "", NOW).concat();
    let (json, yaml) = (serde_json::to_string(&status).unwrap(), serde_saphyr::to_string(&status).unwrap());
    for output in [lines, json, yaml] {
        assert!(output.contains("u{1b}[2J"), "{output}");
        assert!(!output.contains("\x1b[2J") && !output.contains(['\u{9b}', '\r', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn a_whole_pool_is_not_up_to_date_while_an_edit_may_be_on_its_way() {
    let whole = || pool("workers", 0, 2);
    assert_eq!(state(whole()), State::UpToDate);
    assert_eq!(state(Pool { behind: true, ..whole() }), State::Pending);
    assert_eq!(state(Pool { paused: true, ..whole() }), State::Paused);
    assert_eq!(state(Pool { replicas: 1, ..whole() }), State::Converging);

    let topology = Some(Topology { version: "v1.36.0".into(), step: Some("v1.34.1".into()) });
    let chained = Cluster { topology, ..cluster(vec![Pool { from_topology: true, ..whole() }]) };
    assert_eq!(status(chained).clusters[0].pools[0].state, State::Pending);
}

#[test]
fn a_request_for_approval_ends_with_the_approval_of_this_revision() {
    let approved = |revision: &str| {
        let mut pool = Pool { held: Some(condition("AwaitingApproval", "")), ..pool("workers", 1, 1) };
        pool.annotations.insert("capi-pacer.io/approved".into(), revision.into());
        state(pool)
    };
    assert_eq!([approved("1"), approved("2")], [State::Held, State::Rolling]);
}

#[test]
fn a_step_that_no_manager_has_permitted_uses_no_budget() {
    let mut pool = Pool { max_unavailable: 1, ..pool("workers", 2, 0) };
    pool.sets[0].marks.wanted = Some(pacer_core::marks::Ask { replicas: 1, by_patch: false });
    assert_eq!(status(cluster(vec![pool])).clusters[0].workers_down, 0);
}

mod classes;
mod comparing;
mod failing;
mod order;
mod providers;
mod repositories;

use anstream::adapter::strip_str;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::document::Lane;
use super::*;
use crate::cli::status::document::Estimate;
use crate::cli::status::estimate::estimates;

const SITE: &str = include_str!("../../../../docs/examples/site.yaml");
const UPGRADE: &str = include_str!("../../../../docs/examples/upgrade.yaml");
const START: &str = "2027-03-01T22:00:00Z";
const CLASSY: &str = "apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: oslo}
spec:
  topology:
    version: v1.33.1
    controlPlane: {replicas: 1}
    variables: [{name: image, value: {url: a, format: raw}}]
    workers:
      machineDeployments: [{name: web, replicas: 2}, {name: db, replicas: 1}]
";

/// Each text is a file with an `-f` of its own.
fn propose(files: &[&str]) -> Result<proposal::Proposal> {
    propose_with(files, None)
}

fn propose_with(files: &[&str], prune: Option<Prune>) -> Result<proposal::Proposal> {
    let names: Vec<_> = (0..files.len()).map(|position| format!("{position}.yaml")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    propose_in(&names.iter().copied().zip(files.iter().copied()).collect::<Vec<_>>(), &names, prune)
}

/// Writes the files, and reads the paths with `-R`.
fn propose_in(files: &[(&str, &str)], paths: &[&str], prune: Option<Prune>) -> Result<proposal::Proposal> {
    let root = tempfile::tempdir()?;
    for (path, text) in files {
        std::fs::create_dir_all(root.path().join(path).parent().unwrap())?;
        std::fs::write(root.path().join(path), text)?;
    }
    let mut inputs = manifests::read(&paths.iter().map(|path| root.path().join(path)).collect::<Vec<_>>(), true)?;
    proposal::propose(offline::read(&mut inputs, None)?, &inputs, prune, START.parse()?)
}

fn forecast(proposal: Result<proposal::Proposal>) -> document::Plan {
    report::plan(proposal.unwrap(), times::Flags::default(), START.parse().unwrap())
}

fn plan(files: &[&str]) -> document::Plan {
    forecast(propose(files))
}

/// Of two checkouts.
fn compare(main: &str, branch: &str) -> document::Plan {
    forecast(propose_in(&[("main/site.yaml", main), ("branch/site.yaml", branch)], &["main", "branch"], None))
}

fn refusal(proposal: Result<proposal::Proposal>) -> String {
    format!("{:#}", proposal.err().unwrap())
}

/// The one document of a text that has these words.
fn document<'a>(text: &'a str, words: &str) -> &'a str {
    let mut found = text.split("---\n").filter(|document| document.contains(words));
    found.next().filter(|_| found.next().is_none()).unwrap_or_else(|| panic!("not one document has {words}"))
}

/// A text with other words, which it must have.
fn with(text: &str, words: &str, others: &str) -> String {
    assert!(text.contains(words), "no {words}");
    text.replace(words, others)
}

/// The name and the headline of each lane in which something happens, by name.
fn headlines(plan: &document::Plan) -> Vec<String> {
    let all = plan.lanes.iter().map(|lane| format!("{} {}", lane.label, words::headline(lane)));
    let mut lines: Vec<_> = all.filter(|line| !line.ends_with("does not roll")).collect();
    lines.sort();
    lines
}

/// Each as its reason and what it concerns.
fn failures(plan: &document::Plan) -> Vec<String> {
    assert_eq!(plan.paced.finish.is_none(), words::failures(plan).next().is_some());
    words::failures(plan).map(|(subject, reason, _)| format!("{reason} {subject}")).collect()
}

fn has_note(plan: &document::Plan, words: &str) -> bool {
    plan.findings.notes.iter().any(|note| note.contains(words))
}

fn page(plan: &document::Plan) -> String {
    strip_str(&render::render(plan, &TimeZone::UTC).join("\n")).to_string()
}

/// An edit of the pool `storage`, or of the control plane.
fn edit(kind: &str, mut edit: Value) -> String {
    let (group, name) = if kind == "MachineDeployment" { ("", "storage") } else { ("controlplane.", "paris-cp") };
    let head =
        json!({"apiVersion": format!("{group}cluster.x-k8s.io/v1beta2"), "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut edit, &head);
    edit.to_string()
}

fn pool(spec: &Value) -> String {
    edit("MachineDeployment", json!({"spec": spec}))
}

fn machine(spec: &Value) -> String {
    pool(&json!({"template": {"spec": spec}}))
}

/// Each lane that rolls, with its causes and the Machines that it loses.
fn rolling(plan: &document::Plan) -> Vec<String> {
    let tell = |lane: &Lane| {
        let fields: Vec<_> = lane.causes.iter().map(|cause| &*cause.field).collect();
        format!("{} {} {}", lane.name, fields.join(" "), lane.deleted)
    };
    plan.lanes.iter().filter(|lane| lane.rolls || lane.deleted > 0).map(tell).collect()
}

fn remedies(files: &[&str]) -> Vec<String> {
    plan(files).remedies.iter().map(|remedy| remedy.steps.join("; ")).collect()
}

#[test]
fn the_docs_show_what_the_example_gives() {
    let plan = plan(&[SITE, UPGRADE]).without_machines();
    let svg = svg::draw(&plan, &TimeZone::UTC);
    assert!(
        include_str!("../../../../docs/plan.md").contains(&page(&plan)),
        "docs/plan.md should show\n{}",
        page(&plan)
    );
    let stored = include_str!("../../../../docs/images/plan.svg");
    let mut texts = svg.split("</text>").filter_map(|shape| Some(shape.rsplit_once('>')?.1));
    assert!(texts.all(|text| stored.contains(text)), "run the first command of docs/plan.md");
}

#[test]
fn workers_start_when_the_control_plane_ends() {
    let plan = plan(&[SITE, UPGRADE]);
    assert!(plan.lanes[1..].iter().all(|pool| pool.start >= plan.lanes[0].end));
    assert_eq!((plan.paced.most_down, plan.cluster_api_alone.most_down, plan.approvals.len()), (2, 4, 1));
}

#[test]
fn only_the_fields_that_upstream_compares_roll_a_pool() {
    let config = json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "k"});
    for (edit, field) in [
        (machine(&json!({"version": "1.33.2"})), "template.spec.version"),
        (machine(&json!({"failureDomain": "rack-2"})), "template.spec.failureDomain"),
        (machine(&json!({"bootstrap": {"dataSecretName": "other"}})), "template.spec.bootstrap.dataSecretName"),
        (machine(&json!({"infrastructureRef": {"name": "storage-v2"}})), "template.spec.infrastructureRef.name"),
        (pool(&json!({"rollout": {"after": "2027-03-01T21:00:00Z"}})), "rollout.after"),
    ] {
        let template = document(SITE, "  name: storage-v1\n  namespace");
        let plan = plan(&[SITE, &edit, &template.replace("storage-v1", "storage-v2")]);
        assert_eq!(rolling(&plan), [format!("storage spec.{field} 4")]);
    }
    assert!(plan(&[SITE, &machine(&json!({"bootstrap": {"configRef": config}}))]).lanes[1].rolls);
    for edit in [
        machine(&json!({"version": "1.33.1", "minReadySeconds": 5, "deletion": {"nodeDrainTimeoutSeconds": 9}})),
        machine(&json!({"readinessGates": [{"conditionType": "A"}], "taints": [{"key": "a"}]})),
        pool(&json!({"replicas": null, "template": {"metadata": {"labels": {"a": "b"}}}})),
        pool(&json!({"rollout": {"after": "2027-03-02T00:00:00Z"}})),
        SITE.replace("{role: storage}\n", "{role: storage}\n      image: {url: b}\n"),
    ] {
        assert!(page(&plan(&[SITE, &edit])).contains("No Machine is created or deleted."), "{edit}");
    }
}

#[test]
fn a_control_plane_rolls_for_its_config_and_not_for_its_dns() {
    let config = |config| plan(&[SITE, &edit("KubeadmControlPlane", json!({"spec": {"kubeadmConfigSpec": config}}))]);
    let commands = config(json!({"preKubeadmCommands": ["true"]}));
    assert_eq!(rolling(&commands), ["paris-cp spec.kubeadmConfigSpec.preKubeadmCommands 3"]);
    assert_eq!(rolling(&config(json!({"clusterConfiguration": {"dns": {"imageTag": "v2"}}, "files": []}))), [""; 0]);
}

#[test]
fn a_topology_rolls_for_its_version_and_its_variables() {
    let upgrade = CLASSY.replace("v1.33.1", "v1.34.1");
    let all = [
        "oslo-control-plane spec.topology.version 1",
        "oslo-web spec.topology.version 2",
        "oslo-db spec.topology.version 1",
    ];
    assert_eq!(rolling(&plan(&[CLASSY, &upgrade])), all);
    let deferred = "{name: db, metadata: {annotations: {topology.cluster.x-k8s.io/defer-upgrade: ''}},";
    assert_eq!(rolling(&plan(&[CLASSY, &upgrade.replace("{name: db,", deferred)])), all[..2]);
    assert_eq!(
        rolling(&plan(&[CLASSY, &upgrade.replace("url: a", "url: b")]))[2],
        "oslo-db spec.topology.variables.image.url spec.topology.version 1"
    );

    let grown = plan(&[CLASSY, &CLASSY.replace(", format: raw", "").replace("replicas: 2", "replicas: 5")]);
    assert_eq!((rolling(&grown).len(), grown.lanes[1].created), (0, 3));
}

#[test]
fn each_remedy_is_the_least_that_finishes() {
    let surging = SITE.replace("maxSurge: 0, maxUnavailable: 1", "maxSurge: 1, maxUnavailable: 0");
    let image = machine(&json!({"failureDomain": "b"}));
    assert_eq!(
        remedies(&[&surging, &image]),
        [
            "add 1 host with role=storage in namespace prod",
            "set capi-pacer.io/replace: delete-first-if-no-spare on storage"
        ]
    );
    let annotated = |key: &str| edit("MachineDeployment", json!({"metadata": {"annotations": {key: "x"}}}));
    let on_cluster =
        |key: &str| json!({"kind": "Cluster", "metadata": {"name": "paris", "annotations": {key: "x"}}}).to_string();
    let forgiving =
        json!({"metadata": {"annotations": {"hold.capi-pacer.io/dba": "x", "capi-pacer.io/forgive": "1h"}}});
    for (edit, remedy) in [
        (
            pool(&json!({"replicas": 15, "template": {"spec": {"failureDomain": null}}})),
            "add 11 hosts with role=storage in namespace prod",
        ),
        (machine(&json!({"version": "v1.34.1"})), "set version: v1.34.1 on paris-cp"),
        (machine(&json!({"infrastructureRef": {"name": "typo"}})), "create Metal3MachineTemplate typo"),
        (pool(&json!({"paused": true})), "unpause storage"),
        (annotated("hold.capi-pacer.io/dba"), "lift the holds on storage"),
        (edit("MachineDeployment", forgiving), "lift the holds on storage"),
        (annotated("capi-pacer.io/soke"), "fix or remove capi-pacer.io/soke on storage"),
        (annotated("capi-pacer.io/enabled"), "set capi-pacer.io/enabled: \"true\" on storage"),
        (on_cluster("hold.capi-pacer.io/dba"), "lift the holds on Cluster paris"),
        (on_cluster("capi-pacer.io/soak"), "fix or remove capi-pacer.io/soak on Cluster paris"),
        (on_cluster("cluster.x-k8s.io/paused"), "unpause Cluster paris"),
    ] {
        assert_eq!(remedies(&[SITE, &image, &edit]), [remedy]);
    }
    assert_eq!(remedies(&[SITE, &machine(&json!({"version": "v1.36.0"}))]), [""; 0]);
}

#[test]
fn a_pool_alone_is_forecast_and_what_is_assumed_is_said() {
    let storage = document(SITE, "  name: storage\n");
    let plan = plan(&[storage, &machine(&json!({"infrastructureRef": {"name": "storage-v2"}}))]);
    assert!(plan.paced.finish.is_some() && plan.lanes[0].deleted == 4);
    for lack in ["Cluster paris", "MachineSet of storage", "Machine status", "template storage-v1, storage-v2", "hosts"]
    {
        assert!(
            plan.findings.notes.iter().any(|note| note.starts_with(&format!("The files have no {lack}"))),
            "{lack}"
        );
    }
}

#[test]
fn an_edit_that_reaches_nothing_is_not_passed_over() {
    let plan = plan(&[SITE, &UPGRADE.replace("paris-cp", "pariss-cp")]);
    assert!(
        plan.findings.doubts.contains(&"No Cluster has KubeadmControlPlane pariss-cp, so it is left out.".to_owned())
    );
    let huge = propose(&[SITE, &pool(&json!({"replicas": 2_000_000_000}))]);
    assert!(huge.err().unwrap().to_string().contains("up to 20000"));
}

#[test]
fn times_come_from_the_history_of_hosts_and_machines() {
    let mut site = propose(&[SITE, SITE]).unwrap().site;
    let minutes = jiff::SignedDuration::from_mins;
    site.hosts.iter_mut().zip([7, 8, 90]).for_each(|(host, taken)| host.provision_time = Some(minutes(taken)));
    let machine = &mut site.clusters[0].pools[0].sets[0].machines[0];
    (machine.host, machine.available_since) = (Some(0), Some(machine.created + minutes(9)));
    let times = json!(times::Times::of(&site, times::Flags::default()));
    assert_eq!(times["provision"], json!({"seconds": 480, "source": "Hosts", "samples": 3}));
    assert_eq!(times["join"], json!({"seconds": 119, "source": "Machines", "samples": 1}));
    assert_eq!(times["clean"]["source"], "Default");
}

#[test]
fn a_control_plane_that_names_no_replicas_keeps_its_size() {
    let classy = CLASSY.replace("controlPlane: {replicas: 1}", "controlPlane: {}");
    let plan = plan(&[&classy, &classy.replace("v1.33.1", "v1.34.1")]);
    assert!(plan.paced.finish.is_some());
    assert_eq!(rolling(&plan)[0], "oslo-control-plane spec.topology.version 1");
}

#[test]
fn status_estimates_what_plan_forecasts() {
    let mut proposal = propose(&[CLASSY, &CLASSY.replace("v1.33.1", "v1.34.1")]).unwrap();
    proposal.site.clusters[0].upgrade_concurrency = 2;
    let start = START.parse().unwrap();
    let (estimates_made, finish) = (estimates(&proposal.site, start), forecast(Ok(proposal)).paced.finish);
    assert_eq!(estimates_made, [Some(Estimate { finish })]);
    assert_eq!(finish.unwrap().duration_since(start).as_mins(), 60);
    assert_eq!(estimates(&propose(&[CLASSY, CLASSY]).unwrap().site, start), [None]);
}

#[test]
fn status_gives_no_estimate_for_a_mistyped_replica_count() {
    let mut site = propose(&[CLASSY, CLASSY]).unwrap().site;
    site.clusters[0].pools[0].replicas = i32::MAX.unsigned_abs();
    assert_eq!(estimates(&site, START.parse().unwrap()), [None]);
}

#[test]
fn names_stay_text_and_lines_stay_short() {
    let hostile = machine(&json!({"failureDomain": "</text><script>&\u{1b}[2J\u{0}漢字".repeat(9)}));
    let window = "  annotations:\n    capi-pacer.io/window: Sat 22:00-22:30 UTC\n";
    let site = SITE
        .replacen("  annotations:\n", window, 1)
        .replace("  name: workers\n", &format!("  name: {}\n", "w".repeat(63)));
    let plan = plan(&[&site, &UPGRADE.replace("workers", &"w".repeat(63)), &hostile]);
    let (lines, svg) = (render::render(&plan, &TimeZone::UTC), svg::draw(&plan, &TimeZone::UTC));
    assert!(
        svg.contains("&lt;/text&gt;&lt;script&gt;&amp;") && !svg.contains("<script") && !svg.contains(['\u{1b}', '\0'])
    );
    let comment = markdown::write(&plan, &TimeZone::UTC);
    assert!(!comment.contains('\u{1b}') && !comment.split("<details>").next().unwrap().contains("<script>"));
    assert!(lines.iter().all(|line| !line.contains("\u{1b}[2J")));
    assert!(page(&plan).lines().all(|line| line.width() <= 80), "{}", page(&plan));
}

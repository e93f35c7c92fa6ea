//! Clusters that a ClusterClass makes.

use super::*;

const CLASS: &str = include_str!("../../../../docs/examples/class.yaml");
const DB: &str = "oslo-db rolls, replacing 2 Machines";
const WEB: &str = "oslo-web rolls, replacing 3 Machines";

fn edited(words: &str, others: &str) -> document::Plan {
    compare(CLASS, &with(CLASS, words, others))
}

#[test]
fn a_class_gives_its_strategy_its_settings_and_its_hosts() {
    let plan = edited("version: v1.33.1", "version: v1.34.1");
    assert_eq!((plan.lanes[1].paced, plan.lanes[1].most_down), (true, 2));
    let host =
        "---\n{apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: h, labels: {role: worker}}}";
    let grown =
        self::plan(&[&format!("{CLASS}{host}"), &with(document(CLASS, "classRef"), "replicas: 2", "replicas: 3")]);
    assert_eq!(grown.remedies[0].steps, ["add 1 host with role=worker in namespace lab"]);
}

#[test]
fn only_the_pools_that_a_patch_reaches_roll() {
    assert_eq!(headlines(&edited("value: ubuntu-a", "value: ubuntu-b")), [WEB]);
    assert_eq!(headlines(&edited("      - {name: image, value: ubuntu-a}\n", "")), [WEB]);
    assert_eq!(headlines(&edited("value: ubuntu-db", "value: ubuntu-b")), [DB]);
    assert_eq!(
        headlines(&edited("value: time.example", "value: ''")),
        ["oslo-control-plane rolls, replacing 3 Machines"]
    );
    assert_eq!(headlines(&edited("https://images", "https://mirror")), [DB, WEB]);
}

#[test]
fn a_template_rolls_for_its_content_and_not_for_its_name() {
    assert_eq!(headlines(&edited("worker-v1", "worker-v2")), [""; 0]);
    let plan = edited("[swapoff -a]", "[swapoff -a, sync]");
    assert_eq!(rolling(&plan)[0], "oslo-db KubeadmConfigTemplate.spec.template.spec.preKubeadmCommands 2");
}

#[test]
fn a_new_default_does_not_reach_a_cluster_that_has_the_old() {
    let main = with(CLASS, "      - {name: image, value: ubuntu-a}\n", "");
    assert_eq!(headlines(&compare(&main, &with(&main, "default: ubuntu", "default: debian"))), [""; 0]);
}

#[test]
fn what_cannot_be_run_may_roll_and_says_why() {
    let opaque = with(CLASS, "{{ .image }}", "{{ sha256sum .image }}");
    let plan = compare(&opaque, &with(&opaque, "value: ubuntu-a", "value: ubuntu-b"));
    assert_eq!(headlines(&plan), ["oslo-web may roll, replacing 3 Machines"]);
    assert!(plan.lanes[1].doubt.as_ref().unwrap().contains("the patch image is not run, as its call of sha256sum"));
    assert_eq!(headlines(&compare(&opaque, &with(&opaque, "time.example", "clock.example"))).len(), 1);

    let extended =
        with(CLASS, "  patches:\n", "  patches:\n    - {name: x, external: {generatePatchesExtension: x}}\n");
    assert_eq!(headlines(&compare(&extended, &extended)), [""; 0]);
    let plan = compare(&extended, &with(&extended, "time.example", "clock.example"));
    assert_eq!(
        plan.lanes.iter().map(|lane| (lane.rolls, lane.doubt.is_some())).collect::<Vec<_>>(),
        [(true, false), (true, true), (true, true)]
    );
}

#[test]
fn a_template_may_be_that_of_a_class_which_is_not_there() {
    let main = with(CLASS, document(CLASS, "kind: ClusterClass"), "");
    assert!(compare(&main, &with(&main, "[swapoff -a]", "[sync]")).is_inconclusive());
    let spelt_out = with(&main, "{name: metal}", "{name: metal, namespace: lab}");
    assert_eq!(headlines(&compare(&main, &spelt_out)), [""; 0]);
}

#[test]
fn a_deferred_pool_gets_nothing_until_its_version() {
    let deferred = "name: web\n          metadata: {annotations: {topology.cluster.x-k8s.io/defer-upgrade: ''}}";
    let branch = with(&with(CLASS, "version: v1.33.1", "version: v1.34.1"), "name: web", deferred);
    assert_eq!(headlines(&compare(CLASS, &branch))[1..], [DB]);
}

#[test]
fn a_v1beta1_class_reads_as_v1beta2() {
    let reference = |kind, name| json!({"ref": {"apiVersion": kind, "kind": name, "name": "a"}});
    let template = json!({"metadata": {"labels": {"a": "b"}}, "infrastructure": reference("i/v1", "I"), "bootstrap": reference("b/v1", "B")});
    let worker = json!({"template": template, "strategy": {"type": "OnDelete"}});
    let spec = json!({"controlPlane": reference("c/v1", "C"), "workers": {"machineDeployments": [worker]}});
    let mut class = crate::capi::Object { spec, ..Default::default() };
    manifests::to_current(&crate::capi::kind::CLASS, &mut class);
    let kinds: Vec<_> = manifests::class::template_references(&class).map(|reference| &reference["kind"]).collect();
    assert_eq!(json!(kinds), json!(["C", null, "B", "I"]));
    let worker = &class.spec["workers"]["machineDeployments"][0];
    assert_eq!(
        json!([worker["rollout"]["strategy"]["type"], worker["metadata"]["labels"]["a"]]),
        json!(["OnDelete", "b"])
    );
}

#[test]
fn what_the_webhooks_refuse_of_a_topology_fails() {
    let unlisted = with(CLASS, CLASS.lines().find(|line| line.contains("kubernetesVersions")).unwrap(), "");
    for (main, words, others, why) in [
        (&*unlisted, "version: v1.33.1", "version: v1.35.1", "skips a minor"),
        (&unlisted, "version: v1.33.1", "version: v1.33.0", "cannot go down"),
        (CLASS, "version: v1.33.1", "version: v1.34.2", "not among the kubernetesVersions"),
        (CLASS, "    - class: worker\n      metadata", "    - class: node\n      metadata", "no worker class"),
        (CLASS, "{name: ntp, value", "{name: nntp, value", "defines no variable nntp"),
        (CLASS, "value: time.example", "value: 5", "does not fit its schema"),
        (CLASS, "name: db", "name: web", "two pools named web"),
        (CLASS, "{enabled: true}", "{enabled: false}", "give the new one another name"),
    ] {
        let plan = compare(main, &with(main, words, others));
        assert!(failures(&plan)[0].starts_with("Refused") && plan.findings.problems[0].message.contains(why), "{why}");
    }
}

#[test]
fn a_chained_upgrade_takes_the_control_plane_through_every_minor_and_the_pools_through_few() {
    let steps = |version| {
        let plan = edited("version: v1.33.1", version);
        assert!(plan.paced.finish.is_some());
        (plan.lanes[0].deleted, plan.lanes.iter().map(|lane| lane.steps.join(" ")).collect::<Vec<_>>().join(", "))
    };
    assert_eq!(steps("version: v1.35.2"), (6, "v1.34.1 v1.35.2, , ".to_owned()));
    let all = "v1.34.1 v1.35.2 v1.36.3 v1.37.0, v1.36.3 v1.37.0, v1.36.3 v1.37.0";
    assert_eq!(steps("version: v1.37.0"), (12, all.to_owned()));

    let classless = document(CLASS, "classRef");
    assert!(compare(classless, &with(classless, "v1.33.1", "v1.35.2")).findings.doubts[0].contains("skips a minor"));
}

#[test]
fn an_upgrade_takes_the_hosts_of_the_new_template() {
    let hosts =
        (0..5).map(|n| format!("---\n{{kind: BareMetalHost, metadata: {{name: h{n}, labels: {{role: worker}}}}}}\n"));
    let main = with(CLASS, "Metal3MachineTemplate, name: control-v1", "OtherMachineTemplate, name: a")
        + &hosts.collect::<String>();
    let branch = with(&main, "version: v1.33.1", "version: v1.34.1");
    assert_eq!(failures(&compare(&main, &branch)), [""; 0]);
    let moved = compare(&main, &with(&branch, "matchLabels: {role: worker}", "matchLabels: {role: gpu}"));
    assert_eq!(moved.remedies[0].steps, ["add 5 hosts with role=gpu in namespace lab"]);
}

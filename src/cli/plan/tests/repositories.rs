//! Repositories as they are.

use super::*;

/// Two checkouts that have these files beside the site, whose pools the branch rolls.
fn beside(files: &[(&str, &str)]) -> Result<proposal::Proposal> {
    let branch = with(SITE, "      version: v1.33.1", "      version: v1.33.2");
    let sides = [("main", SITE), ("branch", &branch)];
    let all = sides.into_iter().flat_map(|(side, site)| {
        files
            .iter()
            .copied()
            .chain([("site/site.yaml", site)])
            .map(move |(path, text)| (format!("{side}/{path}"), text))
    });
    let all: Vec<_> = all.collect();
    propose_in(&all.iter().map(|(path, text)| (&**path, *text)).collect::<Vec<_>>(), &["main", "branch"], None)
}

#[test]
fn files_that_are_no_manifests_are_skipped() {
    let plan = forecast(beside(&[
        ("patch.yaml", "# why\n---\n- {op: replace, path: /spec/kind, value: KubeadmControlPlane}"),
        ("package.json", "{\"items\": 3, // a comment\n}"),
        ("words.yaml", "just words"),
        ("apps/chart/Chart.yaml", "name: app"),
        ("apps/chart/templates/pod.yaml", "{{- if .Values.on }}\nkind: Pod\n{{- end }}"),
        ("apps/kustomization.yaml", "namespace: apps\nresources: [chart]"),
        ("site/kustomization.yaml", "resources: [site.yaml]"),
    ]));
    assert_eq!(rolling(&plan).len(), 3);
    assert!(refusal(beside(&[("broken.yaml", "kind: MachineDeployment\n\tspec: {")])).contains("main/broken.yaml"));
}

#[test]
fn what_is_not_rendered_is_refused_with_the_command_that_renders_it() {
    let fragment = |name| format!("kind: MachineDeployment\nmetadata:\n  name: {name}\n");
    for (files, command) in [
        (&[("site/kustomization.yaml", "namespace: lab\nresources: [site.yaml]")][..], "kustomize build"),
        (&[("site/kustomization.yaml", "resources: []")], "kustomize build"),
        (&[("prod/kustomization.yaml", "resources: [../site]")], "kustomize build"),
        (
            &[("chart/Chart.yaml", "name: a"), ("chart/templates/a.yaml", &fragment("{{ .Values.a }}"))],
            "helm template NAME",
        ),
        (&[("a.yaml", &fragment("{{ .Values.a }}-b"))], "helm template"),
        (&[("a.yaml", &fragment("${CLUSTER_NAME}-md-0"))], "envsubst"),
        (&[("a.yaml", &(fragment("a") + "spec:\n  replicas: ${COUNT}"))], "envsubst"),
        (&[("other/site.yaml", &with(SITE, "replicas: 4", "replicas: 5"))], "one site at a time"),
    ] {
        assert!(refusal(beside(files)).contains(command), "{}", refusal(beside(files)));
    }
    let script = json!({"spec": {"kubeadmConfigSpec": {"preKubeadmCommands": ["echo ${HOME} {{ ds.name }}"]}}});
    assert_eq!(rolling(&plan(&[SITE, &edit("KubeadmControlPlane", script)])).len(), 1);
}

#[test]
fn a_missing_namespace_is_matched_or_asked_for() {
    let other = "---\n{kind: Cluster, metadata: {name: rome, namespace: lab}}\n";
    let site = with(SITE, "metadata: {name:", "metadata: {namespace: prod, name:");
    let plan = plan(&[&format!("{site}{other}"), UPGRADE]);
    assert_eq!(rolling(&plan).len(), 4);
    let twins = format!("{site}---\n{}", with(&site, "prod", "lab"));
    assert!(refusal(propose(&[&twins, UPGRADE])).contains("could be in lab, prod; give -n"));

    let nowhere = self::plan(&[&with(SITE, "  namespace: prod\n", ""), UPGRADE]);
    assert!(page(&nowhere).starts_with("Cluster paris\n") && nowhere.lanes[0].namespace.is_empty());
}

#[test]
fn a_fragment_of_nothing_is_refused() {
    assert!(refusal(propose(&[SITE, &with(UPGRADE, "storage", "storrage")])).contains("no such object for a fragment"));
}

#[test]
fn the_yaml_of_the_runbooks_is_accepted_as_it_stands() {
    let storage = document(SITE, "  name: storage\n");
    let more =
        ["batch", "web", "db"].map(|name| with(storage, "name: storage\n", &format!("name: {name}\n"))).join("---\n");
    let racked = with(SITE, "labels: {role: storage}", "labels: {role: storage, example.com/rack: a}");
    let staging = [
        document(SITE, "kind: Cluster\n"),
        document(SITE, "\nkind: KubeadmControlPlane\n"),
        document(SITE, "  name: workers\n"),
    ];
    let staging =
        staging.join("---\n").replace("paris", "staging").replace("name: workers\n", "name: staging-workers\n");
    let (site, mut blocks) = (format!("{racked}---\n{more}---\n{staging}"), 0);
    for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbooks")).unwrap() {
        let page = std::fs::read_to_string(page.unwrap().path()).unwrap();
        for block in page.split("```yaml\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0)) {
            let plan = plan(&[&site, block]);
            assert!(plan.findings.problems.is_empty() && plan.findings.doubts.is_empty(), "{block}");
            blocks += 1;
        }
    }
    assert!(blocks >= 6);
}

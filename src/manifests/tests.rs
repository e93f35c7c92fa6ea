use serde_json::json;

use super::*;
use crate::capi::kind;

const POOL: &str = "apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: web
  annotations: {capi-pacer.io/soak: 5m}
spec:
  clusterName: paris
  replicas: 3
  selector: {}
  rollout:
    strategy:
      rollingUpdate: {maxSurge: 0}
  template:
    spec:
      version: v1.33.1
      failureDomain: rack-1
      deletion: {nodeDrainTimeoutSeconds: 300}
      bootstrap: {dataSecretName: join}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: web-v1}
";
const HEAD: &str = "apiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineDeployment\n";

fn specs(bytes: impl AsRef<[u8]>) -> Vec<serde_json::Value> {
    parse("f", bytes.as_ref()).unwrap().into_iter().map(|manifest| manifest.object.spec).collect()
}

/// The pool after an edit, and the fields that it keeps in doubt.
fn applied_over(base: &str, edit: &str, left_out: LeftOut) -> anyhow::Result<(Object, Vec<String>)> {
    let (mut server, mut kept) = (Server::default(), Vec::new());
    for manifest in parse("base", base.as_bytes())?.into_iter().chain(parse("edit", edit.as_bytes())?) {
        kept = server.apply(&manifest, left_out)?;
    }
    Ok((server.objects.get(&Id::new(&kind::POOL, "", "web")).unwrap().clone(), kept))
}

fn edited(edit: &str) -> anyhow::Result<(Object, Vec<String>)> {
    applied_over(POOL, edit, LeftOut::Kept)
}

/// The pool as it is saved from a cluster, with more metadata.
fn saved(metadata: serde_json::Value) -> String {
    let mut pool: serde_json::Value = serde_saphyr::from_str(POOL).unwrap();
    pool["metadata"]["uid"] = "1".into();
    json_patch::merge(&mut pool, &serde_json::Value::from_iter([("metadata", metadata)]));
    pool.to_string()
}

fn refusal(text: &str) -> String {
    format!("{:#}", edited(text).unwrap_err())
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let as_json: serde_json::Value = serde_saphyr::from_str(POOL).unwrap();
    let utf16 = format!("\u{feff}{POOL}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let unrelated = "apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\nmetadata: {name: db}\nspec: {limit: .inf}\n";
    let forms = [
        POOL.replace('\n', "\r\n"),
        format!("\u{feff}{POOL}"),
        format!("---\n# Source: chart/empty.yaml\n---\n{}---\n...\n", POOL.replace('\n', " # why\n")),
        format!("{unrelated}---\nreplicaCount: 3\n---\n{POOL}"),
        as_json.to_string(),
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [as_json]})).replace("  ", "\t"),
        POOL.replace("v1.33.1", "1.33.1").replace("  selector", "  paused:\n  selector"),
    ];
    for form in forms.into_iter().map(String::into_bytes).chain([utf16, [b"# caf\xe9\n", POOL.as_bytes()].concat()]) {
        assert_eq!(specs(&form), specs(POOL), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn v1beta1_reads_as_v1beta2() {
    let old = POOL
        .replace("v1beta2", "v1beta1")
        .replace("  rollout:\n    strategy:\n  ", "  progressDeadlineSeconds: 600\n  strategy:\n")
        .replace("deletion: {nodeDrainTimeoutSeconds: 300}", "nodeDrainTimeout: 5m0s")
        .replace(
            "apiGroup: infrastructure.cluster.x-k8s.io",
            "namespace: x, apiVersion: infrastructure.cluster.x-k8s.io/v1beta1",
        );
    assert_eq!(specs(old), specs(POOL));

    let plane = |spec: &str| {
        let head = "apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: KubeadmControlPlane\nmetadata: {name: cp}";
        specs(format!("{head}\nspec: {{kubeadmConfigSpec: {{{spec}}}}}")).remove(0)
    };
    let (old, new) = (
        plane(
            "format: cloud-config, files: [{path: a, append: false}], clusterConfiguration: {apiServer: {extraArgs: {v: '2', profiling: 'false'}}}",
        ),
        plane(
            "files: [{path: a}],
            clusterConfiguration: {apiServer: {extraArgs: [{name: profiling, value: 'false'}, {name: v, value: '2'}]}}",
        ),
    );
    assert_eq!(fields::differences("spec", &old, &new), []);
}

#[test]
fn what_a_fragment_leaves_out_stays_and_what_it_nulls_goes() {
    let (pool, _) = edited(&format!("{HEAD}metadata:\n  name: web\n  annotations:\nspec:\n  replicas:\n")).unwrap();
    assert_eq!((&pool.spec, pool.annotation("capi-pacer.io/soak")), (&specs(POOL)[0], Some("5m")));

    let (pool, kept) = edited(&POOL.replace("rack-1", "null").replace("5m", "null")).unwrap();
    assert_eq!(
        (pool.spec["template"]["spec"].get("failureDomain"), pool.our_annotations().len(), kept.len()),
        (None, 0, 0)
    );
}

#[test]
fn a_tool_removes_just_the_fields_that_it_applied() {
    let owner = |manager, operation, version, spec| json!({"manager": manager, "operation": operation, "apiVersion": version, "fieldsV1": {"f:spec": spec}});
    let domain = json!({"f:template": {"f:spec": {"f:failureDomain": {}}}});
    let all =
        json!({"f:clusterName": {}, "f:replicas": {}, "f:template": {"f:spec": {".": {}, "f:failureDomain": {}}}});
    let flux = owner("kustomize-controller", "Apply", "v1beta2", all.clone());
    let by_hand = owner("kubectl-edit", "Update", "v1beta2", domain);
    let old_shape = json!({"f:clusterName": {}, "f:strategy": {"f:rollingUpdate": {"f:maxSurge": {}}}});
    let last_applied = json!({"kubectl.kubernetes.io/last-applied-configuration": r#"{"spec": {"replicas": 3}}"#});
    // The failure domain, the replicas, maxSurge, and how many fields are in doubt.
    for (metadata, outcome) in [
        (json!({"managedFields": [flux]}), json!([null, 1, 0, 0])),
        (json!({"managedFields": [flux, by_hand]}), json!(["rack-1", 1, 0, 0])),
        (json!({"managedFields": [owner("helm", "Update", "v1beta2", all.clone())]}), json!([null, 1, 0, 0])),
        (json!({"managedFields": [owner("kubectl", "Apply", "v1beta1", old_shape)]}), json!(["rack-1", 3, null, 0])),
        (json!({"annotations": last_applied}), json!(["rack-1", 1, 0, 0])),
        (json!({"managedFields": [owner("kubectl-create", "Update", "v1beta2", all)]}), json!(["rack-1", 3, 0, 1])),
    ] {
        let less = POOL.replace("failureDomain: rack-1", "").replace("replicas: 3", "").replace("maxSurge: 0", "");
        let (pool, kept) = applied_over(&saved(metadata.clone()), &less, LeftOut::RemovedIfApplied).unwrap();
        let paths = ["template.spec.failureDomain", "replicas", "rollout.strategy.rollingUpdate.maxSurge"];
        let [domain, replicas, surge] = paths.map(|path| fields::get(&pool.spec, path));
        assert_eq!(json!([domain, replicas, surge, kept.len()]), outcome, "{metadata}");
    }
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let cluster = "kind: Cluster\nmetadata: {name: a}\nspec:\n  topology:\n    workers:\n      machineDeployments:";
    let topology = |worker| format!("{cluster} [{worker}]");
    for (text, told) in [
        (POOL.replace("  replicas", "\treplicas"), "a tab at line 7"),
        (format!("{POOL}{POOL}"), "at line 20"),
        (
            format!("{POOL}---\n{}", POOL.replace("replicas: 3", "replicas: -1")),
            "edit:21: MachineDeployment web cannot",
        ),
        (POOL.replace("5m", "5"), "edit:1: capi-pacer.io/soak on MachineDeployment web must be a string"),
        (
            POOL.replace("v1.33.1", "latest"),
            "edit:1: in MachineDeployment web, spec.template.spec.version is no version",
        ),
        (POOL.replace("name: web\n", "name: Web\n"), "edit:1: \"Web\" is no name"),
        (POOL.replace("kind: MachineDeployment", "kind: Machinedeployment"), "is spelt MachineDeployment"),
        (POOL.replace("kind: MachineDeployment", ""), "edit:1: the object lacks apiVersion or kind"),
        (POOL.replace("v1beta2", "v1alpha4"), "v1alpha4 is not supported"),
        (POOL.replace("kind: MachineDeployment", "kind: MachineDeployment."), "is no kind"),
        (POOL.replace("apiVersion: ", "apiVersion:\u{a0}"), "has a no-break space"),
        (topology("{name: 'a b'}"), "a pool is named \"a b\""),
        (topology("{name: a, replicas: '3'}"), "is no count"),
        (topology("{name: a, metadata: {annotations: {capi-pacer.io/enabled: true}}}"), "must be a string"),
        ("Pulled the chart\n".to_owned(), "edit: expected a Kubernetes object at line 1"),
    ] {
        assert!(refusal(&text).starts_with("edit") && refusal(&text).contains(told), "{}", refusal(&text));
    }
}

#[test]
fn bombs_are_refused() {
    let levels = (1..12).map(|level| format!("  a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let laughs = format!("spec:\n  a0: &a0 [x]\n{}", levels.collect::<String>());
    let copies = format!("spec:\n  a: &a {}\n  b: [{}]", "x".repeat(50_000), "*a,".repeat(10_000));
    let deep = format!("spec: {}{}", "[".repeat(65), "]".repeat(65));
    for bomb in [laughs, copies, deep] {
        assert!(refusal(&bomb).contains("too large or too complex"), "{}", refusal(&bomb));
    }
}

#[test]
fn a_folder_is_read_by_name_and_one_with_nothing_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().to_owned()];
    assert!(read(&paths, false).unwrap_err().to_string().contains("has no Cluster, pool"));
    std::fs::create_dir(paths[0].join("sub")).unwrap();
    for (file, name) in [("b.YML", "b"), ("a.yaml", "a"), (".a.yaml", "hidden"), ("a.txt", "text"), ("sub/c.json", "c")]
    {
        std::fs::write(paths[0].join(file), POOL.replace("name: web\n", &format!("name: {name}\n"))).unwrap();
    }
    let names =
        |recursive| read(&paths, recursive).unwrap()[0].manifests.iter().map(|m| m.id().name).collect::<Vec<_>>();
    assert_eq!(names(false), ["a", "b"]);
    assert!(read(&paths, false).unwrap()[0].passed_over.as_ref().unwrap().ends_with("c.json"));
    assert_eq!(names(true), ["a", "b", "c"]);
}

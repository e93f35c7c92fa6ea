//! Each provider as its users write it.

use super::*;

/// A Cluster with a control plane of three, on three hosts.
fn site(kind: &str, spec: &str) -> String {
    let hosts = (1..=3).map(|n| format!("---\n{{kind: BareMetalHost, metadata: {{name: h{n}}}}}\n"));
    let reference = "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, name: one}";
    format!(
        "kind: Cluster
metadata: {{name: oslo, namespace: lab}}
spec: {{controlPlaneRef: {{apiGroup: controlplane.cluster.x-k8s.io, kind: {kind}, name: cp}}}}
---
kind: {kind}
metadata: {{name: cp}}
spec: {{replicas: 3, version: v1.33.1, {}}}
---
{{kind: Metal3MachineTemplate, metadata: {{name: one}}, spec: {{template: {{spec: {{}}}}}}}}
{}",
        spec.replace("REF", reference),
        hosts.collect::<String>()
    )
}

fn kubeadm() -> String {
    site("KubeadmControlPlane", "machineTemplate: {infrastructureRef: REF}, kubeadmConfigSpec: {verbosity: 1}")
}

fn upgraded(site: &str) -> document::Plan {
    compare(site, &with(site, "v1.33.1", "v1.34.1"))
}

const MACHINE: &str = "---
kind: Machine
metadata: {name: lone}
spec:
  clusterName: oslo
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3Machine, name: lone}
";
const FOURTH_HOST: &str = "---\n{kind: BareMetalHost, metadata: {name: h4}}\n";

#[test]
fn a_control_plane_has_machines_wherever_it_names_its_template() {
    for (kind, spec) in [
        ("RKE2ControlPlane", "infrastructureRef: REF"),
        ("TalosControlPlane", "infrastructureTemplate: REF"),
        ("KThreesControlPlane", "machineTemplate: {infrastructureRef: REF}"),
    ] {
        assert_eq!(failures(&upgraded(&site(kind, spec))), ["NoHost cp"], "{kind}");
    }
    let moved = site("RKE2ControlPlane", "machineTemplate: {spec: {infrastructureRef: REF}}, gzipUserData: false");
    assert_eq!(headlines(&compare(&site("RKE2ControlPlane", "infrastructureRef: REF"), &moved)), [""; 0]);
}

#[test]
fn k0s_takes_a_version_in_place_and_all_else_by_replacement() {
    let k0s = |more| site("K0sControlPlane", &format!("machineTemplate: {{infrastructureRef: REF}}, {more}"));
    for in_place in ["", "updateStrategy: InPlace"] {
        let plan = upgraded(&k0s(in_place));
        assert!(headlines(&plan).is_empty() && plan.lanes[0].in_place[0].field == "spec.version");
    }
    assert_eq!(
        upgraded(&k0s("updateStrategy: Recreate")).remedies[1].steps,
        ["set updateStrategy: RecreateDeleteFirst on cp"]
    );
    assert_eq!(headlines(&upgraded(&k0s("updateStrategy: RecreateDeleteFirst"))), ["cp rolls, replacing 3 Machines"]);
    assert_eq!(failures(&compare(&k0s(""), &k0s("k0sConfigSpec: {args: [a]}"))), ["NoHost cp"]);
}

#[test]
fn kubeadm_tells_some_empty_fields_from_none() {
    let rolls = |config| {
        compare(&kubeadm(), &with(&kubeadm(), "verbosity: 1", &format!("verbosity: 1, {config}"))).lanes[0].rolls
    };
    assert!(rolls("joinConfiguration: {nodeRegistration: {taints: []}}") && rolls("ntp: {enabled: false}"));
    assert!(!rolls("joinConfiguration: {nodeRegistration: {kubeletExtraArgs: []}}") && !rolls("files: []"));
    // Only the first Machine ran `kubeadm init`, and it has all that joining would give it.
    assert!(!rolls("initConfiguration: {skipPhases: [addon/kube-proxy]}"));
}

#[test]
fn a_standalone_machine_holds_a_host_and_comes_and_goes() {
    let (roomy, full) = (kubeadm() + FOURTH_HOST, kubeadm() + FOURTH_HOST + MACHINE);
    assert_eq!((failures(&upgraded(&roomy)).len(), failures(&upgraded(&full))), (0, vec!["NoHost cp".to_owned()]));
    assert_eq!(headlines(&compare(&roomy, &full)), ["lone is added, and creates 1 Machine"]);
    assert_eq!(headlines(&compare(&full, &roomy)), ["lone is removed, and deletes 1 Machine"]);
    assert_eq!(failures(&compare(&kubeadm(), &(kubeadm() + MACHINE))), ["NoHost lone"]);
}

#[test]
fn hosts_of_another_namespace_or_provider_say_nothing_of_this_one() {
    for elsewhere in [
        with(&kubeadm(), "metadata: {name: h", "metadata: {namespace: edge, name: h"),
        with(&kubeadm(), "BareMetalHost", "HetznerBareMetalHost"),
    ] {
        let plan = upgraded(&with(
            &with(&elsewhere, "{name: cp}", "{name: cp, namespace: lab}"),
            "{name: one}",
            "{name: one, namespace: lab}",
        ));
        assert!(plan.paced.finish.is_some() && has_note(&plan, "no hosts for oslo"));
    }
}

#[test]
fn a_machine_pool_is_not_passed_over() {
    let main = kubeadm() + "---\n{kind: MachinePool, metadata: {name: burst}, spec: {clusterName: oslo, replicas: 5}}";
    for branch in [with(&main, "replicas: 5", "replicas: 6"), kubeadm()] {
        let plan = compare(&main, &branch);
        assert!(has_note(&plan, "MachinePool burst changes too") && !page(&plan).contains("No Machine is created"));
    }
    assert!(!has_note(&compare(&main, &main), "MachinePool"));
}

#[test]
fn the_size_of_an_autoscaled_pool_is_said_to_be_assumed() {
    let limit = |end, size| format!("    cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size: '{size}'\n");
    let sized =
        with(SITE, "    capi-pacer.io/soak", &format!("{}{}    capi-pacer.io/soak", limit("min", 2), limit("max", 9)));
    let autoscaled = with(&sized, "  replicas: 4\n", "");
    let plan = plan(&[&autoscaled, &machine(&json!({"failureDomain": "b"}))]);
    assert!(plan.lanes[1].deleted == 2 && has_note(&plan, "autoscaler's minimum"));
    // Handing a pool over to the autoscaler keeps its size.
    let plan = compare(&sized, &autoscaled);
    assert!(headlines(&plan).is_empty() && !has_note(&plan, "autoscaler"));
}

#[test]
fn a_control_plane_is_told_from_a_pool_of_its_name() {
    let plan = plan(&[&with(SITE, "paris-cp", "storage"), &with(UPGRADE, "paris-cp", "storage")]);
    assert_eq!(headlines(&plan)[1], "storage (control plane) rolls, replacing 3 Machines");
}

#[test]
fn a_remedy_asks_only_for_what_the_provider_has() {
    let k3s = upgraded(&site("KThreesControlPlane", "machineTemplate: {infrastructureRef: REF}"));
    assert_eq!(k3s.remedies.len(), 1);
    let hetzner =
        with(&with(&kubeadm(), "Metal3Machine", "HetznerBareMetalMachine"), "BareMetalHost", "HetznerBareMetalHost");
    let hetzner = with(&hetzner, "metadata: {name: h", "metadata: {labels: {role: cp}, name: h");
    let hetzner = with(&hetzner, "spec: {}", "spec: {hostSelector: {matchLabels: {role: cp}}}");
    assert_eq!(
        upgraded(&hetzner).remedies[0].steps,
        ["add 1 host with role=cp and a single root disk in namespace lab"]
    );
}

//! What is added, removed and renamed, and what tells a whole from a part.

use super::*;

const BATCH: &str = "---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: batch, namespace: prod}
spec:
  clusterName: paris
  replicas: 2
  template:
    spec:
      bootstrap: {dataSecretName: join}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: workers-v1}
";

fn without(text: &str, words: &str) -> String {
    with(text, document(text, words), "")
}

fn hostless() -> String {
    without(SITE, "kind: List")
}

/// As `kubectl get -o yaml` gives what Helm has installed.
fn saved(text: &str) -> String {
    with(text, "  namespace: prod\n", "  namespace: prod\n  uid: a\n  labels: {meta.helm.sh/release-name: paris}\n")
}

#[test]
fn a_pool_that_is_added_needs_hosts() {
    for plan in [compare(SITE, &format!("{SITE}{BATCH}")), plan(&[SITE, BATCH])] {
        assert_eq!(headlines(&plan), ["batch is added, and creates 2 Machines"]);
        assert_eq!(plan.remedies[0].steps, ["add 2 hosts with role=compute in namespace prod"]);
    }
}

#[test]
fn a_pool_that_is_removed_loses_its_machines_past_every_setting() {
    let held = with(SITE, "    capi-pacer.io/soak: \"20m\"", "    hold.capi-pacer.io/dba: backup");
    let branch = without(&held, "  name: storage\n");
    for plan in [compare(&held, &branch), plan(&[&held, &branch]), plan(&[&saved(&held), &branch])] {
        assert_eq!(headlines(&plan), ["storage is removed, and deletes 4 Machines"]);
        assert!(plan.paced.finish.is_some());
    }
}

#[test]
fn a_pool_that_is_renamed_is_rebuilt_all_at_once() {
    let plan = compare(SITE, &with(SITE, "  name: storage\n", "  name: disks\n"));
    assert_eq!(
        headlines(&plan),
        ["disks is added, and creates 4 Machines", "storage is removed, and deletes 4 Machines"]
    );
    assert!(plan.paced.finish.is_some());
}

#[test]
fn a_field_that_is_removed_counts() {
    let main = with(
        SITE,
        "  replicas: 3\n  version",
        "  kubeadmConfigSpec: {preKubeadmCommands: [a]}\n  replicas: 3\n  version",
    );
    for plan in [compare(&main, SITE), plan(&[&main, SITE])] {
        assert_eq!(rolling(&plan), ["paris-cp spec.kubeadmConfigSpec.preKubeadmCommands 3"]);
    }
    assert_eq!(
        headlines(&compare(SITE, &with(SITE, "  replicas: 4\n", ""))),
        ["storage does not roll; deletes 3 Machines"]
    );

    let rolled = with(SITE, "      version: v1.33.1", "      version: v1.33.2");
    let unpaced = compare(SITE, &with(&rolled, "    capi-pacer.io/enabled: \"true\"\n", ""));
    assert!(unpaced.lanes.iter().all(|lane| !lane.paced));
    let strategy = "  rollout:\n    strategy:\n      rollingUpdate: {maxSurge: 0, maxUnavailable: 1}\n";
    assert!(failures(&compare(SITE, &with(&rolled, strategy, ""))).contains(&"NoSpareHost ingress".to_owned()));
}

#[test]
fn a_host_is_not_removed_from_under_a_machine() {
    let host = SITE.lines().find(|line| line.contains("storage-04")).unwrap();
    let fewer = with(SITE, host, "");
    for branch in [&fewer, &with(SITE, "storage-04", "storage-05")] {
        assert_eq!(failures(&compare(SITE, branch)), ["HostInUse BareMetalHost storage-04"]);
    }
    assert_eq!(failures(&compare(SITE, &with(&fewer, "replicas: 4", "replicas: 3"))), [""; 0]);
    let spare = compare(&format!("{SITE}{}", host.replace("04", "05")), SITE);
    assert!(failures(&spare).is_empty() && has_note(&spare, "storage-05 is taken to be free"));
    assert_eq!(words::other_objects(&spare), ["removes BareMetalHost storage-05"]);
}

#[test]
fn a_control_plane_that_is_renamed_or_dropped_fails() {
    assert_eq!(failures(&compare(SITE, &with(SITE, "paris-cp", "cp"))), ["ControlPlaneReplaced Cluster paris"]);
    let dropped = compare(SITE, &without(SITE, "machineTemplate"));
    assert_eq!(failures(&dropped), ["StillInUse KubeadmControlPlane paris-cp"]);
    let unused = compare(SITE, &without(SITE, "  name: storage-v1\n  namespace"));
    assert_eq!(failures(&unused), ["StillInUse Metal3MachineTemplate storage-v1"]);
}

#[test]
fn what_may_be_a_part_is_not_passed_on_a_guess() {
    let other = with(&hostless(), "prod", "lab");
    let (main, branch) = (format!("{}---\n{other}", hostless()), hostless());
    let unsure = plan(&[&main, &branch]);
    assert!(unsure.is_inconclusive() && page(&unsure).contains("It cannot tell") && page(&unsure).contains("--prune"));
    let settled = |prune| forecast(propose_with(&[&main, &branch], Some(prune)));
    assert!(!settled(Prune::Fields).is_inconclusive() && headlines(&settled(Prune::Fields)).is_empty());
    assert!(headlines(&settled(Prune::All)).contains(&"workers is removed, and deletes 10 Machines".to_owned()));

    // The change may be that of one Cluster, in a namespace that has two.
    let two =
        format!("{SITE}---\n{}", with(&with(&with(BATCH, "---\n", ""), "paris", "rome"), "replicas: 2", "replicas: 0"));
    let neighbour = plan(&[&format!("{two}---\n{{kind: Cluster, metadata: {{name: rome}}}}"), SITE]);
    assert!(neighbour.is_inconclusive() && neighbour.lanes.iter().all(|lane| lane.fate == document::Fate::Stays));
}

#[test]
fn a_part_of_a_site_removes_nothing() {
    let host = "{kind: BareMetalHost, metadata: {name: spare}}".to_owned();
    let pool = with(document(SITE, "  name: storage\n"), "20m", "30m");
    let others = ["machineTemplate", "controlPlaneRef", "  name: storage-v1\n  namespace"]
        .map(|words| document(SITE, words).to_owned());
    for part in others.iter().chain([&host, &pool]) {
        for site in [SITE, &saved(SITE)] {
            let plan = plan(&[site, part]);
            let is_removed = plan.objects.iter().any(|object| object.fate == document::Fate::Removed);
            assert!(headlines(&plan).is_empty() && !is_removed && !plan.is_inconclusive(), "{part}");
        }
    }
    // But one that says a pool again as it is may well be a file of all pools.
    assert!(plan(&[SITE, document(SITE, "  name: storage\n")]).is_inconclusive());
}

#[test]
fn a_saved_copy_with_no_record_of_its_fields_leaves_a_doubt() {
    let main =
        saved(&with(&hostless(), "      version: v1.33.1\n", "      version: v1.33.1\n      failureDomain: a\n"));
    assert!(plan(&[&main, &hostless()]).findings.doubts[0].contains("keep spec.template.spec.failureDomain"));
    let rolls = |prune| rolling(&forecast(propose_with(&[&main, &hostless()], Some(prune)))).len();
    assert_eq!((rolls(Prune::Fields), rolls(Prune::None)), (3, 0));
}

#[test]
fn there_must_be_something_to_compare() {
    assert!(refusal(propose(&[SITE])).contains("nothing to compare with"));
    assert!(plan(&[&saved(SITE)]).paced.finish.is_some());
    assert_eq!(rolling(&plan(&[&format!("{SITE}---\n{UPGRADE}")])).len(), 4);
}

#[test]
fn the_present_may_come_in_several_inputs() {
    let plan = plan(&[&hostless(), document(SITE, "kind: List"), UPGRADE]);
    assert!(plan.objects.is_empty() && rolling(&plan).len() == 4 && has_note(&plan, "The present is"));
}

#[test]
fn growing_takes_nothing_down() {
    let plan = plan(&[&hostless(), &pool(&json!({"replicas": 7}))]);
    assert_eq!(headlines(&plan), ["storage does not roll; creates 3 Machines"]);
    assert_eq!(json!([plan.paced.most_down, plan.paced.node_hours_lost, plan.lanes[1].most_down]), json!([0, 0.0, 0]));
}

#[test]
fn a_cluster_comes_and_goes_with_all_its_machines() {
    let renamed = compare(SITE, &with(SITE, "paris", "lyon"));
    assert!(failures(&renamed).contains(&"Refused MachineDeployment workers".to_owned()));

    let (one, two) = (hostless(), format!("{}---\n{}", hostless(), with(&hostless(), "prod", "lab")));
    for (plan, headline) in
        [(compare(&one, &two), "is added, and creates"), (compare(&two, &one), "is removed, and deletes")]
    {
        let sizes = [("ingress", 3), ("paris-cp", 3), ("storage", 4), ("workers", 10)];
        assert_eq!(headlines(&plan), sizes.map(|(name, size)| format!("{name} {headline} {size} Machines")));
        assert!(plan.paced.finish.is_some() && plan.paced.most_down == 0);
    }
}

//! What fails a plan, and how a plan is told.

use super::*;

#[test]
fn what_a_webhook_refuses_fails() {
    let plane = |spec| edit("KubeadmControlPlane", json!({"spec": spec}));
    let endpoint = json!({"clusterConfiguration": {"controlPlaneEndpoint": "a:6443"}});
    for (edit, why) in [
        (plane(json!({"version": "v1.35.1"})), "skips a minor"),
        (plane(json!({"replicas": 4})), "cannot be even"),
        (plane(json!({"replicas": 1})), "needs at least 3 replicas"),
        (plane(json!({"kubeadmConfigSpec": endpoint})), "controlPlaneEndpoint cannot change"),
        (pool(&json!({"rollout": {"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}})), "cannot both be 0"),
        (pool(&json!({"selector": {"matchLabels": {"a": "b"}}})), "does not match"),
        (pool(&json!({"clusterName": "rome"})), "clusterName cannot change"),
    ] {
        let plan = plan(&[SITE, &edit]);
        assert!(failures(&plan)[0].starts_with("Refused") && plan.findings.problems[0].message.contains(why), "{why}");
        assert!(plan.remedies.is_empty() && page(&plan).contains("It cannot finish."));
    }
    let downgrade = plan(&[SITE, &plane(json!({"version": "v1.32.9"}))]);
    assert_eq!(failures(&downgrade), ["Unsupported KubeadmControlPlane paris-cp"]);
    assert_eq!(failures(&plan(&[SITE, &plane(json!({"version": "v1.33.0"}))])), [""; 0]);
}

#[test]
fn an_invalid_setting_fails_before_there_is_a_rollout_for_it_to_hold() {
    let plan = compare(SITE, &with(SITE, "\"20m\"", "\"20\""));
    assert_eq!(failures(&plan), ["InvalidSetting MachineDeployment storage"]);
    assert_eq!(failures(&compare(SITE, &with(SITE, "max-unavailable: \"2\"", "max-unavailable: two"))).len(), 1);
}

#[test]
fn a_date_in_another_year_has_its_year() {
    let slow =
        compare(SITE, &with(&with(SITE, "\"20m\"", "\"4000h\""), "      version: v1.33.1", "      version: v1.33.2"));
    assert!(words::verdict(&slow, &TimeZone::UTC).contains(" 2028 "), "{}", page(&slow));
}

#[test]
fn a_comment_leads_with_the_verdict_and_formats_nothing_of_the_users() {
    let domain = "@all | [a](http://b) #1 ```";
    let plan = plan(&[SITE, &machine(&json!({"failureDomain": domain}))]);
    let comment = markdown::write(&plan, &TimeZone::UTC);
    let row = r"| prod/paris | storage | rolls, replacing 4 Machines | spec.template.spec.failureDomain: @<!---->all \| \[a\](http:/<!---->/b) \#<!---->1 \`\`\` |";
    assert!(comment.starts_with("### capi-pacer: It finishes Tue 2 Mar") && comment.contains(row), "{comment}");
    assert!(comment.contains(&format!("````text\n{}\n````\n", page(&plan))) && !comment.contains("| ingress |"));

    let pools = (0..400).map(|n| {
        with(document(SITE, "  name: storage\n"), "name: storage\n", &format!("name: {}{n}\n", "p".repeat(60)))
    });
    let pools = pools.collect::<Vec<_>>().join("---\n").replace("replicas: 4", "replicas: 0");
    assert!(markdown::write(&self::plan(&[SITE, &pools]), &TimeZone::UTC).len() < 65_536);
}

//! What fails a plan, and how a plan is told.

use pacer_core::forecast::{Edit, Revision};
use pacer_core::model::{Condition, Machine};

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

#[test]
fn a_remedy_for_a_setting_is_forecast_with_all_others_in_force() {
    let image = machine(&json!({"failureDomain": "b"}));
    let finish = plan(&[SITE, &image]).paced.finish;
    let on_cluster = with(SITE, "    capi-pacer.io/max", "    capi-pacer.io/soak: soon\n    capi-pacer.io/max");
    for slip in [
        with(
            SITE,
            "enabled: \"true\"\n    capi-pacer.io/order: \"2",
            "enabled: \"ture\"\n    capi-pacer.io/order: \"2",
        ),
        on_cluster,
    ] {
        assert_eq!(Some(plan(&[&slip, &image]).remedies[0].finish), finish);
    }
}

/// The site a day into a rollout of `storage`, whose one new Machine never joins.
fn stalled(edits: &[&str]) -> proposal::Proposal {
    let mut proposal = propose(&[&[SITE, SITE], edits].concat()).unwrap();
    let (pool, since) = (&mut proposal.site.clusters[0].pools[1], "2027-02-28T22:00:00Z".parse().unwrap());
    let mut new = pool.sets[0].clone();
    let machine = pool.sets[0].machines.pop().unwrap();
    new.machines = vec![Machine {
        name: machine.name,
        created: since,
        provisioned: true,
        host: machine.host,
        ..Machine::default()
    }];
    (new.name, new.revision, new.replicas, pool.sets[0].replicas) = ("storage-r2".to_owned(), 2, 1, 3);
    pool.sets.push(new);
    let (reason, message) = ("MachineStuck".to_owned(), "It never joins.".to_owned());
    pool.stalled = Some(Condition { is_true: true, reason, message, since, observed_generation: 0 });
    proposal
}

#[test]
fn a_rollout_that_has_stalled_has_no_end_unless_the_change_gives_it_one() {
    assert_eq!(estimates(&stalled(&[]).site, START.parse().unwrap()), [Some(Estimate { finish: None })]);
    let plan = forecast(Ok(stalled(&[])));
    assert_eq!(
        (failures(&plan), &plan.remedies[0].steps[..]),
        (vec!["Stalled storage".to_owned()], &["end the stall in Cluster paris".to_owned()][..])
    );

    let mut rollback = stalled(&[]);
    rollback.edits.push(Edit::Pool { pool: (0, 1), to: Revision::Existing("storage-r1".to_owned()) });
    assert_eq!(failures(&forecast(Ok(rollback))), [""; 0]);
}

#[test]
fn a_stall_at_a_gate_that_a_forecast_takes_to_open_goes_on() {
    let gated = |query| {
        let edit = edit("MachineDeployment", json!({"metadata": {"annotations": {"capi-pacer.io/wait-for": query}}}));
        let mut proposal = stalled(&[&edit]);
        let pool = &mut proposal.site.clusters[0].pools[1];
        pool.sets[1].machines[0].become_available(START.parse().unwrap());
        let (reason, message) = ("GateClosed".to_owned(), "ceph_ok is not met".to_owned());
        pool.held = pool.stalled.clone().map(|stall| Condition { reason, message, ..stall });
        failures(&forecast(Ok(proposal)))
    };
    assert_eq!((gated("ceph_ok"), gated("ceph_health")), (vec!["Stalled storage".to_owned()], vec![]));
}

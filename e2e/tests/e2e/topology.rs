//! Cluster API passes no edit of a topology on to a pool that awaits its version, so we read the topology ourselves.

use e2e::kinds::{CLUSTER_CLASS, POOL};
use e2e::{
    Cluster, ClusterSpec, Mark, NEXT_VERSION, Pool, PoolSpec, Result, Scenario, Site, VERSION, Value, json, scenario,
};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(its_annotations_count_while_the_pool_awaits_its_version)]
}

/// Makes these the annotations of the topology's pool, whose upgrade is deferred.
fn annotate(cluster: &Cluster, annotations: &Value) -> Result<Mark> {
    let mut all = json!({"capi-pacer.io/enabled": "true", "topology.cluster.x-k8s.io/defer-upgrade": ""});
    json_patch::merge(&mut all, annotations);
    let limits = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    let pool = json!({
        "class": "web", "name": "web", "replicas": 2, "rollout": {"strategy": limits}, "metadata": {"annotations": all},
    });
    cluster.patch(&json!({"spec": {"topology": {"workers": {"machineDeployments": [pool]}}}}))
}

fn wait_held_by(pool: &Pool, holders: [bool; 3]) -> Result<Mark> {
    pool.wait(&format!("is held by {holders:?} of early, late and class"), |_, pool| {
        let message = pool.condition("RolloutHeld")["message"].to_string();
        ["early", "late", "class"].map(|who| message.contains(&format!("{who} on "))) == holders
    })
}

fn its_annotations_count_while_the_pool_awaits_its_version(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default().cluster_class(), [PoolSpec::new("web", 2, (0, 1))])?;
    let edit_class = |path: &str, value: Value| {
        let edit = json!([{"op": "add", "path": format!("/spec/workers/machineDeployments/0/{path}"), "value": value}]);
        site.api().json(
            "PATCH",
            &format!("{}/prod", site.api().path(CLUSTER_CLASS)),
            "application/json-patch+json",
            &edit,
        )
    };

    // A rollout of an image is held, and then the pool is left behind by a new version.
    let held = annotate(&cluster, &json!({"hold.capi-pacer.io/early": ""}))?;
    edit_class("metadata", json!({"annotations": {"hold.capi-pacer.io/class": ""}}))?;
    site.wait("both holds have arrived", |state| {
        let has = |who| state.get(POOL, "web").is_some_and(|pool| pool.annotation(who).is_some());
        has("hold.capi-pacer.io/early") && has("hold.capi-pacer.io/class")
    })?;
    pool.image_patch("b")?;
    edit_class("infrastructure/templateRef/name", "web-b".into())?;
    pool.wait_held("HeldByOperator")?;
    cluster.patch(&json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    site.wait("the control plane has the version", |state| {
        state.all(e2e::stand_in::Dialect::STAND_IN.kind).any(|plane| plane["status"]["version"] == NEXT_VERSION)
    })?;

    annotate(&cluster, &json!({"hold.capi-pacer.io/late": ""}))?;
    wait_held_by(&pool, [false, true, true])?;
    // The version skew check would refuse each replacement, as it should for such a pool.
    pool.annotate("machineset.cluster.x-k8s.io/skip-preflight-checks", Some("All"))?;
    edit_class("metadata", json!({"labels": {"held": "no"}}))?;
    annotate(&cluster, &json!({"capi-pacer.io/canary": "0"}))?;
    pool.wait_held("AwaitingApproval")?;

    pool.hold_cleaning();
    let approved = annotate(&cluster, &json!({"capi-pacer.io/canary": "0", "capi-pacer.io/approved": "2"}))?;
    pool.wait_deleting(1)?;
    annotate(&cluster, &json!({"hold.capi-pacer.io/late": ""}))?;
    for machine in pool.machines() {
        site.hardware.finish_cleaning(&machine)?;
    }
    pool.wait_serving(2)?;
    pool.wait_held("HeldByOperator")?;

    let opted_out = annotate(&cluster, &json!({"hold.capi-pacer.io/late": "", "capi-pacer.io/enabled": "false"}))?;
    pool.wait_whole()?;

    let stored = site.api().get(POOL, "web")?;
    assert_eq!(stored.text("/spec/template/spec/version"), VERSION, "it still awaits its version");
    assert!(stored.annotation("hold.capi-pacer.io/early").is_some(), "no edit has reached it");
    assert_eq!(pool.during(approved..opted_out).deleted.len(), 1);
    pool.during(held..approved).untouched()
}

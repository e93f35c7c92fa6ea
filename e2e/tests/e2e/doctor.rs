//! Each thing that `doctor` checks is broken, and must be named. The shipped roles are tried here too.

use anyhow::ensure;
use e2e::kinds::{CERTIFICATE, CLUSTER_ROLE, CRD, DEPLOYMENT, WEBHOOKS};
use e2e::{ClusterSpec, Kind, Object, PoolSpec, Result, Scenario, Site, eventually, json, scenario};
use jiff::{Timestamp, ToSpan};

use crate::cli::shell::Shell;
use crate::wait_for::Storage;

const HOME: &str = "capi-pacer-system";

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(each_fault_is_named).alone(), scenario!(a_viewer_reads_and_an_approver_approves)]
}

/// Waits until a check of this name has this result and these words, and the exit code agrees.
fn finds(shell: &Shell, name: &str, result: &str, words: &str) -> Result<()> {
    eventually(&format!("doctor says {result} of {name}: {words}"), || {
        let ran = shell.run("capi-pacer doctor -o json")?;
        let diagnosis = Object(serde_json::from_str(&ran.stdout).map_err(|_| anyhow::anyhow!("{ran:?}"))?);
        let mut checks = diagnosis.items("/checks").iter().filter(|c| c["name"] == name && c["result"] == result);
        let check = checks.find(|check| check.to_string().contains(words));
        ensure!(check.is_some_and(|check| check["fix"].is_string() == (result != "Pass")), "{}", ran.stdout);
        ensure!(result != "Fail" || ran.code == 7, "{ran:?}");
        Ok(())
    })
}

fn each_fault_is_named(site: &Site) -> Result<()> {
    let (storage, shell, api) = (Storage::start(site)?, Shell::of(site)?, site.management.api());
    storage.set_healthy(true);
    let mut manager = site.management.start_manager(&["--leader-elect", &storage.flag])?;
    let spec = ClusterSpec::default().with("wait-for", "ceph_health_status == bool 0").hosts(2);
    let (_, [pool]) = site.start(spec, [PoolSpec::new("workers", 2, (0, 1)).with("soak", "5m")])?;
    let expires = |days: i64| {
        let status = json!({"notAfter": Timestamp::now() + (24 * days).hours()});
        api.within(HOME).patch_status(CERTIFICATE, "capi-pacer-webhook", &status)
    };
    api.define(CERTIFICATE, "none")?;
    api.within(HOME).apply(CERTIFICATE, "capi-pacer-webhook", json!({}))?;
    expires(60)?;

    eventually("all is well", || {
        let page = shell.ok("capi-pacer doctor")?;
        ensure!(page.ends_with("Every check passes.\n"), "{page}");
        ensure!(page.contains("soak: 5m (MachineDeployment)") && page.contains("bool 0 (Cluster)"), "{page}");
        Ok(())
    })?;
    let before = site.mark("doctor runs")?;
    shell.ok("capi-pacer doctor")?;
    site.history().always(before.., "nothing is added", |state| state.all(e2e::kinds::SET).count() == 1)?;

    for (setting, value, (name, result, words)) in [
        ("wait-for", "ceph_helth_status", ("wait-for", "Warn", "no data")),
        ("wait-for", "up{", ("wait-for", "Fail", "Prometheus refuses it")),
        ("window", "at night", ("settings", "Fail", "capi-pacer.io/window")),
        ("enabled", "false", ("not paced", "Warn", "workers")),
    ] {
        pool.set(setting, value)?;
        finds(&shell, name, result, words)?;
        pool.unset(setting)?;
    }
    finds(&shell, "settings", "Fail", "capi-pacer.io/soak")?;
    pool.set("enabled", "true")?;
    pool.patch(&json!({"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}}))?;
    finds(&shell, "hosts", "Fail", "workers could not roll")?;
    let template = site.hardware.provider.kinds().machine_template;
    site.patch(template, "workers-a", &json!({"spec": {"template": {"spec": {"hostSelector": "any"}}}}))?;
    finds(&shell, "objects", "Fail", "workers-a")?;

    expires(3)?;
    finds(&shell, "renewal", "Fail", "has not been renewed")?;
    let webhooks = api.get(WEBHOOKS, "capi-pacer")?["webhooks"].clone();
    for (edit, name, words) in [
        (json!({"clientConfig": {"caBundle": null}}), "certificate", "does not trust"),
        (json!({"matchConditions": [{"name": "never", "expression": "false"}]}), "webhook", "was let through"),
        (json!({"failurePolicy": "Ignore"}), "enforced", "failurePolicy"),
    ] {
        let mut broken = webhooks.clone();
        json_patch::merge(&mut broken[0], &edit);
        // The API server keeps its connections by their settings, so none that was trusted is used.
        api.patch(WEBHOOKS, "capi-pacer", &json!({"webhooks": broken}))?;
        finds(&shell, name, "Fail", words)?;
    }
    api.patch(WEBHOOKS, "capi-pacer", &json!({"webhooks": webhooks}))?;

    manager.signal("TERM")?;
    manager.wait_exit()?;
    finds(&shell, "webhook", "Fail", "does not answer")?;
    finds(&shell, "leader", "Fail", "no manager holds the Lease")?;
    api.delete(WEBHOOKS, "capi-pacer")?;
    finds(&shell, "webhook", "Fail", "no gate protects a server")?;
    let roles = api.list(CLUSTER_ROLE)?;
    let ours = roles.iter().map(Object::name).filter(|name| name.starts_with("capi-pacer"));
    ours.into_iter().try_for_each(|role| api.delete(CLUSTER_ROLE, role))?;
    finds(&shell, "rights", "Fail", "the manager may not")?;
    api.within(HOME).delete(DEPLOYMENT, "capi-pacer-manager")?;
    finds(&shell, "manager", "Fail", "no Deployment")?;
    api.delete(CRD, "rolloutrecords.capi-pacer.io")?;
    finds(&shell, "history", "Fail", "is missing")?;
    let unserve = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]);
    api.json(
        "PATCH",
        &format!("{}/machinesets.cluster.x-k8s.io", api.path(CRD)),
        "application/json-patch+json",
        &unserve,
    )?;
    finds(&shell, "cluster-api", "Fail", "is not served")?;
    site.management.downgrade_api_server()?;
    finds(&shell, "kubernetes", "Fail", "v1.29.4 is too old")
}

fn a_viewer_reads_and_an_approver_approves(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1)).with("canary", "0")])?;
    let (admin, management, namespace) = (Shell::of(site)?, site.management, site.namespace());
    site.apply(Kind::new("v1", "ServiceAccount", "serviceaccounts"), "bob", json!({}))?;
    let token = management.token(namespace, "bob")?;
    let bob = Shell::new(site, "bob", &management.write_kubeconfig("bob", management.api_server_port(), &token)?)?;
    let bind = |binding: &str, role: &str| {
        admin.ok(&format!("kubectl create {binding} bob --clusterrole={HOME}-{role} --serviceaccount={namespace}:bob"))
    };
    pool.set_image("b")?;
    pool.wait_held("AwaitingApproval")?;

    bind("clusterrolebinding", "viewer")?;
    eventually("the binding is in force", || bob.ok("capi-pacer plan"))?;
    let status = bob.ok("capi-pacer status")?;
    assert!(status.contains("AwaitingApproval") && !status.contains("may not"), "{status}");
    bob.ok("capi-pacer history")?;
    bob.exits(1, "capi-pacer approve workers")?;
    bind("rolebinding", "approver")?;
    eventually("bob approves", || bob.ok("capi-pacer approve workers"))?;
    bob.ok("capi-pacer wait --timeout 10m").map(drop)
}

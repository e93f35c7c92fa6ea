//! What cannot be read gets a clear answer, and spoils nothing else.

use anyhow::Context;
use e2e::kinds::{CRD, POOL};
use e2e::stand_in::Dialect;
use e2e::{
    Api, ClusterSpec, Kind, PoolSpec, Refused, Result, Scenario, Setup, Site, eventually, free_port, json, scenario,
    tools,
};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(an_unreadable_or_misspelt_setting_holds_the_pool),
        scenario!(an_undecodable_object_holds_only_its_own_cluster),
        scenario!(a_start_that_cannot_work_ends_with_one_line).alone_with(Setup::CrdsOnly),
        scenario!(the_manager_outlives_bad_requests_and_stops_on_sigterm).alone_with(Setup::CrdsOnly),
    ]
}

fn an_unreadable_or_misspelt_setting_holds_the_pool(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("workers", 1, (0, 1)).with("enabled", "True")];
    let (cluster, [pool]) = site.start(ClusterSpec::default().with("settle", "soon"), pools)?;

    let edit = pool.set_image("b")?;
    let message = pool.wait_held("InvalidSetting")?;
    assert!(message.contains("capi-pacer.io/settle") && message.contains("soon"), "{message}");

    pool.set("skp", "ControlPlaneBusy")?;
    cluster.set("settle", " 1 s")?;
    pool.wait("names the misspelt key", |_, pool| {
        pool.condition("RolloutHeld").to_string().contains("capi-pacer.io/skp")
    })?;
    site.wait_quiet(2)?;
    let mended = pool.unset("skp")?;
    pool.wait_whole()?;

    pool.during(edit..mended).untouched()
}

fn an_undecodable_object_holds_only_its_own_cluster(site: &Site) -> Result<()> {
    let pool = |name| [PoolSpec::new(name, 1, (1, 0))];
    let (_, [held]) = site.start(ClusterSpec::named("odd"), pool("held"))?;
    let (_, [free]) = site.start(ClusterSpec::named("sound"), pool("free"))?;
    let report = |replicas| site.patch_status(Dialect::STAND_IN.kind, "odd-cp", &json!({"replicas": replicas}));

    report(json!("three"))?;
    let edit = held.set_image("b")?;
    free.set_image("b")?;
    let message = held.wait_held("CannotRead")?;
    assert!(message.contains("odd-cp"), "{message}");
    free.wait_whole()?;
    held.during(edit..).untouched()?;

    report(json!(3))?;
    held.wait_whole().map(drop)
}

fn a_start_that_cannot_work_ends_with_one_line(site: &Site) -> Result<()> {
    let management = site.management;
    let refuses = |flags: &[&str], cause: &str| {
        let mut manager = management.spawn_manager(tools::capi_pacer()?, flags)?;
        let status = manager.wait_exit()?;
        let output = manager.output()?;
        let told = output.lines().count() == 1 && output.contains(cause);
        assert!(status.code() == Some(1) && told, "{flags:?} should name {cause}, but gave {status}: {output}");
        anyhow::Ok(())
    };
    let kubeconfig = |name, port, token| {
        let path = management.write_kubeconfig(name, port, token)?;
        anyhow::Ok(format!("--kubeconfig={}", path.display()))
    };

    refuses(&["--kubeconfig=no-such-file"], "no-such-file")?;
    refuses(&[&kubeconfig("closed", free_port()?, "token")?], "cannot reach the API server")?;
    refuses(&[&kubeconfig("stranger", management.api_server_port(), "wrong")?], "credentials")?;
    refuses(&["--webhook-cert-dir=no-such-folder"], "no-such-folder")?;

    for crd in site.api().list(CRD)?.iter().filter(|crd| crd["spec"]["group"] == POOL.group()) {
        site.api().delete(CRD, crd.name())?;
    }
    eventually("v1beta2 is no longer served", || {
        let answer = site.api().text(&format!("/apis/{}", POOL.api_version));
        answer.err().filter(|error| Refused::with(404, error)).context("it still is")
    })?;
    let old = Kind { api_version: "cluster.x-k8s.io/v1beta1", ..POOL };
    eventually("v1beta1 is served in its place", || site.api().define(old, "v1beta1"))?;
    refuses(&[], "v1beta2")
}

fn the_manager_outlives_bad_requests_and_stops_on_sigterm(site: &Site) -> Result<()> {
    let mut manager = site.management.start_manager(&[])?;
    let webhook = site.management.https(manager.webhook_port, None)?;
    let manifests = tools::kustomize("config/default")?;
    let mut paths = manifests.iter().filter_map(|m| m["webhooks"][0]["clientConfig"]["service"]["path"].as_str());
    let path = paths.next().unwrap_or_default();

    let bodies = [
        (400, b"{ not json".to_vec()),
        (400, br#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#.to_vec()),
        (400, b"[".repeat(100_000)),
        // One byte over the limit: with more, the refusal can close the connection while we still write.
        (413, b" ".repeat((7 << 20) + 1)),
    ];
    for (code, body) in bodies {
        // A request that stalls for 10 s gets 408 instead.
        eventually(&format!("a bad request gets {code}"), || {
            let answer = webhook.send("POST", path, "application/json", body.clone());
            anyhow::ensure!(answer.as_ref().is_err_and(|error| Refused::with(code, error)), "got {answer:?}");
            Ok(())
        })?;
    }
    Api::on_port(manager.health_port)?.text("/readyz")?;

    manager.signal("TERM")?;
    let status = manager.wait_exit()?;
    assert!(status.success(), "{status}: {}", manager.output()?);
    Ok(())
}

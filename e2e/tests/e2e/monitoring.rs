//! The shipped dashboard and alerts, in a real Prometheus that scrapes a real rollout.

use std::fs;

use anyhow::{Context, ensure};
use e2e::kinds::WEBHOOKS;
use e2e::{
    ClusterSpec, Object, PoolSpec, Prometheus, Result, Scenario, Site, Value, eventually, free_port, json, scenario,
    tools,
};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(every_panel_has_data_and_every_alert_sees_its_fault).alone()]
}

/// The queries of the dashboard's panels and variables, as Grafana sends them for this site.
fn dashboard_queries(site: &Site) -> Result<Vec<String>> {
    let file = fs::read_to_string(tools::root().join("config/monitoring/dashboard.json"))?;
    let dashboard =
        Object(serde_json::from_str(&file.replace("$namespace", site.namespace()).replace("$cluster", ".*"))?);
    let mut queries = Vec::new();
    for panel in dashboard.items("/panels") {
        for target in panel["targets"].as_array().context("a panel has no query")? {
            queries.push(target["expr"].as_str().context("a query is not text")?.to_owned());
        }
    }
    let variables = dashboard.items("/templating/list").iter().filter_map(|variable| {
        let (series, label) = variable["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(", ")?;
        Some(format!("count by ({label} ({series})"))
    });
    queries.extend(variables);
    Ok(queries)
}

/// Scrapes the API server as its administrator.
fn api_server_job(site: &Site) -> Result<Value> {
    let kubeconfig = tools::documents(&fs::read_to_string(site.management.kubeconfig())?)?.remove(0);
    let mut job = Prometheus::job("apiserver", site.management.api_server_port());
    let access = json!({
        "scheme": "https",
        "scrape_interval": "5s",
        "scrape_timeout": "5s",
        "bearer_token": kubeconfig["users"][0]["user"]["token"],
        "tls_config": {"ca_file": site.management.certificates().join("ca.crt")},
    });
    json_patch::merge(&mut job, &access);
    Ok(job)
}

fn every_panel_has_data_and_every_alert_sees_its_fault(site: &Site) -> Result<()> {
    let port = free_port()?;
    let address = format!("--diagnostics-address=127.0.0.1:{port}");
    let manager = site.management.start_manager(&[&address, "--insecure-diagnostics=true"])?;
    let config = json!({
        "rule_files": [tools::root().join("config/monitoring/rules.yaml")],
        "scrape_configs": [Prometheus::job("capi-pacer", port), api_server_job(site)?],
    });
    let prometheus = Prometheus::start(site.management, "prometheus", config)?;
    let has_data = |query: &str| {
        eventually(&format!("{query} returns data"), || {
            let series = prometheus.query(query)?;
            ensure!(!series.is_empty() && series.iter().all(|series| series["value"][1] != "NaN"), "{series:?}");
            Ok(())
        })
    };
    // An alert is there, as pending, from the moment that its expression holds.
    let alerts = |name: &str, labels: &str| has_data(&format!(r#"ALERTS{{alertname="CapiPacer{name}", {labels}}}"#));

    let pools = [PoolSpec::new("workers", 2, (0, 1)), PoolSpec::new("other", 0, (0, 1))];
    let (_, [pool, other]) = site.start(ClusterSpec::default().with("max-unavailable", "1"), pools)?;
    has_data("capi_pacer_leader == 1 unless on () ALERTS")?;
    pool.hold_after_one_replacement("b")?;
    let queries = dashboard_queries(site)?;
    assert!(queries.len() > 10, "{queries:?}");
    queries.iter().try_for_each(|query| has_data(query))?;

    alerts("HoldForgotten", r#"pool="workers""#)?;
    alerts("RolloutForgotten", r#"pool="workers""#)?;
    pool.set("canary", "1")?;
    alerts("ApprovalDue", r#"pool="workers""#)?;
    pool.unset("canary")?;
    site.hardware.never_boot("never");
    other.scale(1)?;
    other.wait_whole()?;
    ["max-failures", "deadline"]
        .into_iter()
        .zip(["1", "1s"])
        .try_for_each(|(key, value)| other.set(key, value).map(drop))?;
    other.set_image("never")?;
    alerts("Halted", r#"pool="other""#)?;
    other.scale(0)?;
    other.set("soak", "30")?;
    alerts("InvalidSetting", r#"pool="other""#)?;
    site.hardware.hold_cleaning(&pool.machines_on("a")[0]);
    pool.set("deadline", "1s")?;
    pool.release()?;
    alerts("RolloutStalled", r#"pool="workers""#)?;

    let webhooks = site.api().get(WEBHOOKS, "capi-pacer")?;
    site.api().delete(WEBHOOKS, "capi-pacer")?;
    alerts("NotEnforced", "")?;
    site.api().apply(WEBHOOKS, "capi-pacer", json!({"webhooks": webhooks["webhooks"]}))?;

    drop(manager);
    pool.set_image("c")?;
    alerts("NoLeader", "")?;
    alerts("WebhookFailing", "")
}

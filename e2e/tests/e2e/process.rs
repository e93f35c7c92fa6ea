//! The manager as a process: its flags, its scope, its metrics, its certificate and its Lease.

use std::fs;
use std::process::Command;

use anyhow::{Context, ensure};
use e2e::kinds::{LEASE, POLICY_BINDING, POOL};
use e2e::stand_in::Metal3;
use e2e::{
    Api, ClusterSpec, Kind, Manager, PoolSpec, Refused, Result, Scenario, Site, eventually, free_port, json, scenario,
    tools,
};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(it_runs_as_the_operator_configures_it).alone()]
}

/// A replica with its metrics open on a port of their own.
pub struct Scraped {
    pub manager: Manager,
    metrics: Api,
}

impl Scraped {
    pub fn start(site: &Site, flags: &[&str]) -> Result<Self> {
        let port = free_port()?;
        let address = format!("--diagnostics-address=127.0.0.1:{port}");
        let manager = site.management.start_manager(&[flags, &[&address, "--insecure-diagnostics=true"]].concat())?;
        Ok(Self { manager, metrics: Api::on_port(port)? })
    }

    /// The sum of the samples whose line starts with `series`.
    pub fn sum(&self, series: &str) -> Result<f64> {
        let page = self.metrics.text("/metrics")?;
        let values = page.lines().filter(|line| line.starts_with(series)).filter_map(|line| line.rsplit(' ').next());
        values.map(|value| Ok(value.parse::<f64>()?)).sum()
    }

    fn wait_sum(&self, series: &str, expected: u32) -> Result<()> {
        eventually(&format!("{series} is {expected}"), || {
            let sum = self.sum(series)?;
            ensure!((sum - f64::from(expected)).abs() < 0.5, "it is {sum}");
            Ok(())
        })
    }

    pub fn wait_leading(&self, leading: bool) -> Result<()> {
        self.wait_sum("capi_pacer_leader ", leading.into())
    }
}

/// One of each flag that the Cluster API Operator can append, beside those that the harness gives. The Lease lasts
/// longer than any wait, so only resigning can pass it on, and resigning may take one retry period.
const FROM_THE_OPERATOR: [&str; 14] = [
    "--machinedeployment.cluster.x-k8s.io-concurrency=5",
    "--cluster-concurrency=5",
    "--max-concurrent-reconciles=5",
    "--metrics-bind-addr=127.0.0.1:0",
    "--profiler-address=127.0.0.1:0",
    "--sync-period=600s",
    "--feature-gates=ClusterTopology=true,MachinePool=false",
    "--v=0",
    "--leader-elect",
    "--leader-elect=true",
    "--leader-election-id=capi-pacer-system/chosen",
    "--leader-elect-lease-duration=3600s",
    "--leader-elect-renew-deadline=600s",
    "--leader-elect-retry-period=10s",
];

fn it_runs_as_the_operator_configures_it(site: &Site) -> Result<()> {
    site.management.install_pacer()?;
    let addon = Kind::new("operator.cluster.x-k8s.io/v1alpha2", "AddonProvider", "addonproviders");
    site.api().define(addon, "none")?;
    site.api().within("capi-pacer-system").apply(addon, "pacer", json!({}))?;
    let namespace = format!("--namespace={}", site.namespace());
    let flags = [&FROM_THE_OPERATOR[..], &[&namespace, "--watch-filter=ours"]].concat();
    let mut first = Scraped::start(site, &flags)?;
    first.wait_leading(true)?;
    let second = Scraped::start(site, &flags)?;
    eventually("the backstop is in place", || site.api().get(POLICY_BINDING, "capi-pacer-backstop"))?;
    assert!(first.manager.output()?.contains("--sync-period has no effect"));
    site.api().within("capi-pacer-system").get(LEASE, "chosen")?;

    let filtered = |name| {
        let labels = json!({"cluster.x-k8s.io/watch-filter": "ours"});
        PoolSpec::new(name, 1, (0, 1)).patched(&json!({"spec": {"template": {"metadata": {"labels": labels}}}}))
    };
    let elsewhere = Site::new(site.management, "elsewhere", &Metal3)?;
    let (_, [foreign]) = elsewhere.start(ClusterSpec::default(), [filtered("foreign")])?;
    let cluster = ClusterSpec::default().with("max-unavailable", "2").hosts(5);
    let (_, [ours, unlabelled]) = site.start(cluster, [filtered("ours"), PoolSpec::new("unlabelled", 1, (0, 1))])?;
    let held = ours.hold_rollout("b")?;
    for pool in [&foreign, &unlabelled] {
        pool.hold()?;
        pool.set_image("b")?;
    }
    [&foreign, &unlabelled].into_iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
    ours.during(held..).untouched()?;

    shows_the_held_pool(site, &first)?;
    second.wait_sum("capi_pacer_pool", 0)?;
    first.manager.signal("TERM")?;
    assert!(first.manager.wait_exit()?.success());
    drop(first);
    second.wait_leading(true)?;
    second.wait_sum("capi_pacer_asks_total", 1)?;

    ours.release()?;
    ours.wait_whole()?;
    // The hole's permit may come before Cluster API has asked for it.
    for (series, least) in
        [("permits_total", 2.0), ("ask_to_permit_seconds_count", 1.0), ("admission_seconds_count", 2.0)]
    {
        assert!(second.sum(&format!("capi_pacer_{series}"))? >= least, "{series}");
    }
    site.delete(POOL, &ours.name)?;
    eventually("its series have gone", || {
        (!second.metrics.text("/metrics")?.contains("cluster=")).then_some(()).context("they have not")
    })?;

    guards_its_metrics(site, &flags)?;
    reloads_its_certificate(site, &flags)
}

fn shows_the_held_pool(site: &Site, leader: &Scraped) -> Result<()> {
    let cluster = format!(r#"namespace="{}",cluster="prod""#, site.namespace());
    for (series, expected) in [
        (r#"pools_held{reason="HeldByOperator"}"#.to_owned(), 1),
        (format!(r#"pool_machines{{{cluster},pool="ours",set="old"}}"#), 1),
        ("pool_machines".to_owned(), 1),
        ("pool_rolling".to_owned(), 1),
        ("pool_stalled".to_owned(), 0),
        ("pool_spare_hosts".to_owned(), 3),
        (format!("cluster_budget_workers{{{cluster}}}"), 2),
        ("cluster_missing_workers".to_owned(), 0),
    ] {
        leader.wait_sum(&format!("capi_pacer_{series}"), expected)?;
    }
    let age =
        || leader.sum(&format!(r#"capi_pacer_pool_held_seconds{{{cluster},pool="ours",reason="HeldByOperator"}}"#));
    let before = age()?;
    eventually("the time held grows with no new plan", || (age()? > before).then_some(()).context("it does not"))
}

fn guards_its_metrics(site: &Site, flags: &[&str]) -> Result<()> {
    let (management, port) = (site.management, free_port()?);
    let _manager =
        management.start_manager(&[flags, &[&format!("--diagnostics-address=127.0.0.1:{port}")]].concat())?;
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "scraper", "namespace": "elsewhere"}});
    management.api().apply_manifest(&account)?;
    let token = management.token("elsewhere", "scraper")?;
    let scrape = |token: Option<&str>| Api::on_self_signed_port(port, token)?.text("/metrics");
    for (token, code) in [(None, 401), (Some("made-up"), 401), (Some(&token), 403)] {
        let refusal = scrape(token).err().context("the metrics are open")?;
        ensure!(Refused::with(code, &refusal), "{refusal:#}");
    }

    let mut kubectl = Command::new(tools::installed("bin/kubectl")?);
    kubectl.env_clear().env("KUBECONFIG", management.kubeconfig()).current_dir(management.folder());
    let grant = ["--clusterrole=capi-pacer-system-metrics-reader", "--serviceaccount=elsewhere:scraper"];
    tools::stdout(kubectl.args(["create", "clusterrolebinding", "scraper"]).args(grant))?;
    assert!(eventually("the reader's role is enough", || scrape(Some(&token)))?.contains("capi_pacer_leader 0"));
    Ok(())
}

fn reloads_its_certificate(site: &Site, flags: &[&str]) -> Result<()> {
    let (management, folder) = (site.management, site.management.folder().join("rotated"));
    let issue = |name: &str| management.issue_certificate(&folder, vec![name.to_owned()]);
    issue("another.example")?;
    let from_folder = format!("--webhook-cert-dir={}", folder.display());
    let manager = management.start_manager(&[flags, &[&from_folder]].concat())?;
    // Each call is a new connection, and an answer of any kind shows that its handshake passed.
    let call = || match management.https(manager.webhook_port, None)?.text("/") {
        Err(error) if !Refused::with(404, &error) => Err(error),
        _ => Ok(()),
    };
    assert!(call().is_err());
    issue("127.0.0.1")?;
    eventually("the new certificate is served", call)?;

    let no_call_fails = |change: &dyn Fn() -> Result<()>, logged: &str| {
        let times = || anyhow::Ok(manager.output()?.matches(logged).count());
        let before = times()?;
        change()?;
        eventually(logged, || match call() {
            Ok(()) => (times()? > before).then_some(Ok(())).context("it is not in the log"),
            failed => Ok(failed),
        })?
    };
    no_call_fails(&|| Ok(fs::write(folder.join("tls.crt"), "half writ")?), "serving the old one")?;
    no_call_fails(&|| issue("127.0.0.1"), "reloaded the webhook's certificate")?;
    call()
}

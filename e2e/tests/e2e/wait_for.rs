//! `wait-for`, against a real Prometheus. The storage system that it scrapes is a stand-in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Context;
use e2e::{ClusterSpec, Pool, PoolSpec, Prometheus, Result, Scenario, Site, block_on, json, scenario};

/// Its label is all that a form or a URL would take for syntax.
const HEALTHY: &str = r#"storage_healthy{name="a&query=1 +%20#é"}"#;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(only_a_fresh_yes_lets_a_machine_go).alone()]
}

/// A storage system, unhealthy at first, and the Prometheus that scrapes it.
pub struct Storage {
    health: Arc<AtomicU8>,
    prometheus: Prometheus,
    /// For the manager.
    pub flag: String,
}

impl Storage {
    pub fn start(site: &Site) -> Result<Self> {
        let health = Arc::new(AtomicU8::new(0));
        let config = json!({"scrape_configs": [Prometheus::job("storage", export(health.clone())?)]});
        let prometheus = Prometheus::start(site.management, "prod", config)?;
        let flag = format!("--prometheus-url=http://127.0.0.1:{}/{{cluster}}", prometheus.port);
        Ok(Self { health, prometheus, flag })
    }

    pub fn set_healthy(&self, is_healthy: bool) {
        self.health.store(is_healthy.into(), Ordering::Relaxed);
    }

    pub fn wait_scraped(&self) -> Result<()> {
        let query = format!("{HEALTHY} == {}", self.health.load(Ordering::Relaxed));
        e2e::eventually("Prometheus knows", || self.prometheus.query(&query)?.pop().map(drop).context("it does not"))
    }

    /// For the pools of the Cluster `prod` or any other.
    pub fn flag_for_any_cluster(&self) -> String {
        self.flag.replace("{cluster}", "prod")
    }
}

/// Serves the gauge, also as Ceph's, and returns its port.
fn export(health: Arc<AtomicU8>) -> Result<u16> {
    let page = move || {
        let health = health.load(Ordering::Relaxed);
        std::future::ready(format!("{HEALTHY} {health}\nceph_health_status {}\n", 1 - health))
    };
    let router = axum::Router::new().route("/metrics", axum::routing::get(page));
    block_on(async {
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let port = socket.local_addr()?.port();
        tokio::spawn(axum::serve(socket, router).into_future());
        Ok(port)
    })
}

pub fn wait_closed(pool: &Pool, why: &str) -> Result<()> {
    let says_why = |_: &_, pool: &e2e::Object| {
        let held = pool.condition("RolloutHeld");
        held["reason"] == "GateClosed" && held["message"].as_str().is_some_and(|message| message.contains(why))
    };
    pool.wait(&format!("shows GateClosed: {why}"), says_why).map(drop)
}

fn only_a_fresh_yes_lets_a_machine_go(site: &Site) -> Result<()> {
    let storage = Storage::start(site)?;
    let _manager = site.management.start_manager(&[&storage.flag])?;
    let [a, b, free] = ["a", "b", "free"].map(|name| PoolSpec::new(name, 1, (0, 1)));
    let cluster = ClusterSpec::default().with("wait-for", HEALTHY);
    let (_, [a, b, free]) = site.start(cluster, [a, b, free.with("wait-for", "none")])?;

    // Each way of not being met names itself, and asking again writes nothing.
    let edit = a.set_image("b")?;
    b.set_image("b")?;
    for (query, why) in [
        ("no_such_metric", "no data"),
        ("up{", "Prometheus refuses it: "),
        ("up[1m]", "instant vector"),
        ("0 / 0", "0 or NaN"),
    ] {
        b.set("wait-for", query)?;
        wait_closed(&b, why)?;
    }
    wait_closed(&a, "0 or NaN")?;
    site.wait_quiet(11)?;
    site.during(edit..).untouched()?;

    // One removal at a time, however good the answer.
    let first = a.machines().remove(0);
    site.hardware.hold_cleaning(&first);
    storage.set_healthy(true);
    a.wait_deleting(1)?;
    b.unset("wait-for")?;
    wait_closed(&b, "once the Machine that is being removed is gone")?;

    // That yes is void when the removal ends. The server now hangs, which delays no refill and no other pool.
    storage.prometheus.signal("STOP")?;
    site.hardware.finish_cleaning(&first)?;
    free.set_image("b")?;
    a.wait_whole()?;
    free.wait_whole()?;
    wait_closed(&b, "did not answer within 10 s")?;
    b.during(edit..).untouched()?;

    storage.prometheus.signal("CONT")?;
    b.wait_whole().map(drop)
}

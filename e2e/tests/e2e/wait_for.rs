//! `wait-for`, against a real Prometheus. The storage system that it scrapes is a stand-in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use e2e::{ClusterSpec, Pool, PoolSpec, Prometheus, Result, Scenario, Site, block_on, json, scenario};

/// Its label is all that a form or a URL would take for syntax.
const HEALTHY: &str = r#"storage_healthy{name="a&query=1 +%20#é"}"#;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(only_a_fresh_yes_lets_a_machine_go).alone()]
}

/// Serves the gauge, and returns its port.
fn export(health: Arc<AtomicU8>) -> Result<u16> {
    let page = move || std::future::ready(format!("{HEALTHY} {}\n", health.load(Ordering::Relaxed)));
    let router = axum::Router::new().route("/metrics", axum::routing::get(page));
    block_on(async {
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let port = socket.local_addr()?.port();
        tokio::spawn(axum::serve(socket, router).into_future());
        Ok(port)
    })
}

fn wait_closed(pool: &Pool, why: &str) -> Result<()> {
    let says_why = |_: &_, pool: &e2e::Object| {
        let held = pool.condition("RolloutHeld");
        held["reason"] == "GateClosed" && held["message"].as_str().is_some_and(|message| message.contains(why))
    };
    pool.wait(&format!("shows GateClosed: {why}"), says_why).map(drop)
}

fn only_a_fresh_yes_lets_a_machine_go(site: &Site) -> Result<()> {
    let health = Arc::new(AtomicU8::new(0));
    let config = json!({"scrape_configs": [Prometheus::job("storage", export(health.clone())?)]});
    let prometheus = Prometheus::start(site.management, "prod", config)?;
    let url = format!("--prometheus-url=http://127.0.0.1:{}/{{cluster}}", prometheus.port);
    let _manager = site.management.start_manager(&[&url])?;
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
    health.store(1, Ordering::Relaxed);
    a.wait_deleting(1)?;
    b.unset("wait-for")?;
    wait_closed(&b, "once the Machine that is being removed is gone")?;

    // That yes is void when the removal ends. The server now hangs, which delays no refill and no other pool.
    prometheus.signal("STOP")?;
    site.hardware.finish_cleaning(&first)?;
    free.set_image("b")?;
    a.wait_whole()?;
    free.wait_whole()?;
    wait_closed(&b, "did not answer within 10 s")?;
    b.during(edit..).untouched()?;

    prometheus.signal("CONT")?;
    b.wait_whole().map(drop)
}

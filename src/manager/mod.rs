//! `capi-pacer manager`: the webhook, the caches, and the one planner and writer.

mod backstop;
mod certificate;
mod diagnostics;
mod faults;
mod flags;
mod fleet;
mod gauges;
mod historian;
mod lease;
mod logging;
pub mod metrics;
mod operator_flags;
mod page;
pub mod prometheus;
mod queue;
mod reconcile;
mod report;
mod serve;
mod writer;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::middleware;
use futures::TryFutureExt;
use kube::{Api, Client};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use self::certificate::Certificate;
pub use self::flags::Flags;
use self::fleet::Fleet;
use self::lease::{Candidate, Leadership};
use self::metrics::Metrics;
pub use self::operator_flags::with_known_name;
use self::reconcile::Reconciler;
use self::writer::Writer;
use crate::capi::{Cache, watches};
use crate::{connect, webhook};

/// How long admission requests in flight may take to finish when we stop.
const GRACE: Duration = Duration::from_secs(3);

pub async fn run(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let kubeconfig = flags.kubeconfig.as_deref().filter(|path| !path.as_os_str().is_empty());
    let config = connect::config(kubeconfig, None).await?;
    let certificate = Certificate::load(&flags.webhook_cert_dir).await?;
    let client = connect::client(config).await?;
    let home = std::env::var("POD_NAMESPACE").unwrap_or_else(|_| client.default_namespace().to_owned());
    let mut candidate = flags.leader_elect.then(|| candidate(&flags, &client, &home)).transpose()?;
    let webhook_socket = serve::listen(&flags.webhook_address())?;
    let health_socket = serve::listen(&flags.health_addr)?;
    let metrics_socket =
        (flags.diagnostics_address != "0").then(|| serve::listen(&flags.diagnostics_address)).transpose()?;
    logging::start(flags.verbosity, flags.logging_format);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    flags.ignored.given().for_each(|flag| tracing::warn!("{flag} has no effect on capi-pacer"));

    let cache = Arc::new(Cache::default());
    let leadership = candidate.as_ref().map_or_else(Leadership::unopposed, Candidate::leadership);
    let max_rebuilds = Some(flags.max_rebuilds).filter(|limit| *limit > 0);
    let fleet = Arc::new(Fleet::new(cache.clone(), flags.scope(), max_rebuilds));
    let metrics = Arc::new(Metrics::new(leadership.clone(), fleet.clone()));
    let writer = Writer::new(client.clone(), cache.clone(), leadership, metrics.clone());
    let prober = prometheus::Prober::new(flags.prometheus.clone(), cache.clone());
    let reconciler = Reconciler::new(client.clone(), fleet, writer, prober);
    let stop_webhook = axum_server::Handle::new();
    let timed = middleware::from_fn_with_state(metrics.clone(), metrics::time_admission);
    let clock = candidate.as_ref().map(Candidate::clock).unwrap_or_default();
    let reader = webhook::Reader { client: client.clone(), cache: cache.clone() };
    let endpoints = webhook::Webhook { scope: flags.scope(), clock, reader, prometheus: flags.prometheus.clone() };
    let routes = serve::in_time(endpoints.router().route_layer(timed));
    let mut webhook =
        tokio::spawn(serve::tls(webhook_socket, certificate.config())?.handle(stop_webhook.clone()).serve(routes));
    let mut tasks = JoinSet::<Result<()>>::new();
    tasks.spawn(certificate.keep_current());
    tasks.spawn(serve::health(health_socket, cache.clone()));
    if let Some(socket) = metrics_socket {
        tasks.spawn(diagnostics::serve(socket, metrics.clone(), (!flags.insecure_diagnostics).then(|| client.clone())));
    }
    tasks.spawn(backstop::install(client.clone(), home, flags.scope()).and_then(|()| pending()));
    tasks.spawn(reconciler.faults().clone().follow_enforcement(client.clone(), cache.clone()));
    tasks.spawn(watches::run(client, None, cache));

    // None of these ends in health, so if one does, the process does.
    tokio::select! {
        Some(ended) = tasks.join_next() => return ended?.and(Err(anyhow!("a background task ended"))),
        ended = plan_while_leading(candidate.as_mut(), Arc::new(reconciler), &metrics) => return ended,
        ended = &mut webhook => return ended?.context("the webhook failed"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    tasks.shutdown().await;
    stop_webhook.graceful_shutdown(Some(GRACE));
    if let Some(candidate) = &mut candidate {
        candidate.resign().await;
    }
    Ok(webhook.await??)
}

fn candidate(flags: &Flags, client: &Client, home: &str) -> Result<Candidate> {
    let id = &flags.leader_election_id;
    let (namespace, name) = id.split_once('/').unwrap_or((home, id));
    Ok(Candidate::new(Api::namespaced(client.clone(), namespace), name, &pod_name(), flags.election_timing()?))
}

fn pod_name() -> String {
    std::env::var("POD_NAME").unwrap_or_else(|_| pacer_core::names::US.to_owned())
}

/// A replica that loses the Lease stands again rather than exit, so its webhook goes on serving.
async fn plan_while_leading(
    candidate: Option<&mut Candidate>,
    reconciler: Arc<Reconciler>,
    metrics: &Metrics,
) -> Result<()> {
    let Some(candidate) = candidate else { return queue::run(reconciler).await };
    loop {
        candidate.win().await;
        // A task of its own, so that a long plan cannot delay a renewal.
        let mut planner = JoinSet::new();
        planner.spawn(queue::run(reconciler.clone()));
        tokio::select! {
            Some(ended) = planner.join_next() => return ended?,
            () = candidate.keep() => planner.shutdown().await,
        }
        metrics.forget_pools();
        reconciler.faults().forget_failures();
    }
}

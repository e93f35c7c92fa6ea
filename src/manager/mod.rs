//! `capi-pacer manager`: the webhook, the caches, and the one planner and writer.

mod flags;
mod logging;
mod queue;
mod reconcile;
mod report;
mod serve;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum_server::tls_rustls::RustlsConfig;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

pub use self::flags::Flags;
use self::reconcile::Reconciler;
use self::writer::Writer;
use crate::capi::{Cache, watches};
use crate::{connect, webhook};

/// How long admission requests in flight may take to finish when we stop.
const GRACE: Duration = Duration::from_secs(3);

pub async fn run(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = connect::config(flags.kubeconfig.as_deref(), None).await?;
    let folder = &flags.webhook_cert_dir;
    let certificate =
        RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await.with_context(|| {
            format!("cannot load the webhook's certificate, tls.crt and tls.key, from {}", folder.display())
        })?;
    let client = connect::client(config).await?;
    let webhook_socket = serve::listen(&format!(":{}", flags.webhook_port))?;
    let health_socket = serve::listen(&flags.health_addr)?;
    logging::start(flags.verbosity, flags.logging_format);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    let cache = Arc::new(Cache::default());
    let writer = Writer::new(client.clone(), cache.clone());
    let max_rebuilds = Some(flags.max_rebuilds).filter(|limit| *limit > 0);
    let reconciler = Reconciler::new(client.clone(), cache.clone(), writer, flags.scope(), max_rebuilds);
    let stop_webhook = axum_server::Handle::new();
    let mut webhook = tokio::spawn(
        axum_server::from_tcp_rustls(webhook_socket, certificate)?
            .handle(stop_webhook.clone())
            .serve(webhook::router(flags.scope()).into_make_service()),
    );
    let mut tasks = JoinSet::<Result<()>>::new();
    tasks.spawn(serve::health(health_socket, cache.clone()));
    tasks.spawn(watches::run(client, None, cache));
    tasks.spawn(queue::run(reconciler));

    // None of these ends in health, so if one does, the process does.
    tokio::select! {
        Some(ended) = tasks.join_next() => return ended?.and(Err(anyhow!("a background task ended"))),
        ended = &mut webhook => return ended?.context("the webhook failed"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    tasks.shutdown().await;
    stop_webhook.graceful_shutdown(Some(GRACE));
    Ok(webhook.await??)
}

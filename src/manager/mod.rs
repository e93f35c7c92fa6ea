//! `capi-pacer manager`: the webhook, the caches, and the one planner and writer.

mod cache;
mod flags;
mod logging;
mod queue;
mod reconcile;
mod report;
mod serve;
mod watches;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum_server::tls_rustls::RustlsConfig;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use self::cache::Cache;
pub use self::flags::Flags;
use self::reconcile::Reconciler;
use self::writer::Writer;
use crate::capi::{kind, read};
use crate::webhook;

/// How long admission requests in flight may take to finish when we stop.
const GRACE: Duration = Duration::from_secs(3);

pub async fn run(flags: Flags) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = connect(flags.kubeconfig.as_deref()).await?;
    let folder = &flags.webhook_cert_dir;
    let certificate =
        RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await.with_context(|| {
            format!("cannot load the webhook's certificate, tls.crt and tls.key, from {}", folder.display())
        })?;
    require_cluster_api(&client).await?;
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
    tasks.spawn(watches::run(client, cache));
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

async fn connect(kubeconfig: Option<&Path>) -> Result<Client> {
    let config = match kubeconfig {
        Some(path) => {
            let describe = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(describe)?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(describe)?
        }
        None => Config::infer().await.context("found no kubeconfig and no ServiceAccount")?,
    };
    Client::try_from(config).context("cannot use the kubeconfig")
}

async fn require_cluster_api(client: &Client) -> Result<()> {
    let api = format!("{}/{}", kind::GROUP, kind::VERSION);
    match read::call(client.list_api_group_resources(&api)).await {
        Err(error) if error.code() == Some(404) => {
            bail!("the cluster does not serve {api}: install Cluster API v1.13 or later")
        }
        other => other.map(drop).context("cannot reach the API server with this kubeconfig"),
    }
}

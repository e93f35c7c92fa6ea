//! Listening sockets, and the health endpoints.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

use crate::capi::Cache;

/// Listens on `host:port`, or with `:port` on every address, as Go programs do.
pub fn listen(address: &str) -> Result<TcpListener> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => TcpListener::bind(
            &[SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), (Ipv4Addr::UNSPECIFIED, port).into()][..],
        ),
        None => TcpListener::bind(address),
    };
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Ready means that every fixed kind has been listed or refused. It then stays so, since the
/// webhook needs no cache and must not drop out of its Service when the API server blinks.
pub async fn health(listener: TcpListener, cache: Arc<Cache>) -> Result<()> {
    let ready = move || {
        let is_filled = cache.is_filled();
        async move {
            if is_filled {
                (StatusCode::OK, "ok\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "the caches are filling\n")
            }
        }
    };
    let router = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
    Ok(axum_server::from_tcp(listener)?.serve(router.into_make_service()).await?)
}

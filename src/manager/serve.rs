//! Listening sockets, the limits that all three servers share, and the health endpoints.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{IntoMakeService, get};
use axum_server::Server;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tower_http::timeout::TimeoutLayer;

use crate::capi::Cache;

/// For a handshake, for a first request's headers, and for a body with its answer. After this long
/// the API server has given up on the webhook anyway.
const PATIENCE: Duration = Duration::from_secs(10);
/// For a later request's headers, with the silence before them. The API server closes an idle
/// connection after 90 s. If we closed it first, a call could be lost on it.
const KEEP_ALIVE: Duration = Duration::from_secs(100);
/// What one connection may buffer, which is also the limit on its headers.
const BUFFER_BYTES: usize = 32 << 10;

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

/// HTTP/1 only, which is what the API server speaks to a webhook's Service. HTTP/2 has no time
/// limit on headers, and buffers for many requests on one connection.
pub fn plain(listener: TcpListener) -> Result<Server<SocketAddr>> {
    let mut server = axum_server::from_tcp(listener)?.http1_only().first_request_timeout(PATIENCE);
    server.http_builder().http1().header_read_timeout(KEEP_ALIVE).max_buf_size(BUFFER_BYTES);
    Ok(server)
}

/// `config` must have been through [`offer_http1`].
pub fn tls(listener: TcpListener, config: RustlsConfig) -> Result<Server<SocketAddr, RustlsAcceptor<NoDelayAcceptor>>> {
    let acceptor = RustlsAcceptor::new(config).handshake_timeout(PATIENCE).acceptor(NoDelayAcceptor::new());
    Ok(plain(listener)?.acceptor(acceptor))
}

/// The same certificate, with no offer of HTTP/2 in the handshake.
pub fn offer_http1(config: &RustlsConfig) -> RustlsConfig {
    let mut config = Arc::unwrap_or_clone(config.get_inner());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    RustlsConfig::from_config(Arc::new(config))
}

pub fn in_time(routes: Router) -> IntoMakeService<Router> {
    routes.layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, PATIENCE)).into_make_service()
}

/// Ready means that every fixed kind has been listed or refused. It then stays so, since the
/// webhook works without the cache, and must not drop out of its Service when the API server blinks.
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
    Ok(plain(listener)?.serve(in_time(router)).await?)
}

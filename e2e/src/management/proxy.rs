//! An unreliable network between a manager, ours or Cluster API's, and the API server.

use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum_server::tls_rustls::RustlsConfig;
use futures::{StreamExt, stream};
use http::{StatusCode, Version, header};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::Management;
use crate::wait::RUNTIME;
use crate::{block_on, free_port};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Sound,
    /// Requests meet each [`Fault`] in turn, with sound ones between, and watches break within seconds.
    Flaky,
    /// Every request is dropped, and every watch broken.
    Cut,
    /// Lists of Machines are never answered. Watches and all else work.
    MachineListsHang,
    /// Each write of Cluster API's rollout planner to a set arrives 20 s late.
    StepsLag,
}

#[derive(Clone, Copy)]
enum Fault {
    Delay,
    Answer(StatusCode),
    DropRequest,
    /// The API server acts on the request, and the manager never learns of it.
    DropResponse,
}

const FAULTS: [Fault; 5] = [
    Fault::Delay,
    Fault::Answer(StatusCode::TOO_MANY_REQUESTS),
    Fault::DropResponse,
    Fault::Answer(StatusCode::INTERNAL_SERVER_ERROR),
    Fault::DropRequest,
];

pub struct Proxy {
    /// The manager's `--kubeconfig` flag.
    pub flag: String,
    link: Arc<Link>,
    serving: AbortHandle,
}

struct Link {
    api_server: kube::Client,
    network: watch::Sender<Network>,
    faults: AtomicUsize,
}

impl Management {
    pub fn start_proxy(&self) -> Result<Proxy> {
        self.install_pacer()?;
        self.start_proxy_for(&self.pacer_token()?)
    }

    /// Starts Cluster API again, behind a proxy.
    pub fn proxy_cluster_api(&self) -> Result<Proxy> {
        let proxy = self.start_proxy_for(&self.kubernetes.token)?;
        self.restart_cluster_api(&[&proxy.flag]).map(|()| proxy)
    }

    fn start_proxy_for(&self, token: &str) -> Result<Proxy> {
        let (port, folder) = (free_port()?, self.certificates());
        let tls = block_on(RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")))?;
        let link = Arc::new(Link {
            api_server: self.https(self.api_server_port(), None)?.client(),
            network: watch::Sender::new(Network::Sound),
            faults: AtomicUsize::new(0),
        });
        let routes = axum::Router::new().fallback(relay).with_state(link.clone());
        let server = axum_server::bind_rustls(SocketAddr::from((Ipv4Addr::LOCALHOST, port)), tls);
        let kubeconfig = self.write_kubeconfig(&format!("proxy-{port}"), port, token)?;
        Ok(Proxy {
            flag: format!("--kubeconfig={}", kubeconfig.display()),
            link,
            serving: RUNTIME.spawn(server.serve(routes.into_make_service())).abort_handle(),
        })
    }
}

impl Proxy {
    pub fn set(&self, network: Network) {
        self.link.network.send_replace(network);
    }

    /// Whether a flaky network has done each of its faults to some request.
    pub fn has_done_every_fault(&self) -> bool {
        self.link.faults.load(Ordering::Relaxed) >= FAULTS.len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

async fn relay(State(link): State<Arc<Link>>, request: Request) -> Response {
    let network = *link.network.borrow();
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    match network {
        Network::MachineListsHang if path.ends_with("/machines") && !query.contains("watch=true") => pending().await,
        Network::StepsLag if path.contains("/machinesets/") && query.contains("=capi-machinedeployment") => {
            sleep(Duration::from_secs(20)).await;
        }
        _ => {}
    }
    let fault = match network {
        Network::Cut => Some(Fault::DropRequest),
        Network::Flaky if fastrand::u8(..5) == 0 => {
            Some(FAULTS[link.faults.fetch_add(1, Ordering::Relaxed) % FAULTS.len()])
        }
        _ => None,
    };
    match fault {
        Some(Fault::Answer(status)) => return status.into_response(),
        Some(Fault::DropRequest) => return dropped(),
        Some(Fault::Delay) => sleep(Duration::from_secs(2)).await,
        Some(Fault::DropResponse) | None => {}
    }
    match (forward(&link, request).await, fault) {
        (Err(_), _) | (_, Some(Fault::DropResponse)) => dropped(),
        (Ok(response), _) => response,
    }
}

async fn forward(link: &Link, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    head.version = Version::HTTP_11;
    head.headers.remove(header::HOST);
    let body = to_bytes(body, usize::MAX).await?;
    let response = link.api_server.send(http::Request::from_parts(head, body.into())).await?;
    let broken = breaks(link.network.subscribe());
    Ok(response.map(|body| Body::from_stream(Body::new(body).into_data_stream().take_until(broken))))
}

async fn breaks(mut network: watch::Receiver<Network>) {
    if network
        .wait_for(|now| matches!(now, Network::Flaky | Network::Cut))
        .await
        .is_ok_and(|now| *now == Network::Flaky)
    {
        sleep(Duration::from_secs(fastrand::u64(5..30))).await;
    }
}

/// A body that fails at once, for which the server resets the connection.
fn dropped() -> Response {
    Response::new(Body::from_stream(stream::iter([Err::<String, _>(io::Error::other("dropped"))])))
}

//! What a Service does for the webhook: one port that leads to whichever replicas are ready.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::block_on;
use crate::wait::{RUNTIME, lock};

/// Ports, each with the sender whose drop cuts its connections.
#[derive(Clone, Default)]
pub struct Endpoints(Arc<Mutex<BTreeMap<u16, watch::Sender<()>>>>);

impl Endpoints {
    pub fn add(&self, port: u16) {
        lock(&self.0).entry(port).or_default();
    }

    pub fn remove(&self, port: u16) {
        lock(&self.0).remove(&port);
    }

    fn any(&self) -> Option<(u16, watch::Receiver<()>)> {
        fastrand::choice(lock(&self.0).iter()).map(|(port, cut)| (*port, cut.subscribe()))
    }
}

pub struct Service {
    pub port: u16,
    pub endpoints: Endpoints,
    accepting: AbortHandle,
}

impl Service {
    pub fn start() -> Result<Self> {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let endpoints = Endpoints::default();
        Ok(Self {
            port: listener.local_addr()?.port(),
            endpoints: endpoints.clone(),
            accepting: RUNTIME.spawn(accept(listener, endpoints)).abort_handle(),
        })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn accept(listener: TcpListener, endpoints: Endpoints) {
    while let Ok((client, _)) = listener.accept().await {
        if let Some((port, cut)) = endpoints.any() {
            tokio::spawn(forward(client, port, cut));
        }
    }
}

async fn forward(mut client: TcpStream, port: u16, mut cut: watch::Receiver<()>) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
        _ = cut.changed() => {}
    }
    Ok(())
}

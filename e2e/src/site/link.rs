//! The network between Cluster API and a workload cluster.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use super::Site;
use crate::block_on;
use crate::wait::lock;

pub struct Link {
    pub(super) port: u16,
    /// `None` while it is cut.
    connections: Arc<Mutex<Option<JoinSet<()>>>>,
    listener: AbortHandle,
}

impl Site<'_> {
    /// A link for [`super::ClusterSpec::behind`].
    pub fn link(&self) -> Result<Link> {
        let (server, connections) = (self.management.api_server_port(), Arc::new(Mutex::new(Some(JoinSet::new()))));
        let open = connections.clone();
        block_on(async {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            let port = socket.local_addr()?.port();
            let listener = tokio::spawn(async move {
                while let Ok((mut client, _)) = socket.accept().await {
                    if let Some(open) = lock(&open).as_mut() {
                        open.spawn(async move {
                            if let Ok(mut server) = TcpStream::connect(("127.0.0.1", server)).await {
                                let _ = copy_bidirectional(&mut client, &mut server).await;
                            }
                        });
                    }
                }
            });
            Ok(Link { port, connections, listener: listener.abort_handle() })
        })
    }
}

impl Link {
    pub fn cut(&self) {
        *lock(&self.connections) = None;
    }

    pub fn restore(&self) {
        *lock(&self.connections) = Some(JoinSet::new());
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

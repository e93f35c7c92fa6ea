//! A runtime extension that updates any change of image in place. Cluster API calls it as it would any
//! other; only the work on the server is left out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{Kind, Management, block_on, eventually};

const HOOKS: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";
const CONFIG: Kind =
    Kind::new("runtime.cluster.x-k8s.io/v1beta2", "ExtensionConfig", "extensionconfigs").cluster_scoped();

pub struct Updater {
    is_held: Arc<AtomicBool>,
}

impl Updater {
    /// Restarts Cluster API with in-place updates on, and registers the extension.
    pub fn install(management: &Management) -> Result<Self> {
        let is_held = Arc::new(AtomicBool::new(false));
        let port = serve(management, router(is_held.clone()))?;
        management.restart_cluster_api(&["--feature-gates=RuntimeSDK=true,InPlaceUpdates=true"])?;
        let authority = ByteString(std::fs::read(management.certificates().join("ca.crt"))?);
        let config =
            json!({"spec": {"clientConfig": {"url": format!("https://127.0.0.1:{port}"), "caBundle": authority}}});
        eventually("the extension is registered", || management.api().apply(CONFIG, "updater", config.clone()))?;
        eventually("Cluster API has discovered the extension", || {
            management.api().get(CONFIG, "updater")?.is("Discovered").then_some(()).context("it has not")
        })?;
        Ok(Self { is_held })
    }

    /// While this is set, no update ends.
    pub fn hold(&self, held: bool) {
        self.is_held.store(held, Ordering::Relaxed);
    }
}

fn router(is_held: Arc<AtomicBool>) -> Router {
    let reply = |kind: &str, mut body: Value| {
        json_patch::merge(&mut body, &json!({"apiVersion": HOOKS, "kind": kind, "status": "Success"}));
        std::future::ready(Json(body))
    };
    let handler = |name, hook| json!({"name": name, "requestHook": {"apiVersion": HOOKS, "hook": hook}});
    let handlers = json!({"handlers": [handler("can", "CanUpdateMachineSet"), handler("update", "UpdateMachine")]});
    // Cluster API sends no content type, which the `Json` extractor would refuse.
    let can_update = move |body: String| {
        let request: Value = serde_json::from_str(&body).unwrap_or_default();
        let patch = json!({"spec": request["desired"]["infrastructureMachineTemplate"]["spec"]});
        let patch = json!({"patchType": "JSONMergePatch", "patch": ByteString(patch.to_string().into_bytes())});
        reply("CanUpdateMachineSetResponse", json!({"infrastructureMachineTemplatePatch": patch}))
    };
    let update =
        move || reply("UpdateMachineResponse", json!({"retryAfterSeconds": u8::from(is_held.load(Ordering::Relaxed))}));
    Router::new()
        .route(&format!("/{HOOKS}/discovery"), post(move || reply("DiscoveryResponse", handlers.clone())))
        .route(&format!("/{HOOKS}/canupdatemachineset/can"), post(can_update))
        .route(&format!("/{HOOKS}/updatemachine/update"), post(update))
}

fn serve(management: &Management, router: Router) -> Result<u16> {
    let folder = management.certificates();
    block_on(async {
        let tls = RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await?;
        let socket = std::net::TcpListener::bind("127.0.0.1:0")?;
        let port = socket.local_addr()?.port();
        socket.set_nonblocking(true)?;
        tokio::spawn(axum_server::from_tcp_rustls(socket, tls)?.serve(router.into_make_service()));
        Ok(port)
    })
}

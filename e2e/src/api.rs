//! A blocking client for the API server, and for any other HTTP server on loopback.

use std::fmt;

use anyhow::{Context, Result};
use http_body_util::BodyExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Client, Config, Resource};
use serde_json::{Value, json};

use crate::kinds::{self, Kind};
use crate::wait::{PATIENCE, RUNTIME};
use crate::{Object, block_on, eventually};

/// An answer other than 2xx.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub body: String,
}

impl Refused {
    pub fn with(code: u16, error: &anyhow::Error) -> bool {
        error.downcast_ref::<Self>().is_some_and(|r| r.code == code)
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "HTTP {}: {}", self.code, self.body.trim())
    }
}

impl std::error::Error for Refused {}

#[derive(Clone)]
pub struct Api {
    client: Client,
    namespace: Option<String>,
}

impl Api {
    pub(crate) fn new(mut config: Config) -> Result<Self> {
        let _runtime = RUNTIME.enter();
        config.default_retry = false;
        config.disable_compression = true;
        Ok(Self { client: Client::try_from(config)?, namespace: None })
    }

    /// A client of plain HTTP.
    pub fn on_port(port: u16) -> Result<Self> {
        Self::new(Config::new(format!("http://127.0.0.1:{port}").parse()?))
    }

    /// A client of HTTPS with a certificate that nobody vouches for, as a metrics port has.
    pub fn on_self_signed_port(port: u16, token: Option<&str>) -> Result<Self> {
        let mut config = Config::new(format!("https://127.0.0.1:{port}").parse()?);
        config.accept_invalid_certs = true;
        config.auth_info.token = token.map(Into::into);
        Self::new(config)
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: Some(namespace.to_owned()) }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Any request. An answer other than 2xx is a [`Refused`].
    pub fn send(&self, method: &str, path: &str, media: &str, body: Vec<u8>) -> Result<String> {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("Content-Type", media).body(body.into())?;
        let exchange = async {
            let response = self.client.send(request).await?;
            let status = response.status();
            let body = response.into_body().collect().await?.to_bytes();
            let body = String::from_utf8_lossy(&body).into_owned();
            let code = status.as_u16();
            anyhow::ensure!(status.is_success(), Refused { code, body });
            Ok(body)
        };
        block_on(async { tokio::time::timeout(*PATIENCE, exchange).await? }).with_context(|| format!("{method} {path}"))
    }

    pub fn text(&self, path: &str) -> Result<String> {
        self.send("GET", path, "application/json", Vec::new())
    }

    pub fn json(&self, method: &str, path: &str, media: &str, body: &Value) -> Result<Object> {
        let answer = self.send(method, path, media, serde_json::to_vec(body)?)?;
        Ok(Object(serde_json::from_str(&answer)?))
    }

    /// The URL path of a kind's collection.
    pub fn path(&self, kind: Kind) -> String {
        let namespace = self.namespace.as_deref().filter(|_| kind.namespaced);
        DynamicObject::url_path(&kind.resource(), namespace)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Result<Object> {
        let answer = self.text(&format!("{}/{name}", self.path(kind)))?;
        Ok(Object(serde_json::from_str(&answer)?))
    }

    pub fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let list = Object(serde_json::from_str(&self.text(&self.path(kind))?)?);
        Ok(list.items("/items").iter().cloned().map(Object).collect())
    }

    /// A server-side apply of `body`, which needs no type or name.
    pub fn apply(&self, kind: Kind, name: &str, mut body: Value) -> Result<Object> {
        body["apiVersion"] = kind.api_version.into();
        body["kind"] = kind.name.into();
        body["metadata"]["name"] = name.into();
        self.apply_at(&self.path(kind), &body)
    }

    /// A server-side apply of a whole manifest, in the namespace that it names.
    pub fn apply_manifest(&self, manifest: &Value) -> Result<Object> {
        let text = |key| manifest[key].as_str().context("a manifest needs a type");
        let (group, version) = kinds::split(text("apiVersion")?);
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("kind")?));
        let namespace = manifest["metadata"]["namespace"].as_str();
        self.apply_at(&DynamicObject::url_path(&resource, namespace), manifest)
    }

    fn apply_at(&self, collection: &str, body: &Value) -> Result<Object> {
        let name = body["metadata"]["name"].as_str().context("no name")?;
        let options = "fieldManager=e2e&force=true&fieldValidation=Strict";
        let path = format!("{collection}/{name}?{options}");
        self.json("PATCH", &path, "application/apply-patch+yaml", body)
    }

    /// A merge patch, in which null removes a field.
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Object> {
        let url = format!("{}/{name}?fieldManager=e2e", self.path(kind));
        self.json("PATCH", &url, "application/merge-patch+json", patch)
    }

    pub fn patch_status(&self, kind: Kind, name: &str, status: &Value) -> Result<Object> {
        self.patch(kind, &format!("{name}/status"), &json!({"status": status}))
    }

    /// Succeeds too if the object is already gone.
    pub fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        let path = format!("{}/{name}", self.path(kind));
        match self.send("DELETE", &path, "application/json", Vec::new()) {
            Err(error) if !Refused::with(404, &error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Installs a CRD with no schema, as an implementation of a Cluster API contract, and waits until it is served.
    pub fn define(&self, kind: Kind, contract: &str) -> Result<()> {
        if self.serves(kind.api_version, kind.plural).is_ok() {
            return Ok(());
        }
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "metadata": {"labels": {
                format!("cluster.x-k8s.io/{contract}"): kind.version(),
                "clusterctl.cluster.x-k8s.io": "",
            }},
            "spec": {
                "group": kind.group(),
                "names": {"kind": kind.name, "plural": kind.plural},
                "scope": "Namespaced",
                "versions": [{
                    "name": kind.version(), "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}},
                }],
            },
        });
        self.apply(kinds::CRD, &format!("{}.{}", kind.plural, kind.group()), crd)?;
        self.wait_served(kind.api_version, kind.plural)
    }

    /// Waits for discovery, which is how controllers find a kind, and which follows serving it.
    pub(crate) fn wait_served(&self, api_version: &str, plural: &str) -> Result<()> {
        eventually(&format!("{plural} are served"), || self.serves(api_version, plural))
    }

    fn serves(&self, api_version: &str, plural: &str) -> Result<()> {
        let discovery = self.text(&format!("/apis/{api_version}"))?;
        anyhow::ensure!(discovery.contains(&format!("\"{plural}\"")), "not listed");
        Ok(())
    }
}

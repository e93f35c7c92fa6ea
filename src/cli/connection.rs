//! kubectl's flags, by which every command finds its management cluster and namespace.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};

use super::invocation::{self, Invocation};
use crate::capi::call::call;
use crate::capi::object_name;
use crate::connect;

#[derive(Args, Debug)]
#[command(next_help_heading = "Cluster options")]
#[group(id = "connection-flags")]
pub struct Flags {
    /// The management cluster's kubeconfig; by default KUBECONFIG, else ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, visible_alias = "kubeconfig-context", value_name = "NAME")]
    context: Option<String>,
    /// The namespace; by default that of the context
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
}

pub struct Connection {
    pub client: Client,
    /// `None` for every namespace.
    pub namespace: Option<String>,
    pub invocation: Invocation,
}

impl Flags {
    /// The namespace, if the command line itself names one.
    pub fn named_namespace(&self) -> Result<Option<String>> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces).map(object_name).transpose()
    }

    pub async fn connect(&self) -> Result<Connection> {
        let mut config = connect::config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        // A person is waiting, and would rather hear of a fault than sit through the retries.
        config.default_retry = false;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let namespace = if self.all_namespaces { None } else { Some(object_name(&namespace)?) };
        let kubeconfig = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let flags = kubeconfig.chain(self.context.iter().map(|context| format!("--context={context}"))).collect();
        let invocation = Invocation { program: invocation::program(), flags };
        Ok(Connection { client: connect::client(config).await?, namespace, invocation })
    }
}

impl Connection {
    /// A slip in `-n` must not pass for a site with nothing to do. Not every reader may ask, though.
    pub async fn require_namespace(&self) -> Result<()> {
        let Some(name) = &self.namespace else { return Ok(()) };
        let found = call(Api::<Namespace>::all(self.client.clone()).get_metadata_opt(name)).await;
        ensure!(!matches!(found, Ok(None)), "namespace {name} does not exist");
        Ok(())
    }

    pub fn place(&self) -> String {
        place(self.namespace.as_deref())
    }
}

/// "namespace prod", or "any namespace".
pub fn place(namespace: Option<&str>) -> String {
    namespace.map_or("any namespace".to_owned(), |namespace| format!("namespace {namespace}"))
}

/// In one namespace, or in all.
pub fn api(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

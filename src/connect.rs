//! From a kubeconfig to a client of a management cluster, for the manager and the commands alike.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::capi::call::{CallError, call};
use crate::capi::kind;

/// With no file: the files in `KUBECONFIG`, else `~/.kube/config`, else the Pod's ServiceAccount.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    match (kubeconfig, context) {
        (Some(path), _) => {
            let describe = || format!("cannot use the kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(describe)?;
            Config::from_custom_kubeconfig(file, &options).await.with_context(describe)
        }
        // A context that was asked for must never give way to the ServiceAccount.
        (None, Some(_)) => Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig"),
        (None, None) => Config::infer().await.context("found no kubeconfig and no ServiceAccount"),
    }
}

/// A client whose API server has answered, and serves Cluster API.
pub async fn client(config: Config) -> Result<Client> {
    let server = config.cluster_url.clone();
    let client = Client::try_from(config).context("cannot use the kubeconfig")?;
    let api = format!("{}/{}", kind::GROUP, kind::VERSION);
    let answer = call(client.list_api_group_resources(&api)).await;
    match answer.as_ref().err().and_then(CallError::code) {
        Some(404) => bail!("the cluster at {server} does not serve {api}: install Cluster API v1.13 or later"),
        Some(401) => bail!("the API server at {server} refuses the credentials in this kubeconfig: Unauthorized"),
        _ => answer.with_context(|| format!("cannot reach the API server at {server} with this kubeconfig"))?,
    };
    Ok(client)
}

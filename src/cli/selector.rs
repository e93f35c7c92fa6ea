//! `-l`: Clusters by their labels, as the API server selects them.

use anyhow::{Context, Result, ensure};
use clap::Args;
use kube::ResourceExt;
use kube::api::ListParams;
use pacer_core::fleet::Clusters;
use pacer_core::model::ClusterKey;
use pacer_core::text::plain;

use super::connection::{Connection, api};
use crate::capi::call::call;
use crate::capi::kind;

#[derive(Args, Debug)]
#[group(id = "selector-flags")]
pub struct Selector {
    /// Only the Clusters with these labels, such as env=prod,site!=paris
    #[arg(long, short = 'l', value_name = "SELECTOR")]
    selector: Option<String>,
}

impl Selector {
    /// `None` if none was given. A slip in it must not pass for a fleet with nothing to do.
    pub async fn clusters(&self, connection: &Connection) -> Result<Option<Clusters>> {
        let Some(labels) = self.selector.as_deref().map(str::trim) else { return Ok(None) };
        // As from a script whose variable is not set. It would select every Cluster.
        ensure!(!labels.is_empty(), "-l is empty");
        let api = api(&connection.client, connection.namespace.as_deref(), &kind::CLUSTER.resource());
        let listed =
            call(api.list_metadata(&ListParams::default().labels(labels))).await.context("cannot select Clusters")?;
        let keys = listed
            .iter()
            .map(|cluster| ClusterKey { namespace: cluster.namespace().unwrap_or_default(), name: cluster.name_any() });
        let clusters: Clusters = keys.collect();
        ensure!(!clusters.is_empty(), "no Cluster in {} has the labels {}", connection.place(), plain(labels));
        Ok(Some(clusters))
    }
}

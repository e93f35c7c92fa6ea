//! The receiving end of `clusterctl move`.

use std::fs;

use anyhow::Result;
use serde_json::json;

use super::{ClusterSpec, ControlPlane, Pool, PoolSpec, Site};

impl Site<'_> {
    /// Readies this site for a Cluster that is about to be moved from `source`, and returns its pools.
    ///
    /// The stand-ins here know nothing of the servers there, so they bring each moved Machine up again on a host of
    /// their own, with its Node in this API server.
    pub fn expect<const N: usize>(
        &self,
        source: &Site,
        spec: &ClusterSpec,
        pools: [PoolSpec; N],
    ) -> Result<[Pool<'_>; N]> {
        self.hardware.rack(source.now().all(self.hardware.provider.kinds().host).count(), &json!({}))?;
        ControlPlane::new(self, spec)?;
        let kubeconfig = fs::read_to_string(self.management.kubeconfig())?;
        source.secret(&spec.name, "kubeconfig", &json!({"value": kubeconfig}))?;
        Ok(pools.map(|pool| Pool::new(self, pool)))
    }
}

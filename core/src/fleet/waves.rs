//! How each Cluster that has a wave last stood.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Clusters;
use crate::model::{ClusterKey, Phase, Standing, Wave};

#[derive(Debug, Default)]
pub struct Waves(BTreeMap<ClusterKey, Arc<Standing>>);

impl Waves {
    /// Of the others, those that come before any of these waves.
    pub fn before(&self, waves: &[Wave], own: &Clusters) -> Vec<Arc<Standing>> {
        let all = self.0.values().take(if waves.is_empty() { 0 } else { usize::MAX });
        let earlier = all.filter(|other| waves.iter().any(|wave| other.wave.precedes(wave)));
        earlier.filter(|other| !own.contains(&other.cluster)).cloned().collect()
    }

    /// Its wave, if its fleet has no other.
    pub fn lone(&self, cluster: &ClusterKey) -> Option<&Wave> {
        let own = &self.0.get(cluster)?.wave;
        own.is_lone_among(self.0.values().map(|other| &other.wave)).then_some(own)
    }

    /// Returns the waves that the later ones must look at again. While one Cluster of a wave of 200 still
    /// rolls, the start or the end of another's rollout is no news to them.
    pub fn enter(&mut self, cluster: &ClusterKey, standing: Option<&Standing>) -> Vec<Wave> {
        if self.0.get(cluster).map(Arc::as_ref) == standing {
            return Vec::new();
        }
        let before = self.0.remove(cluster);
        let is_news = |changed: &&Standing| {
            changed.phase < Phase::Rolling
                || !self.0.values().any(|other| other.phase <= Phase::Rolling && other.wave == changed.wave)
        };
        let news =
            before.as_deref().into_iter().chain(standing).filter(is_news).map(|changed| changed.wave.clone()).collect();
        self.0.extend(standing.map(|standing| (cluster.clone(), Arc::new(standing.clone()))));
        news
    }
}

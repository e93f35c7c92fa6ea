//! Numbered copies of the model, in the API server.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use e2e::kinds::NAMESPACE;
use e2e::{Api, Kind, Management, Object, eventually, json};

use crate::etcd::Etcd;
use crate::model::{self, Model};

pub struct Fleet<'a> {
    pub model: Model,
    management: &'a Management,
    etcd: Etcd,
    clusters_per_namespace: usize,
}

/// One Cluster of the fleet.
pub struct Cluster<'a> {
    pub api: Api,
    pub namespace: String,
    pub name: String,
    number: String,
    model: &'a Model,
}

impl<'a> Fleet<'a> {
    /// Takes the model's place. No controller of Cluster API may run from here on.
    pub fn new(management: &'a Management, model: Model, clusters_per_namespace: usize) -> Result<Self> {
        let etcd = Etcd::of(management)?;
        etcd.delete(&model.kinds, &model.home, "")?;
        Ok(Self { model, management, etcd, clusters_per_namespace })
    }

    pub fn copy(&self, number: usize) -> Cluster<'_> {
        let namespace = format!("site-{:04}", number / self.clusters_per_namespace);
        let (api, number) = (self.management.api().within(&namespace), format!("{number:04}"));
        Cluster { api, namespace, name: format!("cluster-{number}"), number, model: &self.model }
    }

    /// `waves` are dealt out by the Clusters' numbers.
    pub fn add(&self, numbers: Range<usize>, waves: &[&str]) -> Result<()> {
        for (copy, wave) in numbers.clone().map(|number| (self.copy(number), waves[number % waves.len()])) {
            copy.api.apply(NAMESPACE, &copy.namespace, json!({}))?;
            let objects = self.model.objects.iter();
            let own = |text| copy.own(text).replace(model::WAVE, wave);
            self.etcd.put(objects.map(|(kind, name, text)| (*kind, &*copy.namespace, copy.own(name), own(text))))?;
        }
        self.wait_cached(numbers.end - 1, true)
    }

    pub fn remove(&self, numbers: Range<usize>) -> Result<()> {
        for copy in numbers.clone().map(|number| self.copy(number)) {
            self.etcd.delete(&self.model.kinds, &copy.namespace, &copy.name)?;
        }
        self.wait_cached(numbers.end - 1, false)
    }

    /// Waits until the API server's own caches show whether this copy exists.
    fn wait_cached(&self, number: usize, exists: bool) -> Result<()> {
        let copy = self.copy(number);
        for (kind, name, _) in &self.model.objects {
            let cached = format!("{}/{}?resourceVersion=0", copy.api.path(*kind), copy.own(name));
            eventually("the API server has caught up", || {
                ensure!(copy.api.text(&cached).is_ok() == exists, "{cached} lags");
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Cluster<'_> {
    /// Its objects of one kind, as they were added.
    pub fn objects(&self, kind: Kind) -> Result<Vec<Object>> {
        let texts = self.model.objects.iter().filter(|(of, ..)| *of == kind);
        texts.map(|(.., text)| Ok(Object(serde_json::from_str(&self.own(text))?))).collect()
    }

    pub fn set_of(&self, pool: &str) -> Result<Object> {
        let pool = format!("{}-{pool}", self.name);
        self.objects(e2e::kinds::SET)?.into_iter().find(|set| set.pool() == Some(&pool)).context("a pool has no set")
    }

    fn own(&self, text: &str) -> String {
        text.replace(model::NAMESPACE, &self.namespace).replace(model::NUMBER, &self.number)
    }
}

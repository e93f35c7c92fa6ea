//! What a pass has read from the API server itself, to be laid over its excerpt of the cache.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::ListParams;
use kube::core::ApiResource;
use kube::{Api, Client};
use pacer_core::model::{ClusterKey, HostKey};
use pacer_core::names::ROLLOUT;
use pacer_core::plan::Basis;

use super::call::{CallError, call, in_turn};
use super::collection::{Collection, Freshness};
use super::kind::{self, Kind};
use super::links::Tag;
use super::record::Record;
use super::table::Table;
use super::{Cache, Entry, Listing, Object, Store, inventory};

const AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Live {
    found: BTreeMap<Part, Table>,
    refusals: BTreeMap<Kind, Listing>,
}

/// Some objects of one kind in one namespace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    kind: Kind,
    namespace: String,
    which: Which,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Which {
    Named(String),
    OfCluster(String),
}

impl Live {
    pub async fn read(&mut self, client: &Client, cache: &Cache, basis: &Basis) -> Result<(), CallError> {
        let mut parts = cache.read(|store| parts_of(store, basis));
        // A read that failed may have taken long to, so the others are then made once more.
        loop {
            let reads = parts.clone().into_iter().map(async |(part, resource)| {
                match in_turn(part.read(client, cache, &resource)).await {
                    Ok(found) => Ok((Ok(found), part)),
                    Err(error) => Listing::after(&part.kind, error).map(|refusal| (Err(refusal), part)),
                }
            });
            let reads: Vec<_> = reads.collect();
            let answers: Vec<_> = stream::iter(reads).buffer_unordered(AT_ONCE).try_collect().await?;
            for (answer, part) in answers {
                match answer {
                    Ok(found) => drop(self.found.insert(part, found)),
                    Err(refusal) => drop(self.refusals.insert(part.kind, refusal)),
                }
            }
            if parts.extract_if(.., |(part, _)| self.refusals.contains_key(&part.kind)).count() == 0 {
                return Ok(());
            }
            parts.extend(self.found.keys().filter_map(|part| cache.read(|store| part.clone().served(store))));
            parts.retain(|(part, _)| !self.refusals.contains_key(&part.kind));
            parts.sort_by(|a, b| a.0.cmp(&b.0));
            parts.dedup_by(|a, b| a.0 == b.0);
        }
    }

    /// Where the cache has a later version of an object, that stays.
    pub fn lay_over(&self, store: &mut Store) {
        for (Part { kind, namespace, which }, found) in &self.found {
            let cached: Vec<_> = match which {
                Which::Named(name) => vec![name.clone()],
                Which::OfCluster(cluster) => {
                    let members =
                        store.table(kind).into_iter().flat_map(|t| t.tagged(Tag::member_of(namespace, cluster)));
                    members.map(|entry| entry.name().1.to_owned()).collect()
                }
            };
            for name in cached.iter().filter(|name| found.get(namespace, name).is_none()) {
                store.remove(kind, namespace, name);
            }
            for entry in found.entries(None) {
                store.put(kind, entry.clone());
            }
        }
        for (kind, refusal) in &self.refusals {
            store.set_listing(kind, refusal.clone());
        }
    }

    /// If it has, the excerpt has the host, or else it is gone.
    pub fn has_read(&self, host: &HostKey) -> bool {
        Part::of_host(host).is_some_and(|part| self.found.contains_key(&part))
    }
}

/// Brings the cached sets up to date. `false` if one that we have marked has yet to reach the cache.
///
/// The last leader's permits are spent, whether or not our watch has brought them yet.
pub async fn catch_up_with_sets(client: &Client, cache: &Cache) -> Result<bool, CallError> {
    let mut are_known = true;
    let keep = |set: Object| {
        cache.refresh(&kind::SET, &set);
        let is_known = cache.read(|store| store.entry(&kind::SET, set.namespace(), set.name()).is_some());
        are_known &= is_known || set.annotation(ROLLOUT).is_none();
    };
    let sets = Collection::new(client, &kind::SET, &kind::SET.resource(), None);
    match sets.list(ListParams::default(), Freshness::Live, keep).await {
        Ok(_) => Ok(are_known),
        // The watch is refused too, and every pool says so.
        Err(error) => Listing::after(&kind::SET, error).map(|_| true),
    }
}

fn parts_of(store: &Store, basis: &Basis) -> Vec<(Part, ApiResource)> {
    let mut parts: Vec<_> = basis.hosts.iter().filter_map(Part::of_host).collect();
    for ClusterKey { namespace, name } in &basis.clusters {
        let part = |kind, which| Part { kind, namespace: namespace.clone(), which };
        parts.push(part(kind::CLUSTER, Which::Named(name.clone())));
        parts.extend([kind::POOL, kind::SET, kind::MACHINE].map(|kind| part(kind, Which::OfCluster(name.clone()))));
        if let Some(Ok(Record::Cluster(view))) = store.entry(&kind::CLUSTER, namespace, name).map(Entry::record) {
            parts.extend(view.control_plane.map(|plane| part(plane.kind, Which::Named(plane.name))));
        }
    }
    parts.into_iter().filter_map(|part| part.served(store)).collect()
}

impl Part {
    fn of_host(host: &HostKey) -> Option<Self> {
        let (kind, _) = inventory::of(host.provider)?.host_kind();
        Some(Self { kind, namespace: host.namespace.clone(), which: Which::Named(host.name.clone()) })
    }

    /// A kind that cannot be listed already holds the Clusters that use it.
    fn served(self, store: &Store) -> Option<(Self, ApiResource)> {
        let resource = store.resource(&self.kind).ok()?;
        (store.listing(&self.kind) == Some(&Listing::Complete)).then_some((self, resource))
    }

    /// The cache learns it too, or each pass would be misled in the same way until the watch had caught up.
    async fn read(&self, client: &Client, cache: &Cache, resource: &ApiResource) -> Result<Table, CallError> {
        let mut found = Table::default();
        let mut keep = |object: Object| found.insert(cache.refresh(&self.kind, &object));
        match &self.which {
            Which::Named(name) => {
                let api = Api::namespaced_with(client.clone(), &self.namespace, resource);
                call(api.get_opt(name)).await?.into_iter().for_each(&mut keep);
            }
            Which::OfCluster(cluster) => {
                let params = ListParams::default().labels(&format!("{}={cluster}", kind::CLUSTER_LABEL));
                let members = Collection::new(client, &self.kind, resource, Some(&self.namespace));
                members.list(params, Freshness::Live, keep).await?;
            }
        }
        Ok(found)
    }
}

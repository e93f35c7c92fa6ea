//! The records of all objects, and how far each kind can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::core::ApiResource;
use pacer_core::text::plain;

use super::call::CallError;
use super::kind::{self, Kind};
use super::links::Tag;
use super::record::Record;
use super::table::Table;
use super::{Entry, inventory};

#[derive(Clone, Debug, Default)]
pub struct Store {
    /// A copy of the store shares its tables until one of them changes.
    kinds: BTreeMap<Kind, Arc<Table>>,
    listings: BTreeMap<Kind, Listing>,
}

/// A kind with no listing has yet to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    Complete,
    /// With a sentence that says why.
    Failed(String),
}

impl Listing {
    /// Gateway Timeout, which also stands for our own deadline and for a broken connection.
    pub(super) const NO_ANSWER: u16 = 504;

    /// A refusal is an answer, which the snapshot reports. So is any failure of a provider's kind, as
    /// when its conversion webhook is down: that must hold only the Clusters that use it.
    pub(super) fn after(kind: &Kind, error: CallError) -> Result<Self, CallError> {
        if matches!(error.code(), Some(403 | 404)) || !kind::FIXED.contains(kind) {
            return Ok(Self::refused(kind, error.code().unwrap_or(Self::NO_ANSWER)));
        }
        Err(error)
    }

    /// That of a kind that the API server refuses. It has no detail that changes between tries.
    pub fn refused(kind: &Kind, code: u16) -> Self {
        let why = match code {
            401 | 403 => "it is forbidden; grant get, list and watch".to_owned(),
            404 => "the API server does not serve them".to_owned(),
            Self::NO_ANSWER => "the API server does not answer".to_owned(),
            code => format!("the API server answers {code}"),
        };
        Self::Failed(format!("{kind} objects in {} cannot be read: {why}", plain(&kind.group)))
    }
}

impl Store {
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.kinds.values().flat_map(|table| table.namespaces()).filter(|namespace| !namespace.is_empty()).collect()
    }

    pub fn entry(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Entry> {
        self.kinds.get(kind)?.get(namespace, name)
    }

    /// In order. `None` is every namespace.
    pub fn entries(&self, kind: &Kind, namespace: Option<&str>) -> impl Iterator<Item = &Entry> + use<'_> {
        self.table(kind).map(|table| table.entries(namespace)).into_iter().flatten()
    }

    pub(super) fn table(&self, kind: &Kind) -> Option<&Table> {
        self.kinds.get(kind).map(Arc::as_ref)
    }

    /// Of every kind.
    pub(super) fn tagged(&self, tag: Tag) -> impl Iterator<Item = (&Kind, &Entry)> {
        self.kinds.iter().flat_map(move |(kind, table)| table.tagged(tag).map(move |entry| (kind, entry)))
    }

    pub fn listing(&self, kind: &Kind) -> Option<&Listing> {
        self.listings.get(kind)
    }

    /// The kinds that we have no right to list.
    pub fn forbidden(&self) -> impl Iterator<Item = &Kind> {
        self.listings.iter().filter(|(kind, listing)| **listing == Listing::refused(kind, 403)).map(|(kind, _)| kind)
    }

    /// Where a kind is served, or a sentence that says why it is not.
    pub fn resource(&self, kind: &Kind) -> Result<ApiResource, String> {
        if kind::FIXED.contains(kind) || [kind::HEALTH_CHECK, kind::CLASS].contains(kind) {
            return Ok(kind.resource());
        }
        if let Some(Listing::Failed(why)) = self.listing(&kind::CRD) {
            return Err(why.clone());
        }
        let name = format!("{}.{}", kind.resource().plural, kind.group);
        let crd =
            self.entry(&kind::CRD, "", &name).ok_or_else(|| format!("The CRD {} is not installed", plain(&name)))?;
        match (inventory::with_hosts(kind), crd.record()) {
            (Some(inventory), _) => Ok(kind.resource_at(inventory.host_kind().1)),
            (None, Ok(Record::Crd(Some(version)))) => Ok(kind.resource_at(&version)),
            _ => Err(format!("The CRD {name} has no contract label, such as cluster.x-k8s.io/v1beta2")),
        }
    }

    /// Stores an entry unless a later one is there, as after our own write. Returns whether a plan
    /// could come out otherwise.
    pub fn put(&mut self, kind: &Kind, entry: Entry) -> bool {
        let (namespace, name) = entry.name();
        let changed = match self.entry(kind, namespace, name) {
            Some(stored) if stored.is_newer_than(&entry) => return false,
            Some(stored) => !stored.says_the_same_as(&entry),
            None => true,
        };
        Arc::make_mut(self.kinds.entry(kind.clone()).or_default()).insert(entry);
        changed
    }

    pub fn remove(&mut self, kind: &Kind, namespace: &str, name: &str) -> Option<Entry> {
        Arc::make_mut(self.kinds.get_mut(kind)?).remove(namespace, name)
    }

    pub fn set_listing(&mut self, kind: &Kind, listing: Listing) {
        self.listings.insert(kind.clone(), listing);
    }

    /// Replaces all of a kind at once, so that no plan sees half a list.
    pub(super) fn replace(&mut self, kind: &Kind, listed: Table) {
        self.kinds.insert(kind.clone(), listed.packed().into());
        self.set_listing(kind, Listing::Complete);
    }

    pub fn forget(&mut self, kind: &Kind) {
        self.listings.remove(kind);
        self.kinds.remove(kind);
    }

    /// With the CRDs and the listings, and no other object.
    pub(super) fn emptied(&self) -> Self {
        let crds = self.kinds.get_key_value(&kind::CRD).map(|(kind, table)| (kind.clone(), table.clone()));
        Self { kinds: crds.into_iter().collect(), listings: self.listings.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NAMESPACES: [&str; 5] = ["a", "a-b", "a.b", "a0", "ab"];

    fn entry(namespace: &str, name: &str, resource_version: &str, generation: i64) -> Entry {
        let metadata = json!({"namespace": namespace, "name": name, "resourceVersion": resource_version, "generation": generation});
        Entry::of(&kind::MACHINE, &serde_json::from_value(json!({"metadata": metadata})).unwrap())
    }

    #[test]
    fn a_namespace_holds_nothing_of_one_whose_name_starts_alike() {
        let mut store = Store::default();
        for namespace in NAMESPACES {
            store.put(&kind::MACHINE, entry(namespace, &format!("in-{namespace}"), "1", 1));
        }
        store.put(&kind::CRD, entry("", "shared", "1", 1));
        assert_eq!(store.namespaces(), NAMESPACES.into());
        assert_eq!(store.entries(&kind::MACHINE, Some("a")).map(|entry| entry.name().1).collect::<Vec<_>>(), ["in-a"]);
    }

    #[test]
    fn a_namespace_counts_each_object_once_and_is_forgotten_with_the_last() {
        let mut store = Store::default();
        for (namespace, name, version) in [("a", "m", "1"), ("a", "m", "2"), ("a", "n", "3"), ("ab", "m", "4")] {
            store.put(&kind::MACHINE, entry(namespace, name, version, 1));
        }
        let count = |store: &Store| store.table(&kind::MACHINE).unwrap().count(Some("a"));
        assert_eq!(count(&store), 2);
        for (name, left) in [("m", 1), ("m", 1), ("n", 0)] {
            store.remove(&kind::MACHINE, "a", name);
            assert_eq!(count(&store), left);
        }
        assert_eq!(store.namespaces(), ["ab"].into());
    }

    #[test]
    fn an_entry_is_news_only_if_it_is_later_and_says_something_else() {
        let mut store = Store::default();
        let mut put = |version, generation| {
            let is_news = store.put(&kind::MACHINE, entry("a", "m", version, generation));
            (is_news, store.entry(&kind::MACHINE, "a", "m").unwrap().resource_version().to_owned())
        };
        assert_eq!(put("9", 1), (true, "9".to_owned()));
        assert_eq!(put("10", 1), (false, "10".to_owned()), "the next write needs the new version");
        assert_eq!(put("9", 2), (false, "10".to_owned()));
        assert_eq!(put("11", 2), (true, "11".to_owned()));
    }
}

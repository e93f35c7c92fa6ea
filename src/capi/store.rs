//! The records of all objects, by namespace, and how far each kind can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::core::ApiResource;
use pacer_core::text::plain;

use super::kind::{self, Kind};
use super::record::Record;
use super::{Entry, inventory};

/// Cloning shares the entries, so a copy of a namespace is cheap.
#[derive(Clone, Debug, Default)]
pub struct Store {
    /// Cluster-scoped objects are in the namespace "".
    namespaces: BTreeMap<String, BTreeMap<Kind, Arc<Entries>>>,
    listings: BTreeMap<Kind, Listing>,
}

type Entries = BTreeMap<Box<str>, Entry>;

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
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(String::as_str).filter(|namespace| !namespace.is_empty())
    }

    pub fn entry(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Entry> {
        self.namespaces.get(namespace)?.get(kind)?.get(name)
    }

    /// By name.
    pub fn entries(&self, kind: &Kind, namespace: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        let entries = self.namespaces.get(namespace).and_then(|kinds| kinds.get(kind));
        entries.into_iter().flat_map(|entries| entries.iter()).map(|(name, entry)| (&**name, entry))
    }

    pub fn listing(&self, kind: &Kind) -> Option<&Listing> {
        self.listings.get(kind)
    }

    /// Where a kind is served, or a sentence that says why it is not.
    pub fn resource(&self, kind: &Kind) -> Result<ApiResource, String> {
        if kind::FIXED.contains(kind) {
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

    /// Whether hosts are in use that tie all namespaces together.
    pub fn has_hosts_for_all_namespaces(&self) -> bool {
        inventory::all()
            .any(|inventory| inventory.spans_namespaces() && self.listings.contains_key(&inventory.host_kind().0))
    }

    /// Stores an entry unless a later one is there, as after our own write. Returns whether a plan
    /// could come out otherwise.
    pub fn put(&mut self, kind: &Kind, namespace: &str, name: &str, entry: Entry) -> bool {
        let changed = match self.entry(kind, namespace, name) {
            Some(stored) if stored.is_newer_than(&entry) => return false,
            Some(stored) => !stored.says_the_same_as(&entry),
            None => true,
        };
        let kinds = self.namespaces.entry(namespace.to_owned()).or_default();
        Arc::make_mut(kinds.entry(kind.clone()).or_default()).insert(name.into(), entry);
        changed
    }

    pub fn remove(&mut self, kind: &Kind, namespace: &str, name: &str) {
        self.edit(kind, namespace, |entries| drop(entries.remove(name)));
    }

    pub fn remove_where(&mut self, kind: &Kind, namespace: &str, goes: impl Fn(&str, &Entry) -> bool) {
        self.edit(kind, namespace, |entries| entries.retain(|name, entry| !goes(name, entry)));
    }

    pub fn set_listing(&mut self, kind: &Kind, listing: Listing) {
        self.listings.insert(kind.clone(), listing);
    }

    /// Replaces all of a kind at once, so that no plan sees half a list.
    pub fn replace(&mut self, kind: &Kind, mut listed: Self) {
        self.forget(kind);
        for (namespace, kinds) in &mut listed.namespaces {
            self.namespaces.entry(namespace.clone()).or_default().extend(kinds.remove_entry(kind));
        }
        self.set_listing(kind, Listing::Complete);
    }

    pub fn forget(&mut self, kind: &Kind) {
        self.listings.remove(kind);
        self.namespaces.retain(|_, kinds| {
            kinds.remove(kind);
            !kinds.is_empty()
        });
    }

    /// A copy with one namespace only.
    pub fn only(&self, namespace: &str) -> Self {
        let kept = ["", namespace].into_iter().filter_map(|name| self.namespaces.get_key_value(name));
        Self {
            namespaces: kept.map(|(name, kinds)| (name.clone(), kinds.clone())).collect(),
            listings: self.listings.clone(),
        }
    }

    fn edit(&mut self, kind: &Kind, namespace: &str, edit: impl FnOnce(&mut Entries)) {
        let Some(kinds) = self.namespaces.get_mut(namespace) else { return };
        if let Some(entries) = kinds.get_mut(kind) {
            edit(Arc::make_mut(entries));
        }
        kinds.retain(|_, entries| !entries.is_empty());
        if kinds.is_empty() {
            self.namespaces.remove(namespace);
        }
    }
}

//! The store that the watches fill, with a note of what needs a new plan.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pacer_core::fleet::Clusters;
use pacer_core::model::{ClusterKey, Provider};
use tokio::sync::Notify;

use super::{Entry, Kind, Object, Store, inventory, kind};

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    pub changed: Notify,
    /// Another kind is wanted, or a CRD has changed.
    pub kinds_changed: Notify,
}

#[derive(Default)]
struct State {
    store: Store,
    changes: Changes,
    wanted: BTreeSet<Kind>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Any Cluster's plan may have changed, as when a kind has been listed anew.
    pub everything: bool,
    pub clusters: Clusters,
    /// The providers and namespaces of the hosts that have changed.
    pub hosts: BTreeSet<(Provider, String)>,
}

impl Cache {
    pub fn read<T>(&self, read: impl FnOnce(&Store) -> T) -> T {
        read(&self.lock().store)
    }

    pub fn is_filled(&self) -> bool {
        self.read(|store| kind::FIXED.iter().all(|kind| store.listing(kind).is_some()))
    }

    pub fn put(&self, kind: &Kind, object: &Object) {
        let entry = Entry::of(kind, object);
        self.store(&mut self.lock(), kind, &entry);
    }

    /// Takes in what we have written or read ourselves, so that the next plan sees it however the watch lags.
    /// An object whose deletion the watch has already brought must not come back, so one that is unknown is left out.
    pub fn refresh(&self, kind: &Kind, object: &Object) -> Entry {
        let (namespace, name, entry) = (object.namespace(), object.name(), Entry::of(kind, object));
        let mut state = self.lock();
        if state.store.entry(kind, namespace, name).is_some_and(|stored| stored.is_of_the_same_object_as(&entry)) {
            self.store(&mut state, kind, &entry);
        }
        entry
    }

    pub fn remove(&self, kind: &Kind, object: &Object) {
        let (namespace, name, mut state) = (object.namespace(), object.name(), self.lock());
        if let Some(before) = state.store.remove(kind, namespace, name) {
            self.note(&mut state, kind, &before);
        }
    }

    /// Edits the store. If `edit` says that it changed something, every Cluster is planned again.
    pub fn change_all(&self, edit: impl FnOnce(&mut Store) -> bool) {
        let State { store, changes, .. } = &mut *self.lock();
        // A new list may leave nothing of a Cluster, whose metrics and demand must then go too.
        let before = store.clone();
        if edit(store) {
            changes.clusters.extend(before.clusters());
            changes.everything = true;
            self.kinds_changed.notify_one();
            self.changed.notify_one();
        }
    }

    /// Has the Cluster planned again.
    pub fn touch(&self, cluster: ClusterKey) {
        self.lock().changes.clusters.insert(cluster);
        self.changed.notify_one();
    }

    pub fn take_changes(&self) -> Changes {
        std::mem::take(&mut self.lock().changes)
    }

    /// Asks for providers' kinds to be watched from now on.
    pub fn want(&self, mut kinds: BTreeSet<Kind>) {
        let wanted = &mut self.lock().wanted;
        if !kinds.is_subset(wanted) {
            wanted.append(&mut kinds);
            self.kinds_changed.notify_one();
        }
    }

    pub fn wanted(&self) -> BTreeSet<Kind> {
        self.lock().wanted.clone()
    }

    /// A host that changes hands concerns the Cluster that had it too.
    fn store(&self, state: &mut State, kind: &Kind, entry: &Entry) {
        let (namespace, name) = entry.name();
        let before = state.store.entry(kind, namespace, name).cloned();
        if state.store.put(kind, entry.clone()) {
            before.iter().chain([entry]).for_each(|entry| self.note(state, kind, entry));
        }
    }

    fn note(&self, State { store, changes, .. }: &mut State, kind: &Kind, entry: &Entry) {
        store.add_users(kind, entry, &mut changes.clusters);
        if let Some(inventory) = inventory::with_hosts(kind) {
            changes.hosts.insert((inventory.provider(), entry.name().0.to_owned()));
            changes.everything |= entry.fault().is_some();
        } else if *kind == kind::CRD {
            changes.everything = true;
            self.kinds_changed.notify_one();
        }
        self.changed.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

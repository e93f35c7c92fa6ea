//! The store that the watches fill, with a note of which namespaces need a new plan.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::{Entry, Kind, Object, Store, kind};

#[derive(Default)]
pub struct Cache {
    state: Mutex<State>,
    pub namespaces_changed: Notify,
    /// Another kind is wanted, or a CRD has changed.
    pub kinds_changed: Notify,
}

#[derive(Default)]
struct State {
    store: Store,
    changed: BTreeSet<String>,
    wanted: BTreeSet<Kind>,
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
        self.change(object.namespace(), |store| store.put(kind, object.namespace(), object.name(), entry));
    }

    pub fn remove(&self, kind: &Kind, object: &Object) {
        self.change(object.namespace(), |store| {
            store.remove(kind, object.namespace(), object.name());
            true
        });
    }

    /// Takes in the result of our own write, so that the next plan sees it however the watch lags.
    /// An object whose deletion the watch has already brought must not come back.
    pub fn put_written(&self, kind: &Kind, object: &Object) {
        let (namespace, name, entry) = (object.namespace(), object.name(), Entry::of(kind, object));
        self.change(namespace, |store| {
            store.entry(kind, namespace, name).is_some_and(|stored| stored.head().uid == entry.head().uid)
                && store.put(kind, namespace, name, entry)
        });
    }

    /// Edits the store. If `edit` says that it changed something, the namespace is planned again;
    /// "" stands for every namespace.
    pub fn change(&self, namespace: &str, edit: impl FnOnce(&mut Store) -> bool) {
        let State { store, changed, .. } = &mut *self.lock();
        let before: Vec<_> = if namespace.is_empty() {
            store.namespaces().into_iter().map(str::to_owned).collect()
        } else {
            vec![namespace.to_owned()]
        };
        if !edit(store) {
            return;
        }
        changed.extend(before);
        if namespace.is_empty() {
            changed.extend(store.namespaces().into_iter().map(str::to_owned));
            self.kinds_changed.notify_one();
        }
        self.namespaces_changed.notify_one();
    }

    pub fn take_changed(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.lock().changed)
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

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

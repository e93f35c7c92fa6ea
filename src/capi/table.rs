//! The entries of one kind, by name and by tag.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Entry;
use super::links::Tag;

/// One map for a kind: a map for each namespace too would be a quarter of our heap.
#[derive(Clone, Debug, Default)]
pub struct Table {
    entries: BTreeMap<Key, Entry>,
    tagged: BTreeSet<(Tag, Key)>,
}

/// `NAMESPACE/NAME`. Cluster-scoped objects are in the namespace "".
type Key = Arc<str>;

/// A namespace, a name and the entry.
pub type Row<'a> = (&'a str, &'a str, &'a Entry);

impl Table {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.entries.get(&*[namespace, "/", name].concat())
    }

    /// In order.
    pub fn rows(&self, namespace: Option<&str>) -> impl Iterator<Item = Row<'_>> + use<'_> {
        let entries = namespace.map_or_else(|| self.entries.range::<Key, _>(..), |n| self.entries.range(keys_in(n)));
        entries.map(row)
    }

    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = Row<'_>> {
        let keys = self.tagged.range((tag, Key::default())..).take_while(move |(other, _)| *other == tag);
        keys.filter_map(|(_, key)| self.entries.get_key_value(key)).map(row)
    }

    pub fn count(&self, namespace: Option<&str>) -> usize {
        namespace.map_or(self.entries.len(), |namespace| self.entries.range(keys_in(namespace)).count())
    }

    pub fn insert(&mut self, namespace: &str, name: &str, entry: Entry) {
        self.remove(namespace, name);
        let key = key(namespace, name);
        self.tagged.extend(entry.head().links.tags().map(|tag| (tag, key.clone())));
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Entry> {
        let (key, entry) = self.entries.remove_entry(&*[namespace, "/", name].concat())?;
        for tag in entry.head().links.tags() {
            self.tagged.remove(&(tag, key.clone()));
        }
        Some(entry)
    }

    /// A map that is built in one go has full nodes, and half the size.
    pub fn packed(self) -> Self {
        Self { entries: self.entries.into_iter().collect(), tagged: self.tagged.into_iter().collect() }
    }
}

fn key(namespace: &str, name: &str) -> Key {
    [namespace, "/", name].concat().into()
}

fn row<'a>((key, entry): (&'a Key, &'a Entry)) -> Row<'a> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    (namespace, name, entry)
}

/// `0` is the character after `/`.
fn keys_in(namespace: &str) -> Range<Key> {
    key(namespace, "")..[namespace, "0"].concat().into()
}

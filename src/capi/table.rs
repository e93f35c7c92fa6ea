//! The entries of one kind, by name and by tag.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::Entry;
use super::links::Tag;
use super::record::key;

/// One set for a kind: a set for each namespace too would be a quarter of our heap.
#[derive(Clone, Debug, Default)]
pub struct Table {
    entries: BTreeSet<Entry>,
    tagged: BTreeSet<(Tag, Entry)>,
    /// By namespace, so that a plan can give the size of an inventory without walking it.
    counts: BTreeMap<Box<str>, usize>,
}

impl Table {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.entries.get(&*key(namespace, name))
    }

    /// In order.
    pub fn entries(&self, namespace: Option<&str>) -> impl Iterator<Item = &Entry> + use<'_> {
        let Some(namespace) = namespace else { return self.entries.range::<Entry, _>(..) };
        // `0` is the character after `/`.
        let (first, end) = (key(namespace, ""), [namespace, "0"].concat());
        self.entries.range::<[u8], _>((Bound::Included(&*first), Bound::Excluded(end.as_bytes())))
    }

    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = &Entry> {
        let from = self.tagged.range((tag, Entry::least())..);
        from.take_while(move |(other, _)| *other == tag).map(|(_, entry)| entry)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.counts.keys().map(Box::as_ref)
    }

    pub fn count(&self, namespace: Option<&str>) -> usize {
        namespace.map_or(self.entries.len(), |namespace| self.counts.get(namespace).copied().unwrap_or(0))
    }

    pub fn insert(&mut self, entry: Entry) {
        match self.entries.replace(entry.clone()) {
            Some(before) => self.untag(&before),
            None => *self.counts.entry(entry.name().0.into()).or_default() += 1,
        }
        self.tagged.extend(entry.head().links.tags().zip(std::iter::repeat(entry)));
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Entry> {
        let entry = self.entries.take(&*key(namespace, name))?;
        self.untag(&entry);
        match self.counts.get_mut(namespace) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.counts.remove(namespace)),
        }
        Some(entry)
    }

    /// A set that is built in one go has full nodes, and half the size.
    pub fn packed(self) -> Self {
        Self { entries: self.entries.into_iter().collect(), tagged: self.tagged.into_iter().collect(), ..self }
    }

    fn untag(&mut self, entry: &Entry) {
        for tag in entry.head().links.tags() {
            self.tagged.remove(&(tag, entry.clone()));
        }
    }
}

//! The entries of one kind, by name and by tag.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::Entry;
use super::links::Tag;
use super::record::key;

/// One set for a kind: a set for each namespace too would be a quarter of our heap.
#[derive(Clone, Debug, Default)]
pub struct Table {
    entries: BTreeSet<Entry>,
    tagged: BTreeSet<(Tag, Entry)>,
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

    pub fn count(&self, namespace: Option<&str>) -> usize {
        namespace.map_or(self.entries.len(), |_| self.entries(namespace).count())
    }

    pub fn insert(&mut self, entry: Entry) {
        if let Some(before) = self.entries.replace(entry.clone()) {
            self.untag(&before);
        }
        self.tagged.extend(entry.head().links.tags().zip(std::iter::repeat(entry)));
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Entry> {
        self.entries.take(&*key(namespace, name)).inspect(|entry| self.untag(entry))
    }

    /// A set that is built in one go has full nodes, and half the size.
    pub fn packed(self) -> Self {
        Self { entries: self.entries.into_iter().collect(), tagged: self.tagged.into_iter().collect() }
    }

    fn untag(&mut self, entry: &Entry) {
        for tag in entry.head().links.tags() {
            self.tagged.remove(&(tag, entry.clone()));
        }
    }
}

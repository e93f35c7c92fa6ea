//! What belongs to a Cluster, and which Clusters an object belongs to.

use std::collections::BTreeSet;

use pacer_core::fleet::Clusters;
use pacer_core::model::{ClusterKey, Host, HostKey, Inventory};

use super::links::Tag;
use super::{Entry, Kind, Store, inventory, kind};

impl Store {
    /// Every Cluster that exists, or that something names.
    pub fn clusters(&self) -> Clusters {
        let mut all = Clusters::new();
        for kind in kind::MEMBERS.iter().chain([&kind::CLUSTER]) {
            self.entries(kind, None).for_each(|entry| self.add_users(kind, entry, &mut all));
        }
        all
    }

    /// These Clusters with their members. What those refer to is added by [`Self::add_referenced`].
    pub fn excerpt(&self, clusters: &Clusters) -> Self {
        let (mut excerpt, cluster_kind) = (self.emptied(), kind::CLUSTER);
        for ClusterKey { namespace, name } in clusters {
            let own = self.entry(&kind::CLUSTER, namespace, name).map(|entry| (&cluster_kind, entry));
            let members = self.tagged(Tag::member_of(namespace, name));
            let members =
                members.filter(|(_, entry)| entry.name().0 == namespace && entry.head().cluster == Some(name));
            let undecodable = [Some(&**namespace), None].map(|reach| self.tagged(Tag::undecodable(reach)));
            for (kind, entry) in own.into_iter().chain(members).chain(undecodable.into_iter().flatten()) {
                excerpt.put(kind, entry.clone());
            }
        }
        excerpt
    }

    /// Copies from the whole store the control planes, templates, classes and hosts that this one refers to.
    pub fn add_referenced(&mut self, whole: &Self) {
        let own = kind::MEMBERS.into_iter().chain([kind::CLUSTER]).flat_map(|kind| self.entries(&kind, None));
        let mut tags: Vec<_> = own.flat_map(|entry| entry.head().links.refers_to).flatten().collect();
        let mut seen = BTreeSet::new();
        while let Some(tag) = tags.pop() {
            for (kind, entry) in seen.insert(tag).then(|| whole.tagged(tag)).into_iter().flatten() {
                self.put(kind, entry.clone());
                let (namespace, name) = entry.name();
                let stored = self.entry(kind, namespace, name).unwrap_or(entry);
                tags.extend(stored.head().links.refers_to.into_iter().flatten());
            }
        }
    }

    /// Adds the Clusters whose excerpts have this object.
    pub(super) fn add_users(&self, kind: &Kind, entry: &Entry, users: &mut Clusters) {
        let own = |kind: &Kind, entry: &Entry| {
            let (namespace, name) = entry.name();
            let member_of = || entry.head().cluster.filter(|_| kind::MEMBERS.contains(kind));
            Some(ClusterKey::new(namespace, if *kind == kind::CLUSTER { name } else { member_of()? }))
        };
        if let Some(cluster) = own(kind, entry) {
            users.insert(cluster);
            return;
        }
        let referrers = |entry: &Entry| {
            entry.head().links.found_by.into_iter().flatten().flat_map(|tag| self.tagged(tag.referrers()))
        };
        // A template's referrer may be a control plane, whose own is a Cluster.
        for (kind, referrer) in referrers(entry) {
            match own(kind, referrer) {
                Some(cluster) => drop(users.insert(cluster)),
                None => users.extend(referrers(referrer).filter_map(|(kind, further)| own(kind, further))),
            }
        }
    }

    /// How many hosts the inventory has, and those that are idle.
    pub fn idle_hosts(&self, of: &Inventory) -> (usize, Vec<Entry>) {
        let table = inventory::of(of.provider).and_then(|inventory| self.table(&inventory.host_kind().0));
        table.map_or_else(Default::default, |table| {
            let idle = table.tagged(Tag::idle(of.namespace.as_deref())).cloned();
            (table.count(of.namespace.as_deref()), idle.collect())
        })
    }

    pub fn host(&self, key: &HostKey) -> Option<Host> {
        self.entry(&inventory::of(key.provider)?.host_kind().0, &key.namespace, &key.name)?.host()
    }
}

//! How objects find each other, so that neither a plan nor a change has to search the store.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::kind::{self, Kind};
use super::record::Record;
use super::{Object, inventory};

/// A hash of something that objects are looked up by. Two that collide only bring an object too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tag(#[serde(with = "postcard::fixint::le")] u64);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Links {
    pub found_by: [Option<Tag>; 2],
    pub refers_to: [Option<Tag>; 2],
}

impl Tag {
    /// The pools, sets, Machines and health checks of a Cluster.
    pub fn member_of(namespace: &str, cluster: &str) -> Self {
        Self::of(("member", namespace, cluster))
    }

    /// The hosts that are idle, or that cannot be decoded, in one namespace or in all.
    pub fn idle(namespace: Option<&str>) -> Self {
        Self::of(("idle", namespace))
    }

    pub fn undecodable(namespace: Option<&str>) -> Self {
        Self::of(("undecodable", namespace))
    }

    /// The objects that refer to what has this tag.
    pub fn referrers(self) -> Self {
        Self(!self.0)
    }

    /// The providers' objects of this name, and the host that the infrastructure machine of this name holds.
    fn named(namespace: &str, name: &str) -> Self {
        Self::of(("named", inventory::consumer(namespace, name)))
    }

    pub(super) fn of(what: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        what.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl Links {
    pub(super) fn of(kind: &Kind, object: &Object, cluster: Option<&str>, record: Option<&Record>) -> Self {
        let namespace = object.namespace();
        let found_by = match record {
            _ if kind::MEMBERS.contains(kind) => [cluster.map(|cluster| Tag::member_of(namespace, cluster)), None],
            _ if [kind::CLUSTER, kind::CRD].contains(kind) => [None, None],
            Some(Record::Host(host)) => [
                host.consumer.as_ref().map(|consumer| Tag::of(("named", consumer))),
                host.is_idle().then(|| Tag::idle(inventory::reach(kind, namespace))),
            ],
            _ if inventory::with_hosts(kind).is_some() => {
                [Some(Tag::undecodable(inventory::reach(kind, namespace))), None]
            }
            _ => [Some(Tag::named(namespace, object.name())), None],
        };
        let names = match record {
            Some(Record::Cluster(view)) => [view.control_plane.as_ref().map(|plane| &plane.name), view.class.as_ref()],
            Some(Record::Set(view)) => [Some(&view.infrastructure.name), view.bootstrap.as_ref().map(|b| &b.name)],
            Some(Record::Machine(view)) => [Some(&view.infrastructure), None],
            Some(Record::ControlPlane(view)) => [view.template.as_ref().map(|template| &template.name), None],
            _ => [None, None],
        };
        Self { found_by, refers_to: names.map(|name| Some(Tag::named(namespace, name?))) }
    }

    /// What the object is indexed under.
    pub fn tags(self) -> impl Iterator<Item = Tag> {
        self.found_by.into_iter().flatten().chain(self.refers_to.into_iter().flatten().map(Tag::referrers))
    }
}

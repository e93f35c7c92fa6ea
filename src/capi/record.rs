//! What is kept of one object: a few hundred bytes in one allocation, which a snapshot unpacks.

use std::borrow::Borrow;
use std::cmp::Ordering;

use pacer_core::model::{HealthCheck, Host};
use serde::{Deserialize, Serialize};
use triomphe::ThinArc;

use super::kind::{self, Kind};
use super::links::{Links, Tag};
use super::object::{Decoded, Object};
use super::{compression, inventory, views};

/// Its key, its resource version, a [`Head`], and then, compressed, a [`Record`] or why there is none. The bytes
/// never leave this process. Entries are equal, and ordered, by their keys.
#[derive(Clone, Debug)]
pub struct Entry(ThinArc<(), u8>);

/// `NAMESPACE/NAME`. Cluster-scoped objects are in the namespace "".
pub(super) fn key(namespace: &str, name: &str) -> Vec<u8> {
    [namespace, "/", name].concat().into()
}

/// What is known of an object even if the rest cannot be decoded.
#[derive(Serialize, Deserialize)]
pub struct Head<'a> {
    /// Tells it from an earlier object of the same name.
    identity: Tag,
    /// Kept only of what our Events and records refer to.
    pub uid: Option<&'a str>,
    pub generation: i64,
    /// The Cluster that it names.
    pub cluster: Option<&'a str>,
    pub links: Links,
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "it is kept only in its packed form")]
pub(super) enum Record {
    /// The API version that its contract label names, if it has one.
    Crd(Option<String>),
    Cluster(views::cluster::View),
    Class(views::class::View),
    Pool(views::pool::View),
    Set(views::set::View),
    Machine(views::machine::View),
    HealthCheck(HealthCheck),
    ControlPlane(views::control_plane::View),
    Template(views::template::View),
    Host(Host),
}

impl Record {
    /// Tells the variants apart, for [`compression`]. 0 is left for what cannot be decoded.
    fn sort(&self) -> u8 {
        match self {
            Self::Crd(_) => 1,
            Self::Cluster(_) => 2,
            Self::Class(_) => 3,
            Self::Pool(_) => 4,
            Self::Set(_) => 5,
            Self::Machine(_) => 6,
            Self::HealthCheck(_) => 7,
            Self::ControlPlane(_) => 8,
            Self::Template(_) => 9,
            Self::Host(_) => 10,
        }
    }
}

#[expect(clippy::expect_used, reason = "plain data always packs, and only what was packed is unpacked")]
impl Entry {
    pub fn of(kind: &Kind, object: &Object) -> Self {
        let record =
            decode(kind, object).map_err(|error| format!("{kind} {} cannot be decoded at {error}", object.name()));
        let cluster = object.spec["clusterName"].as_str().or_else(|| object.label(kind::CLUSTER_LABEL));
        let uid = object.metadata.uid.as_deref();
        let head = Head {
            identity: Tag::of(uid),
            uid: uid.filter(|_| [kind::CLUSTER, kind::POOL].contains(kind)),
            generation: object.metadata.generation.unwrap_or(0),
            cluster,
            links: Links::of(kind, object, cluster, record.as_ref().ok()),
        };
        let key = key(object.namespace(), object.name());
        let version = object.metadata.resource_version.as_deref().unwrap_or_default();
        let sort = record.as_ref().map_or(0, Record::sort);
        let [front, record] = [postcard::to_allocvec(&(&key, version, &head)), postcard::to_allocvec(&record)]
            .map(|bytes| bytes.expect("packing an entry"));
        let record = compression::compress(&record, sort, &key);
        Self(ThinArc::from_header_and_slice((), &[front, record].concat()))
    }

    /// It has an empty key, and so comes before any other. Nothing else of it can be read.
    pub(super) fn least() -> Self {
        Self(ThinArc::from_header_and_slice((), &[0]))
    }

    /// With its namespace.
    pub fn name(&self) -> (&str, &str) {
        self.unpack::<&str>().0.split_once('/').unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.unpack::<(&[u8], &str)>().0.1
    }

    pub fn head(&self) -> Head<'_> {
        self.unpack::<(&[u8], &[u8], Head)>().0.2
    }

    /// Why it cannot be decoded.
    pub fn fault(&self) -> Option<String> {
        self.record().err()
    }

    pub fn host(&self) -> Option<Host> {
        if let Ok(Record::Host(host)) = self.record() { Some(host) } else { None }
    }

    pub(super) fn record(&self) -> Result<Record, String> {
        let ((key, ..), rest) = self.unpack::<(&[u8], &[u8], Head)>();
        postcard::from_bytes(&compression::decompress(rest, key).expect("unpacking an entry"))
            .expect("unpacking an entry")
    }

    /// Whether both are of one object, and not of two that had its name in turn.
    pub(super) fn is_of_the_same_object_as(&self, other: &Self) -> bool {
        self.head().identity == other.head().identity
    }

    /// Whether both are of one object and this is the later. Resource versions are decimal numbers.
    pub(super) fn is_newer_than(&self, other: &Self) -> bool {
        let [later, earlier] = [self, other].map(Self::resource_version).map(|number| (number.len(), number));
        later > earlier && self.is_of_the_same_object_as(other)
    }

    /// Whether they differ in nothing but their resource versions.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.unpack::<[&[u8]; 2]>().1 == other.unpack::<[&[u8]; 2]>().1
    }

    fn key(&self) -> &[u8] {
        self.unpack().0
    }

    /// The value at its start, and the bytes after that.
    fn unpack<'a, T: Deserialize<'a>>(&'a self) -> (T, &'a [u8]) {
        postcard::take_from_bytes(&self.0.slice).expect("unpacking an entry")
    }
}

impl Borrow<[u8]> for Entry {
    fn borrow(&self) -> &[u8] {
        self.key()
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(other.key())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Entry {}

fn decode(kind: &Kind, object: &Object) -> Decoded<Record> {
    Ok(match kind {
        _ if *kind == kind::CRD => Record::Crd(views::crd::contract_version(object)),
        _ if *kind == kind::CLUSTER => Record::Cluster(views::cluster::read(object)?),
        _ if *kind == kind::CLASS => Record::Class(views::class::read(object)),
        _ if *kind == kind::POOL => Record::Pool(views::pool::read(object)?),
        _ if *kind == kind::SET => Record::Set(views::set::read(object)?),
        _ if *kind == kind::MACHINE => Record::Machine(views::machine::read(object)?),
        _ if *kind == kind::HEALTH_CHECK => Record::HealthCheck(views::health_check::read(object)?),
        _ if kind.name.ends_with("Template") => Record::Template(views::template::read(kind, object)),
        _ => match inventory::with_hosts(kind) {
            Some(inventory) => Record::Host(inventory.host(object)?),
            None => Record::ControlPlane(views::control_plane::read(kind, object)?),
        },
    })
}

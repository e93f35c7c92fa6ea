//! What is kept of one object: a few hundred bytes in one allocation, which a snapshot unpacks.

use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use pacer_core::model::{HealthCheck, Host};
use serde::{Deserialize, Serialize};

use super::kind::{self, Kind};
use super::links::Links;
use super::object::{Decoded, Object};
use super::{inventory, views};

/// Text that most records have. With it they compress to about half, and they are most of our heap.
const DICTIONARY: &[u8] =
    b"infrastructure.cluster.x-k8s.io/node-reuse topology.kubernetes.io/zone capi-pacer.io/enabled true \
    topology.cluster.x-k8s.io/owned topology.cluster.x-k8s.io/deployment-name cluster.x-k8s.io/control-plane-name \
    cluster.x-k8s.io/cluster-name cluster.x-k8s.io/set-name machine-template-hash bootstrap.cluster.x-k8s.io \
    KubeadmConfigTemplate Metal3MachineTemplate NotRolling No rollout is pending or under way. NotStalled";

/// A [`Head`], and then, compressed, a [`Record`] or why there is none. The bytes never leave this process.
#[derive(Clone, Debug)]
pub struct Entry(Arc<[u8]>);

/// What is known of an object even if the rest cannot be decoded.
#[derive(Serialize, Deserialize)]
pub struct Head<'a> {
    /// It comes first, so that all the rest can be compared.
    pub resource_version: &'a str,
    pub uid: &'a str,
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

#[expect(clippy::expect_used, reason = "plain data always packs, and only what was packed is unpacked")]
impl Entry {
    pub fn of(kind: &Kind, object: &Object) -> Self {
        let record =
            decode(kind, object).map_err(|error| format!("{kind} {} cannot be decoded at {error}", object.name()));
        let cluster = object.spec["clusterName"].as_str().or_else(|| object.label(kind::CLUSTER_LABEL));
        let head = Head {
            resource_version: object.metadata.resource_version.as_deref().unwrap_or_default(),
            uid: object.metadata.uid.as_deref().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or(0),
            cluster,
            links: Links::of(kind, object, cluster, record.as_ref().ok()),
        };
        let [head, record] = [postcard::to_allocvec(&head), postcard::to_allocvec(&record)]
            .map(|bytes| bytes.expect("packing an entry"));
        Self([head, compress_prepend_size_with_dict(&record, DICTIONARY)].concat().into())
    }

    pub fn head(&self) -> Head<'_> {
        self.unpack().0
    }

    /// Why it cannot be decoded.
    pub fn fault(&self) -> Option<String> {
        self.record().err()
    }

    pub fn host(&self) -> Option<Host> {
        if let Ok(Record::Host(host)) = self.record() { Some(host) } else { None }
    }

    pub(super) fn record(&self) -> Result<Record, String> {
        let bytes =
            decompress_size_prepended_with_dict(self.unpack::<Head>().1, DICTIONARY).expect("unpacking an entry");
        postcard::from_bytes(&bytes).expect("unpacking an entry")
    }

    /// Whether both are of one object and this is the later. Resource versions are decimal numbers.
    pub(super) fn is_newer_than(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.head(), other.head());
        let [later, earlier] = [ours.resource_version, theirs.resource_version].map(|number| (number.len(), number));
        ours.uid == theirs.uid && later > earlier
    }

    /// Whether they differ in nothing but their resource versions.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.unpack::<&str>().1 == other.unpack::<&str>().1
    }

    /// The value at its start, and the bytes after that.
    fn unpack<'a, T: Deserialize<'a>>(&'a self) -> (T, &'a [u8]) {
        postcard::take_from_bytes(&self.0).expect("unpacking an entry")
    }
}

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

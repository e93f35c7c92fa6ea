//! What is kept of one object.

use pacer_core::model::Host;

use super::kind::{self, Kind};
use super::object::{Decoded, Object};
use super::{inventory, views};

#[derive(Clone, Debug)]
pub struct Entry {
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// The Cluster that it names, known even if the rest cannot be decoded.
    pub cluster: Option<String>,
    /// Or why it cannot be decoded.
    pub(super) record: Result<Record, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Record {
    /// The API version that its contract label names, if it has one.
    Crd(Option<String>),
    Cluster(Box<views::cluster::View>),
    Pool(Box<views::pool::View>),
    Set(Box<views::set::View>),
    Machine(Box<views::machine::View>),
    ControlPlane(Box<views::control_plane::View>),
    Template(Box<views::template::View>),
    Host(Box<(Host, Option<inventory::Consumer>)>),
}

impl Entry {
    pub fn of(kind: &Kind, object: &Object) -> Self {
        let cluster = object.spec["clusterName"].as_str().or_else(|| object.label(kind::CLUSTER_LABEL));
        Self {
            uid: object.metadata.uid.clone().unwrap_or_default(),
            resource_version: object.metadata.resource_version.clone().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or(0),
            cluster: cluster.map(str::to_owned),
            record: decode(kind, object)
                .map_err(|error| format!("{kind} {} cannot be decoded at {error}", object.name())),
        }
    }

    /// Why it cannot be decoded.
    pub fn fault(&self) -> Option<&str> {
        self.record.as_ref().err().map(String::as_str)
    }

    /// Whether both are of one object and this is the later. Resource versions are decimal numbers.
    pub(super) fn is_newer_than(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.resource_version, &other.resource_version);
        self.uid == other.uid && (ours.len(), ours) > (theirs.len(), theirs)
    }
}

fn decode(kind: &Kind, object: &Object) -> Decoded<Record> {
    Ok(match kind {
        _ if *kind == kind::CRD => Record::Crd(views::crd::contract_version(object)),
        _ if *kind == kind::CLUSTER => Record::Cluster(views::cluster::read(object)?.into()),
        _ if *kind == kind::POOL => Record::Pool(views::pool::read(object)?.into()),
        _ if *kind == kind::SET => Record::Set(views::set::read(object)?.into()),
        _ if *kind == kind::MACHINE => Record::Machine(views::machine::read(object)?.into()),
        _ if kind.name.ends_with("Template") => Record::Template(views::template::read(kind, object).into()),
        _ => match inventory::with_hosts(kind) {
            Some(inventory) => Record::Host(inventory.host(object)?.into()),
            None => Record::ControlPlane(views::control_plane::read(kind, object)?.into()),
        },
    })
}

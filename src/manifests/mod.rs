//! Manifests as people save them, and what applying them would make of the objects that exist.

mod convert;
pub mod fields;
mod files;
mod overlay;

use std::collections::BTreeMap;
use std::fmt;

use pacer_core::text::plain;

pub use self::convert::to_current;
pub use self::files::{parse, read};
pub use self::overlay::overlay;
use crate::capi::{Kind, Object, host_kinds};

pub type Objects = BTreeMap<Id, Object>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// One object of a file, in the shape of the current API.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub object: Object,
    /// The annotations that it sets to null.
    pub removed: Vec<String>,
    /// Its file and line.
    pub origin: String,
}

impl Id {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(kind: &Kind, object: &Object) -> Self {
        Self::new(kind, object.namespace(), object.name())
    }

    /// The object that a reference in this one names.
    pub fn follow(&self, reference: &serde_json::Value) -> Option<Self> {
        let text = |key| reference[key].as_str().map(str::to_owned);
        let kind = Kind { group: text("apiGroup")?.into(), name: text("kind")?.into() };
        Some(Self { kind, namespace: self.namespace.clone(), name: text("name")? })
    }
}

impl Manifest {
    pub fn id(&self) -> Id {
        Id::of(&self.kind, &self.object)
    }

    /// Whether it was read from an API server, and so tells what exists.
    pub fn is_saved(&self) -> bool {
        self.object.metadata.uid.is_some()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, plain(&self.name))
    }
}

pub fn of_kind<'a>(objects: &'a Objects, kind: &Kind) -> impl Iterator<Item = (&'a Id, &'a Object)> + use<'a> {
    let kind = kind.clone();
    objects.range(Id::new(&kind, "", "")..).take_while(move |(id, _)| id.kind == kind)
}

pub fn is_control_plane(kind: &Kind) -> bool {
    kind.group.starts_with("controlplane.") && !kind.name.ends_with("Template")
}

fn is_host(kind: &Kind) -> bool {
    host_kinds().any(|hosts| hosts == *kind)
}

pub fn is_template(kind: &Kind) -> bool {
    kind.group.ends_with(".x-k8s.io")
        && (kind.name.ends_with("MachineTemplate") || kind.name.ends_with("ConfigTemplate"))
}

#[cfg(test)]
mod tests;

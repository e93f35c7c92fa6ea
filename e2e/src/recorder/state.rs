//! The watched objects of a namespace at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::history::Change;
use crate::kinds::{MACHINE, NODE, SET};
use crate::{Kind, Object};

#[derive(Clone, Default)]
pub struct State(BTreeMap<Kind, BTreeMap<String, Arc<Object>>>);

impl State {
    pub(super) fn absorb(&mut self, change: &Change) {
        let objects = self.0.entry(change.kind).or_default();
        let name = change.object.name();
        if change.gone {
            objects.remove(name);
        } else {
            objects.insert(name.to_owned(), change.object.clone());
        }
    }

    /// In order of name.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let objects = self.0.get(&kind).into_iter().flat_map(BTreeMap::values);
        objects.map(AsRef::as_ref)
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.0.get(&kind)?.get(name).map(AsRef::as_ref)
    }

    /// A pool's Machines, deleting ones included.
    pub fn machines(&self, pool: &str) -> impl Iterator<Item = &Object> {
        self.all(MACHINE).filter(move |m| m.pool() == Some(pool))
    }

    pub fn sets(&self, pool: &str) -> impl Iterator<Item = &Object> {
        self.all(SET).filter(move |set| set.pool() == Some(pool))
    }

    pub fn control_plane_machines(&self, cluster: &str) -> impl Iterator<Item = &Object> {
        let machines = self.all(MACHINE).filter(|m| m.is_control_plane());
        machines.filter(move |machine| machine["spec"]["clusterName"] == cluster)
    }

    pub fn node(&self, machine: &Object) -> Option<&Object> {
        let name = crate::stand_in::node_name(machine.namespace(), machine.name());
        self.get(NODE, &name)
    }

    /// Whether workloads can run on it: it is not being deleted, and its Node is Ready.
    pub fn is_serving(&self, machine: &Object) -> bool {
        !machine.is_deleting() && self.node(machine).is_some_and(|node| node.is("Ready"))
    }

    pub fn serving(&self, pool: &str) -> usize {
        self.machines(pool).filter(|m| self.is_serving(m)).count()
    }
}

//! Whole objects, by their IDs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Id;
use crate::capi::{Kind, Object};

/// A copy shares each object until it edits it. The two sides of a change differ in few, and each takes about 30 kB.
#[derive(Clone, Debug, Default)]
pub struct Objects(BTreeMap<Id, Arc<Object>>);

impl Objects {
    pub fn get(&self, id: &Id) -> Option<&Object> {
        self.0.get(id).map(Arc::as_ref)
    }

    pub fn get_key_value(&self, id: &Id) -> Option<(&Id, &Object)> {
        self.0.get_key_value(id).map(|(id, object)| (id, &**object))
    }

    pub fn get_mut(&mut self, id: &Id) -> Option<&mut Object> {
        self.0.get_mut(id).map(Arc::make_mut)
    }

    pub fn contains(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> + Clone {
        self.0.keys()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Id, &Object)> {
        self.0.iter().map(|(id, object)| (id, &**object))
    }

    pub fn of_kind(&self, kind: &Kind) -> impl Iterator<Item = (&Id, &Object)> + use<'_> {
        let kind = kind.clone();
        let from = self.0.range(Id::new(&kind, "", "")..);
        from.take_while(move |(id, _)| id.kind == kind).map(|(id, object)| (id, &**object))
    }

    /// Only those that are chosen cease to be shared.
    pub fn those_mut(&mut self, is_chosen: impl Fn(&Id, &Object) -> bool) -> impl Iterator<Item = (&Id, &mut Object)> {
        let chosen = self.0.iter_mut().filter(move |(id, object)| is_chosen(id, object));
        chosen.map(|(id, object)| (id, Arc::make_mut(object)))
    }

    pub fn insert(&mut self, id: Id, object: Object) {
        self.0.insert(id, object.into());
    }

    pub fn remove(&mut self, id: &Id) {
        self.0.remove(id);
    }
}

impl Extend<(Id, Object)> for Objects {
    fn extend<I: IntoIterator<Item = (Id, Object)>>(&mut self, objects: I) {
        self.0.extend(objects.into_iter().map(|(id, object)| (id, object.into())));
    }
}

impl FromIterator<(Id, Object)> for Objects {
    fn from_iter<I: IntoIterator<Item = (Id, Object)>>(objects: I) -> Self {
        Self(objects.into_iter().map(|(id, object)| (id, object.into())).collect())
    }
}

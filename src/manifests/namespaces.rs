//! Finds the namespace of a manifest that names none, as those that `helm template` prints.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use pacer_core::text::some_of;

use super::{Id, Input, Manifest};

/// Stands for the namespace where no file names any. No real one has this name.
pub const UNNAMED: &str = "-";

/// Each gets that of its namesake, or else the only one of its input, or else the only one of all.
/// `existing` has the objects of a live cluster.
pub fn find<'a>(inputs: &mut [Input], existing: impl Iterator<Item = &'a Id>) -> Result<()> {
    let named = inputs.iter().flat_map(|input| &input.manifests).map(Manifest::id);
    let mut homes = BTreeMap::<_, BTreeSet<String>>::new();
    for id in named.chain(existing.cloned()).filter(|id| !id.namespace.is_empty()) {
        homes.entry((id.kind, id.name)).or_default().insert(id.namespace);
    }
    let all: BTreeSet<_> = homes.values().flatten().cloned().collect();
    let candidates = |manifest: &Manifest| match manifest.id() {
        Id { kind, namespace, name } if namespace.is_empty() => homes.get(&(kind, name)).cloned(),
        id => Some([id.namespace].into()),
    };
    for input in inputs {
        let own: BTreeSet<_> =
            input.manifests.iter().filter_map(candidates).filter(|c| c.len() == 1).flatten().collect();
        for manifest in &mut input.manifests {
            let mut choice = candidates(manifest).unwrap_or_else(|| all.clone());
            if !choice.is_disjoint(&own) {
                choice.retain(|namespace| own.contains(namespace));
            }
            if choice.len() > 1 {
                let (origin, id) = (&manifest.origin, manifest.id());
                bail!("{origin}: {id} names no namespace, and could be in {}; give -n", some_of(choice));
            }
            manifest.object.metadata.namespace = choice.pop_first().or(Some(UNNAMED.to_owned()));
        }
    }
    Ok(())
}

pub fn give(inputs: &mut [Input], namespace: &str) {
    for manifest in inputs.iter_mut().flat_map(|input| &mut input.manifests) {
        manifest.object.metadata.namespace.get_or_insert_with(|| namespace.to_owned());
    }
}

//! The present, as the management cluster has it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use pacer_core::text::some_of;

use super::Present;
use super::objects::templates_of;
use crate::capi::{Listing, Snapshot, host_kinds, kind, object_name, read};
use crate::cli::connection::Connection;
use crate::manifests::{Id, Manifest, Objects, is_control_plane, to_current};
use crate::scope::Scope;

/// Gives each manifest its namespace, as kubectl would, and reads the namespaces that they name.
pub async fn read(connection: &Connection, manifests: &mut [Manifest]) -> Result<Present> {
    let client = &connection.client;
    let default = object_name(connection.namespace.as_deref().unwrap_or(client.default_namespace()))?;
    let mut namespaces = BTreeSet::new();
    for manifest in &mut *manifests {
        let namespace = manifest.object.metadata.namespace.get_or_insert_with(|| default.clone());
        namespaces.insert(namespace.clone());
    }
    if manifests.is_empty() || connection.namespace.is_none() {
        namespaces = connection.namespace.iter().cloned().collect();
    }
    let only = namespaces.first().filter(|_| namespaces.len() == 1).map(String::as_str);
    let place = if namespaces.is_empty() { connection.place() } else { format!("namespace {}", some_of(&namespaces)) };

    let mut store = read::everything(client, only).await.context("cannot read the management cluster")?;
    let mut kinds = Snapshot::of(&store, &Scope::default()).kinds;
    kinds.retain(is_control_plane);
    kinds.extend([kind::CLUSTER, kind::POOL, kind::SET]);
    for manifest in &*manifests {
        kinds.extend(templates_of(&manifest.id(), &manifest.object).map(|template| template.kind));
        kinds.insert(manifest.kind.clone());
    }
    kinds.extend(host_kinds().filter(|hosts| !manifests.is_empty() && store.listing(hosts).is_none()));
    kinds.remove(&kind::MACHINE);

    let mut objects = Objects::new();
    for kind in kinds {
        let whole = read::whole(client, &mut store, &kind, only).await.context("cannot read the management cluster")?;
        for mut object in whole {
            to_current(&kind, &mut object);
            objects.insert(Id::of(&kind, &object), object);
        }
    }
    for kind in [kind::CLUSTER, kind::POOL, kind::SET, kind::MACHINE] {
        if let Some(Listing::Failed(why)) = store.listing(&kind) {
            bail!("in {place}, {why}");
        }
    }
    Ok(Present { objects, store: Some(store), namespaces, place, notes: Vec::new() })
}

//! The present, as the management cluster has it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use kube::api::{ApiResource, DynamicObject, ListParams};
use pacer_core::text::some_of;

use super::{Present, standalone};
use crate::capi::call::call;
use crate::capi::{Kind, Listing, Object, Snapshot, Store, host_kinds, kind, read};
use crate::cli::connection::{Connection, api};
use crate::manifests::class::{class_of, template_references};
use crate::manifests::{Id, Input, MACHINE_POOL, Manifest, Objects, Server};
use crate::manifests::{is_control_plane, is_template, namespaces, to_current};
use crate::scope::Scope;

const FAILURE: &str = "cannot read the management cluster";

struct Reader<'a> {
    client: &'a Client,
    /// `None` for every namespace.
    namespace: Option<&'a str>,
    store: Store,
    objects: Objects,
}

/// Gives each manifest its namespace, as kubectl would, and reads the namespaces that they name.
/// `is_named` says whether the connection's namespace was asked for, and is not just the context's.
pub async fn read(connection: &Connection, is_named: bool, inputs: &mut [Input]) -> Result<Present> {
    let is_placed = manifests(inputs).all(|manifest| manifest.object.metadata.namespace.is_some());
    let mut namespaces = BTreeSet::new();
    if let Some(namespace) = &connection.namespace {
        namespaces::give(inputs, namespace);
        namespaces.extend(manifests(inputs).map(|manifest| manifest.id().namespace));
        namespaces.extend(inputs.is_empty().then(|| namespace.clone()));
    }
    let namespace = namespaces.first().filter(|_| namespaces.len() == 1).map(String::as_str);
    let place = if namespaces.is_empty() { connection.place() } else { format!("namespace {}", some_of(&namespaces)) };

    let store = read::everything(&connection.client, namespace).await.context(FAILURE)?;
    let mut reader = Reader { client: &connection.client, namespace, store, objects: Objects::default() };
    reader.site(inputs).await.context(FAILURE)?;
    // What the reader may not see would pass for a fault of the site, or for an object that is new.
    let edited = manifests(inputs).map(|manifest| manifest.kind.clone());
    for kind in kind::FIXED.into_iter().chain(Snapshot::of(&reader.store, &Scope::default()).kinds).chain(edited) {
        if let Some(Listing::Failed(why)) = reader.store.listing(&kind) {
            bail!("in {place}, {why}");
        }
    }
    namespaces::find(inputs, reader.objects.ids())?;
    ensure!(
        is_placed || is_named || manifests(inputs).any(|manifest| reader.objects.contains(&manifest.id())),
        "the manifests name no namespace, and none of them is in {place}; give -n"
    );
    reader.classes(inputs).await.context(FAILURE)?;
    let Reader { store, objects, .. } = reader;
    Ok(Present { server: Server::of(objects), store: Some(store), namespaces, place, ..Present::default() })
}

fn manifests(inputs: &[Input]) -> impl Iterator<Item = &Manifest> {
    inputs.iter().flat_map(|input| &input.manifests)
}

impl Reader<'_> {
    /// Reads whole all that the manifests could edit or remove.
    async fn site(&mut self, inputs: &[Input]) -> Result<()> {
        let mut kinds = Snapshot::of(&self.store, &Scope::default()).kinds;
        kinds.retain(|kind| is_control_plane(kind) || !inputs.is_empty());
        kinds.extend([kind::CLUSTER, kind::POOL, kind::SET]);
        let edited: BTreeSet<_> = manifests(inputs).map(|manifest| manifest.kind.clone()).collect();
        for manifest in manifests(inputs) {
            let (id, object) = (manifest.id(), &manifest.object);
            let named =
                id.templates(object).chain(id.control_plane(object)).chain(standalone::template_of(&id, object));
            kinds.extend(named.map(|named| named.kind));
        }
        if !inputs.is_empty() {
            kinds.extend(host_kinds().chain([kind::MACHINE]).chain(edited.iter().cloned()));
            self.with_managed_fields(&MACHINE_POOL, &MACHINE_POOL.resource(), self.namespace).await?;
        }
        // These two are read by themselves.
        kinds.retain(|kind| ![kind::CLASS, MACHINE_POOL].contains(kind));
        for kind in kinds {
            self.whole(&kind).await?;
            if edited.contains(&kind)
                && let Ok(resource) = self.store.resource(&kind)
            {
                self.with_managed_fields(&kind, &resource, self.namespace).await?;
            }
        }
        Ok(())
    }

    /// Reads the classes in use, and their templates at the API versions for which their patches are written.
    async fn classes(&mut self, inputs: &[Input]) -> Result<()> {
        let edited: Objects = manifests(inputs).map(|manifest| (manifest.id(), manifest.object.clone())).collect();
        let clusters = self.objects.of_kind(&kind::CLUSTER).chain(edited.of_kind(&kind::CLUSTER));
        let classes = clusters.filter_map(|(id, cluster)| class_of(id, cluster));
        let classes = classes.chain(edited.of_kind(&kind::CLASS).map(|(id, _)| id.clone()));
        let homes: BTreeSet<_> = classes.map(|class| class.namespace).collect();
        for home in &homes {
            self.with_managed_fields(&kind::CLASS, &kind::CLASS.resource(), Some(home)).await?;
        }
        let mut templates = BTreeMap::new();
        for (id, class) in self.objects.of_kind(&kind::CLASS).chain(edited.of_kind(&kind::CLASS)) {
            for reference in template_references(class) {
                let version =
                    reference["apiVersion"].as_str().and_then(|text| Some(text.split_once('/')?.1.to_owned()));
                templates.extend(id.follow(reference).map(|id| (id.kind, id.namespace)).zip(version));
            }
        }
        for ((kind, home), version) in templates.into_iter().filter(|((kind, _), _)| is_template(kind)) {
            // A Cluster that is new may be the first of these kinds.
            let made = Kind { name: kind.name.replace("ControlPlaneTemplate", "ControlPlane").into(), ..kind.clone() };
            if self.store.listing(&made).is_none() {
                self.whole(&made).await?;
            }
            self.with_managed_fields(&kind, &kind.resource_at(&version), Some(&home)).await?;
        }
        Ok(())
    }

    async fn whole(&mut self, kind: &Kind) -> Result<()> {
        let objects = read::whole(self.client, &mut self.store, kind, self.namespace).await?;
        for object in objects {
            self.keep(kind, object);
        }
        Ok(())
    }

    /// What may not be read is left out, and a plan that needs it then says so.
    async fn with_managed_fields(
        &mut self,
        kind: &Kind,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Result<()> {
        let api = api(self.client, namespace, resource);
        let listed = match call(api.list(&ListParams::default())).await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(()),
            listed => listed?,
        };
        for DynamicObject { metadata, mut data, .. } in listed {
            self.keep(kind, Object { metadata, spec: data["spec"].take(), status: data["status"].take() });
        }
        Ok(())
    }

    fn keep(&mut self, kind: &Kind, mut object: Object) {
        to_current(kind, &mut object);
        self.objects.insert(Id::of(kind, &object), object);
    }
}

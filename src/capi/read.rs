//! Reads from the API server into a store, all at once, for a command.

use futures::future::try_join_all;
use kube::Client;
use kube::api::ListParams;

use super::call::CallError;
use super::collection::{Collection, Freshness};
use super::kind::{self, Kind};
use super::table::Table;
use super::{Entry, Listing, Object, Snapshot, Store, inventory};
use crate::scope::Scope;

/// Everything that a plan needs, in one namespace or in all.
pub async fn everything(client: &Client, namespace: Option<&str>) -> Result<Store, CallError> {
    let mut store = Store::default();
    let mut unread = kind::FIXED.to_vec();
    while !unread.is_empty() {
        let lists = try_join_all(unread.iter().map(|kind| list(client, &store, kind, namespace, drop))).await?;
        for (kind, listed) in unread.iter().zip(lists) {
            take_in(&mut store, kind, listed);
        }
        let kinds = Snapshot::of(&store, &Scope::default()).kinds.into_iter();
        unread = kinds.filter(|kind| store.listing(kind).is_none() && store.resource(kind).is_ok()).collect();
    }
    Ok(store)
}

/// Lists a kind into the store, and returns its objects whole. There are none where it is refused.
pub async fn whole(
    client: &Client,
    store: &mut Store,
    kind: &Kind,
    namespace: Option<&str>,
) -> Result<Vec<Object>, CallError> {
    let mut objects = Vec::new();
    if store.resource(kind).is_ok() {
        let listed = list(client, store, kind, namespace, |object| objects.push(object)).await?;
        objects.retain(|_| listed.is_ok());
        take_in(store, kind, listed);
    }
    Ok(objects)
}

async fn list(
    client: &Client,
    store: &Store,
    kind: &Kind,
    namespace: Option<&str>,
    mut also: impl FnMut(Object),
) -> Result<Result<Table, Listing>, CallError> {
    let resource = match store.resource(kind) {
        Ok(resource) => resource,
        Err(why) => return Ok(Err(Listing::Failed(why))),
    };
    let mut table = Table::default();
    let keep = |object: Object| {
        table.insert(Entry::of(kind, &object));
        also(object);
    };
    let collection = Collection::new(client, kind, &resource, namespace.and_then(|own| inventory::reach(kind, own)));
    match collection.list(ListParams::default(), Freshness::Live, keep).await {
        Ok(_) => Ok(Ok(table)),
        Err(error) => Listing::after(kind, error).map(Err),
    }
}

fn take_in(store: &mut Store, kind: &Kind, listed: Result<Table, Listing>) {
    match listed {
        Ok(table) => store.replace(kind, table),
        Err(refusal) => store.set_listing(kind, refusal),
    }
}

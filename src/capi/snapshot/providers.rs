//! Looks up providers' objects and hosts, and notes the kinds that are asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pacer_core::model::{Claim, Host};

use crate::capi::kind::{Kind, Reference};
use crate::capi::record::Record;
use crate::capi::{Listing, Store, inventory};

pub struct Providers<'a> {
    pub hosts: Vec<Host>,
    pub kinds: BTreeSet<Kind>,
    /// A kind was asked for that is served, but has yet to be listed.
    pub met_unread_kind: bool,
    store: &'a Store,
    by_consumer: HashMap<(&'a str, &'a str), usize>,
    /// Why a host cannot be decoded, by its kind and the namespace whose claims see it.
    undecodable: BTreeMap<(Kind, Option<&'a str>), &'a String>,
}

impl<'a> Providers<'a> {
    pub fn of(store: &'a Store) -> Self {
        let (mut hosts, mut by_consumer, mut undecodable) = (Vec::new(), HashMap::new(), BTreeMap::new());
        for inventory in inventory::all() {
            let (kind, _) = inventory.host_kind();
            for namespace in store.namespaces() {
                for (_, entry) in store.entries(&kind, namespace) {
                    match &entry.record {
                        Ok(Record::Host(view)) => {
                            let (host, consumer) = &**view;
                            by_consumer.extend(
                                consumer.iter().map(|(namespace, name)| ((&**namespace, &**name), hosts.len())),
                            );
                            hosts.push(host.clone());
                        }
                        Ok(_) => {}
                        Err(why) => {
                            undecodable
                                .insert((kind.clone(), (!inventory.spans_namespaces()).then_some(namespace)), why);
                        }
                    }
                }
            }
        }
        Self { hosts, kinds: BTreeSet::new(), met_unread_kind: false, store, by_consumer, undecodable }
    }

    pub fn host_of(&self, namespace: &str, infrastructure_machine: &str) -> Option<usize> {
        self.by_consumer.get(&(namespace, infrastructure_machine)).copied()
    }

    /// The object's record, `None` if it is known not to exist, or why there is no telling.
    pub fn find(&mut self, namespace: &str, reference: &Reference) -> Result<Option<&'a Record>, String> {
        self.need(&reference.kind)?;
        let entry = self.store.entry(&reference.kind, namespace, &reference.name);
        entry.map(|entry| entry.record.as_ref().map_err(Clone::clone)).transpose()
    }

    /// A template's claim on hosts, if it exists and we know its provider.
    pub fn claim(&mut self, namespace: &str, template: &Reference, owner: String) -> Result<Option<Claim>, String> {
        let Some(inventory) = inventory::with_template(&template.kind) else { return Ok(None) };
        let (hosts, _) = inventory.host_kind();
        let found = self.find(namespace, template);
        self.need(&hosts).map_err(|why| {
            format!("{why}, so hosts cannot be counted; capi-pacer.io/skip: NoSpareHost goes without")
        })?;
        let Ok(Some(Record::Template(view))) = found else { return Ok(None) };
        let Some(claim) = view.claim.clone().transpose()? else { return Ok(None) };
        match self.undecodable.get(&(hosts, claim.namespace.as_deref())) {
            Some(why) => Err((*why).clone()),
            None => Ok(Some(Claim { owner, ..claim })),
        }
    }

    fn need(&mut self, kind: &Kind) -> Result<(), String> {
        if !self.kinds.contains(kind) {
            self.kinds.insert(kind.clone());
        }
        match self.store.listing(kind) {
            Some(Listing::Complete) => Ok(()),
            Some(Listing::Failed(why)) => Err(why.clone()),
            None => {
                self.store.resource(kind)?;
                self.met_unread_kind = true;
                Err(format!("{kind} objects have not been read"))
            }
        }
    }
}

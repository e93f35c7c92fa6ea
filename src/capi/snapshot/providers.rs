//! Looks up providers' objects and hosts, and notes the kinds that are asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pacer_core::model::{Claim, Host};

use crate::capi::kind::{Kind, Reference};
use crate::capi::record::Record;
use crate::capi::{Entry, Listing, Store, inventory};

pub struct Providers<'a> {
    pub hosts: Vec<Host>,
    pub kinds: BTreeSet<Kind>,
    /// A kind was asked for that is served, but has yet to be listed.
    pub met_unread_kind: bool,
    store: &'a Store,
    by_consumer: HashMap<String, usize>,
    /// Why a host cannot be decoded, by its kind and the namespace whose claims see it.
    undecodable: BTreeMap<(Kind, Option<&'a str>), String>,
}

impl<'a> Providers<'a> {
    pub fn of(store: &'a Store) -> Self {
        let (mut hosts, mut by_consumer, mut undecodable) = (Vec::new(), HashMap::new(), BTreeMap::new());
        let namespaces = store.namespaces();
        for inventory in inventory::all() {
            let (kind, _) = inventory.host_kind();
            for &namespace in &namespaces {
                for entry in store.entries(&kind, Some(namespace)) {
                    match entry.record() {
                        Ok(Record::Host(host)) => {
                            by_consumer.extend(host.consumer.clone().map(|consumer| (consumer, hosts.len())));
                            hosts.push(host);
                        }
                        Ok(_) => {}
                        Err(why) => {
                            undecodable.insert((kind.clone(), inventory::reach(&kind, namespace)), why);
                        }
                    }
                }
            }
        }
        Self { hosts, kinds: BTreeSet::new(), met_unread_kind: false, store, by_consumer, undecodable }
    }

    pub fn host_of(&self, namespace: &str, infrastructure_machine: &str) -> Option<usize> {
        self.by_consumer.get(&inventory::consumer(namespace, infrastructure_machine)).copied()
    }

    /// The object's record, `None` if it is known not to exist, or why there is no telling.
    pub fn find(&mut self, namespace: &str, reference: &Reference) -> Result<Option<Record>, String> {
        self.need(&reference.kind)?;
        self.store.entry(&reference.kind, namespace, &reference.name).map(Entry::record).transpose()
    }

    /// The claim on hosts of a template of this kind, if it was found and we know its provider.
    pub fn claim(&mut self, kind: &Kind, template: Option<Record>, owner: String) -> Result<Option<Claim>, String> {
        let Some(inventory) = inventory::with_template(kind) else { return Ok(None) };
        let (hosts, _) = inventory.host_kind();
        self.need(&hosts).map_err(|why| {
            format!("{why}, so hosts cannot be counted; capi-pacer.io/skip: NoSpareHost goes without")
        })?;
        let Some(Record::Template(view)) = template else { return Ok(None) };
        let Some(claim) = view.claim.transpose()? else { return Ok(None) };
        match self.undecodable.get(&(hosts, claim.namespace.as_deref())) {
            Some(why) => Err(why.clone()),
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

//! The cache as the core's source of snapshots, and the ledger of what was planned from it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use pacer_core::fleet::{Clusters, Ledger, Source};
use pacer_core::model::{Claim, Host, HostKey, Inventory, Site};

use crate::capi::live::Live;
use crate::capi::{Cache, Entry, Snapshot, Store};
use crate::scope::Scope;

#[derive(Default)]
pub struct Fleet {
    pub cache: Arc<Cache>,
    scope: Scope,
    max_rebuilds: Option<u32>,
    ledger: Mutex<Ledger>,
}

/// The cache, with what one pass has read live laid over it.
pub struct View<'a> {
    fleet: &'a Fleet,
    live: &'a Live,
    /// Adds what the manager knows, and no object tells.
    complete: &'a dyn Fn(&mut Site),
    /// What the last snapshot was made from.
    pub store: Store,
}

impl Fleet {
    pub fn new(cache: Arc<Cache>, scope: Scope, max_rebuilds: Option<u32>) -> Self {
        Self { cache, scope, max_rebuilds, ledger: Mutex::default() }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn view<'a>(&'a self, live: &'a Live, complete: &'a dyn Fn(&mut Site)) -> View<'a> {
        View { fleet: self, live, complete, store: Store::default() }
    }

    /// For each claim, the hosts that a new Machine could have now.
    pub fn spare_hosts(&self, claims: &[&Claim]) -> Vec<u32> {
        let mut by_inventory = BTreeMap::<_, Vec<_>>::new();
        for (position, claim) in claims.iter().enumerate() {
            by_inventory.entry(claim.inventory()).or_default().push(position);
        }
        let (mut counts, live) = (vec![0; claims.len()], Live::default());
        for positions in by_inventory.into_values() {
            let alike: Vec<_> = positions.iter().map(|&position| claims[position]).collect();
            let found = self.ledger().spare_hosts(&alike, &mut self.view(&live, &|_| {}), Timestamp::now());
            positions.into_iter().zip(found).for_each(|(position, count)| counts[position] = count);
        }
        counts
    }
}

impl Source for View<'_> {
    fn clusters(&mut self, clusters: &Clusters) -> Site {
        let Fleet { cache, scope, max_rebuilds, .. } = self.fleet;
        self.store = cache.read(|whole| {
            let mut store = whole.excerpt(clusters);
            // Live objects may refer to others than the cached ones do, and some of those are gone.
            self.live.lay_over(&mut store);
            store.add_referenced(whole);
            self.live.lay_over(&mut store);
            store
        });
        let Snapshot { mut site, kinds } = Snapshot::of(&self.store, scope);
        cache.want(kinds);
        site.max_rebuilds = *max_rebuilds;
        (self.complete)(&mut site);
        site
    }

    fn idle_hosts(&mut self, inventory: &Inventory, _: &Site) -> (u32, Vec<Host>) {
        let (in_all, idle) = self.fleet.cache.read(|store| store.idle_hosts(inventory));
        let hosts = idle.iter().filter_map(Entry::host).filter(|host| !self.live.has_read(&host.key()));
        (in_all.try_into().unwrap_or(u32::MAX), hosts.collect())
    }

    fn host(&mut self, key: &HostKey) -> Option<Host> {
        self.fleet.cache.read(|store| store.host(key)).filter(|_| !self.live.has_read(key))
    }
}

//! Keeps a large pool small while it is forecast, so that a rebuild costs the same in a pool of any size.
//!
//! A pool of 3,000 (0/1) that has replaced 1,000 behaves as one of 12 that has replaced 6: only the next
//! old Machines and the last new ones take part. So the others are set aside, and every count is lowered
//! to match. Old Machines come back in the order in which they go.

use std::collections::BTreeMap;

use super::{PoolId, World};
use crate::fleet::cut;
use crate::model::{Machine, Pool, State, count};
use crate::plan::{mistakes, servers};
use crate::settings::{Settings, own_holds};

/// A pool with fewer Machines than this is left whole.
const SMALL: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shelf {
    /// The set that was new when they were set aside. Its Machines are in no order.
    new_set: String,
    /// By set. The last is the next to go.
    machines: BTreeMap<String, Vec<Machine>>,
}

impl World {
    /// Sets aside what the Cluster's pools do not need now, and brings back what they soon will.
    pub fn shelve(&mut self, cluster: usize) {
        for id in (0..self.site.clusters[cluster].pools.len()).map(|pool| (cluster, pool)) {
            self.shelve_pool(id);
        }
    }

    pub fn unshelve(&mut self, id: PoolId) {
        for (set, machines) in std::mem::take(&mut self.state(id).shelf).machines {
            self.bring_back(id, &set, machines);
        }
    }

    fn shelve_pool(&mut self, id: PoolId) -> Option<()> {
        let (pool, aside) = (self.pool(id), &self.clusters[id.0].pools[id.1].shelf);
        if aside.machines.is_empty() && pool.machines().count() < SMALL {
            return None;
        }
        let (new, window) = (pool.new_set()?.name.clone(), self.window(id));
        if aside.new_set != new {
            self.unshelve(id);
            self.can_shelve(id).then(|| self.shelve_old(id, window))?;
            self.state(id).shelf.new_set.clone_from(&new);
        }
        for set in self.pool(id).old_sets().iter().map(|set| set.name.clone()).collect::<Vec<_>>() {
            let lacking = window.saturating_sub(self.plain(id, &set).count());
            let Some(shelved) = self.state(id).shelf.machines.get_mut(&set) else { continue };
            let next = shelved.split_off(shelved.len().saturating_sub(lacking));
            self.bring_back(id, &set, next);
        }
        // The latest stay, since `soak` goes by them. The set's status must already count those that go.
        let counted = self.state(id).statuses.get(&new)?.available as usize;
        if counted >= 2 * window && self.can_shelve(id) {
            let mut done: Vec<_> = self.plain(id, &new).map(|m| (m.available_since, m.name.clone())).collect();
            done.sort();
            done.truncate(done.len().min(counted).saturating_sub(window));
            self.set_aside(id, &new, done.into_iter().map(|(_, name)| name));
        }
        Some(())
    }

    fn shelve_old(&mut self, id: PoolId, window: usize) {
        let cluster = cut(&self.site, [&self.site.clusters[id.0]].into_iter());
        let queue = servers(&cluster, self.now).swap_remove(0).swap_remove(id.1).to_go;
        let places: BTreeMap<_, _> = queue.into_iter().map(|server| server.machine).zip(0..).collect();
        for set in self.pool(id).old_sets().iter().map(|set| set.name.clone()).collect::<Vec<_>>() {
            let mut later: Vec<(&usize, _)> =
                self.plain(id, &set).filter_map(|m| Some((places.get(&m.name)?, m.name.clone()))).collect();
            later.sort();
            let counted = self.state(id).statuses.get(&set).map_or(0, |status| status.available as usize);
            let spare = later.len().min(counted).saturating_sub(window);
            self.set_aside(id, &set, later.into_iter().rev().take(spare).map(|(_, name)| name));
        }
    }

    /// How many Machines of each set stay: more than move at once, and more than the canaries.
    fn window(&self, id: PoolId) -> usize {
        let pool = self.pool(id);
        let canary = Settings::of_cluster(&self.site.clusters[id.0]).for_pool(pool).canary.unwrap_or(0);
        2 * (pool.max_surge as usize + pool.max_unavailable as usize + 2) + canary as usize
    }

    /// Not while the pool shrinks, or stands for a cause that one of these Machines may be.
    fn can_shelve(&self, id: PoolId) -> bool {
        let pool @ Pool { replicas, max_surge, sets, .. } = self.pool(id);
        !(pool.paused || pool.on_delete || pool.updates_in_place())
            && sets
                .iter()
                .all(|set| set.replicas <= *replicas && count(&set.machines) <= replicas.saturating_add(*max_surge))
            && sets.iter().map(|set| u64::from(set.replicas)).sum::<u64>()
                <= u64::from(*replicas) + u64::from(*max_surge)
            && mistakes(&self.site, &self.site.clusters[id.0], pool).is_empty()
    }

    /// The set's Machines that serve, and that no gate tells from the others.
    fn plain(&self, id: PoolId, set: &str) -> impl Iterator<Item = &Machine> {
        let (cluster, pool) = (&self.site.clusters[id.0], self.pool(id));
        self.set(id, set).into_iter().flat_map(|set| &set.machines).filter(move |machine| {
            let host = machine.host(&self.site.hosts);
            machine.state(cluster, None) == State::Serving
                && machine.delete_mark.is_none()
                && host.is_none_or(|host| host.fault.is_none())
                && own_holds(pool, &machine.annotations).next().is_none()
                && Settings::of_server(machine, host).keep.is_none()
        })
    }

    fn set_aside(&mut self, id: PoolId, set: &str, names: impl Iterator<Item = String>) -> Option<()> {
        let places: BTreeMap<_, usize> = names.zip(0..).collect();
        let machines = &mut self.set_mut(id, set)?.machines;
        let mut taken: Vec<_> = machines.extract_if(.., |machine| places.contains_key(&machine.name)).collect();
        taken.sort_by_cached_key(|machine| places[&machine.name]);
        self.recount(id, set, -i32::try_from(taken.len()).ok()?);
        self.state(id).shelf.machines.entry(set.to_owned()).or_default().extend(taken);
        Some(())
    }

    fn bring_back(&mut self, id: PoolId, set: &str, machines: Vec<Machine>) -> Option<()> {
        let change = i32::try_from(machines.len()).ok().filter(|change| *change > 0)?;
        let present = &mut self.set_mut(id, set)?.machines;
        present.extend(machines);
        present.sort_by(|a, b| a.name.cmp(&b.name));
        self.recount(id, set, change)
    }

    /// Moves every count that includes the set's Machines.
    fn recount(&mut self, id: PoolId, name: &str, change: i32) -> Option<()> {
        let shift = |count: &mut u32| *count = count.saturating_add_signed(change);
        let status = self.state(id).statuses.get_mut(name)?;
        shift(&mut status.machines);
        shift(&mut status.available);
        let pool = self.pool_mut(id);
        shift(&mut pool.replicas);
        pool.sets.iter_mut().flat_map(|set| &mut set.marks.size).for_each(|size| shift(&mut size.pool));
        let set = self.set_mut(id, name)?;
        set.shelved = set.shelved.saturating_add_signed(-change);
        let marks = &mut set.marks;
        let marked = [
            marks.wanted.as_mut().map(|ask| &mut ask.replicas),
            marks.permit.as_mut().map(|permit| &mut permit.replicas),
            marks.size.as_mut().map(|size| &mut size.set),
        ];
        marked.into_iter().flatten().chain([&mut set.replicas]).for_each(shift);
        Some(())
    }
}

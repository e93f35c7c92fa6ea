//! Which Clusters the manager plans, and when. One that it forgets to wake shows as a write left at rest.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::Timestamp;
use pacer_core::fleet::{Clusters, Ledger};
use pacer_core::forecast::world::World;
use pacer_core::model::{Cluster, Provider};
use pacer_core::plan::{Basis, ClusterPlan};

use crate::manager::Manager;

#[derive(Default)]
pub struct Queue {
    /// `None` until a new leader has planned every Cluster once.
    ledger: Option<Ledger>,
    due: BTreeSet<usize>,
    alarms: BTreeMap<usize, Timestamp>,
}

impl Queue {
    /// Any change may be one of a host too.
    pub fn changed(&mut self, clusters: impl IntoIterator<Item = usize>) {
        self.due.extend(clusters);
        self.ledger.iter_mut().for_each(|ledger| ledger.host_changed(Provider::Metal3, "metal"));
    }

    /// One pass, over those that the ledger wakes, or else over one or all of those that are due.
    pub fn pass(&mut self, manager: &mut Manager, world: &World, dice: &mut Rng) -> BTreeMap<usize, ClusterPlan> {
        let clusters = &world.site.clusters;
        if manager.lag.take_if(|lag| lag.until <= world.now).is_some() {
            self.changed(0..clusters.len());
        }
        self.due.extend(self.alarms.extract_if(.., |_, due| *due <= world.now).map(|(cluster, _)| cluster));
        let ledger = self.ledger.get_or_insert_with(|| {
            let (mut ledger, cache) = (Ledger::default(), manager.view(world, &Basis::default()));
            ledger.plan(&clusters.iter().map(Cluster::key).collect(), &mut &*cache, world.now + world.clock_skew);
            self.due.extend(0..clusters.len());
            ledger
        });
        let mut due: Clusters = ledger.woken(|_| true).into_iter().collect();
        if due.is_empty() || dice.bool() {
            let some =
                if dice.bool() { dice.choice(&self.due).into_iter().collect() } else { Vec::from_iter(&self.due) };
            due.extend(some.into_iter().map(|&index| clusters[index].key()));
        }
        let plans = manager.pass(world, ledger, due);
        for (index, plan) in &plans {
            self.due.remove(index);
            self.alarms.remove(index);
            // The manager goes by its own clock.
            self.alarms.extend(plan.wake_at().map(|at| (*index, at - world.clock_skew)));
        }
        plans
    }

    pub fn wake_all_at(&mut self, world: &World, time: Timestamp) {
        for cluster in 0..world.site.clusters.len() {
            self.alarms.entry(cluster).and_modify(|due| *due = time.min(*due)).or_insert(time);
        }
    }

    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let is_due =
            !self.due.is_empty() || self.ledger.as_ref().is_none_or(|ledger| !ledger.woken(|_| true).is_empty());
        if is_due { Some(now) } else { self.alarms.values().copied().min() }
    }
}

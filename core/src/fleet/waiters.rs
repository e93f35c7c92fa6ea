//! The Clusters whose next step depends on the others, and which of them have a plan that is out of date.
//!
//! Thousands may wait for one slot or one spare, and each change outdates them all. So those that wait for the
//! same things are kept together, and the work for a change follows the number of such groups.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Clusters;
use crate::model::ClusterKey;
use crate::plan::Interest;

/// So many of the Clusters that wait are planned at once. The most urgent come first, so more would only wait on.
pub const FEW: usize = 8;

#[derive(Debug, Default)]
pub struct Waiters {
    /// By their interest, less its urgency. None is empty.
    groups: BTreeMap<Interest, Group>,
    interests: BTreeMap<ClusterKey, Interest>,
    /// Counts the changes, to tell which has been out of date the longest.
    changes: u64,
}

#[derive(Debug, Default)]
pub struct Group {
    current: BTreeSet<Place>,
    /// Each with the first change that its last plan knows nothing of.
    stale: BTreeMap<Place, u64>,
}

/// The most urgent comes first.
type Place = (Reverse<u64>, ClusterKey);

impl Waiters {
    /// Its plan is current from now on.
    pub fn enter(&mut self, cluster: &ClusterKey, interest: Option<Interest>) {
        self.remove(cluster);
        if let Some(interest) = interest {
            self.insert(cluster, interest, None);
        }
    }

    /// Its last plan knows of all the changes so far.
    pub fn note_current(&mut self, cluster: &ClusterKey) {
        self.enter(cluster, self.interests.get(cluster).cloned());
    }

    pub fn outdate(&mut self, concerns: impl Fn(&Interest) -> bool) {
        self.changes += 1;
        for (_, group) in self.groups.iter_mut().filter(|(interest, _)| concerns(interest)) {
            group.stale.extend(std::mem::take(&mut group.current).into_iter().map(|place| (place, self.changes)));
        }
    }

    /// Outdates them, and has them [keen](Interest::is_keen).
    pub fn rouse(&mut self, concerns: impl Fn(&Interest) -> bool) {
        self.outdate(&concerns);
        let calm = self.groups.iter().filter(|(interest, _)| !interest.is_keen && concerns(interest));
        let calm: Vec<_> =
            calm.flat_map(|(_, group)| &group.stale).map(|((_, key), since)| (key.clone(), *since)).collect();
        for (cluster, since) in calm {
            if let Some(interest) = self.remove(&cluster) {
                self.insert(&cluster, Interest { is_keen: true, ..interest }, Some(since));
            }
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Interest, &Group)> + Clone {
        self.groups.iter()
    }

    /// A few of those that have been out of date the longest.
    pub fn stalest(&self) -> Clusters {
        let stale = self.groups.values().flat_map(|group| &group.stale);
        let mut stale: Vec<_> = stale.map(|((_, key), since)| (since, key)).collect();
        stale.sort_unstable();
        stale.into_iter().take(FEW).map(|(_, key)| key.clone()).collect()
    }

    fn insert(&mut self, cluster: &ClusterKey, interest: Interest, stale_since: Option<u64>) {
        let (shared, place) = split(cluster, &interest);
        let group = self.groups.entry(shared).or_default();
        match stale_since {
            Some(since) => drop(group.stale.insert(place, since)),
            None => drop(group.current.insert(place)),
        }
        self.interests.insert(cluster.clone(), interest);
    }

    fn remove(&mut self, cluster: &ClusterKey) -> Option<Interest> {
        let interest = self.interests.remove(cluster)?;
        let (shared, place) = split(cluster, &interest);
        let group = self.groups.get_mut(&shared)?;
        group.current.remove(&place);
        group.stale.remove(&place);
        if group.current.is_empty() && group.stale.is_empty() {
            self.groups.remove(&shared);
        }
        Some(interest)
    }
}

impl Group {
    pub fn has_current(&self) -> bool {
        !self.current.is_empty()
    }

    pub fn count_stale(&self) -> usize {
        self.stale.len()
    }
}

/// A few of those in these groups that may be planned, in order: those that contend, and then by urgency.
pub fn most_urgent<'a>(
    groups: impl Iterator<Item = (&'a Interest, &'a Group)>,
    only_stale: bool,
    may_be_planned: impl Fn(&ClusterKey) -> bool,
) -> Vec<ClusterKey> {
    let mut best = Vec::new();
    for (interest, group) in groups {
        let may = |(_, key): &&Place| may_be_planned(key);
        let current = group.current.iter().filter(may).take(if only_stale { 0 } else { FEW });
        best.extend(group.stale.keys().filter(may).take(FEW).chain(current).map(|place| (!interest.contends(), place)));
    }
    best.sort_unstable();
    best.into_iter().take(FEW).map(|(_, (_, key))| key.clone()).collect()
}

fn split(cluster: &ClusterKey, interest: &Interest) -> (Interest, Place) {
    (Interest { urgency: 0, ..interest.clone() }, (Reverse(interest.urgency), cluster.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_urgent_come_first_whatever_their_names_and_groups() {
        let mut waiters = Waiters::default();
        for (name, urgency, lacks_slot, is_keen) in
            [("a", 9, false, true), ("b", 1, true, false), ("c", 2, true, true), ("d", 3, true, false)]
        {
            let interest = Interest { urgency, lacks_slot, is_keen, ..Interest::default() };
            waiters.enter(&ClusterKey::new("site", name), Some(interest));
        }
        let stale = |waiters: &Waiters| -> String {
            most_urgent(waiters.groups(), true, |_| true).into_iter().map(|key| key.name).collect()
        };
        assert_eq!(stale(&waiters), "");
        waiters.outdate(|_| true);
        assert_eq!(stale(&waiters), "dcba");
        waiters.note_current(&ClusterKey::new("site", "c"));
        assert_eq!(stale(&waiters), "dba");
    }
}

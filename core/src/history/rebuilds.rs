//! What records amount to: rebuilds, and how long their stages take.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Fate, MachineRecord, Record, Stage};
use crate::model::OwnTimes;

/// An old Machine and the new one that took its place. Either may be lacking, as when a new Machine
/// fails and another is built. One that is updated in place is both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rebuild<'a> {
    pub old: Option<&'a MachineRecord>,
    pub new: Option<&'a MachineRecord>,
}

impl Record {
    /// In the order in which they began. Cluster API does not say which Machine replaces which, so those on
    /// one host are paired, and then the others in order.
    pub fn rebuilds(&self) -> Vec<Rebuild<'_>> {
        let mut touched: Vec<_> = self.machines.iter().filter(|machine| machine.outcome != Fate::Untouched).collect();
        touched.sort_by_key(|machine| {
            (machine.outcome == Fate::Failed, machine.stages.values().min().copied().unwrap_or(Timestamp::MAX))
        });
        let (old, new): (Vec<_>, Vec<_>) = touched.into_iter().partition(|machine| machine.is_old);
        let is_updated = |old: &MachineRecord| old.at(Stage::Updating).or(old.at(Stage::Available)).is_some();
        let mut all: Vec<_> =
            old.into_iter().map(|old| Rebuild { old: Some(old), new: is_updated(old).then_some(old) }).collect();
        // Under a surge a host goes from one rebuild's old Machine to the next one's new, so hosts pair nothing.
        let has_surged = |new: &MachineRecord| {
            all.iter()
                .filter_map(|rebuild| rebuild.old?.at(Stage::Draining))
                .min()
                .is_none_or(|first| new.at(Stage::Created) < Some(first))
        };
        let goes_by_host = !new.iter().any(|new| has_surged(new));
        let mut by_host: BTreeMap<_, _> = all
            .iter()
            .enumerate()
            .filter_map(|(position, rebuild)| Some((rebuild.old?.host.as_ref()?, position)))
            .collect();
        let mut others = Vec::new();
        for machine in new {
            match machine.host.as_ref().filter(|_| goes_by_host).and_then(|host| by_host.remove(host)) {
                Some(position) if all[position].new.is_none() => all[position].new = Some(machine),
                _ => others.push(machine),
            }
        }
        let mut others = others.into_iter();
        all.iter_mut().filter(|rebuild| rebuild.new.is_none()).for_each(|rebuild| rebuild.new = others.next());
        all.extend(others.map(|new| Rebuild { old: None, new: Some(new) }));
        all.sort_by_key(|rebuild| rebuild.started().unwrap_or(Timestamp::MAX));
        all
    }
}

impl Rebuild<'_> {
    fn machines(&self) -> impl Iterator<Item = &MachineRecord> {
        self.old.into_iter().chain(self.new)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.machines().flat_map(|machine| machine.stages.values()).min().copied()
    }

    /// `None` while it is under way, and if we did not see its end.
    pub fn ended(&self) -> Option<Timestamp> {
        let gone = self.old.filter(|old| Some(*old) != self.new).map(|old| old.at(Stage::Gone));
        let up =
            self.new.map(|new| new.at(if new.outcome == Fate::Failed { Stage::Draining } else { Stage::Available }));
        match (gone, up) {
            // The new Machine came to the old one's host, so that was gone before.
            (Some(None), Some(up))
                if self.old?.is_gone && self.old?.host.is_some() && self.old?.host == self.new?.host =>
            {
                up
            }
            (Some(gone), Some(up)) => gone.zip(up).map(|(gone, up)| gone.max(up)),
            (one, other) => one.or(other)?,
        }
    }

    /// The worse of its Machines'. `Serving` once the old is gone and the new one serves.
    pub fn outcome(&self) -> Fate {
        let worst = [Fate::Failed, Fate::UnderWay].into_iter().find(|fate| self.machines().any(|m| m.outcome == *fate));
        let unseen = self.ended().is_none().then_some(Fate::NotSeen);
        worst.or(unseen).unwrap_or_else(|| self.new.or(self.old).map_or(Fate::NotSeen, |machine| machine.outcome))
    }
}

/// The median of each stage over these records, and the most Machines that one rests on.
pub fn own_times<'a>(records: impl Iterator<Item = &'a Record>) -> (OwnTimes, usize) {
    let machines: Vec<_> = records.flat_map(|record| &record.machines).filter(|m| m.outcome != Fate::Failed).collect();
    let mut most = 0;
    let mut median = |from, to| {
        let taken = machines.iter().filter_map(|machine| Some(machine.at(to)?.duration_since(machine.at(from)?)));
        let mut taken: Vec<_> =
            taken.map(|time| time.clamp(SignedDuration::ZERO, SignedDuration::from_hours(24))).collect();
        taken.sort_unstable();
        most = most.max(taken.len());
        taken.get(taken.len().checked_sub(1)? / 2).copied()
    };
    let times = OwnTimes {
        drain: median(Stage::Draining, Stage::Cleaning),
        clean: median(Stage::Cleaning, Stage::Gone),
        provision: median(Stage::Provisioning, Stage::Joining).or_else(|| median(Stage::Updating, Stage::Available)),
        join: median(Stage::Joining, Stage::Available),
    };
    (times, most)
}

//! Wakes Cluster API, which after an outage of the webhook can be 1,000 s into back-off.

use jiff::Timestamp;

use super::write::{SetWrite, Write};
use crate::marks::{Marks, Permit};
use crate::model::{Cluster, MachineSet, Pool};

/// The pools for which it is to be woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    AllRolling,
    /// Those that have not asked for anything.
    Silent,
}

impl Wake {
    pub fn write(self, cluster: &Cluster, pool: &Pool, now: Timestamp) -> Option<Write> {
        let has_asked = pool.sets.iter().any(|set| set.marks.wanted.is_some());
        let may_be_stuck = pool.behind || (pool.is_rolling() && (self == Self::AllRolling || !has_asked));
        let is_due = may_be_stuck && pool.is_paced() && !cluster.freezes(pool);
        pool.new_set().filter(|set| is_due && set.marks.permit.is_none()).map(|set| touch(set, now))
    }
}

/// A write that wakes Cluster API and grants nothing: an expired permit, which the next plan removes.
fn touch(set: &MachineSet, now: Timestamp) -> Write {
    let permit = Some(Permit { replicas: set.replicas, expires: now });
    Write::Set(SetWrite::of(set, Marks { permit, ..set.marks }))
}

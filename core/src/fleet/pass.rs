//! Plan, read again, plan: no write is made until all that it rests on has been read live.

use jiff::Timestamp;

use super::{Clusters, Ledger, Source};
use crate::model::{ClusterKey, Site};
use crate::plan::{Basis, Plan};

/// Live objects may call for another victim, and so for another read. A site that changes under every
/// one of them must not keep the pass from its report.
const MOST_READS: u32 = 4;

pub struct Pass {
    pub clusters: Clusters,
    read: Basis,
    reads: u32,
}

pub enum Next {
    /// Read these live, lay them over the source, and decide again.
    Read(Basis),
    /// The plan's writes may be made.
    Write(Site, Plan),
}

impl Pass {
    /// Over the Clusters that are due, and their rivals that are in no other pass.
    pub fn over(
        mut clusters: Clusters,
        ledger: &Ledger,
        source: &mut impl Source,
        is_free: impl Fn(&ClusterKey) -> bool,
    ) -> Self {
        clusters.extend(ledger.rivals(&clusters, source, is_free));
        Self { clusters, read: Basis::default(), reads: 0 }
    }

    pub fn decide(&mut self, ledger: &mut Ledger, source: &mut impl Source, now: Timestamp) -> Next {
        let (site, mut plan) = ledger.plan(&self.clusters, source, now);
        let unread =
            Basis { clusters: &plan.basis.clusters - &self.read.clusters, hosts: &plan.basis.hosts - &self.read.hosts };
        if !unread.is_empty() && self.reads < MOST_READS {
            self.note_read(&unread);
            return Next::Read(unread);
        }
        for (cluster, own) in site.clusters.iter().zip(&mut plan.clusters).filter(|_| !unread.is_empty()) {
            if plan.basis.clusters.contains(&cluster.key()) {
                own.writes.clear();
                for pool in own.pools.iter_mut().chain(&mut own.control_plane) {
                    (pool.writes, pool.exceptions) = Default::default();
                }
                own.decide_at = Some(now);
            }
        }
        ledger.leads.defer_steps(&self.clusters, &site, &mut plan, now);
        Next::Write(site, plan)
    }

    /// For a read that no plan asked for.
    pub fn note_read(&mut self, basis: &Basis) {
        self.read.clusters.extend(basis.clusters.iter().cloned());
        self.read.hosts.extend(basis.hosts.iter().cloned());
        self.reads += 1;
    }

    /// After a read that failed. Returns the Clusters that were to be confirmed. The next decision keeps
    /// only the writes that rest on nothing.
    pub fn give_up(&mut self) -> Clusters {
        self.reads = MOST_READS;
        std::mem::take(&mut self.read).clusters
    }

    pub fn has_read(&self, cluster: &ClusterKey) -> bool {
        self.read.clusters.contains(cluster)
    }
}

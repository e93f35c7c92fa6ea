//! How long each pool's own rebuilds have taken, from its records.

use std::collections::BTreeMap;

use pacer_core::history::{Record, own_times};
use pacer_core::model::{OwnTimes, Site};
use pacer_core::text::{counted, duration};

use super::connection::Connection;
use super::times::Flags;
use crate::capi::kind::CLUSTER_LABEL;
use crate::capi::rollout_record::{self, Stored};

/// The records of more Clusters than this are not asked for by name.
const MOST_NAMED: usize = 50;

/// By namespace and pool, with the Machines that they rest on.
#[derive(Default)]
pub struct Learnt(BTreeMap<(String, String), (OwnTimes, usize)>);

impl Learnt {
    /// For these Clusters. Records that cannot be read teach nothing, and the site's own times then stand.
    pub async fn read(connection: &Connection, site: &Site, clusters: impl Iterator<Item = usize>) -> Self {
        let clusters: Vec<_> = clusters.map(|index| &site.clusters[index]).collect();
        let Some(first) = clusters.first() else { return Self::default() };
        let namespace = clusters.iter().all(|other| other.namespace == first.namespace).then_some(&*first.namespace);
        let names: Vec<_> = clusters.iter().map(|cluster| &*cluster.name).collect();
        let labels =
            if names.len() <= MOST_NAMED { format!("{CLUSTER_LABEL} in ({})", names.join(",")) } else { String::new() };
        let mut by_pool = BTreeMap::<_, Vec<Record>>::new();
        let keep = |Stored { namespace, record, .. }| {
            if let Ok(Record { pool, mut machines, .. }) = record {
                // Only their times count, and a fleet has tens of thousands.
                for m in &mut machines {
                    (m.name, m.node, m.host, m.domain) = Default::default();
                }
                by_pool.entry((namespace, pool)).or_default().push(Record { machines, ..Record::default() });
            }
        };
        drop(rollout_record::list(&connection.client, namespace, &labels, keep).await);
        Self(by_pool.into_iter().map(|(pool, records)| (pool, own_times(records.iter()))).collect())
    }

    /// Gives each pool the times that no flag sets, and returns a note on each, by its position.
    pub fn teach(&self, site: &mut Site, flags: Flags) -> BTreeMap<(usize, usize), String> {
        let mut notes = BTreeMap::new();
        for (index, cluster) in site.clusters.iter_mut().enumerate() {
            for (position, pool) in cluster.pools.iter_mut().enumerate() {
                let Some((times, samples)) = self.0.get(&(cluster.namespace.clone(), pool.name.clone())) else {
                    continue;
                };
                pool.times = flags.leave_of(*times);
                let OwnTimes { drain, clean, provision, join } = pool.times;
                let stages = [("drain", drain), ("clean", clean), ("provision", provision), ("join", join)].into_iter();
                let known: Vec<_> =
                    stages.filter_map(|(stage, time)| Some(format!("{} to {stage}", duration(time?)))).collect();
                let machines = counted(u32::try_from(*samples).unwrap_or(u32::MAX), "Machine");
                let note = format!("{} goes by its own records, of {machines}: {}.", pool.name, known.join(", "));
                notes.extend((!known.is_empty()).then_some(((index, position), note)));
            }
        }
        notes
    }
}

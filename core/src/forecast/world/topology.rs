//! ClusterClass: a version goes to the control plane first, and then to a few pools at a time.
//! A chained upgrade is taken as one step.

use super::{Edit, Revision, World};
use crate::model::{Pool, Template, count};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handout {
    pub concurrency: u32,
    pub order: Vec<String>,
}

impl World {
    pub(super) fn hand_out_versions(&mut self, index: usize) -> Option<()> {
        let (cluster, state) = (&self.site.clusters[index], &self.clusters[index]);
        let version = Some(cluster.topology.as_ref()?.version.clone());
        let plane = cluster.control_plane.as_ref().filter(|plane| plane.upgrading_from().is_none())?;
        let pools = cluster.pools.iter().enumerate().filter(|(_, pool)| pool.from_topology);
        let upgrading = count(pools.clone().filter(|(_, pool)| has_other_versions(pool)));
        if plane.version != version {
            let surges = !state.roll.deletes_first;
            return (upgrading == 0).then(|| self.edit(Edit::ControlPlane { cluster: index, version, surges }));
        }
        let mut waiting: Vec<_> = pools.filter(|(_, pool)| pool.version != version).collect();
        let order = &state.handout.order;
        waiting.sort_by_key(|(_, pool)| order.iter().position(|name| *name == pool.name).unwrap_or(usize::MAX));
        waiting.truncate(state.handout.concurrency.max(1).saturating_sub(upgrading) as usize);
        let edits = waiting.into_iter().filter_map(|(position, pool)| {
            let template = Template { version: version.clone(), ..pool.new_set()?.template.clone() };
            Some(Edit::Pool { pool: (index, position), to: Revision::New(Box::new(template)) })
        });
        edits.collect::<Vec<_>>().into_iter().for_each(|edit| self.edit(edit));
        Some(())
    }
}

fn has_other_versions(pool: &Pool) -> bool {
    pool.sets.iter().any(|set| !set.machines.is_empty() && set.template.version != pool.version)
}

//! ClusterClass: a version goes to the control plane first, and then to a few pools at a time.
//!
//! In a chained upgrade the control plane takes one minor at a time. Pools follow only where they
//! would else fall too far behind, and at the end.

use super::{Edit, Revision, World};
use crate::model::{Pool, Template, count};
use crate::version::{MAX_MINOR_SKEW, Version};
/// A longer chain is a slip of the pen, and is taken as one step so that the forecast ends.
const MOST_STEPS: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handout {
    pub concurrency: u32,
    pub order: Vec<String>,
}

impl World {
    pub(super) fn hand_out_versions(&mut self, index: usize) -> Option<()> {
        let (cluster, state) = (&self.site.clusters[index], &self.clusters[index]);
        let target = &cluster.topology.as_ref()?.version;
        let plane = cluster.control_plane.as_ref().filter(|plane| plane.upgrading_from().is_none())?;
        let pools = cluster.pools.iter().enumerate().filter(|(_, pool)| pool.from_topology);
        let upgrading = count(pools.clone().filter(|(_, pool)| has_other_versions(pool)));
        let version = plane.version.clone();
        let mut waiting: Vec<_> = pools.filter(|(_, pool)| pool.version != version).collect();
        let must_catch_up =
            waiting.iter().any(|(_, pool)| minors_between(pool.version.as_ref(), version.as_ref()) >= MAX_MINOR_SKEW);
        if version.as_ref() != Some(target) && !must_catch_up {
            let (next, surges) = (Some(next_step(version.as_ref(), target)), !state.roll.deletes_first);
            return (upgrading == 0).then(|| {
                self.site.clusters[index].topology.iter_mut().for_each(|topology| topology.step.clone_from(&next));
                self.edit(Edit::ControlPlane { cluster: index, version: next, surges });
            });
        }
        let order = &state.handout.order;
        waiting.sort_by_key(|(_, pool)| order.iter().position(|name| *name == pool.name).unwrap_or(usize::MAX));
        waiting.truncate(state.handout.concurrency.max(1).saturating_sub(upgrading) as usize);
        let edits = waiting.into_iter().filter_map(|(position, pool)| {
            let template = state.pools[position].upcoming.as_ref().unwrap_or(&pool.new_set()?.template);
            let template = Template { version: version.clone(), ..template.clone() };
            Some(Edit::Pool { pool: (index, position), to: Revision::New(Box::new(template)) })
        });
        edits.collect::<Vec<_>>().into_iter().for_each(|edit| self.edit(edit));
        Some(())
    }
}

/// Only the class knows the patch of a step on the way, which makes no difference to a forecast.
fn next_step(from: Option<&String>, target: &String) -> String {
    match minor(from) {
        Some(minor) if (2..=MOST_STEPS).contains(&minors_between(from, Some(target))) => format!("v1.{}", minor + 1),
        _ => target.clone(),
    }
}

fn minors_between(earlier: Option<&String>, later: Option<&String>) -> u64 {
    minor(later).zip(minor(earlier)).map_or(0, |(later, earlier)| later.saturating_sub(earlier))
}

fn minor(version: Option<&String>) -> Option<u64> {
    Some(Version::parse(version?)?.minor())
}

fn has_other_versions(pool: &Pool) -> bool {
    pool.sets.iter().any(|set| !set.machines.is_empty() && set.template.version != pool.version)
}

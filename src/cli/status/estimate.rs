//! The forecast of what is under way, cut down to what `status` shows of it.

use jiff::Timestamp;
use pacer_core::forecast::{MOST_MACHINES, Pacing, forecast_with_topologies};
use pacer_core::model::{Cluster, Pool, Site};

use super::document::{Estimate, Status};
use crate::cli::times::{Flags, Times, whole_second};

/// Made anew only when the site changes, so that a watch that has nothing to tell stays quiet.
#[derive(Default)]
pub struct Estimates {
    site: Site,
    by_cluster: Vec<Option<Estimate>>,
}

impl Estimates {
    pub fn add_to(&mut self, status: &mut Status, site: &Site, now: Timestamp) {
        if self.site != *site {
            *self = Self { site: site.clone(), by_cluster: estimates(site, now) };
        }
        for shown in &mut status.clusters {
            let index = site.clusters.iter().position(|c| c.namespace == shown.namespace && c.name == shown.name);
            // What this user cannot read may be plain to the manager, and where nothing is enforced no gate delays.
            let index = index.filter(|&index| is_predictable(&site.clusters[index]));
            shown.estimate = index.and_then(|index| self.by_cluster[index]);
        }
    }
}

fn is_predictable(cluster: &Cluster) -> bool {
    let mut templates = cluster.pools.iter().filter_map(Pool::new_set).map(|set| &set.template);
    cluster.problems.is_empty()
        && templates.all(|template| template.unreadable.is_none() && template.unreadable_hosts.is_none())
}

/// For each Cluster that has something left to do.
pub fn estimates(site: &Site, now: Timestamp) -> Vec<Option<Estimate>> {
    if machines_wanted(site) > MOST_MACHINES {
        return vec![None; site.clusters.len()];
    }
    let times = Times::of(site, Flags::default()).for_forecast();
    let forecast = forecast_with_topologies(site, &[], times, Pacing::Paced, now);
    let of_cluster = |index: usize| {
        let lanes = || forecast.lanes.iter().filter(move |lane| lane.group.cluster() == index);
        let mut paced = site.clusters[index].pools.iter().filter(|pool| pool.is_paced());
        let has_stalled = paced.any(|pool| pool.stalled.as_ref().is_some_and(|stall| stall.is_true));
        if has_stalled || lanes().any(|lane| lane.obstacle.is_some()) {
            return Some(Estimate { finish: None });
        }
        let end = lanes().filter_map(|lane| Some(lane.active.as_ref()?.to)).max()?;
        Some(Estimate { finish: Some(whole_second(end)) })
    };
    (0..site.clusters.len()).map(of_cluster).collect()
}

fn machines_wanted(site: &Site) -> u64 {
    let planes = site.clusters.iter().filter_map(|cluster| cluster.control_plane.as_ref()?.replicas).map(u64::from);
    let of_pool =
        |pool: &Pool| pool.sets.iter().map(|set| u64::from(set.replicas)).sum::<u64>().max(pool.replicas.into());
    site.clusters.iter().flat_map(|cluster| &cluster.pools).map(of_pool).chain(planes).sum()
}

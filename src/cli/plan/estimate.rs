//! The forecast of what is under way, cut down to what `status` shows of it.

use jiff::Timestamp;
use pacer_core::forecast::{self, Edit, Forecast, Pacing};
use pacer_core::model::Site;
use serde::Serialize;

use super::times::{Flags, Times};
use crate::cli::status::document::Status;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// `None` if it cannot finish as things stand.
    pub finish: Option<Timestamp>,
}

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
            shown.estimate = index.and_then(|index| self.by_cluster[index]);
        }
    }
}

/// For each Cluster that has something left to do.
pub(super) fn estimates(site: &Site, now: Timestamp) -> Vec<Option<Estimate>> {
    let forecast = forecast(site, &[], Times::of(site, Flags::default()), Pacing::Paced, now);
    let of_cluster = |index| {
        let lanes = || forecast.lanes.iter().filter(move |lane| lane.group.cluster() == index);
        if lanes().any(|lane| lane.obstacle.is_some()) {
            return Some(Estimate { finish: None });
        }
        let end = lanes().filter_map(|lane| Some(lane.active.as_ref()?.to)).max()?;
        Some(Estimate { finish: Some(whole(end)) })
    };
    (0..site.clusters.len()).map(of_cluster).collect()
}

/// A forecast in which each topology hands out its version as its Cluster says.
pub(super) fn forecast(site: &Site, edits: &[Edit], times: Times, pacing: Pacing, start: Timestamp) -> Forecast {
    let (mut site, mut edits) = (site.clone(), edits.to_vec());
    for (index, cluster) in site.clusters.iter_mut().enumerate() {
        let Some(topology) = &cluster.topology else { continue };
        let (concurrency, order) = (cluster.upgrade_concurrency, cluster.upgrade_order.clone());
        cluster.pools.iter_mut().for_each(|pool| pool.from_topology &= order.contains(&pool.name));
        edits.push(Edit::Topology { cluster: index, version: topology.version.clone(), concurrency, order });
    }
    forecast::forecast(&site, &edits, times.for_forecast(), pacing, start)
}

/// To the second.
pub(super) fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

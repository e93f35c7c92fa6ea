//! The forecast of what is under way, cut down to what `status` shows of it.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::JoinHandle;

use jiff::Timestamp;
use pacer_core::forecast::{MOST_MACHINES, Pacing, forecast_with_topologies};
use pacer_core::model::{Cluster, ClusterKey, Pool, Site, count};
use pacer_core::names::FLEET;

use super::document::{Estimate, Status};
use crate::cli::connection::Connection;
use crate::cli::own_times::Learnt;
use crate::cli::times::{Flags, Times, whole_second};

/// A forecast of more rebuilds than this would take longer than reading the cluster did.
const MOST_AT_ONCE: u64 = 200;

/// Made anew only when the site changes, so that a watch that has nothing to tell stays quiet.
#[derive(Default)]
pub struct Estimates {
    learnt: Learnt,
    site: Site,
    known: Known,
    /// A long forecast. Until it ends, the last is shown.
    running: Option<JoinHandle<Known>>,
}

type Known = BTreeMap<ClusterKey, Estimate>;

impl Estimates {
    /// With the times of the pools that roll, if an estimate will be made.
    pub async fn of(connection: &Connection, site: &Site, may_run_on: bool) -> Self {
        let is_wanted = may_run_on || rebuilds_left(site) <= MOST_AT_ONCE;
        let rolling = (0..site.clusters.len())
            .filter(|&index| is_wanted && site.clusters[index].pools.iter().any(Pool::is_rolling));
        Self { learnt: Learnt::read(connection, site, rolling).await, ..Self::default() }
    }

    /// Never waits for a long forecast. That is only made if `may_run_on`, for a later call to show.
    pub fn add_to(&mut self, status: &mut Status, site: &Site, now: Timestamp, may_run_on: bool) {
        if let Some(ended) = self.running.take_if(|running| running.is_finished()) {
            self.known = ended.join().unwrap_or_default();
        }
        let is_long = rebuilds_left(site) > MOST_AT_ONCE;
        if self.running.is_none() && self.site != *site && (may_run_on || !is_long) {
            self.site = site.clone();
            let mut site = site.clone();
            self.learnt.teach(&mut site, Flags::default());
            let estimate = move || {
                let all = site.clusters.iter().zip(estimates(&site, now));
                all.filter_map(|(cluster, estimate)| Some((cluster.key(), estimate?))).collect()
            };
            if is_long {
                self.running = Some(std::thread::spawn(estimate));
            } else {
                self.known = estimate();
            }
        }
        if is_long && !may_run_on {
            status
                .warnings
                .push("So much is left to do that an estimate would take a while: use --watch, or plan".to_owned());
        }
        // What this user cannot read may be plain to the manager, and where nothing is enforced no gate delays.
        let sees_fleet = |cluster: &Cluster| status.is_everywhere || !cluster.annotations.contains_key(FLEET);
        let predictable: BTreeSet<_> =
            site.clusters.iter().filter(|c| is_predictable(c) && sees_fleet(c)).map(Cluster::key).collect();
        for shown in &mut status.clusters {
            let key = predictable.get(&ClusterKey::new(&shown.namespace, &shown.name));
            shown.estimate = key.and_then(|key| self.known.get(key)).copied();
        }
    }
}

/// Of workers, beside which the control planes' are few.
fn rebuilds_left(site: &Site) -> u64 {
    let of_cluster = |cluster: &Cluster| {
        let of_pool = |pool: &Pool| {
            let done =
                pool.new_set().filter(|_| !cluster.has_version_to_come(pool)).map_or(0, |new| count(&new.machines));
            u64::from(pool.replicas.saturating_sub(done))
        };
        cluster.pools.iter().map(of_pool).sum::<u64>()
    };
    site.clusters.iter().map(of_cluster).sum()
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
        let first = forecast.lanes.partition_point(|lane| lane.group.cluster() < index);
        let lanes = || forecast.lanes[first..].iter().take_while(move |lane| lane.group.cluster() == index);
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

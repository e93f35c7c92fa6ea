//! Waves and freezes: which a seed chooses, and when the operator was told that they hold.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use pacer_core::control_plane_marks::Notes;
use pacer_core::forecast::world::World;
use pacer_core::lineage::Lineage;
use pacer_core::model::{Cluster, Machine, Pool, Site};
use pacer_core::names::WAVE;

use super::facts::Facts;
use super::scenario::{one_in, pick};
use crate::sites::{START, pools, set};

pub fn govern(site: &mut Site, dice: &mut Rng) {
    let (has_waves, first) = (!one_in(dice, 4), dice.usize(..site.clusters.len()));
    for (index, Cluster { annotations, .. }) in site.clusters.iter_mut().enumerate() {
        if !one_in(dice, 5) {
            set(annotations, "control-plane", "paced");
        }
        if has_waves {
            set(annotations, "wave", if index == first { 1 } else { 2 });
            set(annotations, "bake", pick(dice, &["0s", "0s", "10m"]));
        }
        if one_in(dice, 6) {
            set(annotations, "freeze", "2026-03-02 12:03..2026-03-02 12:30 UTC");
        }
    }
}

pub fn is_frozen(cluster: &Cluster, at: Timestamp) -> bool {
    let since_start = at.duration_since(START);
    cluster.annotations.contains_key("capi-pacer.io/freeze")
        && (SignedDuration::from_mins(3)..SignedDuration::from_mins(30)).contains(&since_start)
}

/// The Cluster of the wave before this one's.
pub fn earlier(world: &World, cluster: usize) -> Option<usize> {
    let wave = |cluster: usize| world.site.clusters[cluster].annotations.get(WAVE);
    (0..world.site.clusters.len()).find(|other| wave(*other) < wave(cluster))
}

/// Whether it has a Machine to replace, other than those that are kept.
pub fn is_rolling(world: &World, cluster: usize) -> bool {
    let mut own = pools(&world.site).into_iter().filter(|id| id.0 == cluster).map(|id| Facts::of(world, id));
    world.control_plane_has_work(cluster) || own.any(|pool| pool.is_paced() && !pool.has_only_kept_left())
}

/// Whether anything in it is a reason for a later wave to wait.
pub fn is_unproven(world: &World, index: usize, later: usize) -> bool {
    let cluster = &world.site.clusters[index];
    let is_unfinished = |pool: &Pool| pool.has_old() || pool.behind || cluster.has_version_to_come(pool);
    is_rolling(world, index)
        || cluster.paused
        || cluster.pools.iter().any(is_unfinished)
        || pools(&world.site).into_iter().any(|id| id.0 == index && !Facts::of(world, id).is_finished())
        || !cluster.machines().all(Machine::is_available)
        || rollbacks(cluster).next().is_some()
        || awaits_version(world, later)
}

/// Whether it heads for a version that the earlier wave was never given.
pub fn awaits_version(world: &World, cluster: usize) -> bool {
    let versions = |cluster: usize| versions(&world.site.clusters[cluster]);
    earlier(world, cluster).is_some_and(|earlier| versions(earlier).min() < versions(cluster).max())
}

fn versions(cluster: &Cluster) -> impl Iterator<Item = &String> {
    let of_pools = cluster.pools.iter().filter_map(|pool| pool.version.as_ref());
    of_pools.chain(cluster.control_plane.iter().filter_map(|plane| plane.version.as_ref()))
}

pub fn has_rollback(world: &World) -> bool {
    world.site.clusters.iter().any(|cluster| rollbacks(cluster).next().is_some())
}

/// As `capi-pacer resume` does.
pub fn resume(world: &mut World) {
    for cluster in &mut world.site.clusters {
        for (pool, revision) in rollbacks(cluster).collect::<Vec<_>>() {
            let annotations = pool.map_or(&mut cluster.annotations, |pool| &mut cluster.pools[pool].annotations);
            set(annotations, "resumed", format!("{revision}.0"));
        }
    }
}

/// Each with its pool, or none for the control plane.
fn rollbacks(cluster: &Cluster) -> impl Iterator<Item = (Option<usize>, u64)> {
    let revision = |lineage: &Lineage| lineage.is_rollback.then_some(lineage.revision);
    let of_plane = cluster.control_plane.as_ref().and_then(Notes::of).and_then(|notes| revision(&notes.lineage));
    let pools = cluster.pools.iter().enumerate();
    let of_pools =
        pools.filter_map(move |(index, pool)| Some((Some(index), revision(pool.new_set()?.lineage.as_ref()?)?)));
    of_pools.chain(of_plane.map(|revision| (None, revision)))
}

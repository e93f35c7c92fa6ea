//! The same check, with paced control planes and two waves.

use pacer_core::forecast::Group;
use pacer_core::model::{Cluster, Machine, count};
use pacer_core::names::WAVE;
use stateright::Property;

use super::state::{Fault, State, Without};
use super::{FINISH, Protocol, has_lost_one, is_deposed};
use crate::sites::{Builder, NEW, OLD, START, control_plane_roll, images};

const ORDER: &str = "a later wave is untouched while an earlier one has an old Machine";

pub fn properties() -> [Property<Protocol>; 2] {
    let one_down = |_: &Protocol, state: &State| {
        let is_within = |cluster: &Cluster| {
            let Some(replicas) = cluster.paced_control_plane().and_then(|plane| plane.replicas) else { return true };
            let replicas = replicas + cluster.pools.iter().map(|pool| pool.replicas).sum::<u32>();
            let serving = count(cluster.machines().filter(|machine| machine.is_available()));
            replicas <= serving + 1 + u32::from(has_lost_one(state) || is_deposed(state))
        };
        state.world.site.clusters.iter().all(is_within)
    };
    let in_order = |_: &Protocol, state: &State| match &state.world.site.clusters[..] {
        [first, second] if first.annotations.contains_key(WAVE) => {
            !first.pools[0].machines().any(is_old)
                || second.machines().all(|machine| is_old(machine) && machine.is_live())
        }
        _ => true,
    };
    [Property::always("one server is down in all", one_down), Property::always(ORDER, in_order)]
}

fn is_old(machine: &Machine) -> bool {
    machine.created < START
}

fn paced(builder: Builder, replicas: u32) -> Builder {
    let builder = builder.on_cluster("settle", "0s").on_cluster("max-unavailable", 1);
    builder.on_cluster("control-plane", "paced").control_plane(replicas)
}

/// Three control-plane nodes and a worker, with no spare host. Preflight refuses new workers until the three are done.
fn compact(faults: &[Fault]) -> Protocol {
    let mut builder = paced(Builder::new(), 3).pool(1, 0, 1);
    builder.last_pool().sets[0].template.kubeadm = true;
    let edits = [vec![control_plane_roll(0, NEW, false)], images(&builder.site, NEW)].concat();
    Protocol { site: builder.site.clone(), edits, ..Protocol::new(builder, faults) }
}

#[test]
fn a_compact_cluster_loses_one_server_at_a_time_and_finishes() {
    compact(&[Fault::Lost(Group::Pool((0, 0))), Fault::PermitsExpire, Fault::LeaderChange]).holds("compact");
}

#[test]
fn if_a_stranded_worker_counts_against_the_control_plane_both_wait_for_ever() {
    compact(&[Fault::Lost(Group::Pool((0, 0)))]).breaks(Without::SparingTheStranded, FINISH);
}

/// The first Cluster's pool, and the second's control plane and pool, all need the one spare host.
fn two_waves() -> Protocol {
    let first = super::cluster(Builder::new().on_cluster("wave", 1)).pool(1, 1, 0);
    let mut protocol = Protocol::new(paced(first.cluster().on_cluster("wave", 2), 1).pool(1, 1, 0), &[]);
    protocol.edits.push(control_plane_roll(1, OLD, true));
    protocol
}

#[test]
fn two_waves_share_one_spare_in_order_and_finish() {
    two_waves().holds("waves");
}

#[test]
fn without_waves_the_second_cluster_may_go_first() {
    two_waves().breaks(Without::Waves, ORDER);
}

//! Every interleaving of the real rule and planner with Cluster API, on sites of two pools, a
//! control plane and one spare host. The leader may crash at any time, and one other fault may strike.

mod fleets;
mod state;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use pacer_core::forecast::{Edit, Group};
use pacer_core::marks::Marks;
use pacer_core::model::{Machine, Pool, Site, count};
use stateright::{Checker, HasDiscoveries, Model, Property};

use self::state::{Fault, Move, Overtook, State, Without};
use crate::manager::Lagging;
use crate::sites::{Builder, OLD, images};

const BUDGET: &str = "the budget is kept, but for one write of a deposed leader";
const APPROVAL: &str = "no server is wiped past its pool's canaries";
const HOST: &str = "a worker finds a host, but for one race";
const CURRENT_SET: &str = "the set with the current template is never lowered";
const FINISH: &str = "every rollout can finish";

struct Protocol {
    site: Site,
    edits: Vec<Edit>,
    faults: Vec<Fault>,
    without: Option<Without>,
    /// The states from which the site is known to be able to finish.
    can_finish: Mutex<HashSet<u64>>,
}

impl Model for Protocol {
    type State = State;
    type Action = Move;

    fn init_states(&self) -> Vec<State> {
        vec![State::new(self.site.clone(), &self.edits)]
    }

    fn actions(&self, state: &State, moves: &mut Vec<Move>) {
        moves.extend(state.moves());
        moves.extend((!state.manager.writes.is_empty()).then_some(Move::Crash));
        moves.extend(self.faults.iter().filter(|_| state.faults.is_empty()).copied().map(Move::Fault));
    }

    fn next_state(&self, state: &State, next: Move) -> Option<State> {
        state.after(&next, self.without)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::always("strict surge", |_, state: &State| {
                pools(state).all(|pool| count(pool.machines()) <= pool.replicas + pool.max_surge)
            }),
            Property::always("only an earlier permit overtakes the control plane", |_, state: &State| {
                state.overtook_control_plane != Some(Overtook::Otherwise) || has_lost_one(state)
            }),
            Property::always(CURRENT_SET, |_, state: &State| !state.lowered_new_set),
            Property::always(BUDGET, |_, state: &State| {
                unreplaced(state) <= budget(state) + u32::from(is_deposed(state) || has_lost_one(state))
            }),
            Property::always(APPROVAL, |_, state: &State| {
                let old = |pool: &Pool| count(pool.sets[0].machines.iter().filter(|machine| machine.is_live()));
                pools(state).all(|pool| canaries(pool).is_none_or(|canaries| old(pool) + canaries >= pool.replicas))
            }),
            Property::always(HOST, |_, state: &State| {
                let has_raced =
                    is_deposed(state) || has_lost_one(state) || state.faults.contains(&Fault::ControlPlaneEdit);
                let hostless = count(pools(state).flat_map(Pool::machines).filter(|machine| machine.lacks_host()));
                hostless <= count(state.world.site.hosts.iter().filter(|host| host.is_free())) + u32::from(has_raced)
            }),
        ];
        properties.extend(fleets::properties());
        if matches!(self.without, None | Some(Without::SparingTheStranded)) {
            properties.push(Property::always(FINISH, Self::can_finish));
        }
        if self.without.is_none() && self.faults.contains(&Fault::ControlPlaneEdit) {
            properties.push(Property::sometimes("that race is real", |_, state: &State| {
                state.overtook_control_plane == Some(Overtook::ByEarlierPermit)
            }));
        }
        properties
    }
}

impl Protocol {
    /// Every pool has just got a new image.
    fn new(builder: Builder, faults: &[Fault]) -> Self {
        let site = builder.spares(1).site;
        Self { edits: images(&site, OLD), site, faults: faults.into(), without: None, can_finish: Mutex::default() }
    }

    /// Follows one path with no more faults, to a finished site or to a state known to lead to one.
    fn can_finish(&self, state: &State) -> bool {
        let (mut state, mut path) = (state.clone(), HashSet::new());
        loop {
            let mut hasher = DefaultHasher::new();
            state.hash(&mut hasher);
            if self.can_finish.lock().unwrap().contains(&hasher.finish()) {
                break;
            }
            let next = state.moves().find_map(|next| state.after(&next, self.without));
            match next {
                Some(next) if path.insert(hasher.finish()) => state = next,
                None if is_finished(&state) => break,
                _ => return false,
            }
        }
        self.can_finish.lock().unwrap().extend(path);
        true
    }

    fn holds(self, name: &str) {
        let checker = self.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
        println!("{name}: {} states, {} moves deep", checker.unique_state_count(), checker.max_depth());
        checker.assert_properties();
    }

    fn breaks(self, without: Without, property: &'static str) {
        let until = HasDiscoveries::AnyOf([property].into());
        let checker = Self { without: Some(without), ..self }.checker().finish_when(until).spawn_bfs().join();
        println!("broken, \"{property}\", by {:?}", checker.assert_any_discovery(property).into_actions());
    }
}

fn pools(state: &State) -> impl Iterator<Item = &Pool> {
    state.world.site.clusters.iter().flat_map(|cluster| &cluster.pools)
}

/// The workers that were removed, and have yet to be replaced.
fn unreplaced(state: &State) -> u32 {
    let has_been_up = |machine: &&Machine| machine.is_live() && machine.node_name.is_some();
    pools(state).map(|pool| pool.replicas.saturating_sub(count(pool.machines().filter(has_been_up)))).sum()
}

fn budget(state: &State) -> u32 {
    let clusters = state.world.site.clusters.iter();
    clusters.map(|cluster| cluster.annotations["capi-pacer.io/max-unavailable"].parse::<u32>().unwrap()).max().unwrap()
}

/// Nobody approves.
fn canaries(pool: &Pool) -> Option<u32> {
    pool.annotations.get("capi-pacer.io/canary").map(|count| count.parse().unwrap())
}

fn is_deposed(state: &State) -> bool {
    state.faults.contains(&Fault::LeaderChange)
}

fn has_lost_one(state: &State) -> bool {
    state.faults.iter().any(|fault| matches!(fault, Fault::Lost(_)))
}

fn is_finished(state: &State) -> bool {
    let world = &state.world;
    let is_done = |group| match group {
        Group::ControlPlane(cluster) => !world.control_plane_has_work(cluster),
        Group::Pool(pool) => {
            canaries(world.pool(pool)).is_some()
                || matches!(&world.pool(pool).sets[..], [set] if set.marks == Marks::default())
        }
    };
    let all_serve = pools(state).flat_map(Pool::machines).all(Machine::is_available);
    world.groups().all(is_done) && all_serve && unreplaced(state) == 0
}

fn cluster(builder: Builder) -> Builder {
    builder.on_cluster("settle", "0s").on_cluster("max-unavailable", 1).control_plane(1)
}

/// Both pools want the spare host and the budget.
fn rivals(faults: &[Fault]) -> Protocol {
    Protocol::new(cluster(Builder::new()).pool(1, 1, 1).pool(1, 1, 1), faults)
}

/// One pool is lowered by us if the other has the spare.
fn deleting_first(faults: &[Fault]) -> Protocol {
    let pools = cluster(Builder::new()).pool(1, 1, 0).pool(1, 1, 0);
    Protocol::new(pools.on_pool("replace", "delete-first-if-no-spare"), faults)
}

#[test]
fn the_promises_survive_a_change_of_leader_and_expired_permits() {
    rivals(&[Fault::LeaderChange, Fault::PermitsExpire, Fault::PermitsAge]).holds("leaders");
}

#[test]
fn the_promises_survive_an_edit_at_any_moment() {
    deleting_first(&[Fault::ControlPlaneEdit, Fault::Rollback((0, 1)), Fault::NewImage((0, 0))]).holds("edits");
}

/// Two Clusters want the one spare, while the sets and Machines of the first lag, or the hosts do, or all.
fn with_stale_caches(lags: &[(bool, bool)]) -> Protocol {
    let two = cluster(cluster(Builder::new()).pool(1, 1, 0).cluster()).pool(1, 1, 0);
    let lag = |&(own, hosts)| Fault::CacheLags(Lagging { sets: own, machines: own, hosts });
    Protocol::new(two, &lags.iter().map(lag).collect::<Vec<_>>())
}

#[test]
fn the_promises_survive_stale_caches_of_another_cluster_and_of_the_hosts() {
    with_stale_caches(&[(true, false), (false, true), (true, true)]).holds("caches");
}

#[test]
fn without_reading_the_spare_again_two_machines_are_given_the_same() {
    with_stale_caches(&[(false, true)]).breaks(Without::ReadingHosts, HOST);
}

/// One pool may replace one of its two Machines, and the other all.
fn with_a_canary(faults: &[Fault]) -> Protocol {
    Protocol::new(cluster(Builder::new()).pool(1, 0, 1).pool(2, 0, 1).on_pool("canary", 1), faults)
}

#[test]
fn the_promises_survive_a_reboot_at_any_moment() {
    with_a_canary(&[Fault::Reboot((0, 0)), Fault::Reboot((0, 1))]).holds("reboots");
}

/// We lower a set of three by as much as its limits allow, while the image is taken back.
#[test]
fn a_rollback_that_races_with_our_own_removal_costs_at_most_the_free_slots() {
    let site =
        Builder::new().on_cluster("settle", "0s").on_cluster("max-unavailable", 2).control_plane(1).pool(3, 0, 2);
    Protocol::new(site, &[Fault::Rollback((0, 0))]).holds("slots");
}

#[test]
fn if_a_machine_that_is_down_goes_for_free_a_reboot_loses_a_server() {
    with_a_canary(&[Fault::Reboot((0, 1))]).breaks(Without::DoubtingTheDown, APPROVAL);
}

#[test]
fn without_the_precondition_a_rollback_loses_a_server() {
    deleting_first(&[Fault::Rollback((0, 1))]).breaks(Without::Precondition, CURRENT_SET);
}

#[test]
fn without_counting_unused_permits_the_budget_is_overspent() {
    rivals(&[]).breaks(Without::CountingPermits, BUDGET);
}

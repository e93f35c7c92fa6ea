//! Judges a site that has come to rest: each pool has finished, or its reason is true.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use pacer_core::forecast::world::World;
use pacer_core::marks::Marks;
use pacer_core::model::{Machine, SetBy, State, count};
use pacer_core::plan::{Held, Plan, Reason, Report};

use super::facts::{Facts, in_flight};
use super::fleet;
use super::oracle::{Verdict, ensure};
use super::servers::Servers;
use crate::sites::pools;

pub fn reasons_are_true(world: &World, servers: &Servers, plan: &Plan) -> Verdict {
    pools(&world.site).into_iter().try_for_each(|id| {
        let (facts, plan) = (Facts::of(world, id), &plan.clusters[id.0].pools[id.1]);
        let name = &facts.pool.name;
        ensure(plan.writes.is_empty(), || format!("{name} is at rest with writes to make: {:?}", plan.writes))?;
        let Report::Paced { held, .. } = &plan.report else { return Ok(()) };
        let all = |held: &Held| held.gates().iter().map(|gate| Some(gate.reason())).collect();
        let reasons = held.as_ref().map_or(vec![None], all);
        ensure(reasons.iter().all(|reason| is_true(facts, servers, *reason)), || match held {
            Some(hold) => format!("{name} gives a false reason: {hold}"),
            None => format!("{name} has stopped, and gives no reason"),
        })?;
        // Neither a resize nor a refill waits for any gate.
        let (pool, live) = (facts.pool, facts.machines(|machine| machine.is_live() && !machine.lacks_host()));
        let asks = |way| {
            pool.sets.iter().any(|set| set.marks.wanted.is_some_and(|ask| ask.replicas.cmp(&set.replicas) == way))
        };
        let has_ask = asks(Ordering::Less) || asks(Ordering::Greater);
        // Deleting first leaves the ask for a surge unanswered while its own rebuild lasts.
        let rebuilds_instead = facts.setting("replace").is_some() && facts.in_flight() > 0;
        ensure(!has_ask || held.is_some() || rebuilds_instead, || {
            format!("{name} has an open ask, and gives no reason")
        })?;
        ensure(pool.sets.iter().all(|set| set.marks.permit.is_none()), || format!("{name} never uses its permit"))?;
        let is_paused = pool.sets.iter().any(|set| set.paused);
        let is_short = facts.machines(|_| true) < pool.replicas
            && asks(Ordering::Greater)
            && !facts.fails_preflight()
            && !is_paused;
        let is_protected =
            is_paused || servers.may_stay_large.contains(&id) || pool.machines().any(|m| facts.protects(m, servers));
        let is_over = live > pool.replicas + pool.max_surge && asks(Ordering::Less) && !is_protected;
        ensure(!is_short && !is_over, || format!("{name} is left with {live} Machines"))
    })
}

fn is_true(facts: Facts, servers: &Servers, reason: Option<Reason>) -> bool {
    let (world, pool) = (facts.world, facts.pool);
    let is_stuck_nearby = facts.siblings().any(|other| other.in_flight() > 0 || is_unready(other));
    let planes_work = (0..world.site.clusters.len()).any(|cluster| world.control_plane_has_work(cluster));
    let is_stuck_anywhere = is_stuck_anywhere(world);
    let storage = servers.storage.get(&facts.id).copied().unwrap_or_default();
    match reason {
        // Cluster API itself waits, or has been told to.
        None => {
            !pool.has_old()
                || pool.paused
                || pool.on_delete
                || facts.in_flight() > 0
                || pool.sets.iter().any(|set| set.paused)
        }
        Some(Reason::HeldByOperator) => {
            facts.is_held()
                || (facts.setting("forgive") == Some("forever") && facts.machines(Machine::is_condemned) > 0)
                || pool.machines().any(|m| facts.protects(m, servers))
        }
        Some(Reason::ControlPlaneBusy) => facts.control_plane_is_changing() || facts.cluster.paused,
        Some(Reason::PreflightFailing) => facts.fails_preflight() || pool.sets.iter().any(|set| set.paused),
        Some(Reason::WaitingForPool) => facts.earlier_pools().any(|earlier| {
            !earlier.is_finished() && (earlier.kept() == 0 || !earlier.has_only_kept_left() || is_unready(earlier))
        }),
        Some(Reason::WaitingForWave) => {
            fleet::earlier(world, facts.id.0).is_some_and(|earlier| fleet::is_unproven(world, earlier, facts.id.0))
        }
        Some(Reason::Halted) => {
            let is_own = |name: &str| name.starts_with(&facts.new.name) || servers.may_stay_large.contains(&facts.id);
            let failed = facts.new.failures.failed.iter().filter(|failure| is_own(&failure.machine));
            count(failed) >= facts.setting("max-failures").map_or(3, |limit| limit.parse().unwrap_or(u32::MAX))
        }
        Some(Reason::Kept) => facts.kept() > 0,
        Some(Reason::OtherDomainDown) => {
            facts.siblings().any(|other| !other.is_mended() || other.machines(|machine| !machine.is_available()) > 0)
        }
        Some(Reason::WaitingForRank) => {
            let ranks: BTreeSet<_> = facts.old_machines().map(|machine| facts.rank(machine)).collect();
            ranks.len() > 1 || !facts.is_mended()
        }
        Some(Reason::AwaitingApproval) => facts.canary().is_some(),
        Some(Reason::Soaking) => is_stuck_nearby || facts.machines(Machine::is_available) > pool.replicas,
        Some(Reason::GateClosed) => {
            facts.setting("wait-for").is_some() && storage.sick_since.or(storage.silent_since).is_some()
                || is_stuck_nearby
        }
        Some(Reason::BudgetSpent) => {
            // Where Cluster API counts on Machines that cannot come, it asks for more than maxUnavailable allows.
            let may_ask_too_much = pool.paused || facts.fails_preflight() || pool.sets.iter().any(|set| set.paused);
            let is_short = facts.machines(|machine| !machine.is_available()) + facts.missing() > 0;
            facts.budget_is_spent() || (facts.missing() >= pool.max_unavailable && (is_short || may_ask_too_much))
        }
        Some(Reason::SiteBusy) => is_stuck_anywhere,
        Some(Reason::NoSpareHost) => facts.free_hosts() == 0 || is_stuck_anywhere || planes_work,
        Some(Reason::SurgeFull) => {
            facts.machines(|_| true).max(pool.sets.iter().map(|set| set.replicas).sum())
                >= pool.replicas + pool.max_surge
                || facts.setting("replace") == Some("delete-first")
                || (pool.paused && pool.sets.iter().any(|set| set.replicas >= pool.replicas))
        }
        Some(
            Reason::NotEnforced
            | Reason::CannotWrite
            | Reason::ClusterUnreachable
            | Reason::InvalidSetting
            | Reason::CannotRead
            | Reason::Settling
            | Reason::Frozen
            | Reason::OutsideWindow,
        ) => false,
    }
}

pub fn is_stuck_anywhere(world: &World) -> bool {
    world.groups().any(|group| in_flight(world, group) > 0)
        || pools(&world.site).into_iter().any(|id| is_unready(Facts::of(world, id)))
}

/// It lacks a Machine or has one to lose, a set is paused, or one that its rollout built is down.
fn is_unready(facts: Facts) -> bool {
    let has_failed = facts.new.marks.rollout.is_some() && !facts.new.machines.iter().all(Machine::is_available);
    has_failed
        || facts.pool.sets.iter().any(|set| set.paused)
        || facts.pool.sets.iter().any(|set| count(&set.machines) > set.replicas)
        || facts.machines(|_| true) < facts.pool.replicas.max(facts.pool.sets.iter().map(|set| set.replicas).sum())
}

/// With no hold and no dead Node, one spare among equal hosts is enough for every rollout. With none,
/// so is a strategy or a setting that deletes first. But neither an update in place nor a later wave gives a host back.
pub fn does_no_harm(world: &World, servers: &Servers) -> Verdict {
    let all: Vec<_> = pools(&world.site).into_iter().map(|id| Facts::of(world, id)).collect();
    let mut machines = world.groups().flat_map(|group| world.machines(group));
    let needs_a_person = machines.any(|id| world.state_of(&id) == Some(State::Down))
        || all.iter().any(|f| f.pool.on_delete || f.cannot_mend_its_rack())
        || (0..world.site.clusters.len()).any(|cluster| fleet::awaits_version(world, cluster))
        || all.iter().any(|f| fleet::earlier(world, f.id.0).is_some() && f.machines(|_| true) > f.pool.replicas)
        // Hosts are kept for the Machines that an unpaced pool has asked for, though it cannot create them yet.
        || all.iter().any(|f| !f.is_paced() && f.awaits_version() && count(&f.new.machines) < f.new.replicas)
        || (!servers.may_stay_large.is_empty() && all.iter().any(|f| f.control_plane_is_changing()));
    let hosts_differ = world.site.hosts.iter().any(|host| host.labels.contains_key("role"))
        || all.iter().any(|facts| facts.claim().reuses_hosts);

    let planes = world.site.clusters.iter().filter_map(|cluster| cluster.control_plane.as_ref()?.replicas);
    let hosts_of = |f: &Facts| f.pool.replicas.max(if f.pool.updates_in_place() { f.machines(|_| true) } else { 0 });
    let replicas: u32 = all.iter().map(hosts_of).chain(planes).sum();
    let needs_spare = |facts: &Facts| {
        let deletes_first = facts.is_paced() && (facts.pool.max_unavailable > 0 || facts.setting("replace").is_some());
        facts.control_plane_is_changing() || !(facts.is_finished() || deletes_first)
    };
    let has_enough = count(&world.site.hosts) >= replicas + u32::from(all.iter().any(needs_spare));
    match all.iter().find(|facts| !facts.is_finished() && has_enough && !hosts_differ && !needs_a_person) {
        Some(facts) => Err(format!("{} is stopped, though the site has enough hosts", facts.pool.name)),
        None => Ok(()),
    }
}

pub fn all_is_done(world: &World) -> Verdict {
    let stuck = (0..world.site.clusters.len()).find(|cluster| world.control_plane_has_work(*cluster));
    ensure(stuck.is_none(), || format!("the control plane of c{} does not finish", stuck.unwrap()))?;
    pools(&world.site).into_iter().try_for_each(|id| {
        let facts = Facts::of(world, id);
        let is_marked =
            facts.pool.sets.iter().any(|set| set.marks != Marks::default() || set.removed.annotation().is_some())
                || facts.machines(|machine| machine.delete_mark == Some(SetBy::Us)) > 0;
        ensure(facts.is_finished(), || format!("{} does not finish, though nothing is in its way", facts.pool.name))?;
        ensure(!is_marked, || format!("{} has finished, and still has our marks", facts.pool.name))
    })
}

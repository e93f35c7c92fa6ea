//! The planner: from a snapshot and a time to writes and reasons.
//!
//! # One rollout, in numbers
//!
//! A pool of 3 with maxSurge 0 and maxUnavailable 1 gets a new image, under `canary: "1"`. A set is written
//! with a letter for each Machine: `S` serving, `O` down, `D` deleting, `B` being built.
//!
//! | Old   | New  | Best offer              | Kind    | Closed for it      | So                                    |
//! |-------|------|-------------------------|---------|--------------------|---------------------------------------|
//! | `SSS` |      | old 3 to 2, as asked    | Rollout | nothing            | the victim is marked, and 2 permitted |
//! | `SSD` |      | none: 1 is missing      |         |                    | nothing                               |
//! | `SS`  |      | new 0 to 1              | Refill  | nothing            | 1 is permitted                        |
//! | `SS`  | `B`  | none: 1 is missing      |         |                    | nothing                               |
//! | `SS`  | `S`  | old 2 to 1              | Rollout | `AwaitingApproval` | the pool is held                      |
//! | `SO`  | `S`  | old 2 to 1, `O` first   | Rollout | `AwaitingApproval` | still held: `O` may be rebooting      |
//!
//! Once the revision is approved, `O` goes. Had its health check condemned it, the step would have been
//! of the kind Remediate, which passes `AwaitingApproval`.
//!
//! # The parts, each of which uses only those above it
//!
//! | Module                              | Answers                                                             |
//! |-------------------------------------|---------------------------------------------------------------------|
//! | `facts`                             | What state is each Machine and Cluster in, and which hosts fit?     |
//! | `intent`, `removals`                | What will a pool have and lack, once its permits are used?          |
//! | `spares`, `usage`, `planned`        | And all pools together?                                             |
//! | `queue`, `servers`                  | Which server goes next?                                             |
//! | `reason`, `table`                   | Which gates are there, and which kind of step waits for which?      |
//! | `step`                              | What would one replica more or less do, and so what kind is it?     |
//! | `closed`, `gates`, `held`           | Which gates are closed, and how is that said?                       |
//! | `schedule`                          | Which steps are offered, and who goes first?                        |
//! | `marking`, `remediation`, `stall`   | What is written, and what has stopped moving?                       |
//! | `sharing`, `basis`                  | What must other Clusters' plans know, and what do the writes rest on? |

mod basis;
mod clock;
mod closed;
mod facts;
mod gates;
mod held;
mod intent;
mod marking;
mod outcome;
mod planned;
mod queue;
mod reason;
mod remediation;
mod removals;
mod schedule;
mod servers;
mod sharing;
mod spares;
mod stall;
mod step;
mod table;
mod usage;
mod wake;
mod write;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::basis::Basis;
pub use self::closed::{ClosedGate, DomainOut, Halt, Holder, Kept, WaveCause};
pub use self::facts::preflight::failures as preflight_failures;
pub use self::facts::{RuledOut, domain_of};
pub use self::held::Held;
pub use self::marking::PERMIT_LIFE;
pub use self::outcome::{ClusterPlan, Figures, Plan, PoolPlan, Report};
pub use self::reason::{Nature, Reason};
pub use self::schedule::Exception;
pub use self::servers::{Server, Servers};
pub use self::sharing::Interest;
pub use self::stall::Stall;
pub use self::table::StepKind;
pub use self::wake::Wake;
pub use self::write::{ControlPlaneWrite, MarkWrite, SetWrite, Write};

use self::clock::Clock;
use self::facts::{Claims, ClusterFacts, Role};
use self::planned::{Planned, PoolIndex};
use self::remediation::Remediation;
use self::schedule::Schedule;
use crate::model::{Claim, Cluster, Pool, Site, Standing};
use crate::names::SKIP_REMEDIATION;
use crate::settings::{Mistake, Settings};

pub fn plan(site: &Site, now: Timestamp) -> Plan {
    let (clocks, claims) = (clocks_of(site, now), Claims::of(site));
    let facts = facts_of(site, &claims, &clocks);
    let schedule = Schedule::of(Planned::new(site, &facts, &claims));
    let clusters = facts.iter().enumerate().map(|(index, facts)| {
        let (remediation, stall_clock) = (Remediation::of(facts.cluster, &facts.pools, facts.clock), Clock::at(now));
        let pools = schedule.planned.pools_of(index).map(|pool| pool_plan(&schedule, &remediation, pool, &stall_clock));
        let used = schedule.planned.usage.clusters[index];
        ClusterPlan {
            pools: pools.collect(),
            control_plane: control_plane_plan(&schedule, index, &stall_clock),
            writes: remediation.check_writes(),
            figures: figures_of(&schedule.planned, index),
            rebuilds: used.rebuilds.saturating_add(used.control_plane_rebuilds),
            demand: sharing::demand(&schedule, index),
            interest: sharing::interest(&schedule, index),
            standing: facts.standing.clone(),
            decide_at: facts.clock.alarm(),
            stall_at: stall_clock.alarm(),
        }
    });
    let clusters: Vec<_> = clusters.collect();
    Plan { basis: Basis::of(&schedule, &clusters), clusters }
}

/// How each Cluster stands now.
pub fn figures(site: &Site, now: Timestamp) -> Vec<Figures> {
    as_it_stands(site, &Claims::of(site), now, |planned| {
        (0..site.clusters.len()).map(|cluster| figures_of(planned, cluster)).collect()
    })
}

/// The servers of each pool of each Cluster.
pub fn servers(site: &Site, now: Timestamp) -> Vec<Vec<Servers>> {
    as_it_stands(site, &Claims::of(site), now, |planned| {
        let of_cluster = |cluster| planned.pools_of(cluster).map(|pool| Servers::of(planned, pool)).collect();
        (0..site.clusters.len()).map(of_cluster).collect()
    })
}

/// For each claim, the hosts that a new Machine could have now.
pub fn spare_hosts(site: &Site, wanted: &[&Claim], now: Timestamp) -> Vec<u32> {
    let (claims, mut counts) = (Claims::with(site, wanted), BTreeMap::new());
    as_it_stands(site, &claims, now, |planned| {
        let ids = wanted.iter().map(|claim| claims.id(claim));
        ids.map(|id| *counts.entry(id).or_insert_with(|| planned.usage.spares.count(id))).collect()
    })
}

/// With no permit counted and no step taken.
fn as_it_stands<T>(site: &Site, claims: &Claims, now: Timestamp, read: impl FnOnce(&Planned) -> T) -> T {
    let clocks = clocks_of(site, now);
    read(&Planned::new(site, &facts_of(site, claims, &clocks), claims))
}

/// How each Cluster that has a wave stands to the later ones.
pub fn standings(site: &Site, now: Timestamp) -> Vec<Option<Standing>> {
    facts_of(site, &Claims::of(site), &clocks_of(site, now)).into_iter().map(|facts| facts.standing).collect()
}

/// What holds the pool as `InvalidSetting`, or the control plane that stands in the shape of one.
pub fn mistakes(site: &Site, cluster: &Cluster, pool: &Pool) -> Vec<Mistake> {
    facts::settings_of(cluster, pool, &Settings::of_cluster(cluster), &site.hosts).mistakes
}

fn clocks_of(site: &Site, now: Timestamp) -> Vec<Clock> {
    site.clusters.iter().map(|_| Clock::at(now)).collect()
}

fn facts_of<'a>(site: &'a Site, claims: &Claims<'a>, clocks: &'a [Clock]) -> Vec<ClusterFacts<'a>> {
    site.clusters
        .iter()
        .zip(clocks)
        .map(|(cluster, clock)| ClusterFacts::of(cluster, claims, &site.hosts, clock))
        .collect()
}

fn figures_of(planned: &Planned, index: usize) -> Figures {
    let (cluster, used) = (&planned.site.clusters[index], planned.usage.clusters[index]);
    let budget = planned.clusters[index].settings.max_unavailable;
    Figures {
        control_plane_busy: cluster.control_plane.as_ref().and_then(gates::control_plane::busy),
        missing: used.missing,
        budget: budget.map(|budget| budget.of(used.workers)),
    }
}

fn pool_plan(schedule: &Schedule, remediation: &Remediation, pool: PoolIndex, stall_clock: &Clock) -> PoolPlan {
    let (intent, decision) = (schedule.planned.intent(pool), schedule.decision(pool));
    let (facts, clock, held) = (intent.facts, intent.facts.clock, decision.held.clone());
    let report = match facts.role {
        Role::Ignored | Role::Suspended => Report::Unchanged,
        Role::Unpaced => Report::Unpaced,
        Role::Paced => {
            let of_plane = schedule.control_planes[pool.cluster].as_ref().and_then(|decision| decision.held.as_ref());
            let stalled = stall::find(schedule.planned.site, facts, held.as_ref(), of_plane, stall_clock);
            Report::Paced { rolling: facts.rolling, stalled, held }
        }
    };
    let needs_answer = facts.role == Role::Paced && facts.pool.has_old() && !facts.has_only_kept_left;
    PoolPlan {
        report,
        writes: in_order(
            marking::writes(intent, schedule.planned.removals(pool), decision, clock),
            remediation.machine_writes(facts, clock),
        ),
        exceptions: decision.exceptions.clone(),
        query: if needs_answer { facts.settings.wait_for.clone() } else { None },
    }
}

fn control_plane_plan(schedule: &Schedule, cluster: usize, stall_clock: &Clock) -> Option<PoolPlan> {
    let facts = schedule.planned.clusters[cluster].control_plane.as_ref()?;
    let decision = schedule.control_planes[cluster].as_ref()?;
    let report = match facts.role {
        Role::Ignored | Role::Suspended => Report::Unchanged,
        Role::Unpaced => Report::Unpaced,
        Role::Paced => {
            let stalled = stall::of_control_plane(schedule.planned.site, facts, decision, stall_clock);
            Report::Paced { rolling: facts.is_under_way(), held: decision.held.clone(), stalled }
        }
    };
    let query = facts.settings.wait_for.clone().filter(|_| facts.role == Role::Paced && facts.is_under_way());
    Some(PoolPlan { report, writes: decision.writes.clone(), exceptions: decision.exceptions.clone(), query })
}

/// A skip protects a Machine, so it does not wait behind a write that may fail. A second write to one
/// Machine would fail its precondition; the first brings on the plan that makes it.
fn in_order(steps: Vec<Write>, mut health: Vec<Write>) -> Vec<Write> {
    let is_same = |a: &Write, b: &Write| matches!((a, b), (Write::Machine(a), Write::Machine(b)) if a.name == b.name);
    health.retain(|write| !steps.iter().any(|step| is_same(step, write)));
    let is_skip =
        |write: &Write| matches!(write, Write::Machine(mark) if mark.present && mark.annotation == SKIP_REMEDIATION);
    let (skips, others) = health.into_iter().partition(is_skip);
    [skips, steps, others].concat()
}

#[cfg(test)]
mod tests;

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
//! | `facts`                             | What state is each Machine in, who protects it, which hosts fit?    |
//! | `intent`, `removals`                | What will a pool have and lack, once its permits are used?          |
//! | `spares`, `usage`, `planned`        | And all pools together?                                             |
//! | `queue`, `servers`                  | Which server goes next?                                             |
//! | `reason`, `table`                   | Which gates are there, and which kind of step waits for which?      |
//! | `step`                              | What would one replica more or less do, and so what kind is it?     |
//! | `closed`, `gates`, `held`           | Which gates are closed, and how is that said?                       |
//! | `schedule`                          | Which steps are offered, and who goes first?                        |
//! | `marking`, `remediation`, `stall`   | What is written, and what has stopped moving?                       |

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
mod spares;
mod stall;
mod step;
mod table;
mod usage;
mod wake;
mod write;

use jiff::Timestamp;

pub use self::closed::{ClosedGate, DomainOut, Holder, Kept};
pub use self::facts::RuledOut;
pub use self::facts::preflight::failures as preflight_failures;
pub use self::held::Held;
pub use self::marking::PERMIT_LIFE;
pub use self::outcome::{ClusterPlan, Figures, Plan, PoolPlan, Report};
pub use self::reason::{Nature, Reason};
pub use self::schedule::Exception;
pub use self::servers::{Server, Servers};
pub use self::stall::Stall;
pub use self::table::StepKind;
pub use self::wake::Wake;
pub use self::write::{MarkWrite, SetWrite, Write};

use self::clock::Clock;
use self::facts::{Claims, PoolFacts, Role};
use self::planned::{Planned, PoolIndex};
use self::remediation::Remediation;
use self::schedule::Schedule;
use crate::model::{Cluster, Pool, Site};
use crate::names::SKIP_REMEDIATION;
use crate::settings::{Mistake, Settings};

pub fn plan(site: &Site, now: Timestamp) -> Plan {
    let (clock, claims) = (Clock::at(now), Claims::of(site));
    let pools = facts_of(site, &claims, &clock);
    let schedule = Schedule::of(Planned::new(site, &pools, &claims, &clock));
    let clusters = site.clusters.iter().zip(&pools).enumerate().map(|(index, (cluster, pools))| {
        let remediation = Remediation::of(cluster, pools, &clock);
        let pool_plan = |pool| pool_plan(&schedule, &remediation, PoolIndex { cluster: index, pool });
        ClusterPlan {
            pools: (0..pools.len()).map(pool_plan).collect(),
            writes: remediation.check_writes(),
            figures: figures_of(&schedule.planned, index),
        }
    });
    Plan { clusters: clusters.collect(), rebuilds: schedule.planned.usage.rebuilds, wake_at: clock.alarm() }
}

/// How each Cluster stands now, with no permit counted and no step taken.
pub fn figures(site: &Site, now: Timestamp) -> Vec<Figures> {
    let (clock, claims) = (Clock::at(now), Claims::of(site));
    let pools = facts_of(site, &claims, &clock);
    let planned = Planned::new(site, &pools, &claims, &clock);
    (0..site.clusters.len()).map(|cluster| figures_of(&planned, cluster)).collect()
}

/// The servers of each pool of each Cluster, with no permit counted and no step taken.
pub fn servers(site: &Site, now: Timestamp) -> Vec<Vec<Servers>> {
    let (clock, claims) = (Clock::at(now), Claims::of(site));
    let pools = facts_of(site, &claims, &clock);
    let planned = Planned::new(site, &pools, &claims, &clock);
    let of_cluster = |(cluster, pools): (usize, &Vec<_>)| {
        (0..pools.len()).map(|pool| Servers::of(&planned, PoolIndex { cluster, pool })).collect()
    };
    pools.iter().enumerate().map(of_cluster).collect()
}

/// What holds the pool as `InvalidSetting`.
pub fn mistakes(site: &Site, cluster: &Cluster, pool: &Pool) -> Vec<Mistake> {
    facts::settings_of(cluster, pool, &Settings::of_cluster(cluster), &site.hosts).mistakes
}

fn facts_of<'a>(site: &'a Site, claims: &Claims<'a>, clock: &Clock) -> Vec<Vec<PoolFacts<'a>>> {
    let clusters = site.clusters.iter().map(|cluster| {
        let defaults = Settings::of_cluster(cluster);
        cluster.pools.iter().map(|pool| PoolFacts::of(cluster, pool, &defaults, claims, &site.hosts, clock)).collect()
    });
    clusters.collect()
}

fn figures_of(planned: &Planned, index: usize) -> Figures {
    let (cluster, used) = (&planned.site.clusters[index], planned.usage.clusters[index]);
    let pools = planned.siblings(PoolIndex { cluster: index, pool: 0 });
    let budget = pools.first().and_then(|pool| pool.facts.settings.max_unavailable);
    Figures {
        control_plane_busy: cluster.control_plane.as_ref().and_then(gates::control_plane::busy),
        missing: used.missing,
        budget: budget.map(|budget| budget.of(used.workers)),
        spare_hosts: pools.iter().map(|pool| Some(planned.usage.spares.count(pool.new_claim()?))).collect(),
    }
}

fn pool_plan(schedule: &Schedule, remediation: &Remediation, pool: PoolIndex) -> PoolPlan {
    let Planned { site, clock, .. } = schedule.planned;
    let (intent, decision) = (schedule.planned.intent(pool), schedule.decision(pool));
    let (facts, held) = (intent.facts, decision.held.clone());
    let report = match facts.role {
        Role::Ignored | Role::Suspended => Report::Unchanged,
        Role::Unpaced => Report::Unpaced,
        Role::Paced => {
            Report::Paced { rolling: facts.rolling, stalled: stall::find(site, facts, held.as_ref(), clock), held }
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

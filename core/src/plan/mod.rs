//! The planner: from a snapshot and a time to permits and reasons.
//!
//! Each pool gets a draft of its sets. Steps are then tried on the drafts one replica at a time,
//! against the gates and a ledger of what all pools already use.

mod clock;
mod draft;
mod forgive;
mod gates;
mod hold;
mod ledger;
mod member;
mod preflight;
mod schedule;
mod spares;
mod stall;
mod steps;
mod victims;
mod wake;
mod writes;

use jiff::Timestamp;

pub use hold::{Hold, Holder, Reason};
pub use preflight::failures as preflight_failures;
pub use spares::RuledOut;
pub use stall::Stall;
pub use victims::deletion_order;
pub use wake::Wake;
pub use writes::{MachineWrite, PERMIT_LIFE, SetWrite, Write};

use self::clock::Clock;
use self::member::{Member, Role};
use self::schedule::Schedule;
use self::spares::Classes;
use crate::model::Site;
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// In the order of the site's Clusters.
    pub clusters: Vec<ClusterPlan>,
    /// The rebuilds under way in the site, with those that this plan starts.
    pub rebuilds: u32,
    /// When the passing of time alone may next change the plan.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterPlan {
    /// In the order of the Cluster's pools.
    pub pools: Vec<PoolPlan>,
    /// Why the control plane is not idle.
    pub control_plane_busy: Option<String>,
    /// The workers that count against the budget, with those that this plan removes.
    pub missing: u32,
    pub budget: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolPlan {
    pub report: Report,
    /// To be made in this order, and no further once one fails.
    pub writes: Vec<Write>,
    /// The `wait-for` query for which the next snapshot should have a fresh answer.
    pub query: Option<String>,
    /// The hosts that a new Machine could have now, where we know the provider.
    pub spare_hosts: Option<u32>,
}

/// What the pool's conditions should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// Whatever they say now: the pool is paused, out of scope, or ahead of Cluster API.
    Unchanged,
    /// Nothing: the pool is not paced.
    Unpaced,
    Paced {
        rolling: bool,
        held: Option<Hold>,
        stalled: Option<Stall>,
    },
}

pub fn plan(site: &Site, now: Timestamp) -> Plan {
    let clock = Clock::at(now);
    let classes = Classes::of(site);
    let defaults: Vec<_> = site.clusters.iter().map(Settings::of_cluster).collect();
    let members: Vec<_> = site
        .clusters
        .iter()
        .zip(&defaults)
        .enumerate()
        .map(|(index, (cluster, defaults))| Member::all_of(index, cluster, defaults, &clock))
        .collect();

    let mut schedule = Schedule::new(site, &members, &classes, &clock);
    schedule.review_permits();
    schedule.grant_asks();

    let clusters = site.clusters.iter().zip(&members).enumerate().map(|(index, (cluster, members))| {
        let account = schedule.ledger.account(index);
        ClusterPlan {
            pools: members.iter().map(|member| pool_plan(site, member, &schedule, &clock)).collect(),
            control_plane_busy: cluster.control_plane.as_ref().and_then(gates::control_plane::busy),
            missing: account.missing,
            budget: defaults[index].max_unavailable.map(|budget| budget.of(account.workers)),
        }
    });
    Plan { clusters: clusters.collect(), rebuilds: schedule.ledger.rebuilds, wake_at: clock.alarm() }
}

fn pool_plan(site: &Site, member: &Member, schedule: &Schedule, clock: &Clock) -> PoolPlan {
    let turn = schedule.turn(member);
    let report = match member.role {
        Role::Ignored | Role::Suspended => Report::Unchanged,
        Role::Unpaced => Report::Unpaced,
        Role::Paced => Report::Paced {
            rolling: member.rolling,
            stalled: stall::find(site, member, turn.held.as_ref(), clock),
            held: turn.held.clone(),
        },
    };
    // A pool may stand at an earlier gate for weeks, and needs no answer there.
    let is_near = turn.held.as_ref().is_none_or(|hold| hold.reason() > Reason::OutsideWindow);
    let awaits_answer = member.role == Role::Paced && member.pool.has_old() && is_near;
    PoolPlan {
        report,
        writes: [writes::of(member, turn, clock), forgive::writes(member, clock)].concat(),
        query: member.settings.wait_for.clone().filter(|_| awaits_answer),
        spare_hosts: turn.draft.new_class().map(|class| schedule.ledger.spares.count(class)),
    }
}

#[cfg(test)]
mod tests;

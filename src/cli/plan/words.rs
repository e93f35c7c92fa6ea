//! The words that the terminal's page, the Markdown and the SVG share.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::text::{counted, some_of};

use super::document::{Approval, Fate, Lane, OtherObject, Outcome, Plan};
use crate::cli::page::age;
use crate::cli::times::{Source, Time};
use crate::manifests::fields::Difference;

/// "Mon 1 Mar 22:00 CET", with the year if that is not the one in which the plan starts.
pub fn clock(plan: &Plan, time: Timestamp, zone: &TimeZone) -> String {
    let [start, time] = [plan.start, time].map(|time| time.to_zoned(zone.clone()));
    time.strftime(if time.year() == start.year() { "%a %-d %b %H:%M %Z" } else { "%a %-d %b %Y %H:%M %Z" }).to_string()
}

pub fn lasted(from: Timestamp, to: Timestamp) -> String {
    age(to.as_second() - from.as_second())
}

/// A hold's reason, short enough for a bar.
pub fn waits_for(reason: &str) -> &'static str {
    match reason {
        "ControlPlaneBusy" => "control plane",
        "PreflightFailing" => "preflight",
        "Settling" => "settle",
        "WaitingForPool" => "order",
        "WaitingForWave" => "wave",
        "Frozen" => "freeze",
        "OutsideWindow" => "window",
        "AwaitingApproval" => "approval",
        "Kept" => "keep",
        "OtherDomainDown" => "domain",
        "WaitingForRank" => "rank",
        "Soaking" => "soak",
        "GateClosed" => "wait-for",
        "BudgetSpent" => "budget",
        "SiteBusy" => "site",
        "NoSpareHost" => "host",
        "SurgeFull" => "surge",
        _ => "held",
    }
}

pub fn verdict(plan: &Plan, zone: &TimeZone) -> String {
    match plan.paced.finish {
        None => "It cannot finish.".to_owned(),
        Some(finish) if plan.lanes.iter().any(Lane::moves) => {
            format!("It finishes {}, after {}.", clock(plan, finish, zone), lasted(plan.start, finish))
        }
        Some(_) if plan.is_inconclusive() => "It cannot tell what changes.".to_owned(),
        Some(_) if plan.findings.leaves_out_machines => "Only a MachinePool changes, which is not forecast.".to_owned(),
        Some(_) => "No Machine is created or deleted.".to_owned(),
    }
}

/// The rows of the comparison, each with its label, for the paced rollout and for Cluster API alone.
pub fn comparison(plan: &Plan) -> [(&'static str, [String; 3]); 2] {
    let figures = |outcome: &Outcome| {
        let still_down = outcome.finish.is_none() && outcome.down.last().is_some_and(|level| level.workers > 0);
        [
            outcome.finish.map_or("never ends".to_owned(), |finish| lasted(plan.start, finish)),
            outcome.most_down.to_string(),
            format!("{:.1}{}", outcome.node_hours_lost, if still_down { " and counting" } else { "" }),
        ]
    };
    [("Paced", figures(&plan.paced)), ("Cluster API alone", figures(&plan.cluster_api_alone))]
}

pub const COMPARED: [&str; 3] = ["Takes", "Most workers down", "Node-hours lost"];

pub fn headline(lane: &Lane) -> String {
    let (created, deleted) = (counted(lane.created, "Machine"), counted(lane.deleted, "Machine"));
    let rolls = if lane.doubt.is_some() { "may roll" } else { "rolls" };
    let what = match (lane.rolls, lane.created, lane.deleted) {
        _ if lane.fate == Fate::Added => format!("is added, and creates {created}"),
        _ if lane.fate == Fate::Removed => format!("is removed, and deletes {deleted}"),
        (true, ..) if lane.obstacle.is_some() => "should roll, and cannot finish".to_owned(),
        (true, 0, 0) => rolls.to_owned(),
        (true, ..) if lane.created == lane.deleted => format!("{rolls}, replacing {created}"),
        (true, ..) => format!("{rolls}, creating {created} and deleting {}", lane.deleted),
        (false, 0, 0) => "does not roll".to_owned(),
        (false, _, 0) => format!("does not roll; creates {created}"),
        (false, 0, _) => format!("does not roll; deletes {deleted}"),
        (false, ..) => format!("does not roll; creates {created} and deletes {}", lane.deleted),
    };
    if lane.rolls && lane.is_pool() && !lane.paced { format!("{what} (not paced)") } else { what }
}

/// What is to be said of a lane beside the fields that change.
pub fn remarks(lane: &Lane) -> impl Iterator<Item = String> {
    let steps = (!lane.steps.is_empty()).then(|| format!("in steps: {}", lane.steps.join(", ")));
    let kept = lane.kept.iter().filter(|_| lane.rolls).map(|server| format!("kept: {server}"));
    steps.into_iter().chain(kept).chain(lane.doubt.iter().map(|why| format!("not sure: {why}")))
}

pub fn edit(difference: &Difference) -> String {
    let field = &difference.field;
    match (&difference.from, &difference.to) {
        _ if difference.removed => format!("{field} is removed"),
        (Some(from), Some(to)) => format!("{field}: {from} -> {to}"),
        (None, Some(to)) => format!("{field}: {to}"),
        (_, None) => format!("{field} changes"),
    }
}

/// "removes BareMetalHost a, b", for each kind of the objects that have no lane.
pub fn other_objects(plan: &Plan) -> Vec<String> {
    let line = |same: &[OtherObject]| {
        let verb = if same[0].fate == Fate::Added { "adds" } else { "removes" };
        format!("{verb} {} {}", same[0].kind, some_of(same.iter().map(|object| &object.name)))
    };
    plan.objects.chunk_by(|a, b| (a.fate, &a.kind) == (b.fate, &b.kind)).map(line).collect()
}

/// All that fails the plan, each as what it concerns, its reason and its message.
pub fn failures(plan: &Plan) -> impl Iterator<Item = (String, &str, &str)> {
    let problems = plan.findings.problems.iter();
    let problems = problems.map(|found| (format!("{} {}", found.kind, found.name), found.reason, &*found.message));
    let stopped = plan.lanes.iter().filter_map(|lane| Some((lane, lane.obstacle.as_ref()?)));
    problems.chain(stopped.map(|(lane, obstacle)| (lane.label.clone(), &*obstacle.reason, &*obstacle.message)))
}

/// Each stage's time, and where it is from.
pub fn sources(plan: &Plan) -> [(&'static str, String, String); 4] {
    let source = |stage, time: Time| {
        let samples = |noun| counted(u32::try_from(time.samples).unwrap_or(u32::MAX), noun);
        let source = match time.source {
            Source::Flag => format!("from --{stage}-time"),
            Source::Hosts => format!("from the history of {}", samples("host")),
            Source::Machines => format!("from the timestamps of {}", samples("Machine")),
            Source::Default => format!("a default; --{stage}-time sets it"),
        };
        (stage, age(time.seconds), source)
    };
    let times = plan.times;
    [
        source("drain", times.drain),
        source("clean", times.clean),
        source("provision", times.provision),
        source("join", times.join),
    ]
}

pub fn approvals(plan: &Plan, zone: &TimeZone) -> Vec<String> {
    let sentence = |stop: &Approval| {
        let (at, canaries) = (clock(plan, stop.at, zone), counted(stop.canary, "Machine"));
        format!("{} stops for approval {at}, after {canaries}", stop.pool)
    };
    plan.approvals.iter().map(sentence).collect()
}

//! From a proposal to the plan document, by way of its forecasts.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::{self, Forecast, Group, MachineSpan, Pacing, forecast_with_topologies};
use pacer_core::model::{Site, State};
use pacer_core::plan::Servers;
use pacer_core::settings::{self, Settings};
use pacer_core::text::{plain, some_of};
use pacer_core::version::Version;

use super::causes::Change;
use super::document::{Approval, Lane, Level, Obstacle, Outcome, Plan, Span, namespace};
use super::proposal::Proposal;
use super::{order, problems, remedy, standalone};
use crate::cli::output::API_VERSION;
use crate::cli::page::harmless;
use crate::cli::times::{Flags, Times, whole_second};
use crate::cli::working::working;

/// The notes on more pools than this would bury the others.
const MOST_OWN_TIMES: usize = 10;
/// A shorter pause is the controllers handing over, and no wait worth showing.
const BLINK: SignedDuration = SignedDuration::from_secs(5);

pub fn plan(mut proposal: Proposal, flags: Flags, start: Timestamp) -> Plan {
    let (mut findings, objects) = (take(&mut proposal.findings), take(&mut proposal.objects));
    let proposal @ Proposal { site, edits, .. } = &proposal;
    let (times, start) = (Times::of(site, flags), whole_second(start));
    let forecast =
        |pacing| shown_of(proposal, forecast_with_topologies(site, edits, times.for_forecast(), pacing, start));
    let [paced, alone] = working("Forecasting", || [Pacing::Paced, Pacing::ClusterApiAlone].map(forecast));
    let mut lanes: Vec<_> = paced.lanes.iter().collect();
    lanes.sort_by_key(|lane| {
        let begins = lane.active.as_ref().map_or(Timestamp::MAX, |active| active.from);
        (lane.group.cluster(), matches!(lane.group, Group::Pool(_)), begins)
    });
    let approval = |stop: &forecast::Approval| {
        let cluster = &site.clusters[stop.pool.0];
        let (namespace, pool) = (namespace(&cluster.namespace), plain(&cluster.pools[stop.pool.1].name));
        Approval { namespace, pool, at: whole_second(stop.at), revision: stop.revision, canary: stop.canary }
    };
    problems::of_settings(site, &paced, &mut findings);
    findings.notes.extend(notes(site, &paced));
    let moves = |pool| paced.lane(Group::Pool(pool)).is_some_and(|lane| lane.active.is_some());
    let own_times = proposal.own_times.iter().filter(|(pool, _)| moves(**pool));
    findings.notes.extend(own_times.map(|(_, note)| note.clone()).take(MOST_OWN_TIMES));
    for sentences in [&mut findings.notes, &mut findings.doubts] {
        let mut seen = BTreeSet::new();
        *sentences = sentences.iter().map(|text| harmless(text)).filter(|text| seen.insert(text.clone())).collect();
    }
    let servers = pacer_core::plan::servers(site, start);
    // No remedy for a lane would get past a problem.
    let is_sound = findings.problems.is_empty();
    let remedies =
        is_sound.then(|| working("Trying remedies", || remedy::find(proposal, times.for_forecast(), &paced)));
    Plan {
        api_version: API_VERSION,
        kind: "Plan",
        start,
        paced: Outcome { finish: paced.finish().filter(|_| is_sound).map(whole_second), ..outcome(proposal, &paced) },
        cluster_api_alone: outcome(proposal, &alone),
        lanes: lanes.into_iter().map(|forecast| lane(proposal, forecast, &servers)).collect(),
        approvals: paced.approvals.iter().filter(|_| is_sound).map(approval).collect(),
        remedies: remedies.unwrap_or_default(),
        times,
        objects,
        findings,
    }
}

fn shown_of(Proposal { site, shown, .. }: &Proposal, mut forecast: Forecast) -> Forecast {
    if let Some(shown) = shown {
        forecast.lanes.retain(|lane| shown.contains(&site.clusters[lane.group.cluster()].key()));
        forecast.approvals.retain(|stop| shown.contains(&site.clusters[stop.pool.0].key()));
        let ends = forecast.lanes.iter().filter_map(|lane| Some(lane.active.as_ref()?.to));
        forecast.end = ends.fold(forecast.start, Timestamp::max);
    }
    forecast
}

pub fn outcome(proposal: &Proposal, forecast: &Forecast) -> Outcome {
    let mut changes = BTreeMap::<Timestamp, i64>::new();
    for lane in forecast.lanes.iter().filter(|lane| matches!(lane.group, Group::Pool(_))) {
        let mut before = 0;
        for (at, down) in down(proposal, lane) {
            *changes.entry(at).or_default() += i64::from(down) - std::mem::replace(&mut before, down.into());
        }
    }
    let levels = changes.into_iter().filter(|(_, change)| *change != 0).scan(0, |sum, (at, change)| {
        *sum += change;
        Some((at, u32::try_from(*sum).unwrap_or(0)))
    });
    let levels: Vec<_> = levels.collect();
    let ends = levels.iter().skip(1).map(|(at, _)| *at).chain([forecast.end]);
    let lost =
        levels.iter().zip(ends).map(|(&(from, down), to)| to.duration_since(from).as_secs_f64() * f64::from(down));
    Outcome {
        finish: forecast.finish().map(whole_second),
        end: whole_second(forecast.end),
        most_down: levels.iter().map(|(_, down)| *down).max().unwrap_or(0),
        node_hours_lost: (lost.fold(0.0, |sum, seconds| sum + seconds) / 36.0).round() / 100.0,
        down: levels.into_iter().map(|(at, workers)| Level { from: whole_second(at), workers }).collect(),
    }
}

/// A forecast counts all that a lane lacks of its replicas. But a Machine that it is yet to grow by was never up.
fn down(proposal: &Proposal, lane: &forecast::Lane) -> impl Iterator<Item = (Timestamp, u32)> {
    let growth = proposal.changes.get(&lane.group).map_or(0, |change| change.growth);
    let at_first = lane.down.first().map_or(0, |(_, lacking)| *lacking);
    lane.down.iter().scan(at_first, move |least, &(at, lacking)| {
        *least = lacking.min(*least);
        Some((at, lacking.saturating_sub(growth.saturating_sub(at_first - *least))))
    })
}

fn lane(proposal: &Proposal, lane: &forecast::Lane, servers: &[Vec<Servers>]) -> Lane {
    let cluster = &proposal.site.clusters[lane.group.cluster()];
    let (kind, name, paced) = match (lane.group, &cluster.control_plane) {
        (Group::Pool((_, pool)), _) => {
            let pool = &cluster.pools[pool];
            let machine = standalone::machine_name(&pool.name).map(|name| ("Machine", name, false));
            machine.unwrap_or(("MachineDeployment", &pool.name, pool.is_enabled()))
        }
        (Group::ControlPlane(_), plane) => plane
            .as_ref()
            .map_or(("", "", false), |plane| (&plane.kind, &plane.name, cluster.paced_control_plane().is_some())),
    };
    let Change { fate, causes, in_place, doubt, .. } = proposal.changes.get(&lane.group).cloned().unwrap_or_default();
    let has_namesake =
        matches!(lane.group, Group::ControlPlane(_)) && cluster.pools.iter().any(|pool| pool.name == name);
    let is_under_way = lane.group == Group::ControlPlane(lane.group.cluster())
        && cluster.control_plane.as_ref().is_some_and(|plane| plane.rolling.is_some());
    let servers =
        if let Group::Pool((cluster, pool)) = lane.group { &servers[cluster][pool] } else { &Servers::default() };
    let machines = order::turns(lane, servers);
    let is_left = |name: &String| machines.iter().all(|turn| turn.server.name != *name);
    let kept = servers.all.iter().filter(|server| paced && server.kept_until.is_some() && is_left(&server.machine));
    Lane {
        kept: kept.map(Into::into).collect(),
        domains: if paced { order::domains(lane, &machines) } else { Vec::new() },
        machines,
        namespace: namespace(&cluster.namespace),
        cluster: plain(&cluster.name),
        kind: plain(kind),
        name: plain(name),
        label: if has_namesake { format!("{} (control plane)", plain(name)) } else { plain(name) },
        fate,
        paced,
        doubt: doubt.as_deref().map(harmless),
        steps: steps(proposal, lane),
        rolls: is_under_way || !causes.is_empty(),
        causes,
        in_place,
        created: lane.created,
        deleted: lane.deleted,
        start: lane.active.as_ref().map(|active| whole_second(active.from)),
        end: lane.active.as_ref().map(|active| whole_second(active.to)),
        most_down: down(proposal, lane).map(|(_, down)| down).max().unwrap_or(0),
        obstacle: lane.obstacle.as_ref().map(obstacle),
        spans: spans(lane),
    }
}

/// The versions that a lane is given, if there are several. The forecast knows only the minor of those on the way.
fn steps(proposal: &Proposal, lane: &forecast::Lane) -> Vec<String> {
    let [_, on_the_way @ .., last] = &lane.versions[..] else { return Vec::new() };
    let listed = |step| proposal.versions[lane.group.cluster()].get(&Version::parse(step)?.minor());
    let steps = on_the_way.iter().map(|step| listed(step).unwrap_or(step)).chain([last]);
    steps.filter(|_| !on_the_way.is_empty()).map(|step| plain(step)).collect()
}

/// The stretches in which a Machine moves, and the holds between them.
fn spans(lane: &forecast::Lane) -> Vec<Span> {
    let mut edges = BTreeMap::<Timestamp, i32>::new();
    for machine in lane.machines.iter().filter(|span| span.what.state != State::WaitingForHost) {
        *edges.entry(whole_second(machine.from)).or_default() += 1;
        *edges.entry(whole_second(machine.to)).or_default() -= 1;
    }
    for edge in lane.holds.iter().flat_map(|hold| [hold.from, hold.to]) {
        edges.entry(whole_second(edge)).or_default();
    }
    let (mut spans, mut moving) = (Vec::<Span>::new(), 0);
    for ((&from, change), &to) in edges.iter().zip(edges.keys().skip(1)) {
        moving += change;
        let hold = lane.holds.get(lane.holds.partition_point(|hold| whole_second(hold.to) <= from));
        let reason =
            hold.filter(|hold| moving == 0 && whole_second(hold.from) <= from).map(|hold| hold.what.to_string());
        match spans.last_mut() {
            Some(last) if moving == 0 && last.to == from && to.duration_since(from) < BLINK => last.to = to,
            _ if moving == 0 && reason.is_none() => {}
            Some(last) if last.to == from && last.held == reason => last.to = to,
            _ => spans.push(Span { from, to, held: reason }),
        }
    }
    spans
}

fn obstacle(obstacle: &forecast::Obstacle) -> Obstacle {
    use forecast::Obstacle::{AwaitsVersion, Down, Held, OnDelete, Paused, Preflight, Stalled, Stuck};
    let (reason, message) = match obstacle {
        Held(hold) => return Obstacle { reason: hold.reason().to_string(), message: harmless(&hold.to_string()) },
        Stuck(MachineSpan { state: State::WaitingForHost, .. }) => {
            ("NoHost", "A new Machine finds no host.".to_owned())
        }
        Stuck(MachineSpan { name, state }) => {
            ("MachineStuck", format!("Machine {name} stays in {state}: its host is paused or in error."))
        }
        Stalled(message) => ("Stalled", message.clone()),
        Preflight(failures) => ("PreflightFailing", format!("It cannot create a Machine: {}.", failures.join("; "))),
        Paused => ("Paused", "It or its Cluster is paused.".to_owned()),
        OnDelete => {
            ("OnDelete", "Its strategy is OnDelete, so old Machines stay until someone deletes them.".to_owned())
        }
        AwaitsVersion => ("AwaitsVersion", "The topology gives it the version only after those before it.".to_owned()),
        Down(machines) => ("MachinesDown", format!("Cluster API waits for {} to be Available.", some_of(machines))),
    };
    Obstacle { reason: reason.to_owned(), message: harmless(&message) }
}

fn notes(site: &Site, forecast: &Forecast) -> Vec<String> {
    let (mut notes, mut queried) = (Vec::new(), Vec::new());
    for (index, cluster) in site.clusters.iter().enumerate() {
        let defaults = Settings::of_cluster(cluster);
        notes.extend(settings::idle_on_cluster(cluster));
        let plane = forecast
            .lane(Group::ControlPlane(index))
            .filter(|lane| !lane.holds.is_empty() && !cluster.pools.is_empty());
        if plane.is_some_and(|lane| {
            lane.versions.len() > 1 || cluster.control_plane.iter().any(|p| p.upgrading_from().is_some())
        }) {
            notes.push(
                "While a control plane waits with a new version, Cluster API repairs and adds no worker there"
                    .to_owned(),
            );
        }
        for (position, pool) in cluster.pools.iter().enumerate() {
            let settings = defaults.for_pool(pool);
            let lane = forecast.lane(Group::Pool((index, position)));
            notes.extend(settings::idle_on_pool(pool));
            if pool.is_enabled() && lane.is_some_and(|lane| lane.obstacle.is_none()) {
                queried.extend(lane.and_then(|lane| lane.active.as_ref()).and(settings.wait_for).map(|_| &pool.name));
            }
        }
    }
    notes.extend(
        (!queried.is_empty()).then(|| format!("The wait-for of {} is taken to be met at once", some_of(queried))),
    );
    notes.into_iter().map(|note| note + ".").collect()
}

//! The status document as a page of text.

use std::collections::BTreeMap;

use anstyle::Style;
use jiff::Timestamp;
use pacer_core::model::count;
use pacer_core::plan::Reason;
use pacer_core::text::some_of;

use super::document::{Cluster, Hold, Machine, Pool, Stage, State, Status};
use crate::cli::lease::Manager;
use crate::cli::page::{BAD, BOLD, DIM, GOOD, MOVING, PLAIN, Page, WAITING, age};

/// The columns at which a Cluster's facts, and a pool's details, start.
const FACT: usize = 17;
const DETAIL: usize = 4;
const LONGEST_NAME_IN_ROW: usize = 24;
const BAR_CELLS: u32 = 12;
/// Unless one pool is all that is shown.
const MOST_MACHINES: usize = 6;

struct Renderer {
    page: Page,
    now: Timestamp,
    most_machines: usize,
}

pub fn render(status: &Status, place: &str, now: Timestamp) -> Vec<String> {
    let pools = status.clusters.iter().flat_map(|cluster| &cluster.pools).count();
    let most_machines = if pools == 1 { usize::MAX } else { MOST_MACHINES };
    let mut renderer = Renderer { page: Page::default(), now, most_machines };
    for warning in &status.warnings {
        renderer.page.line(0).text(BAD, "Warning:").tab(9).text(PLAIN, &format!("{warning}."));
    }
    if status.manager == Manager::Unknown {
        renderer.page.line(0).text(DIM, "You may not read the manager's Lease, so this cannot tell whether it runs.");
    }
    for cluster in &status.clusters {
        renderer.gap();
        renderer.cluster(cluster);
    }
    if status.clusters.is_empty() {
        renderer.gap();
        renderer.page.line(0).text(PLAIN, &format!("There is no Cluster in {place}."));
    }
    renderer.page.lines
}

impl Renderer {
    fn gap(&mut self) {
        if !self.page.lines.is_empty() {
            self.page.line(0);
        }
    }

    fn fact(&mut self, label: &str, style: Style, text: &str) {
        self.page.line(2).text(DIM, label).tab(FACT).text(style, text);
    }

    fn cluster(&mut self, cluster: &Cluster) {
        self.page.line(0).text(BOLD, &format!("Cluster {}/{}", cluster.namespace, cluster.name));
        if let Some(plane) = &cluster.control_plane {
            let version = plane.version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
            match &plane.message {
                Some(why) => {
                    let subject = format!("{} {} ", plane.kind, plane.name);
                    self.fact("Control plane", MOVING, &format!("busy: it {}", why.trim_start_matches(&subject)));
                }
                None => self.fact("Control plane", PLAIN, &format!("idle{version}")),
            }
            self.machines(&plane.machines);
        }
        let Cluster { workers, workers_down, budget, .. } = *cluster;
        let limit = budget.map_or("no budget is set".to_owned(), |budget| format!("the budget allows {budget}"));
        let style = if budget.is_some_and(|budget| workers_down > budget) { BAD } else { PLAIN };
        self.fact("Workers down", style, &format!("{workers_down} of {workers}; {limit}"));
        if let Some(spares) = spares(&cluster.pools) {
            self.fact("Spare hosts", PLAIN, &spares);
        }
        self.holds(2, &cluster.holds, "");

        let names = cluster.pools.iter().map(|pool| pool.name.len()).filter(|length| *length <= LONGEST_NAME_IN_ROW);
        let bar_column = FACT.max(names.max().unwrap_or(0) + 4);
        let digits = cluster.pools.iter().map(|pool| pool.replicas.to_string().len()).max().unwrap_or(1);
        let mut above_had_details = true;
        for pool in &cluster.pools {
            if above_had_details {
                self.gap();
            }
            self.row(pool, bar_column, digits);
            let rows = self.page.lines.len();
            self.details(pool);
            above_had_details = self.page.lines.len() > rows;
        }
    }

    fn row(&mut self, pool: &Pool, bar_column: usize, digits: usize) {
        let page = self.page.line(2).text(BOLD, &pool.name).tab(bar_column);
        let [done, coming, left] = bar(pool);
        page.text(GOOD, &"█".repeat(done)).text(MOVING, &"▒".repeat(coming)).text(DIM, &"·".repeat(left));
        let count_column = bar_column + BAR_CELLS as usize + 2;
        page.tab(count_column).text(PLAIN, &format!("{}/{}", pool.updated, pool.replicas));
        let since = pool.since.filter(|_| matches!(pool.state, State::Held | State::Stalled));
        let lasted = since.map(|since| format!(" for {}", age(self.now.as_second() - since.as_second())));
        page.tab(count_column + 2 * digits + 3).text(style(pool), &(headline(pool) + &lasted.unwrap_or_default()));
    }

    fn details(&mut self, pool: &Pool) {
        // The holds are listed in full, each with its command.
        let repeats_holds =
            pool.state == State::Held && pool.message.as_ref().is_some_and(|text| text.starts_with("Held by "));
        if let Some(message) = pool.message.as_ref().filter(|_| !repeats_holds) {
            // The manager's own command knows neither this plugin's name nor the user's context.
            let own = pool.command.as_ref().and_then(|_| message.rsplit_once(" capi-pacer approve "));
            self.page.line(DETAIL).text(PLAIN, own.map_or(message, |(before, _)| before));
        }
        if let Some(command) = &pool.command {
            self.page.line(DETAIL).command(command);
        }
        self.holds(DETAIL, &pool.holds, &pool.name);
        self.machines(&pool.machines);
    }

    fn holds(&mut self, indent: usize, holds: &[Hold], under: &str) {
        for hold in holds {
            let on = if hold.on == under { String::new() } else { format!(" on {}", hold.on) };
            let why = if hold.reason.is_empty() { String::new() } else { format!(": {}", hold.reason) };
            self.page.line(indent).text(WAITING, &format!("Hold by {}{on}{why}", hold.by));
            self.page.line(indent).command(&hold.command);
        }
    }

    fn machines(&mut self, machines: &[Machine]) {
        for machine in machines.iter().take(self.most_machines) {
            let (style, stage) = stage(machine.stage);
            let age = machine.since.map_or("-".to_owned(), |since| age(self.now.as_second() - since.as_second()));
            let host = machine.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            let page = self.page.line(DETAIL).text(style, stage);
            page.tab((DETAIL + 23).saturating_sub(age.len())).text(PLAIN, &age);
            page.tab(DETAIL + 25).text(PLAIN, &format!("{}{host}", machine.name));
        }
        if let Some(more @ 1..) = machines.len().checked_sub(self.most_machines) {
            self.page.line(DETAIL).text(DIM, &format!("and {more} more"));
        }
    }
}

/// A pool's state in a few words.
pub fn headline(pool: &Pool) -> String {
    let reason = pool.reason.as_deref().unwrap_or_default();
    let state = match pool.state {
        State::UpToDate | State::Converging if !reason.is_empty() => reason.to_owned(),
        State::UpToDate => "Up to date".to_owned(),
        State::Converging => format!("No rollout; {} Available", pool.available),
        State::Rolling => match (&pool.version, pool.revision) {
            (Some(new), _) if pool.old_versions.iter().any(|old| old != new) => format!("Rolling to {new}"),
            _ => "Rolling".to_owned(),
        },
        State::Held => reason.to_owned(),
        State::Stalled => "Stalled".to_owned(),
        State::Pending => "Pending".to_owned(),
        State::Paused => "Paused".to_owned(),
        State::Unknown => "Unknown".to_owned(),
    };
    if pool.paced { state } else { format!("{state} (not paced)") }
}

fn style(pool: &Pool) -> Style {
    let is = |reason: Reason| pool.reason == Some(reason.to_string());
    match pool.state {
        _ if is(Reason::InvalidSetting) || is(Reason::CannotRead) || is(Reason::PreflightFailing) => BAD,
        State::Stalled | State::Unknown => BAD,
        State::UpToDate => GOOD,
        State::Rolling | State::Converging => MOVING,
        State::Pending | State::Held | State::Paused => WAITING,
    }
}

fn stage(stage: Stage) -> (Style, &'static str) {
    match stage {
        Stage::Draining => (MOVING, "- draining"),
        Stage::Cleaning => (MOVING, "- cleaning"),
        Stage::WaitingForHost => (WAITING, "+ needs a host"),
        Stage::Provisioning => (MOVING, "+ provisioning"),
        Stage::Joining => (MOVING, "+ joining"),
        Stage::NotAvailable => (BAD, "! not Available"),
    }
}

/// The cells for the Machines that are done, being rebuilt and left. Only a finished pool's bar is full.
fn bar(pool: &Pool) -> [usize; 3] {
    let in_flight =
        |leaving| count(pool.machines.iter().filter(|m| m.stage.is_in_flight() && m.stage.is_leaving() == leaving));
    // A Machine that leaves after its replacement is up has been counted as done.
    let holes = pool.replicas.saturating_sub(pool.available);
    let rebuilding = in_flight(false).max(in_flight(true).min(holes));
    let cells = |machines: u32| match pool.replicas {
        0 => BAR_CELLS,
        all => machines.min(all).saturating_mul(BAR_CELLS) / all,
    };
    let done = cells(pool.updated);
    let begun = cells(pool.updated + rebuilding).max(done + u32::from(rebuilding > 0)).min(BAR_CELLS);
    [done, begun - done, BAR_CELLS - begun].map(|cells| cells as usize)
}

/// "2", or "2 for a, b; 0 for c" where the pools differ.
fn spares(pools: &[Pool]) -> Option<String> {
    let mut by_count = BTreeMap::<_, Vec<_>>::new();
    for (spare, name) in pools.iter().filter_map(|pool| Some((pool.spare_hosts?, &pool.name))) {
        by_count.entry(spare).or_default().push(name);
    }
    let each = by_count.iter().map(|(spare, names)| {
        if names.len() == pools.len() { spare.to_string() } else { format!("{spare} for {}", some_of(names)) }
    });
    each.reduce(|all, next| format!("{all}; {next}"))
}

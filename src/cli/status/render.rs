//! The status document as a page of text.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;
use jiff::Timestamp;
use pacer_core::model::State as MachineState;
use pacer_core::plan::{Nature, Reason};
use pacer_core::text::{counted, some_of};

use super::document::{Cluster, ControlPlane, Gate, Hold, Machine, Need, Pool, Server, State, Status};
use super::progress::{BAR_CELLS, Progress, headline, plane_progress};
use crate::cli::page::{BAD, BOLD, DIM, GOOD, MOVING, PLAIN, Page, WAITING, age};

/// The columns at which a Cluster's facts, and a pool's details, start.
const FACT: usize = 17;
const DETAIL: usize = 4;
const LONGEST_NAME_IN_ROW: usize = 24;
/// Unless one pool is all that is shown.
const MOST_MACHINES: usize = 6;
/// With five waves, the fleet's part then fits into 14 lines.
const MOST_NEEDS: usize = 6;

struct Renderer {
    page: Page,
    now: Timestamp,
    most_machines: usize,
}

pub fn render(status: &Status, place: &str, now: Timestamp) -> Vec<String> {
    let pools = status.clusters.iter().flat_map(|cluster| &cluster.pools).count();
    let most_machines = if pools == 1 { usize::MAX } else { MOST_MACHINES };
    let mut renderer = Renderer { page: Page::default(), now, most_machines };
    if status.is_everywhere || status.waves.len() > 1 {
        renderer.fleet(status);
    }
    for warning in &status.warnings {
        renderer.page.line(0).text(BAD, "Warning:").tab(9).text(PLAIN, &format!("{warning}."));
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

    fn fleet(&mut self, status: &Status) {
        for waves in status.waves.chunk_by(|a, b| a.fleet == b.fleet) {
            self.page.line(0).text(BOLD, &format!("Waves of {}", waves[0].fleet));
            for wave in waves {
                let until = wave.bakes_until.map(|end| format!(" for {}", age(end.as_second() - self.now.as_second())));
                let baking = format!("baking{}", until.unwrap_or_default());
                let counts = [
                    (wave.failed, BAD, "failed"),
                    (wave.rolling, MOVING, "rolling"),
                    (wave.waiting, WAITING, "waiting"),
                    (wave.baking, WAITING, &baking),
                    (wave.done, GOOD, "done"),
                ];
                let counts: Vec<_> = counts.into_iter().filter(|(count, ..)| *count > 0).collect();
                let text: Vec<_> = counts.iter().map(|(count, _, what)| format!("{count} {what}")).collect();
                self.fact(
                    &format!("Wave {}", wave.number),
                    counts.first().map_or(PLAIN, |(_, style, _)| *style),
                    &text.join(", "),
                );
            }
        }
        if !status.needs_a_person.is_empty() {
            self.page.line(0).text(BOLD, "Needs a person");
        }
        for Need { namespace, on, reason } in status.needs_a_person.iter().take(MOST_NEEDS) {
            self.page.line(2).text(BAD, reason).tab(FACT + 6).text(PLAIN, &format!("{on} -n {namespace}"));
        }
        if let Some(more @ 1..) = status.needs_a_person.len().checked_sub(MOST_NEEDS) {
            self.page.line(2).text(DIM, &format!("and {more} more"));
        }
    }

    fn cluster(&mut self, cluster: &Cluster) {
        self.page.line(0).text(BOLD, &format!("Cluster {}/{}", cluster.namespace, cluster.name));
        if let Some(plane) = &cluster.control_plane {
            self.control_plane(plane);
        }
        let Cluster { workers, workers_down, budget, .. } = *cluster;
        let limit = budget.map_or("no budget is set".to_owned(), |budget| format!("the budget allows {budget}"));
        let style = if budget.is_some_and(|budget| workers_down > budget) { BAD } else { PLAIN };
        self.fact("Workers down", style, &format!("{workers_down} of {workers}; {limit}"));
        let domains: BTreeSet<_> = cluster.pools.iter().flat_map(|pool| &pool.domains_out).collect();
        if !domains.is_empty() {
            self.fact("Domain out", if domains.len() > 1 { BAD } else { MOVING }, &some_of(domains));
        }
        if let Some(spares) = spares(&cluster.pools) {
            self.fact("Spare hosts", PLAIN, &spares);
        }
        match cluster.estimate.map(|estimate| estimate.finish) {
            Some(Some(finish)) => {
                let left = age(finish.as_second() - self.now.as_second());
                self.fact("Estimate", PLAIN, &format!("done in {left}, at {finish}"));
            }
            Some(None) => self.fact("Estimate", WAITING, "no end as things stand; plan says what it needs"),
            None => {}
        }
        self.holds(2, &cluster.holds, "");

        let names = cluster.pools.iter().map(|pool| pool.name.len()).filter(|length| *length <= LONGEST_NAME_IN_ROW);
        let bar_column = FACT.max(names.max().unwrap_or(0) + 4);
        let digits = cluster.pools.iter().map(|pool| pool.replicas.to_string().len()).max().unwrap_or(1);
        self.gap();
        for pool in &cluster.pools {
            self.row(&pool.name, pool, bar_column, digits);
            self.details(pool, cluster.control_plane.is_some());
        }
    }

    fn control_plane(&mut self, plane: &ControlPlane) {
        const LABEL: &str = "Control plane";
        if let Some(rollout) = &plane.rollout {
            self.row(LABEL, rollout, FACT, 1);
            return self.details(rollout, false);
        }
        if let Some((progress, headline)) = plane_progress(plane) {
            self.page.line(2).text(DIM, LABEL);
            self.progress(progress, FACT, 1).text(MOVING, &headline);
        } else if let Some(why) = &plane.message {
            let subject = format!("{} {} ", plane.kind, plane.name);
            self.fact(LABEL, MOVING, &format!("busy: it {}", why.trim_start_matches(&subject)));
        } else {
            let version = plane.version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
            self.fact(LABEL, PLAIN, &format!("idle{version}"));
        }
        self.machines(&plane.machines);
    }

    /// A bar and its count, which leaves the page at the column after them.
    fn progress(&mut self, progress: Progress, column: usize, digits: usize) -> &mut Page {
        let ([done, coming, left], count_column) = (progress.cells(), column + BAR_CELLS as usize + 2);
        let page = self.page.tab(column).text(GOOD, &"█".repeat(done));
        page.text(MOVING, &"▒".repeat(coming)).text(DIM, &"·".repeat(left));
        page.tab(count_column).text(PLAIN, &progress.to_string()).tab(count_column + 2 * digits + 3)
    }

    fn row(&mut self, label: &str, pool: &Pool, bar_column: usize, digits: usize) {
        let lasted = pool.since.map(|since| age(self.now.as_second() - since.as_second()));
        let state = match (pool.state, lasted) {
            (State::Held, Some(lasted)) => format!("Held for {lasted}: {}", headline(pool)),
            (State::Stalled, Some(lasted)) => format!("Stalled for {lasted}"),
            _ => headline(pool),
        };
        self.page.line(2).text(BOLD, label);
        self.progress(Progress::of_pool(pool), bar_column, digits).text(style(pool), &state);
    }

    fn details(&mut self, pool: &Pool, shows_control_plane: bool) {
        if let Some(own) = pool.own_message.as_deref() {
            self.page.line(DETAIL).text(PLAIN, own);
        }
        for Gate { reason, message } in &pool.gates {
            let is_headline = pool.state != State::Stalled && pool.reason.as_ref() == Some(reason);
            let is = |gate: Reason| *reason == gate.to_string();
            // The control plane has its own lines, and so has each hold.
            let repeats = message.starts_with("Held by ") || (shows_control_plane && is(Reason::ControlPlaneBusy));
            // The manager's own command knows neither this plugin's name nor the user's context.
            let commands = [(Reason::AwaitingApproval, &pool.command), (Reason::Halted, &pool.resume_command)];
            let command = commands.into_iter().find_map(|(gate, command)| command.as_ref().filter(|_| is(gate)));
            let message = command.and(message.rsplit_once(" capi-pacer ")).map_or(&**message, |(before, _)| before);
            match (is_headline, repeats) {
                (true, true) => {}
                (true, false) => _ = self.page.line(DETAIL).text(PLAIN, message),
                (false, true) => _ = self.page.line(DETAIL).text(PLAIN, &format!("Also {reason}.")),
                (false, false) => _ = self.page.line(DETAIL).text(PLAIN, &format!("Also {reason}: {message}")),
            }
            if let Some(command) = command {
                self.page.line(DETAIL).command(command);
            }
        }
        self.holds(DETAIL, &pool.holds, &pool.name);
        self.machines(&pool.machines);
        // Or a worker would be down with no line to show for it.
        if let holes @ 1.. = pool.yet_to_be_created() {
            self.page.line(DETAIL).text(DIM, &format!("+ {} yet to be created", counted(holes, "Machine")));
        }
        self.servers("  canary", &pool.canaries);
        self.servers("  next", pool.next.as_slice());
        self.servers("  kept", &pool.kept);
    }

    fn servers(&mut self, label: &str, servers: &[Server]) {
        for server in servers.iter().take(self.most_machines) {
            self.page.line(DETAIL).text(DIM, label).tab(DETAIL + 10).text(PLAIN, &server.to_string());
        }
        self.more(servers.len());
    }

    fn more(&mut self, all: usize) {
        if let Some(more @ 1..) = all.checked_sub(self.most_machines) {
            self.page.line(DETAIL).text(DIM, &format!("and {more} more"));
        }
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
            let (style, label) = label(machine.state);
            let age = machine.since.map_or("-".to_owned(), |since| age(self.now.as_second() - since.as_second()));
            let host = machine.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            let page = self.page.line(DETAIL).text(style, label);
            page.tab((DETAIL + 23).saturating_sub(age.len())).text(PLAIN, &age);
            page.tab(DETAIL + 25).text(PLAIN, &format!("{}{host}", machine.name));
            machine.cause.iter().for_each(|cause| _ = self.page.line(DETAIL + 2).text(WAITING, &format!("{cause}.")));
        }
        self.more(machines.len());
    }
}

fn style(pool: &Pool) -> Style {
    let reason = pool.reason.as_deref().and_then(Reason::named);
    match pool.state {
        _ if reason.is_some_and(|reason| reason.nature() == Nature::Fault || reason == Reason::PreflightFailing) => BAD,
        State::Stalled | State::Unknown => BAD,
        State::UpToDate => GOOD,
        State::Rolling | State::Converging => MOVING,
        State::Pending | State::Held | State::Paused => WAITING,
    }
}

fn label(state: MachineState) -> (Style, &'static str) {
    match state {
        MachineState::Draining => (MOVING, "- draining"),
        MachineState::Cleaning | MachineState::Released => (MOVING, "- cleaning"),
        MachineState::WaitingForHost => (WAITING, "+ needs a host"),
        MachineState::Provisioning => (MOVING, "+ provisioning"),
        MachineState::Joining => (MOVING, "+ joining"),
        MachineState::UpdatingInPlace => (MOVING, "~ updating"),
        MachineState::Serving => (GOOD, "  serving"),
        MachineState::Down => (BAD, "! down"),
        MachineState::Unseen => (WAITING, "? unseen"),
    }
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

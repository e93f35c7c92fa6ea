//! Draws both runs as they happen: in place on a terminal, and otherwise as a line for each change.

use std::io::{IsTerminal, stdout};
use std::time::{Duration, Instant};

use e2e::kinds::POOL;
use e2e::{NEXT_VERSION, Object, State};

use crate::{POOLS, REPLICAS, TITLES};

pub const PERIOD: Duration = Duration::from_millis(500);
const COLUMNS: usize = 40;

/// A column that covers several samples shows the last of these that any had.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    Serving,
    Held,
    Rolling,
    Short,
}

#[derive(Default)]
struct Row {
    looks: Vec<Look>,
    status: String,
}

pub struct Chart {
    runs: [[Row; 3]; 2],
    start: Instant,
    live: bool,
    colour: bool,
    drawn: usize,
}

const NAMES: [&str; 3] = ["control plane", POOLS[0], POOLS[1]];

impl Chart {
    pub fn new() -> Self {
        let live = stdout().is_terminal();
        Self {
            runs: Default::default(),
            start: Instant::now(),
            live,
            colour: live && std::env::var_os("NO_COLOR").is_none(),
            drawn: 0,
        }
    }

    pub fn sample(&mut self, states: &[State; 2]) {
        let time = self.start.elapsed().as_secs();
        for ((rows, state), title) in self.runs.iter_mut().zip(states).zip(TITLES) {
            let now = [control_plane(state), pool(state, POOLS[0]), pool(state, POOLS[1])];
            for ((row, (look, status)), name) in rows.iter_mut().zip(now).zip(NAMES) {
                if !self.live && row.status != status {
                    println!("{time:4} s  {title:18} {name:14} {status}");
                }
                row.looks.push(look);
                row.status = status;
            }
        }
        if self.live {
            self.draw();
        }
    }

    pub fn finish(mut self, states: &[State; 2]) {
        self.sample(states);
        if !self.live {
            self.draw();
        }
    }

    fn draw(&mut self) {
        let per_column = self.runs[0][0].looks.len().div_ceil(COLUMNS).max(4);
        let mut lines = Vec::new();
        for (rows, title) in self.runs.iter().zip(TITLES) {
            lines.extend([String::new(), title.to_owned()]);
            for (row, name) in rows.iter().zip(NAMES) {
                let columns = row.looks.chunks(per_column).filter_map(|looks| looks.iter().max());
                let mut bar: Vec<_> = columns.map(|look| self.cell(*look)).collect();
                bar.resize(COLUMNS, " ".into());
                lines.push(format!("  {name:14}{} {}", bar.concat(), row.status));
            }
        }
        let [serving, held, rolling, short] =
            [Look::Serving, Look::Held, Look::Rolling, Look::Short].map(|l| self.cell(l));
        let time = self.start.elapsed().as_secs();
        let legend =
            format!("{serving} all serving  {held} all serving, held  {rolling} rolling  {short} a worker down");
        lines.extend([String::new(), format!("{time:4} s   {legend}")]);

        if self.drawn > 0 {
            // Up to the first line, and clear from there.
            print!("\x1b[{}A\x1b[J", self.drawn);
        }
        println!("{}", lines.join("\n"));
        self.drawn = lines.len();
    }

    fn cell(&self, look: Look) -> String {
        let (glyph, colour) = match look {
            Look::Serving => ('█', 32),
            Look::Held => ('▓', 36),
            Look::Rolling => ('░', 33),
            Look::Short => ('▁', 31),
        };
        if self.colour { format!("\x1b[{colour}m{glyph}\x1b[0m") } else { glyph.into() }
    }
}

/// How many of the Machines serve, and how many of those at the new version.
fn count<'a>(state: &State, machines: impl Iterator<Item = &'a Object>) -> (usize, usize) {
    let serving: Vec<_> = machines.filter(|machine| state.is_serving(machine)).collect();
    let new = serving.iter().filter(|machine| machine["spec"]["version"] == NEXT_VERSION);
    (serving.len(), new.count())
}

fn control_plane(state: &State) -> (Look, String) {
    let (serving, new) = count(state, state.control_plane_machines("prod"));
    let look = if new == REPLICAS { Look::Serving } else { Look::Rolling };
    (look, format!("{serving} up, {new} new"))
}

fn pool(state: &State, name: &str) -> (Look, String) {
    let (serving, new) = count(state, state.machines(name));
    let held = state.get(POOL, name).filter(|pool| pool.is("RolloutHeld"));
    match held.and_then(|pool| pool.condition("RolloutHeld")["reason"].as_str()) {
        _ if serving < REPLICAS => (Look::Short, format!("{serving} up, {new} new")),
        Some(reason) => (Look::Held, format!("held: {reason}")),
        None => (Look::Serving, format!("{serving} up, {new} new")),
    }
}

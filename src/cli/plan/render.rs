//! The plan document as a page of text.

use anstyle::Style;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use super::document::{Lane, Outcome, Plan};
use super::words::{COMPARED, approvals, comparison, edit, failures, headline, lasted, other_objects, remarks};
use super::words::{sources, verdict, waits_for};
use crate::cli::axis::Axis;
use crate::cli::page::{BAD, BOLD, DIM, GOOD, MOVING, PLAIN, Page, WAITING, WIDTH};

/// The column at which the timeline starts.
const CHART: usize = 21;
const MOST_FIELDS: usize = 4;

type Cell = (Style, char);
const BLANK: Cell = (PLAIN, ' ');
const BUSY: Cell = (MOVING, '█');
const PARTLY: Cell = (MOVING, '▒');
const HELD: Cell = (DIM, '·');
const APPROVAL: Cell = (WAITING, '◆');
const BLOCKED: Cell = (BAD, '✗');

pub fn render(plan: &Plan, zone: &TimeZone) -> Vec<String> {
    let mut page = Page::default();
    let clusters: Vec<_> = plan.lanes.chunk_by(|a, b| a.home() == b.home()).collect();
    for lanes in &clusters {
        page.line(0).text(BOLD, &format!("Cluster {}", lanes[0].home()));
        lanes.iter().for_each(|lane| changes(&mut page, lane));
        page.line(0);
    }
    if !plan.objects.is_empty() {
        page.line(0).text(BOLD, "It also");
        for line in other_objects(plan) {
            page.line(2).text(PLAIN, &line);
        }
        page.line(0);
    }
    if plan.has_timeline() && plan.paced.end > plan.start {
        chart(&mut page, plan, &clusters, &Axis::of(plan, WIDTH - CHART - 1, zone));
    }
    let is_good = plan.paced.finish.is_some() && !plan.is_inconclusive();
    page.line(0).text(if is_good { GOOD.bold() } else { BAD }, &verdict(plan, zone));
    for approval in approvals(plan, zone) {
        page.line(2).text(WAITING, &format!("{approval}."));
    }
    if !plan.approvals.is_empty() {
        page.line(2).text(DIM, "The time that you take to approve comes on top.");
    }
    obstacles(&mut page, plan);
    machines(&mut page, plan, zone);
    list(&mut page, "Not sure", &plan.findings.doubts);
    if plan.has_timeline() {
        figures(&mut page, plan);
    }
    list(&mut page, "Notes", &plan.findings.notes);
    page.lines
}

fn list(page: &mut Page, heading: &str, items: &[String]) {
    if !items.is_empty() {
        page.line(0).line(0).text(BOLD, heading);
    }
    for item in items {
        page.line(2).text(DIM, "-").tab(4).text(PLAIN, item);
    }
}

fn changes(page: &mut Page, lane: &Lane) {
    let style = if lane.rolls || lane.moves() { MOVING } else { PLAIN };
    page.line(2).text(BOLD, &lane.label).tab(CHART).text(style, &headline(lane));
    for remark in remarks(lane) {
        page.line(4).text(WAITING, &remark);
    }
    for (fields, prefix, style) in [(&lane.causes, "", PLAIN), (&lane.in_place, "in place: ", DIM)] {
        for field in fields.iter().take(MOST_FIELDS) {
            page.line(4).text(style, &format!("{prefix}{}", edit(field)));
        }
        if let Some(more @ 1..) = fields.len().checked_sub(MOST_FIELDS) {
            page.line(4).text(DIM, &format!("and {more} more, which -o yaml lists"));
        }
    }
}

fn chart(page: &mut Page, plan: &Plan, clusters: &[&[Lane]], axis: &Axis) {
    let mut ruler = vec![BLANK; axis.width + 1];
    for (position, label) in axis.ticks(6) {
        let is_free = ruler.get(position.saturating_sub(1)).is_some_and(|cell| *cell == BLANK);
        if let Some(room) = ruler.get_mut(position..=position + label.len()).filter(|_| is_free) {
            room.iter_mut().zip(['╷'].into_iter().chain(label.chars())).for_each(|(cell, c)| *cell = (DIM, c));
        }
    }
    row(page, DIM, "", &ruler);
    for lanes in clusters.iter().filter(|lanes| lanes.iter().any(Lane::moves)) {
        if clusters.len() > 1 {
            page.line(0).text(DIM, &lanes[0].home());
        }
        for lane in lanes.iter().filter(|lane| lane.moves()) {
            row(page, BOLD, &lane.label, &bar(plan, lane, axis));
            if !lane.domains.is_empty() {
                row(page, DIM, "in domain", &domains(lane, axis));
            }
        }
    }
    row(page, PLAIN, "Workers down", &levels(&plan.paced, axis, WAITING));
    row(page, DIM, "Cluster API alone", &levels(&plan.cluster_api_alone, axis, DIM));
    let approval = if plan.approvals.is_empty() { "" } else { ", ◆ approval" };
    let blocked = if plan.paced.finish.is_some() { "" } else { ", ✗ stops" };
    page.line(CHART).text(DIM, &format!("█ rebuilding, ▒ in part, · waiting{approval}{blocked}")).line(0);
}

fn bar(plan: &Plan, lane: &Lane, axis: &Axis) -> Vec<Cell> {
    let cell = |position| {
        let (from, to) = (axis.time(position), axis.time(position + 1));
        let within = || lane.spans.iter().filter(move |span| span.from < to && from < span.to);
        let moving = within().filter(|span| span.held.is_none());
        let busy: i128 = moving.map(|span| span.to.min(to).duration_since(span.from.max(from)).as_millis()).sum();
        match within().next() {
            _ if 2 * busy >= to.duration_since(from).as_millis() => BUSY,
            _ if busy > 0 => PARTLY,
            Some(_) => HELD,
            None => BLANK,
        }
    };
    let mut cells: Vec<_> = (0..axis.width).map(cell).chain([BLANK]).collect();
    for span in &lane.spans {
        let Some(word) = span.held.as_deref().map(waits_for) else { continue };
        let (from, to) = (axis.position(span.from) + 1, axis.position(span.to));
        if let Some(spare) = to.checked_sub(from + word.len()) {
            cells[from + spare / 2..].iter_mut().zip(word.chars()).for_each(|(cell, c)| *cell = (DIM, c));
        }
    }
    plan.approvals_of(lane).for_each(|stop| cells[axis.position(stop.at)] = APPROVAL);
    if lane.obstacle.is_some() {
        cells[lane.spans.last().map_or(0, |last| axis.position(last.to))] = BLOCKED;
    }
    cells
}

/// A later name covers an earlier one that is too long for its time.
fn domains(lane: &Lane, axis: &Axis) -> Vec<Cell> {
    let mut cells = vec![BLANK; axis.width + 1];
    for span in &lane.domains {
        let label = ['╵'].into_iter().chain(span.domain.chars()).chain(std::iter::repeat(' '));
        cells[axis.position(span.from)..].iter_mut().zip(label).for_each(|(cell, c)| *cell = (DIM, c));
    }
    cells
}

fn machines(page: &mut Page, plan: &Plan, zone: &TimeZone) {
    let mut turns: Vec<_> = plan.lanes.iter().flat_map(|lane| &lane.machines).collect();
    turns.sort_by_key(|turn| turn.at);
    if !turns.is_empty() {
        page.line(0).line(0).text(BOLD, "Machines, in order");
    }
    for turn in turns {
        let at = turn.at.to_zoned(zone.clone()).strftime("%a %-d %b %H:%M").to_string();
        page.line(2).text(DIM, &at).tab(CHART).text(PLAIN, &turn.server.to_string());
    }
}

fn levels(outcome: &Outcome, axis: &Axis, style: Style) -> Vec<Cell> {
    let digit = |down| if down == 0 { BLANK } else { (style, char::from_digit(down, 10).unwrap_or('+')) };
    axis.levels(outcome).map(digit).collect()
}

fn row(page: &mut Page, style: Style, label: &str, cells: &[Cell]) {
    page.line(2).text(style, label);
    if label.width() + 2 >= CHART {
        page.line(0);
    }
    let mut column = CHART;
    let mut follows_gap = true;
    for run in cells.chunk_by(|a, b| a.0 == b.0 && (a.1 == ' ') == (b.1 == ' ')) {
        if run[0].1 != ' ' {
            if follows_gap {
                page.tab(column);
            }
            page.text(run[0].0, &run.iter().map(|(_, c)| c).collect::<String>());
        }
        (column, follows_gap) = (column + run.len(), run[0].1 == ' ');
    }
}

fn obstacles(page: &mut Page, plan: &Plan) {
    for (subject, reason, message) in failures(plan) {
        page.line(2).text(BOLD, &subject).tab(CHART.max(subject.width() + 4).min(WIDTH / 2)).text(BAD, reason);
        page.line(4).text(PLAIN, message);
    }
    for (position, remedy) in plan.remedies.iter().enumerate() {
        page.line(0).line(0).text(BOLD, if position == 0 { "It finishes if you" } else { "or if you" });
        for step in &remedy.steps {
            page.line(2).text(DIM, "-").tab(4).text(GOOD, step);
        }
        let takes = lasted(plan.start, remedy.finish);
        page.line(4).text(DIM, &format!("It then takes {takes}, with at most {} down.", remedy.most_down));
    }
}

fn figures(page: &mut Page, plan: &Plan) {
    const COLUMNS: [usize; 3] = [CHART, CHART + 13, CHART + 33];
    page.line(0).line(0);
    for (column, heading) in COLUMNS.into_iter().zip(COMPARED) {
        page.tab(column).text(DIM, heading);
    }
    for (label, figures) in comparison(plan) {
        page.line(2).text(PLAIN, label);
        for (column, figure) in COLUMNS.into_iter().zip(figures) {
            page.tab(column).text(PLAIN, &figure);
        }
    }
    page.line(0);
    for (stage, time, source) in sources(plan) {
        page.line(2).text(DIM, &format!("To {stage}")).tab(COLUMNS[0]).text(PLAIN, &time);
        page.tab(COLUMNS[1]).text(DIM, &source);
    }
}

//! The plan document as a comment for a pull request: what moves and what fails, and the page folded beneath.

use anstream::adapter::strip_str;
use jiff::tz::TimeZone;

use super::document::{Fate, Lane, Plan};
use super::render::render;
use super::words::{approvals, edit, failures, headline, other_objects, remarks, verdict};
use crate::cli::markdown::escaped;

/// GitHub takes a comment of up to 65,536 characters. Each of the two parts gets this many bytes.
const MOST_BYTES: usize = 30_000;
const MOST_FIELDS: usize = 3;

pub fn write(plan: &Plan, zone: &TimeZone) -> String {
    let mut lines = vec![format!("### capi-pacer: {}", verdict(plan, zone))];
    let failures = failures(plan).map(|(subject, reason, message)| format!("{subject}: {reason}. {message}"));
    list(&mut lines, "What stops it", failures);
    for (position, remedy) in plan.remedies.iter().enumerate() {
        list(&mut lines, if position == 0 { "It finishes if you" } else { "Or if you" }, remedy.steps.iter().cloned());
    }
    list(&mut lines, "Not sure", plan.findings.doubts.iter().cloned());
    let is_changed = |lane: &&Lane| lane.rolls || lane.moves() || lane.fate != Fate::Stays || !lane.in_place.is_empty();
    if plan.lanes.iter().any(|lane| is_changed(&lane)) {
        lines.extend(["", "| Cluster | Name | What happens | Why |", "|---|---|---|---|"].map(str::to_owned));
        lines.extend(plan.lanes.iter().filter(is_changed).map(row));
    }
    list(&mut lines, "It also", other_objects(plan).into_iter());
    list(&mut lines, "Approvals", approvals(plan, zone).into_iter());

    let page = cut(render(plan, zone).iter().map(|line| strip_str(line).to_string()));
    let longest_run = page.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (summary, fence) = (cut(lines.into_iter()), "`".repeat(longest_run.max(2) + 1));
    format!("{summary}\n\n<details><summary>The whole plan</summary>\n\n{fence}text\n{page}\n{fence}\n\n</details>")
}

fn list(lines: &mut Vec<String>, heading: &str, items: impl Iterator<Item = String>) {
    for (position, item) in items.enumerate() {
        if position == 0 {
            lines.push(format!("\n**{heading}**\n"));
        }
        lines.push(format!("- {}", escaped(&item)));
    }
}

fn row(lane: &Lane) -> String {
    let in_place = lane.in_place.iter().map(|field| format!("in place: {}", edit(field)));
    let mut fields = lane.causes.iter().map(edit).chain(in_place);
    let mut why: Vec<_> = remarks(lane).chain(fields.by_ref().take(MOST_FIELDS)).map(|text| escaped(&text)).collect();
    why.extend(Some(fields.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    format!("| {} | {} | {} | {} |", escaped(&lane.home()), escaped(&lane.label), headline(lane), why.join("<br>"))
}

fn cut(lines: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() > MOST_BYTES {
            return text + "\nThe rest is cut off; -o yaml has it all.";
        }
        text += &(line + "\n");
    }
    text.trim_end().to_owned()
}

//! The history document as a page of text, and the words that the other forms share.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::history::{Act, ActKind, Fate};

use super::document::{History, Machine, Rebuild, Rollout};
use crate::cli::page::{BAD, BOLD, DIM, GOOD, MOVING, PLAIN, Page, WAITING, age};

const FACT: usize = 12;
const DETAIL: usize = 23;

pub fn render(history: &History, zone: &TimeZone, nothing: &str) -> Vec<String> {
    let mut page = Page::default();
    if history.rollouts.is_empty() {
        page.line(0).text(PLAIN, nothing);
    }
    for rollout in &history.rollouts {
        if !page.lines.is_empty() {
            page.line(0);
        }
        page.line(0).text(BOLD, &title(rollout));
        for (label, fact) in facts(rollout, zone) {
            page.line(2).text(DIM, label).tab(FACT).text(PLAIN, &fact);
        }
        for act in &rollout.acts {
            page.line(2).text(DIM, &clock(Some(act.at), zone)).tab(DETAIL).text(WAITING, &deed(act));
        }
        for rebuild in &rollout.rebuilds {
            let style = match rebuild.outcome {
                Fate::Failed => BAD,
                Fate::Serving => GOOD,
                _ => MOVING,
            };
            page.line(2).text(DIM, &clock(rebuild.started, zone)).tab(DETAIL).text(style, &result(rebuild));
            for (sign, machine) in [("-", &rebuild.old), ("+", &rebuild.new)] {
                if let Some(machine) = machine {
                    page.line(4).text(DIM, sign).tab(6).text(PLAIN, &server(machine));
                }
            }
        }
    }
    page.lines
}

pub fn title(rollout: &Rollout) -> String {
    let Rollout { namespace, cluster, pool, revision, outcome, .. } = rollout;
    format!("{namespace}/{pool} of Cluster {cluster}, revision {revision}: {outcome:?}")
}

pub fn facts(rollout: &Rollout, zone: &TimeZone) -> Vec<(&'static str, String)> {
    let stamp = |time: Timestamp| format!("{} {}", clock(Some(time), zone), time.to_zoned(zone.clone()).strftime("%Z"));
    let mut facts: Vec<_> = rollout.changes.iter().map(|change| ("Changed", change.clone())).collect();
    facts.push(("Started", stamp(rollout.started)));
    match rollout.ended {
        Some(end) => facts
            .push(("Ended", format!("{}, after {}", stamp(end), age(end.as_second() - rollout.started.as_second())))),
        None if rollout.outcome.is_open() => {}
        None => facts.push(("Ended", "while no manager was watching".to_owned())),
    }
    let waits = rollout.seconds_held.iter().filter(|(_, seconds)| **seconds > 0);
    let waits = waits
        .map(|(reason, seconds)| format!("{reason} {}", age(*seconds)))
        .reduce(|all, next| format!("{all}, {next}"));
    facts.extend(waits.map(|waits| ("Held", waits)));
    facts.extend(rollout.full.then(|| ("Full", "More happened than a record holds.".to_owned())));
    facts
}

pub fn clock(time: Option<Timestamp>, zone: &TimeZone) -> String {
    time.map_or("not seen".to_owned(), |time| time.to_zoned(zone.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string())
}

pub fn deed(Act { what, of, by, reason, .. }: &Act) -> String {
    let what = match what {
        ActKind::Hold => format!("Hold on {of}"),
        ActKind::Release => format!("Release of the hold on {of}"),
        ActKind::Approval => format!("Approval of revision {of}"),
        ActKind::Halt => "Halt".to_owned(),
        ActKind::Resume => "Resume".to_owned(),
    };
    let [by, why] = [(" by ", by), (": ", reason)]
        .map(|(lead, text)| if text.is_empty() { String::new() } else { format!("{lead}{text}") });
    format!("{what}{by}{why}")
}

pub fn result(rebuild: &Rebuild) -> String {
    let lasted = rebuild.seconds().map(|seconds| format!(" after {}", age(seconds))).unwrap_or_default();
    match rebuild.outcome {
        Fate::Serving => format!("Serving{lasted}"),
        Fate::Failed => format!("Failed{lasted}"),
        Fate::Removed => format!("Removed{lasted}"),
        Fate::UnderWay | Fate::Untouched => "Under way".to_owned(),
        Fate::NotSeen => "Its end was not seen".to_owned(),
    }
}

pub fn server(machine: &Machine) -> String {
    let facts = [(" on", &machine.host), (", Node", &machine.node), (", domain", &machine.domain)];
    let known = facts.into_iter().filter_map(|(label, value)| Some((label, value.as_ref()?)));
    known.fold(machine.name.clone(), |line, (label, value)| format!("{line}{label} {value}"))
}

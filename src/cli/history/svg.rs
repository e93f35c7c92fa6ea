//! The history document as a timeline, with a row for each rebuild. A stage whose end was not seen is only a mark.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::history::{Fate, Stage};

use super::document::{History, Machine};
use super::render::{clock, deed, title};
use crate::cli::axis::Axis;
use crate::cli::picture::{BAD, CHART, CONTROL_PLANE, DOWN, FAINT, INK, LINE, MARGIN, Picture, WIDTH, WORKERS};

/// Each with the stages that can end it.
const SPANS: [(Stage, &[Stage], &str); 5] = [
    (Stage::Draining, &[Stage::Gone], DOWN),
    (Stage::Created, &[Stage::Available, Stage::Draining], WORKERS),
    (Stage::Updating, &[Stage::Available], WORKERS),
    (Stage::Joining, &[Stage::Available, Stage::Draining], CONTROL_PLANE),
    (Stage::Available, &[], INK),
];

pub fn draw(history: &History, zone: &TimeZone, now: Timestamp) -> String {
    let start = history.rollouts.iter().map(|rollout| rollout.started).min().unwrap_or(now);
    let end = history.rollouts.iter().map(|rollout| rollout.last_seen(now)).fold(start, Timestamp::max);
    let (axis, mut picture) =
        (Axis::over(start, end, WIDTH - CHART - MARGIN, zone), Picture { y: 42, ..Picture::default() });
    let heading = format!("From {} to {}", clock(Some(start), zone), clock(Some(end), zone));
    picture.text((MARGIN, picture.y), INK, r#"font-size="19" font-weight="bold""#, &heading);
    picture.over_axis(&axis, |picture| {
        for rollout in &history.rollouts {
            picture.paragraph(MARGIN, INK, &title(rollout));
            for act in &rollout.acts {
                picture.paragraph(CHART, FAINT, &format!("{}: {}", clock(Some(act.at), zone), deed(act)));
            }
            picture.y += 8;
            for rebuild in &rollout.rebuilds {
                let server = rebuild.machines().next().map(|machine| machine.host.as_ref().unwrap_or(&machine.name));
                picture.label(picture.y + 13, FAINT, server.map_or("", String::as_str));
                rebuild.machines().for_each(|machine| bars(picture, machine, &axis));
                picture.y += LINE;
            }
        }
    });
    picture.key(&[
        (DOWN, "draining and cleaning"),
        (WORKERS, "provisioning"),
        (CONTROL_PLANE, "joining"),
        (BAD, "failed"),
    ]);
    picture.finish("Rollout history")
}

fn bars(picture: &mut Picture, machine: &Machine, axis: &Axis) {
    for (stage, ends, colour) in SPANS {
        let Some(from) = machine.stages.get(&stage).map(|time| axis.position(*time)) else { continue };
        let to = ends.iter().find_map(|end| machine.stages.get(end)).map_or(from, |time| axis.position(*time));
        let colour = if machine.outcome == Fate::Failed { BAD } else { colour };
        picture.rectangle((CHART + from, picture.y + 2), (to.saturating_sub(from).max(2), LINE - 6), colour);
    }
}

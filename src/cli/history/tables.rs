//! The history document for a spreadsheet, and for a change ticket.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::history::{ActKind, Stage};

use super::document::{History, Machine};
use super::render::{clock, deed, facts, result, server, title};
use super::svg;
use crate::cli::markdown::escaped;

const STAGES: [Stage; 8] = [
    Stage::Draining,
    Stage::Cleaning,
    Stage::Gone,
    Stage::Created,
    Stage::Provisioning,
    Stage::Joining,
    Stage::Updating,
    Stage::Available,
];
const HEADS: &str = "namespace,cluster,pool,revision,approved_by,outcome,started,ended,seconds,\
    old_machine,old_node,old_host,old_domain,new_machine,new_node,new_host,new_domain,\
    draining,cleaning,gone,created,provisioning,joining,updating,available";

/// One row for each rebuild.
pub fn csv(history: &History) -> Result<String> {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(HEADS.split(','))?;
    for rollout in &history.rollouts {
        let approver = text(rollout.acts.iter().find(|act| act.what == ActKind::Approval).map(|act| &act.by));
        let common = [&rollout.namespace, &rollout.cluster, &rollout.pool, &rollout.revision.to_string(), &approver]
            .map(String::clone);
        for rebuild in &rollout.rebuilds {
            let own =
                [format!("{:?}", rebuild.outcome), text(rebuild.started), text(rebuild.ended), text(rebuild.seconds())];
            let names = [&rebuild.old, &rebuild.new].map(|machine| {
                let names =
                    machine.as_ref().map(|m| [Some(&m.name), m.node.as_ref(), m.host.as_ref(), m.domain.as_ref()]);
                names.unwrap_or_default().map(text)
            });
            let stages = STAGES.map(|stage| {
                let machine = if stage >= Stage::Draining { &rebuild.old } else { &rebuild.new };
                text(machine.as_ref().and_then(|machine| machine.stages.get(&stage)))
            });
            sheet.write_record(
                common.iter().chain(&own).chain(names.as_flattened()).chain(&stages).map(|cell| inert(cell)),
            )?;
        }
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not.
fn inert(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell.to_owned() }
}

pub fn markdown(history: &History, zone: &TimeZone, now: Timestamp, picture: Option<&Path>) -> String {
    let link = |file: &Path| format!("![Timeline](<{}>)\n", file.display().to_string().replace(['<', '>', '\n'], "_"));
    let mut lines = vec!["## Change report\n".to_owned(), picture.map_or_else(|| svg::draw(history, zone, now), link)];
    for rollout in &history.rollouts {
        lines.push(format!("### {}\n", escaped(&title(rollout))));
        lines
            .extend(facts(rollout, zone).into_iter().map(|(label, fact)| format!("- **{label}:** {}", escaped(&fact))));
        lines
            .extend(rollout.acts.iter().map(|act| format!("- {}: {}", clock(Some(act.at), zone), escaped(&deed(act)))));
        if !rollout.rebuilds.is_empty() {
            lines.push("\n| Started | Old Machine | New Machine | Outcome |\n|---|---|---|---|".to_owned());
        }
        let cell =
            |machine: &Option<Machine>| machine.as_ref().map(|machine| escaped(&server(machine))).unwrap_or_default();
        lines.extend(rollout.rebuilds.iter().map(|rebuild| {
            format!(
                "| {} | {} | {} | {} |",
                clock(rebuild.started, zone),
                cell(&rebuild.old),
                cell(&rebuild.new),
                result(rebuild)
            )
        }));
        lines.push(String::new());
    }
    lines.join("\n")
}

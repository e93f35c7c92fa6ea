//! `plan`: the present and the manifests make a proposal, the proposal is forecast, and the forecast
//! is reported as a document, which is printed or drawn.

mod axis;
mod causes;
mod document;
mod live;
mod objects;
mod offline;
mod proposal;
mod remedy;
mod render;
mod report;
mod svg;
mod topology;
mod words;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::exit::Exit;
use super::output::Output;
use super::{connection, times};
use crate::capi::Store;
use crate::manifests::{self, Objects};

#[derive(Args, Debug)]
#[command(after_help = "Exit codes: 0 it finishes, 1 error, 6 it cannot finish.

Examples:
  capi-pacer plan -n prod -f upgrade.yaml --svg upgrade.svg
  helm template prod ./chart | capi-pacer plan -n prod -f -
  capi-pacer plan --offline -f saved.yaml -f upgrade.yaml")]
pub struct Plan {
    /// Manifests to lay over what exists: a file, a folder, or - for standard input
    #[arg(long = "filename", short = 'f', value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Read the folders within a folder too
    #[arg(long, short = 'R')]
    recursive: bool,
    /// Use no cluster: an object's saved or first copy is the present, and later ones are edits
    #[arg(long, requires = "files")]
    offline: bool,
    /// When the edits are made, such as "2027-03-01 22:00"; by default now
    #[arg(long, value_name = "TIME", value_parser = start)]
    start: Option<Timestamp>,
    /// The manager's own --max-rebuilds; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value = "0")]
    max_rebuilds: u32,
    /// Also draw the timeline into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    times: times::Flags,
    #[command(flatten)]
    connection: connection::Flags,
}

/// What exists before the edits.
struct Present {
    /// Whole, so that they can be edited and compared.
    objects: Objects,
    /// All else that a live cluster has.
    store: Option<Store>,
    /// Those to forecast; none for all.
    namespaces: BTreeSet<String>,
    /// The same, in words.
    place: String,
    notes: Vec<String>,
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        let mut manifests = manifests::read(&self.files, self.recursive)?;
        let present = if self.offline {
            offline::read(&mut manifests, self.connection.named_namespace()?)?
        } else {
            live::read(&self.connection.connect().await?, &mut manifests).await?
        };
        let start = self.start.unwrap_or_else(Timestamp::now);
        let mut proposal = proposal::propose(present, &manifests, start)?;
        proposal.site.max_rebuilds = Some(self.max_rebuilds).filter(|limit| *limit > 0);
        let (plan, zone) = (report::plan(&proposal, self.times, start), TimeZone::system());
        if let Some(file) = &self.svg {
            std::fs::write(file, svg::draw(&plan, &zone))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        self.output.print(&plan, || render::render(&plan, &zone).join("\n"))?;
        Ok(if plan.paced.finish.is_some() { Exit::Success } else { Exit::CannotFinish })
    }
}

/// A time with no offset is local.
fn start(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = |_| text.parse::<jiff::civil::DateTime>()?.to_zoned(TimeZone::system()).map(|time| time.timestamp());
    let time = text.parse::<Timestamp>().or_else(local).ok();
    time.filter(|time| (2000..3000).contains(&time.to_zoned(TimeZone::UTC).year()))
        .ok_or_else(|| "write a time such as \"2027-03-01 22:00\" or 2027-03-01T22:00:00Z".to_owned())
}

#[cfg(test)]
mod tests;

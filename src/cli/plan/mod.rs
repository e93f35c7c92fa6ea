//! `plan`: the present and the manifests make a proposal, the proposal is forecast, and the forecast
//! is reported as a document, which is printed or drawn.

mod assume;
mod axis;
mod causes;
mod change;
mod document;
mod hosts;
mod live;
mod markdown;
mod objects;
mod offline;
mod order;
mod problems;
mod proposal;
mod prune;
mod remedy;
mod render;
mod report;
mod standalone;
mod svg;
mod topology;
mod unforecast;
mod words;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::settings::Place;

use self::document::Findings;
use self::prune::Prune;
use super::exit::Exit;
use super::output::{self, Output};
use super::own_times::Learnt;
use super::selector::Selector;
use super::target::Target;
use super::{connection, times};
use crate::capi::Store;
use crate::manifests::{self, Server};

#[derive(Args, Debug)]
#[command(after_help = "Exit codes: 0 it finishes, 1 error or it cannot tell, 6 it cannot finish.

Examples:
  capi-pacer plan -n prod -f upgrade.yaml --svg upgrade.svg
  helm template prod ./chart | capi-pacer plan -n prod -f -
  capi-pacer plan --offline -f saved.yaml -f upgrade.yaml
  capi-pacer plan --offline -R -f main/ -f branch/ -o markdown")]
pub struct Plan {
    /// Show only cluster/NAME; the others are still forecast, since they share hosts and waves
    #[arg(value_name = "CLUSTER")]
    cluster: Option<String>,
    #[command(flatten)]
    selector: Selector,
    /// Manifests to apply: a file, a folder, or - for standard input
    #[arg(long = "filename", short = 'f', value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Read the folders within a folder too
    #[arg(long, short = 'R')]
    recursive: bool,
    /// Use no cluster: the first -f, or what was saved from a cluster, is the present
    #[arg(long, requires = "files", conflicts_with = "selector")]
    offline: bool,
    /// What is removed if the manifests leave it out; by default as they suggest
    #[arg(long, value_name = "WHAT", requires = "files", ignore_case = true)]
    #[arg(num_args = 0..=1, default_missing_value = "all")]
    prune: Option<Prune>,
    /// When the edits are made, such as "2027-03-01 22:00"; by default now
    #[arg(long, value_name = "TIME", value_parser = start)]
    start: Option<Timestamp>,
    /// The manager's own --max-rebuilds; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value = "0")]
    max_rebuilds: u32,
    /// Also list the Machines in the order in which they go
    #[arg(long)]
    machines: bool,
    /// Also draw the timeline into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// The form of the output
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    times: times::Flags,
    #[command(flatten)]
    connection: connection::Flags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Yaml,
}

/// What exists before the edits.
#[derive(Default)]
struct Present {
    /// With whole objects, so that they can be edited and compared.
    server: Server,
    /// All else that a live cluster has.
    store: Option<Store>,
    /// It was read from folders alone.
    is_checkout: bool,
    /// Those to forecast; none for all.
    namespaces: BTreeSet<String>,
    /// The same, in words.
    place: String,
    findings: Findings,
}

impl Present {
    fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(namespace)
    }
}

impl Plan {
    pub async fn run(self) -> Result<Exit> {
        let mut inputs = manifests::read(&self.files, self.recursive)?;
        let namespace = self.connection.named_namespace()?;
        let connection = if self.offline { None } else { Some(self.connection.connect().await?) };
        let present = match &connection {
            Some(connection) => live::read(connection, namespace.is_some(), &mut inputs).await?,
            None => offline::read(&mut inputs, namespace)?,
        };
        let start = self.start.unwrap_or_else(Timestamp::now);
        let mut proposal = proposal::propose(present, &inputs, self.prune, start)?;
        proposal.site.max_rebuilds = Some(self.max_rebuilds).filter(|limit| *limit > 0);
        if let Some(connection) = &connection {
            proposal.shown = self.selector.clusters(connection).await?;
            let learnt = Learnt::read(connection, &proposal.site, 0..proposal.site.clusters.len()).await;
            proposal.own_times = learnt.teach(&mut proposal.site, self.times);
        }
        if let Some(typed) = &self.cluster {
            let target = Target::find(&proposal.site, typed, "what is forecast")?;
            ensure!(target.place == Place::Cluster, "{target} is no Cluster: write cluster/NAME");
            proposal.shown = Some([target.cluster.key()].into());
        }
        let (plan, zone) = (report::plan(proposal, self.times, start), TimeZone::system());
        let plan = if self.machines { plan } else { plan.without_machines() };
        if let Some(file) = &self.svg {
            std::fs::write(file, svg::draw(&plan, &zone))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let print = |format| Output { format }.print(&plan, || render::render(&plan, &zone).join("\n"));
        match self.format {
            Format::Text => print(output::Format::Text)?,
            Format::Markdown => output::print(&markdown::write(&plan, &zone))?,
            Format::Json => print(output::Format::Json)?,
            Format::Yaml => print(output::Format::Yaml)?,
        }
        ensure!(!plan.is_inconclusive(), "cannot tell what changes: {}", plan.findings.doubts[0]);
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

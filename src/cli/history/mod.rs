//! `history`: the records are read into a document, which is printed in one of five forms.

mod document;
mod render;
mod svg;
mod tables;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pacer_core::model::ClusterKey;
use pacer_core::settings::{Place, parse_duration};
use pacer_core::text::plain;

use self::document::Rollout;
use super::output::{self, Output};
use super::selector::Selector;
use super::{connection, target};
use crate::capi::kind::{CLUSTER_LABEL, POOL_LABEL};
use crate::capi::rollout_record::{self, Stored};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer history -n prod
  capi-pacer history workers -n prod --since 7d -o csv
  capi-pacer history -n prod --since 1d -o markdown --svg timeline.svg")]
pub struct History {
    /// Show only this pool, a MachineDeployment; or cluster/NAME
    #[arg(value_name = "TARGET")]
    pool: Option<String>,
    #[command(flatten)]
    selector: Selector,
    /// Leave out the rollouts that ended longer ago than this, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = since)]
    since: Option<Timestamp>,
    /// The form of the output
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "text", ignore_case = true)]
    format: Format,
    /// Draw the timeline into this file; Markdown then links to it, and otherwise holds it
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    connection: connection::Flags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Csv,
    Json,
    Yaml,
}

impl History {
    pub async fn run(self) -> Result<()> {
        let pool = self.pool.as_deref().map(target::parse).transpose()?;
        ensure!(
            pool.as_ref().is_none_or(|(place, _)| matches!(place, Place::Pool | Place::Cluster)),
            "name a pool, a MachineDeployment; or cluster/NAME"
        );
        let (connection, now) = (self.connection.connect().await?, Timestamp::now());
        connection.require_namespace().await?;

        let selected = self.selector.clusters(&connection).await?;
        let mut history = document::History::default();
        let keep = |Stored { namespace, name, record }| match record {
            Ok(record)
                if selected
                    .as_ref()
                    .is_some_and(|keys| !keys.contains(&ClusterKey::new(&namespace, &record.cluster_name))) => {}
            Ok(record) => {
                let rollout = Rollout::of(&namespace, &record, now);
                history
                    .rollouts
                    .extend(self.since.is_none_or(|since| rollout.last_seen(now) >= since).then_some(rollout));
            }
            Err(why) => {
                history.warnings.push(format!("RolloutRecord {namespace}/{} cannot be read: {why}", plain(&name)));
            }
        };
        let labels = pool
            .as_ref()
            .map(|(place, name)| format!("{}={name}", if *place == Place::Pool { POOL_LABEL } else { CLUSTER_LABEL }))
            .unwrap_or_default();
        match rollout_record::list(&connection.client, connection.namespace.as_deref(), &labels, keep).await {
            Err(error) if error.code() == Some(404) => {
                bail!("the CRD rolloutrecords.capi-pacer.io is not installed: upgrade the add-on")
            }
            listed => listed.context("cannot list RolloutRecords")?,
        }
        history.rollouts.sort_by(|a, b| (a.started, &a.namespace, &a.pool).cmp(&(b.started, &b.namespace, &b.pool)));
        for warning in &history.warnings {
            output::remark(&format!("warning: {warning}"));
        }

        let zone = TimeZone::system();
        if let Some(file) = &self.svg {
            std::fs::write(file, svg::draw(&history, &zone, now))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let of = pool.map(|(_, name)| format!(" of {name}")).unwrap_or_default();
        let nothing = format!(
            "No rollout{of} is recorded in {}{}.",
            connection.place(),
            if self.since.is_some() { " in that time" } else { "" }
        );
        let print = |format| Output { format }.print(&history, || render::render(&history, &zone, &nothing).join("\n"));
        match self.format {
            Format::Text => print(output::Format::Text),
            Format::Markdown if history.rollouts.is_empty() => print(output::Format::Text),
            Format::Markdown => output::print(&tables::markdown(&history, &zone, now, self.svg.as_deref())),
            Format::Csv => output::print(&tables::csv(&history)?),
            Format::Json => print(output::Format::Json),
            Format::Yaml => print(output::Format::Yaml),
        }
    }
}

fn since(text: &str) -> Result<Timestamp, String> {
    let period = parse_duration(text).map_err(|_| "write a duration such as 12h or 7d".to_owned())?;
    Ok(Timestamp::now().checked_sub(period).unwrap_or(Timestamp::MIN))
}

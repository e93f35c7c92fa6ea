//! `capi-pacer cleanup`: removes every trace of us, which also wakes the pools.
//!
//! After an uninstall, Cluster API's apply cache hides from it that a held step would now pass, until
//! the set changes. Taking our annotations off the set is that change.

mod survey;
mod traces;

use std::fmt;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kube::api::{DeleteParams, Patch, PatchParams};
use pacer_core::model::count;
use pacer_core::names::US;
use pacer_core::text::{counted, plain, some_of};
use serde::Serialize;

use self::survey::{Found, Rollout};
use super::connection::{self, Connection};
use super::output::{Output, remark};
use super::sight::Sight;
use crate::capi::call::{CallError, call};
use crate::capi::rollout_record;

/// Cluster API may copy an annotation back from a stale cache, so we look again until none is left.
const PASSES: u32 = 10;
const BETWEEN_PASSES: Duration = Duration::from_secs(1);

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer cleanup -A --dry-run
  capi-pacer cleanup -A
  capi-pacer cleanup -n lab --yes")]
pub struct Cleanup {
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

#[derive(Serialize)]
struct Findings {
    rollouts: Vec<Rollout>,
    forgiven: Vec<String>,
    marked: Vec<Found>,
    leftovers: Vec<Found>,
    /// How many `RolloutRecord`s there are. They stay.
    records: u32,
    #[serde(skip)]
    kept: Option<&'static str>,
}

impl Cleanup {
    pub async fn run(self) -> Result<()> {
        let connection = self.connection.connect().await?;
        let findings = Findings::of(&connection).await?;
        self.output.print(&findings, || findings.to_string())?;
        if self.dry_run || (findings.marked.is_empty() && findings.leftovers.is_empty()) {
            return Ok(());
        }
        ensure!(self.yes || is_confirmed()?, "nothing was changed; answer yes, or give --yes");

        // The backstop goes first: it would deny the steps for which the pools are then woken.
        for leftover in &findings.leftovers {
            match call(leftover.api.delete(&leftover.name, &DeleteParams::default())).await {
                Err(error) if error.code() != Some(404) => bail!("cannot delete {leftover}: {error}"),
                _ => {}
            }
        }
        unmark(&connection, findings.marked).await?;
        remark(&format!("No annotation or condition of capi-pacer is left in {}.", connection.place()));
        Ok(())
    }
}

fn is_confirmed() -> Result<bool> {
    remark("Go on? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

async fn unmark(connection: &Connection, mut marked: Vec<Found>) -> Result<()> {
    let mut refusal = String::new();
    for _ in 0..PASSES {
        for found in &marked {
            match unmark_one(found).await {
                // It has gone or changed since it was read.
                Err(error) if matches!(error.code(), Some(404 | 409 | 422)) => refusal = error.to_string(),
                outcome => outcome.with_context(|| format!("cannot clean {found}"))?,
            }
        }
        tokio::time::sleep(BETWEEN_PASSES).await;
        marked = survey::marked(connection).await?;
        if marked.is_empty() {
            return Ok(());
        }
    }
    bail!("our annotations stay on {}; does a GitOps tool put them back? {refusal}", some_of(&marked))
}

/// Under our own field manager, whose writes never wait for the webhook.
async fn unmark_one(found: &Found) -> Result<(), CallError> {
    let params = PatchParams { field_manager: Some(US.to_owned()), ..PatchParams::default() };
    let patch = |operations: &[_]| Patch::<()>::Json(json_patch::Patch(operations.to_vec()));
    if !found.annotations.is_empty() {
        call(found.api.patch(&found.name, &params, &patch(&found.annotations))).await?;
    }
    if !found.conditions.is_empty() {
        call(found.api.patch_status(&found.name, &params, &patch(&found.conditions))).await?;
    }
    Ok(())
}

impl Findings {
    async fn of(connection: &Connection) -> Result<Self> {
        let leftovers = match connection.namespace {
            Some(_) => {
                Err("Other namespaces and the add-on's own objects are left alone; --all-namespaces takes them in.")
            }
            None => survey::leftovers(&connection.client)
                .await?
                .ok_or("The add-on is still installed, so its own objects stay."),
        };
        let (site, mut records) = (Sight::read(connection).await?.site, 0);
        // With no CRD there are none, and one who may not list them cannot delete them either.
        drop(rollout_record::list(&connection.client, connection.namespace.as_deref(), "", |_| records += 1).await);
        Ok(Self {
            rollouts: survey::rollouts(&site),
            forgiven: survey::forgiven(&site),
            marked: survey::marked(connection).await?,
            records,
            kept: leftovers.as_ref().err().copied(),
            leftovers: leftovers.unwrap_or_default(),
        })
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rollouts.is_empty() {
            writeln!(f, "No rollout is waiting.")?;
        } else {
            writeln!(f, "These rollouts will go on unpaced, all at once:")?;
        }
        for Rollout { namespace, pool, old_machines, held, paused } in &self.rollouts {
            let held = held.as_ref().map(|reason| format!(", now held: {}", plain(reason))).unwrap_or_default();
            let paused = if *paused { " (once it is no longer paused)" } else { "" };
            writeln!(f, "  {namespace}/{pool}: replaces up to {}{held}{paused}", counted(*old_machines, "Machine"))?;
        }
        if !self.forgiven.is_empty() {
            writeln!(f, "These Machines will no longer be forgiven, so a health check may wipe any that is down:")?;
        }
        self.forgiven.iter().try_for_each(|machine| writeln!(f, "  {machine}"))?;
        if self.marked.is_empty() {
            writeln!(f, "Nothing bears our settings, holds or conditions.")?;
        } else {
            writeln!(f, "Our settings, holds and conditions will be removed from:")?;
        }
        for of_a_kind in self.marked.chunk_by(|a, b| a.kind == b.kind) {
            writeln!(f, "  {}", counted(count(of_a_kind), &format!("{} object", of_a_kind[0].kind)))?;
        }
        if !self.leftovers.is_empty() {
            writeln!(f, "These will be deleted:")?;
        }
        self.leftovers.iter().try_for_each(|leftover| writeln!(f, "  {leftover}"))?;
        if self.records > 0 {
            let records = counted(self.records, "RolloutRecord");
            writeln!(f, "The history stays, as {records}. Each goes with its Cluster, and all go with:")?;
            writeln!(f, "  kubectl delete crd rolloutrecords.capi-pacer.io")?;
        }
        self.kept.iter().try_for_each(|why| writeln!(f, "{why}"))
    }
}

//! `approve`. It writes the number of a revision, so it can never cover a later edit.

use anyhow::{Result, ensure};
use clap::Args;
use pacer_core::names::{APPROVED, APPROVED_BY};
use pacer_core::settings::Settings;

use super::connection;
use super::output::Output;
use super::sight::Sight;
use super::signature::Signature;
use super::target::Target;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer approve workers -n prod
  capi-pacer approve workers -n prod --revision 7 --by ops --reason \"the canary is well\"")]
pub struct Approve {
    /// The pool, a MachineDeployment
    pool: String,
    /// Fail unless this is the revision that is rolling out
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

impl Approve {
    pub async fn run(self) -> Result<()> {
        let connection = self.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let (target, pool) = Target::find_pool(&sight.site, &self.pool, &connection.place())?;
        let settings = Settings::of_cluster(target.cluster).for_pool(pool);
        let revision = pool.new_set().map_or(0, |set| set.revision);

        ensure!(!pool.behind, "Cluster API has yet to act on the latest edit of {target}: try again in a moment");
        if let Some(expected) = self.revision {
            ensure!(expected == revision, "{target} is at revision {revision}, not {expected}: nothing was approved");
        }
        if settings.approved != Some(revision) {
            ensure!(pool.is_rolling(), "{target} has no rollout to approve");
            ensure!(
                pool.is_enabled() && settings.canary.is_some(),
                "{target} has no canary in force, so it needs no approval"
            );
        }

        let annotations = [(APPROVED, revision.to_string()), (APPROVED_BY, self.signature.of(&revision.to_string())?)];
        let change =
            target.annotate(&connection, &annotations.map(|(key, value)| (key.to_owned(), Some(value)))).await?;
        self.output.print(&change, || format!("Revision {revision} of {target} is approved."))
    }
}

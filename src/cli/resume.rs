//! `resume`. It writes the number of a halt, so it can never cover a later one.

use anyhow::{Context, Result, ensure};
use clap::Args;
use pacer_core::model::count;
use pacer_core::names::{RESUMED, RESUMED_BY};
use pacer_core::settings::Settings;

use super::connection;
use super::output::Output;
use super::sight::Sight;
use super::signature::Signature;
use super::target::Target;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer resume workers -n prod
  capi-pacer resume workers -n prod --by ops --reason \"rack2-07 is set aside\"")]
pub struct Resume {
    /// The pool, a MachineDeployment
    pool: String,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

impl Resume {
    pub async fn run(self) -> Result<()> {
        let connection = self.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let (target, pool) = Target::find_pool(&sight.site, &self.pool, &connection.place())?;
        ensure!(!pool.behind, "Cluster API has yet to act on the latest edit of {target}: try again in a moment");

        let limit = Settings::of_cluster(target.cluster).for_pool(pool).max_failures.of(pool.replicas);
        let failures = pool.new_set().filter(|new| new.failures.revision == new.revision).map(|new| &new.failures);
        let halted = failures.filter(|failures| limit.is_some_and(|limit| count(&failures.failed) >= limit));
        let halt = halted
            .with_context(|| format!("{target} has not halted; a hold is lifted by release"))?
            .halt_number()
            .to_string();

        let annotations = [(RESUMED_BY, self.signature.of(&halt)?), (RESUMED, halt)];
        let change =
            target.annotate(&connection, &annotations.map(|(key, value)| (key.to_owned(), Some(value)))).await?;
        self.output.print(&change, || {
            format!("{target} goes on, and counts its failures from 0.\nIts health check may now replace the Machines that failed.")
        })
    }
}

//! `resume`. It writes the number of a halt or a rollback, so it can never cover a later one.

use anyhow::{Result, bail, ensure};
use clap::Args;
use pacer_core::control_plane_marks::Notes;
use pacer_core::failures::HaltNumber;
use pacer_core::model::count;
use pacer_core::names::{RESUMED, RESUMED_BY};
use pacer_core::settings::{Place, Settings};

use super::connection;
use super::output::Output;
use super::sight::Sight;
use super::signature::Signature;
use super::target::Target;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer resume workers -n prod
  capi-pacer resume workers -n prod --by ops --reason \"rack2-07 is set aside\"
  capi-pacer resume cluster/staging -n staging --reason \"the image was fine\"")]
pub struct Resume {
    /// A pool's name; or cluster/NAME, for all its pools and its control plane
    #[arg(value_name = "TARGET", id = "pool")]
    target: String,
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
        let named = Target::find_pool_or_cluster(&sight.site, &self.target, &connection.place())?;
        let is_meant =
            |target: &Target| target.place != Place::Machine && (named.pool.is_none() || target.pool == named.pool);
        let (mut changes, mut sentences) = (Vec::new(), Vec::new());
        for target in Target::all_in(named.cluster).filter(is_meant) {
            let is_behind = target.pool.is_some_and(|pool| pool.behind);
            ensure!(!is_behind, "Cluster API has yet to act on the latest edit of {target}: try again in a moment");
            let Some(number) = halt(&target).or_else(|| rollback(&target)) else { continue };
            let annotations = [(RESUMED_BY, self.signature.of(&number.to_string())?), (RESUMED, number.to_string())];
            changes.push(
                target.annotate(&connection, &annotations.map(|(key, value)| (key.to_owned(), Some(value)))).await?,
            );
            sentences.push(match number.halt {
                0 => format!("The rollback in {target} no longer holds the later waves."),
                _ => format!("{target} goes on, and counts its failures from 0.\nIts health check may now replace the Machines that failed."),
            });
        }
        match &changes[..] {
            [] => bail!("{named} has not halted, and was not rolled back; a hold is lifted by release"),
            [change] if named.pool.is_some() => self.output.print(change, || sentences.concat()),
            _ => self.output.print(&changes, || sentences.join("\n")),
        }
    }
}

fn halt(target: &Target) -> Option<HaltNumber> {
    let (pool, new) = target.pool.and_then(|pool| Some((pool, pool.new_set()?)))?;
    let limit = Settings::of_cluster(target.cluster).for_pool(pool).max_failures.of(pool.replicas)?;
    (new.failures.revision == new.revision && count(&new.failures.failed) >= limit).then(|| new.failures.halt_number())
}

/// That of a pool, or of a Cluster's control plane.
fn rollback(target: &Target) -> Option<HaltNumber> {
    let lineage = match target.pool {
        Some(pool) => pool.new_set()?.lineage.clone()?,
        None => Notes::of(target.cluster.paced_control_plane()?)?.lineage,
    };
    lineage.is_rollback.then(|| lineage.rollback_number())
}

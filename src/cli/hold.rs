//! `hold` and `release`. Each party has an annotation of its own, so each lifts only its own hold.

use anyhow::{Result, bail, ensure};
use clap::Args;
use pacer_core::model::{Check, Pool};
use pacer_core::names::{ENABLED, HOLD_PREFIX};
use pacer_core::settings::Place;
use pacer_core::text::some_of;

use super::connection;
use super::output::{Output, remark};
use super::sight::Sight;
use super::signature::{holder, reason};
use super::target::{StandingHold, Target, standing_holds};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer hold workers -n prod --reason \"disk errors on the new image\"
  capi-pacer hold machine/db-7f9c4-x2k8p -n prod --by backup
  capi-pacer hold cluster/paris -n prod --by freeze --reason \"until Monday\"")]
pub struct Hold {
    /// Why, for whoever finds the hold; up to 200 characters
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    party: Party,
}

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer release workers -n prod
  capi-pacer release cluster/paris -n prod --by freeze")]
pub struct Release {
    #[command(flatten)]
    party: Party,
}

#[derive(Args, Debug)]
struct Party {
    /// A pool's name, machine/NAME or cluster/NAME
    #[arg(value_name = "TARGET")]
    target: String,
    /// Whose hold it is; by default your login name
    #[arg(long, value_name = "WHO")]
    by: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

impl Hold {
    pub async fn run(self) -> Result<()> {
        let who = holder(self.party.by.as_deref())?;
        let reason = reason(&self.reason)?;
        let connection = self.party.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let target = Target::find(&sight.site, &self.party.target, &connection.place())?;

        // Whoever is told "held" will walk away, so a hold that stops nothing is refused.
        let (paced, unpaced): (Vec<&Pool>, Vec<_>) = match (target.place, target.pool) {
            (Place::Cluster, _) => target.cluster.pools.iter().partition(|pool| pool.is_enabled()),
            (_, Some(pool)) => std::iter::once(pool).partition(|pool| pool.is_enabled()),
            (_, None) => bail!("{target} is of the control plane, which is never held"),
        };
        let unpaced = some_of(unpaced.iter().map(|pool| &pool.name));
        ensure!(!paced.is_empty(), "a hold on {target} would stop nothing: only pools with {ENABLED}=true are paced");

        let change = target.annotate(&connection, &[(format!("{HOLD_PREFIX}{who}"), Some(reason))]).await?;
        // It stays, to count from the moment that the webhook is back.
        if let Some(why) = target.cluster.not_enforced() {
            bail!("the hold is written, but {target} is NotEnforced. {why}");
        }
        if !unpaced.is_empty() {
            remark(&format!("warning: it does not stop {unpaced}: only pools with {ENABLED}=true are paced"));
        }
        let held =
            target.cluster.machines().find(|machine| target.place == Place::Machine && machine.name == target.name);
        if held.is_some_and(|machine| matches!(machine.check, Check::Failed | Check::Condemned)) {
            remark(
                "warning: its health check has failed already, and a remediation that has been ordered cannot be taken back",
            );
        }
        self.party.output.print(&change, || {
            let release = connection.invocation.command(&["release", &target.argument(), "--by", &who], &target.cluster.namespace);
            format!("{target} is held by {who}.\nRebuilds under way will finish, and no other starts until you run:\n  {release}")
        })
    }
}

impl Release {
    pub async fn run(self) -> Result<()> {
        let who = holder(self.party.by.as_deref())?;
        let connection = self.party.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let target = Target::find(&sight.site, &self.party.target, &connection.place())?;

        let is_here = |hold: &StandingHold| hold.on.place == target.place && hold.on.name == target.name;
        let pool_name = |target: &Target| target.pool.map(|pool| pool.name.clone());
        let is_related = |hold: &StandingHold| {
            hold.on.pool.is_none() || target.pool.is_none() || pool_name(&hold.on) == pool_name(&target)
        };
        let (own, others): (Vec<_>, Vec<_>) = standing_holds(target.cluster)
            .filter(is_related)
            .partition(|hold| is_here(hold) && hold.who.eq_ignore_ascii_case(&who));
        let others = some_of(others.iter().map(|hold| format!("{} on {}", hold.who, hold.on.argument())));
        ensure!(
            !own.is_empty() || others.is_empty(),
            "{who} has no hold on {target}; to release another, name it and its holder (--by): {others}"
        );

        let removals: Vec<_> = own.iter().map(|hold| (format!("{HOLD_PREFIX}{}", hold.who), None)).collect();
        let change = target.annotate(&connection, &removals).await?;
        self.party.output.print(&change, || match (own.is_empty(), others.is_empty()) {
            (true, _) => format!("{target} has no hold."),
            (false, true) => format!("{target} is released by {who}."),
            (false, false) => format!("{target} is released by {who}.\nOther holds remain: {others}."),
        })
    }
}

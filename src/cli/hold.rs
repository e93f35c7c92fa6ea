//! `hold` and `release`. Each party has an annotation of its own, so each lifts only its own hold.

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use futures::{StreamExt, stream};
use pacer_core::model::{Machine, Pool, Site};
use pacer_core::names::{CONTROL_PLANE, ENABLED, HOLD_PREFIX};
use pacer_core::settings::{Place, holds};
use pacer_core::text::{counted, some_of};

use super::connection::{self, Connection};
use super::output::{Output, one_line, remark};
use super::selector::Selector;
use super::sight::Sight;
use super::signature::{holder, reason};
use super::target::{Change, StandingHold, Target, standing_holds};

const AT_ONCE: usize = 8;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer hold workers -n prod --reason \"disk errors on the new image\"
  capi-pacer hold machine/db-7f9c4-x2k8p -n prod --by backup
  capi-pacer hold cluster/paris -n prod --by freeze --reason \"until Monday\"
  capi-pacer hold -A -l env=prod --by incident-4711")]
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
  capi-pacer release cluster/paris -n prod --by freeze
  capi-pacer release -A --all --by incident-4711")]
pub struct Release {
    #[command(flatten)]
    party: Party,
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("which").args(["target", "selector", "all"]).required(true))]
struct Party {
    /// A pool's name, machine/NAME or cluster/NAME
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    #[command(flatten)]
    selector: Selector,
    /// Every Cluster in the namespace, or with -A in all
    #[arg(long)]
    all: bool,
    /// Whose hold it is; by default your login name
    #[arg(long, value_name = "WHO")]
    by: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

impl Party {
    async fn clusters<'a>(&self, connection: &Connection, site: &'a Site) -> Result<Vec<Target<'a>>> {
        let selected = self.selector.clusters(connection).await?;
        let clusters = site.clusters.iter().filter(|c| selected.as_ref().is_none_or(|keys| keys.contains(&c.key())));
        let targets: Vec<_> = clusters.map(Target::of_cluster).collect();
        ensure!(!targets.is_empty(), "there is no Cluster in {}", connection.place());
        Ok(targets)
    }

    /// One that fails must not keep the others from their holds.
    fn report(&self, outcomes: Vec<Result<(Change, String)>>) -> Result<()> {
        let (mut changes, mut lines, mut failures) = (Vec::new(), Vec::new(), 0);
        for outcome in outcomes {
            match outcome {
                Ok((change, sentence)) => {
                    changes.push(change);
                    lines.extend(sentence.lines().next().map(str::to_owned));
                }
                Err(error) => {
                    failures += 1;
                    remark(&format!("error: {}", one_line(&error)));
                }
            }
        }
        self.output.print(&changes, || lines.join("\n"))?;
        ensure!(failures == 0, "it failed for {}", counted(failures, "Cluster"));
        Ok(())
    }
}

impl Hold {
    pub async fn run(self) -> Result<()> {
        let (who, reason) = (holder(self.party.by.as_deref())?, reason(&self.reason)?);
        let connection = self.party.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let hold = async |target| hold(&connection, target, &who, &reason).await;
        if let Some(typed) = &self.party.target {
            let (change, sentence) = hold(Target::find(&sight.site, typed, &connection.place())?).await?;
            return self.party.output.print(&change, || sentence);
        }
        let (paced, unpaced): (Vec<_>, Vec<_>) =
            self.party.clusters(&connection, &sight.site).await?.into_iter().partition(is_paced);
        ensure!(!paced.is_empty(), "a hold would stop nothing: none of those Clusters has a pool with {ENABLED}=true");
        if !unpaced.is_empty() {
            remark(&format!("warning: nothing is paced, and so nothing held, in {}", some_of(unpaced)));
        }
        self.party.report(stream::iter(paced).map(&hold).buffered(AT_ONCE).collect().await)
    }
}

fn is_paced(target: &Target) -> bool {
    let has_paced_plane = target.cluster.paced_control_plane().is_some();
    match (target.place, target.pool) {
        (Place::Cluster, _) => has_paced_plane || target.cluster.pools.iter().any(Pool::is_enabled),
        (_, Some(pool)) => pool.is_enabled(),
        (_, None) => has_paced_plane,
    }
}

async fn hold(connection: &Connection, target: Target<'_>, who: &str, reason: &str) -> Result<(Change, String)> {
    // Whoever is told "held" will walk away, so a hold that stops nothing is refused.
    let is_of_plane = target.place == Place::Machine && target.pool.is_none();
    ensure!(
        is_paced(&target) || !is_of_plane,
        "{target} is of the control plane, which is held only under {CONTROL_PLANE}=paced"
    );
    ensure!(is_paced(&target), "a hold on {target} would stop nothing: only pools with {ENABLED}=true are paced");

    let change = target.annotate(connection, &[(format!("{HOLD_PREFIX}{who}"), Some(reason.to_owned()))]).await?;
    // It stays, to count from the moment that the webhook is back.
    if let Some(why) = target.cluster.not_enforced() {
        bail!("the hold is written, but {target} is NotEnforced. {why}");
    }
    let unpaced = target.cluster.pools.iter().filter(|pool| target.place == Place::Cluster && !pool.is_enabled());
    let unpaced = some_of(unpaced.map(|pool| &pool.name));
    if !unpaced.is_empty() {
        remark(&format!("warning: it does not stop {unpaced}: only pools with {ENABLED}=true are paced"));
    }
    let held = target.cluster.machines().find(|machine| target.place == Place::Machine && machine.name == target.name);
    if let Some(machine) = held {
        warn_if_too_late(machine);
    }
    let release =
        connection.invocation.command(&["release", &target.argument(), "--by", who], &target.cluster.namespace);
    Ok((
        change,
        format!(
            "{target} is held by {who}.\nRebuilds under way will finish, and no other starts until you run:\n  {release}"
        ),
    ))
}

impl Release {
    pub async fn run(self) -> Result<()> {
        let who = holder(self.party.by.as_deref())?;
        let connection = self.party.connection.connect().await?;
        let sight = Sight::read(&connection).await?;
        let release = async |target| release(&connection, target, &who).await;
        if let Some(typed) = &self.party.target {
            let (change, sentence) = release(Target::find(&sight.site, typed, &connection.place())?).await?;
            return self.party.output.print(&change, || sentence);
        }
        let mut held = self.party.clusters(&connection, &sight.site).await?;
        held.retain(|target| holds(target.annotations).any(|(holder, _)| holder.eq_ignore_ascii_case(&who)));
        ensure!(!held.is_empty(), "{who} has no hold on any of those Clusters; name another holder with --by");
        self.party.report(stream::iter(held).map(&release).buffered(AT_ONCE).collect().await)
    }
}

async fn release(connection: &Connection, target: Target<'_>, who: &str) -> Result<(Change, String)> {
    let is_here = |hold: &StandingHold| hold.on.place == target.place && hold.on.name == target.name;
    let pool_name = |target: &Target| target.pool.map(|pool| pool.name.clone());
    let is_related = |hold: &StandingHold| {
        hold.on.pool.is_none() || target.pool.is_none() || pool_name(&hold.on) == pool_name(&target)
    };
    let (own, others): (Vec<_>, Vec<_>) = standing_holds(target.cluster)
        .filter(is_related)
        .partition(|hold| is_here(hold) && hold.who.eq_ignore_ascii_case(who));
    let others = some_of(others.iter().map(|hold| format!("{} on {}", hold.who, hold.on.argument())));
    ensure!(
        !own.is_empty() || others.is_empty(),
        "{who} has no hold on {target}; to release another, name it and its holder (--by): {others}"
    );

    let removals: Vec<_> = own.iter().map(|hold| (format!("{HOLD_PREFIX}{}", hold.who), None)).collect();
    let sentence = match (own.is_empty(), others.is_empty()) {
        (true, _) => format!("{target} has no hold."),
        (false, true) => format!("{target} is released by {who}."),
        (false, false) => format!("{target} is released by {who}.\nOther holds remain: {others}."),
    };
    Ok((target.annotate(connection, &removals).await?, sentence))
}

/// For a Machine that is being held or kept.
pub(super) fn warn_if_too_late(machine: &Machine) {
    if machine.has_failed_check() {
        remark(
            "warning: its health check has failed already, and a remediation that has been ordered cannot be taken back",
        );
    }
}

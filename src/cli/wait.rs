//! `wait`. Straight after an apply every status is the old one, so nothing counts as finished
//! until each controller has seen the latest edit, in a fresh reading.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp};
use kube::Api;
use pacer_core::model;
use pacer_core::names::ENABLED;
use pacer_core::plan::Reason;
use pacer_core::settings::parse_duration;
use pacer_core::text::{plain, some_of};

use super::connection::{self, Connection};
use super::exit::Exit;
use super::output::{Output, one_line, remark};
use super::page::harmless;
use super::sight::{Follower, Sight};
use super::status::Question;
use super::status::document::{Cluster, ControlPlane, Pool, State, Status};
use super::status::progress::{Progress, headline, plane_progress};
use crate::capi::{Object, kind, read};

#[derive(Args, Debug)]
#[command(after_help = "Exit codes: 0 finished, 1 error, 3 stalled, 4 awaiting approval, 5 timed out.

Examples:
  kubectl apply -f upgrade.yaml && capi-pacer wait -n prod
  capi-pacer wait workers -n prod --timeout 6h")]
pub struct Wait {
    /// Wait only for this pool; by default for every paced pool and its control plane
    pool: Option<String>,
    /// Give up after this long, such as 90m or 1d; 0 looks once; by default never
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

struct Waiter<'a> {
    connection: &'a Connection,
    question: Question<'a>,
    /// The last line of progress about each subject.
    told: BTreeMap<String, String>,
}

/// How the wait ends, and the sentence that says so.
type Ending = (Exit, String);

impl Wait {
    pub async fn run(self) -> Result<Exit> {
        let began = tokio::time::Instant::now();
        let connection = self.connection.connect().await?;
        let question =
            Question { pool: self.pool.as_deref(), place: connection.place(), invocation: &connection.invocation };
        let mut waiter = Waiter { connection: &connection, question, told: BTreeMap::new() };
        let mut follower = Follower::start(&connection).await?;
        waiter.require_something(&follower.sight)?;

        let (status, (exit, sentence)) = loop {
            let status = waiter.status(&follower.sight)?;
            waiter.tell_progress(&status);
            if waiter.ending(&status, &follower.sight).is_some() {
                match waiter.confirm(&status).await {
                    Ok(Some(end)) => break end,
                    Ok(None) => {}
                    Err(error) => waiter.tell("Not confirmed".to_owned(), one_line(&error)),
                }
            }
            if self.timeout.is_some_and(|timeout| began.elapsed() >= timeout.unsigned_abs()) {
                let left = Some(some_of(waiter.unfinished(&status))).filter(|left| !left.is_empty());
                let left = left.unwrap_or_else(|| "Cluster API to confirm the end".to_owned());
                break (status, (Exit::TimedOut, format!("Timed out waiting for {left}.")));
            }
            follower.advance().await?;
        };
        self.output.print(&status, || sentence)?;
        Ok(exit)
    }
}

impl Waiter<'_> {
    fn status(&self, sight: &Sight) -> Result<Status> {
        Status::of(sight, &self.question, Timestamp::now())
    }

    /// A wrong namespace must not pass for a finished rollout.
    fn require_something(&self, sight: &Sight) -> Result<()> {
        if self.question.pool.is_none() {
            let mut paced =
                sight.site.clusters.iter().filter(|c| c.pools.iter().any(model::Pool::is_enabled)).peekable();
            ensure!(paced.peek().is_some(), "no pool in {} has {ENABLED}=true", self.question.place);
            if let Some(why) = paced.find_map(|cluster| cluster.unreadable.first()) {
                bail!("cannot tell when the control plane is done, so name a pool: {why}");
            }
        }
        Ok(())
    }

    fn pools<'s>(&self, status: &'s Status) -> impl Iterator<Item = (&'s Cluster, &'s Pool)> + use<'s> {
        let is_named = self.question.pool.is_some();
        let all = status.clusters.iter().flat_map(|cluster| cluster.pools.iter().map(move |pool| (cluster, pool)));
        all.filter(move |(_, pool)| is_named || pool.paced)
    }

    /// The Clusters of the pools that are waited for.
    fn clusters<'s>(&self, status: &'s Status) -> Vec<&'s Cluster> {
        let mut clusters: Vec<_> = self.pools(status).map(|(cluster, _)| cluster).collect();
        clusters.dedup_by_key(|cluster| (&cluster.namespace, &cluster.name));
        clusters
    }

    /// The control planes that are waited for, each with its name.
    fn control_planes<'s>(&self, status: &'s Status) -> impl Iterator<Item = (String, &'s ControlPlane)> + use<'s> {
        let clusters = if self.question.pool.is_none() { self.clusters(status) } else { Vec::new() };
        clusters.into_iter().filter_map(|cluster| {
            let plane = cluster.control_plane.as_ref()?;
            Some((format!("{}/{}", cluster.namespace, plane.name), plane))
        })
    }

    fn unfinished(&self, status: &Status) -> Vec<String> {
        let planes = self.control_planes(status).filter_map(|(name, plane)| plane.busy.then_some(name));
        let pools = self.pools(status).filter(|(_, pool)| pool.state != State::UpToDate);
        planes.chain(pools.map(|(cluster, pool)| name(cluster, pool))).collect()
    }

    fn ending(&self, status: &Status, sight: &Sight) -> Option<Ending> {
        if let Some((cluster, pool)) = self.pools(status).find(|(_, pool)| pool.state == State::Stalled) {
            let why = pool.message.as_deref().unwrap_or_default();
            return Some((Exit::Stalled, format!("{} has stalled. {why}", name(cluster, pool))));
        }
        // A script tests the canaries next, so they must be up.
        let awaits_approval = |cluster: &Cluster, pool: &Pool| {
            let neighbours = sight.site.clusters.iter().filter(|other| other.namespace == cluster.namespace);
            pool.state == State::Held
                && pool.has_reason(Reason::AwaitingApproval)
                && neighbours.flat_map(|other| &other.pools).any(|other| other.name == pool.name && is_still(other))
        };
        if let Some((cluster, pool)) = self.pools(status).find(|(cluster, pool)| awaits_approval(cluster, pool)) {
            let command = pool.command.as_deref().unwrap_or_default();
            return Some((
                Exit::AwaitingApproval,
                format!("{} awaits approval. To go on, run:\n  {command}", name(cluster, pool)),
            ));
        }
        let all = some_of(self.pools(status).map(|(cluster, pool)| name(cluster, pool)));
        (!all.is_empty() && self.unfinished(status).is_empty()).then(|| (Exit::Success, format!("Finished: {all}.")))
    }

    /// Reads it all anew, since separate watches may each lag. The topology comes first: it writes
    /// the pools before it reports, so they are then as new as its report.
    async fn confirm(&mut self, seen: &Status) -> Result<Option<(Status, Ending)>> {
        for cluster in self.clusters(seen) {
            let client = self.connection.client.clone();
            let api = Api::<Object>::namespaced_with(client, &cluster.namespace, &kind::CLUSTER.resource());
            if let Some(why) = topology_lag(&read::call(api.get(&cluster.name)).await?) {
                self.tell(format!("{}/{}", cluster.namespace, cluster.name), why);
                return Ok(None);
            }
        }
        let sight = Sight::read(self.connection).await?;
        self.require_something(&sight)?;
        let status = self.status(&sight)?;
        Ok(self.ending(&status, &sight).map(|ending| (status, ending)))
    }

    fn tell_progress(&mut self, status: &Status) {
        self.told.retain(|subject, _| {
            !subject.starts_with("Warning") || status.warnings.iter().any(|w| subject.ends_with(w))
        });
        for warning in &status.warnings {
            self.tell(format!("Warning: {warning}"), String::new());
        }
        for (name, plane) in self.control_planes(status) {
            let rolling = plane_progress(plane).map(|(progress, headline)| format!("{progress} {headline}"));
            self.tell(name, rolling.or_else(|| plane.message.clone()).unwrap_or_else(|| "Idle".to_owned()));
        }
        for (cluster, pool) in self.pools(status) {
            // The control plane has its own lines.
            let repeats = self.question.pool.is_none() && pool.has_reason(Reason::ControlPlaneBusy);
            let why =
                pool.message.as_ref().filter(|_| !repeats).map(|message| format!(": {message}")).unwrap_or_default();
            self.tell(name(cluster, pool), format!("{} {}{why}", Progress::of_pool(pool), headline(pool)));
        }
    }

    fn tell(&mut self, subject: String, news: String) {
        if self.told.get(&subject) != Some(&news) {
            remark(format!("{} {subject}  {news}", Timestamp::now().strftime("%H:%M:%SZ")).trim_end());
            self.told.insert(subject, news);
        }
    }
}

fn name(cluster: &Cluster, pool: &Pool) -> String {
    format!("{}/{}", cluster.namespace, pool.name)
}

/// Whether every step that has been permitted is complete.
fn is_still(pool: &model::Pool) -> bool {
    let has_no_hole = pool.sets.iter().map(|set| set.replicas).sum::<u32>() >= pool.replicas;
    has_no_hole
        && pool.sets.iter().all(|set| {
            set.marks.permit.is_none_or(|permit| permit.replicas == set.replicas)
                && model::count(&set.machines) == set.replicas
                && set.machines.iter().all(|machine| set.in_flight(machine).is_none())
        })
}

/// Why the pools of a Cluster under ClusterClass may not show its latest edit.
fn topology_lag(cluster: &Object) -> Option<String> {
    /// In the midst of an upgrade the condition is False, though all but the versions is passed on.
    const UPGRADING: [&str; 3] =
        ["ClusterUpgrading", "MachineDeploymentsUpgradeDeferred", "MachinePoolsUpgradeDeferred"];
    cluster.spec.get("topology")?;
    let mut conditions = cluster.status["conditions"].as_array().into_iter().flatten();
    let current = conditions.find(|condition| {
        condition["type"] == "TopologyReconciled"
            && condition["observedGeneration"].as_i64() == cluster.metadata.generation
    });
    let Some(condition) = current else { return Some("Cluster API has yet to act on the latest edit.".to_owned()) };
    let text = |field: &str| condition[field].as_str().unwrap_or_default();
    (text("status") != "True" && !UPGRADING.contains(&text("reason")))
        .then(|| format!("{}: {}", plain(text("reason")), harmless(text("message"))))
}

fn timeout(text: &str) -> Result<SignedDuration, String> {
    parse_duration(text).map_err(|cause| {
        format!("{cause}; write a duration such as 30s, 90m or 1d").trim_start_matches("; ").to_owned()
    })
}

#[cfg(test)]
mod tests {
    use pacer_core::marks::Permit;

    use super::*;

    #[test]
    fn a_canary_is_not_up_while_it_is_only_permitted_or_asked_for() {
        let serving = model::Machine { joined: true, available_since: Some(Timestamp::MIN), ..Default::default() };
        let pool = |old: u32, new, machines, permit: Option<u32>| {
            let set = |replicas, machines| model::MachineSet { replicas, machines, ..Default::default() };
            let mut sets = vec![set(old, vec![serving.clone(); old as usize]), set(new, machines)];
            sets[1].marks.permit = permit.map(|replicas| Permit { replicas, expires: Timestamp::MAX });
            model::Pool { replicas: 2, sets, ..Default::default() }
        };
        assert!(!is_still(&pool(2, 0, vec![], Some(1))), "permitted");
        assert!(!is_still(&pool(2, 1, vec![], None)), "not yet created");
        assert!(!is_still(&pool(1, 0, vec![], None)), "a hole");
        assert!(!is_still(&pool(2, 1, vec![model::Machine::default()], None)), "being built");
        assert!(is_still(&pool(2, 1, vec![serving.clone()], None)));
    }
}

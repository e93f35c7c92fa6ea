//! `wait`. Straight after an apply every status is the old one, so nothing counts as finished
//! until each controller has seen the latest edit, in a fresh reading.

mod awaited;
mod news;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp};
use kube::Api;
use pacer_core::settings::{Place, parse_duration};
use pacer_core::text::{plain, some_of};

use self::awaited::{Awaited, Ending};
use self::news::{News, Topic};
use super::connection::{self, Connection};
use super::exit::Exit;
use super::output::{Output, one_line, remark};
use super::page::harmless;
use super::selector::Selector;
use super::sight::{Follower, Sight};
use super::status::Question;
use super::status::document::Status;
use super::target;
use crate::capi::call::call;
use crate::capi::{Object, kind};

#[derive(Args, Debug)]
#[command(after_help = "Exit codes: 0 finished, 1 error, 3 stalled, 4 awaiting approval, 5 timed out.

Examples:
  kubectl apply -f upgrade.yaml && capi-pacer wait -n prod
  capi-pacer wait workers -n prod --timeout 6h")]
pub struct Wait {
    /// Wait only for this pool, or cluster/NAME; by default for every paced pool and its control plane
    #[arg(value_name = "TARGET")]
    pool: Option<String>,
    #[command(flatten)]
    selector: Selector,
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
    awaited: Awaited,
    news: News,
    /// The Clusters that have been waited for, by namespace and name.
    clusters: BTreeSet<(String, String)>,
}

impl Wait {
    pub async fn run(self) -> Result<Exit> {
        let began = tokio::time::Instant::now();
        let connection = self.connection.connect().await?;
        let question = Question::of(&connection, self.pool.as_deref(), &self.selector).await?;
        let place = self.pool.as_deref().map(target::parse).transpose()?.map(|(place, _)| place);
        let awaited = Awaited { is_one_pool: place == Some(Place::Pool) };
        let mut waiter =
            Waiter { connection: &connection, question, awaited, news: News::default(), clusters: BTreeSet::new() };
        let mut follower = Follower::start(&connection).await?;
        awaited.require_something(&waiter.status(&follower.sight)?, &follower.sight.site, &waiter.question)?;

        let (status, (exit, sentence)) = loop {
            let status = waiter.status(&follower.sight)?;
            waiter.require_clusters(&follower.sight, &status)?;
            tell(waiter.news.of_machines(&status, &follower.sight.site, awaited));
            tell(waiter.news.of_status(&status, awaited));
            if awaited.ending(&status, &follower.sight.site).is_some() {
                match waiter.confirm(&status).await {
                    Ok(Some(end)) => break end,
                    Ok(None) => {}
                    Err(error) => {
                        tell(waiter.news.about(Topic::Confirmation, "Not confirmed".to_owned(), &one_line(&error)));
                    }
                }
            }
            if self.timeout.is_some_and(|timeout| began.elapsed() >= timeout.unsigned_abs()) {
                let left = Some(some_of(awaited.unfinished(&status))).filter(|left| !left.is_empty());
                let left = left.unwrap_or_else(|| "Cluster API to confirm the end".to_owned());
                break (status, (Exit::TimedOut, format!("Timed out waiting for {left}.")));
            }
            follower.advance().await?;
        };
        ensure!(exit != Exit::Failure, sentence);
        self.output.print(&status, || sentence)?;
        Ok(exit)
    }
}

impl Waiter<'_> {
    fn status(&self, sight: &Sight) -> Result<Status> {
        Status::of(sight, &self.question, Timestamp::now())
    }

    /// Once a Cluster is gone, all that is left may be finished. One that was already going is not missed.
    fn require_clusters(&mut self, sight: &Sight, status: &Status) -> Result<()> {
        let find = |(namespace, name): &(String, String)| {
            sight.site.clusters.iter().find(|cluster| cluster.namespace == *namespace && cluster.name == *name)
        };
        let awaited = self.awaited.clusters(status).into_iter().map(|c| (c.namespace.clone(), c.name.clone()));
        self.clusters.extend(awaited.filter(|id| find(id).is_some_and(|cluster| !cluster.paused)));
        for id @ (namespace, name) in &self.clusters {
            if find(id).is_none_or(|cluster| cluster.paused && cluster.pools.is_empty()) {
                bail!("Cluster {namespace}/{name} was deleted, or moved to another management cluster");
            }
        }
        Ok(())
    }

    /// Reads it all anew, since separate watches may each lag. The topology comes first: it writes
    /// the pools before it reports, so they are then as new as its report.
    async fn confirm(&mut self, seen: &Status) -> Result<Option<(Status, Ending)>> {
        for cluster in self.awaited.clusters(seen) {
            let client = self.connection.client.clone();
            let api = Api::<Object>::namespaced_with(client, &cluster.namespace, &kind::CLUSTER.resource());
            if let Some(why) = topology_lag(&call(api.get(&cluster.name)).await?) {
                tell(self.news.about(Topic::Confirmation, format!("{}/{}", cluster.namespace, cluster.name), &why));
                return Ok(None);
            }
        }
        let sight = Sight::read(self.connection).await?;
        let status = self.status(&sight)?;
        self.require_clusters(&sight, &status)?;
        if self.awaited.pools(&status).next().is_some() {
            self.awaited.require_something(&status, &sight.site, &self.question)?;
        }
        Ok(self.awaited.ending(&status, &sight.site).map(|ending| (status, ending)))
    }
}

fn tell(lines: impl IntoIterator<Item = String>) {
    for line in lines {
        remark(format!("{} {line}", Timestamp::now().strftime("%H:%M:%SZ")).trim_end());
    }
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

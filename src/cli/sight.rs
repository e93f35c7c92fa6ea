//! What a command sees of the management cluster: once, or again every second.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Client;
use pacer_core::model::{Cluster, Condition, Problem, Site};
use pacer_core::plan::{Held, Reason};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::lease::{self, Manager};
use super::output::one_line;
use super::page::harmless;
use crate::capi::call::CallError;
use crate::capi::enforcement::Enforcement;
use crate::capi::{Cache, Kind, Listing, Snapshot, Store, kind, read, watches};
use crate::scope::Scope;

const TICK: Duration = Duration::from_secs(1);
const LEASE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Sight {
    /// Without those of our conditions that speak of an earlier edit.
    pub site: Site,
    pub manager: Manager,
    /// Why this may be out of date.
    pub lost_contact: Option<String>,
    /// The kinds that the site refers to, and that this user may not list.
    pub forbidden: Vec<Kind>,
    /// `None` if this user may not look. The manager's word then stands for it.
    pub enforcement: Option<Enforcement>,
}

impl Sight {
    pub async fn read(connection: &Connection) -> Result<Self> {
        let Connection { client, namespace, .. } = connection;
        let (store, (manager, enforcement)) =
            tokio::try_join!(read::everything(client, namespace.as_deref()), add_on(client))
                .context("cannot read the management cluster")?;
        let mut sight = Self { manager, enforcement, ..Self::of(Site::default()) };
        sight.take_in(Snapshot::of(&store, &Scope::default()).site, &store, connection)?;
        Ok(sight)
    }

    /// With nothing amiss.
    pub fn of(site: Site) -> Self {
        Self { site, manager: Manager::Leading, lost_contact: None, forbidden: Vec::new(), enforcement: None }
    }

    fn take_in(&mut self, mut site: Site, store: &Store, connection: &Connection) -> Result<()> {
        match &self.enforcement {
            Some(enforcement) => enforcement.tell(&mut site),
            None => site.clusters.iter_mut().for_each(|cluster| cluster.problems.extend(said_not_enforced(cluster))),
        }
        self.site = current(site, store, connection)?;
        self.forbidden = store.forbidden().cloned().collect();
        Ok(())
    }
}

/// Whether a manager runs, and whether Cluster API's writes pass through it.
async fn add_on(client: &Client) -> Result<(Manager, Option<Enforcement>), CallError> {
    let (manager, enforcement) = tokio::join!(lease::manager(client), Enforcement::read(client));
    match enforcement {
        Err(error) if error.code() == Some(403) => Ok((manager?, None)),
        read => Ok((manager?, Some(read?))),
    }
}

fn said_not_enforced(cluster: &Cluster) -> Option<Problem> {
    let conditions = cluster.pools.iter().filter(|pool| pool.is_enabled()).filter_map(|pool| pool.held.as_ref());
    let conditions = conditions.chain(cluster.paced_control_plane().and_then(|plane| plane.held.as_ref()));
    let mut gates = conditions.flat_map(|held| Held::read(&held.reason, &held.message));
    let (_, message) = gates.find(|(reason, _)| Reason::named(reason) == Some(Reason::NotEnforced))?;
    Some(Problem::NotEnforced(harmless(message.trim_end_matches('.'))))
}

/// Follows the cluster through the same watches as the manager. They retry in silence, so it is
/// the reading of the Lease that notices a lost connection.
pub struct Follower<'c> {
    pub sight: Sight,
    connection: &'c Connection,
    cache: Arc<Cache>,
    lease_due: Instant,
    _watches: JoinSet<Result<()>>,
}

impl<'c> Follower<'c> {
    pub async fn start(connection: &'c Connection) -> Result<Self> {
        let sight = Sight::read(connection).await?;
        let (cache, mut tasks) = (Arc::new(Cache::default()), JoinSet::new());
        tasks.spawn(watches::run(connection.client.clone(), connection.namespace.clone(), cache.clone()));
        Ok(Self { sight, connection, cache, lease_due: Instant::now() + LEASE_PERIOD, _watches: tasks })
    }

    pub async fn advance(&mut self) -> Result<()> {
        sleep(TICK).await;
        if Instant::now() >= self.lease_due {
            match add_on(&self.connection.client).await {
                Ok(seen) => ((self.sight.manager, self.sight.enforcement), self.sight.lost_contact) = (seen, None),
                Err(error) if error.code() == Some(401) => bail!("the API server no longer accepts your credentials"),
                Err(error) => self.sight.lost_contact = Some(one_line(&error.into())),
            }
            self.lease_due = Instant::now() + LEASE_PERIOD;
        }
        let store = self.cache.read(Store::clone);
        let Snapshot { site, kinds } = Snapshot::of(&store, &Scope::default());
        let is_unread = |kind| store.listing(kind).is_none() && store.resource(kind).is_ok();
        if let Some(why) = outage(&store) {
            self.sight.lost_contact = Some(why.to_owned());
        } else if !kind::FIXED.iter().chain(&kinds).any(is_unread) {
            self.sight.take_in(site, &store, self.connection)?;
        }
        self.cache.want(kinds);
        Ok(())
    }
}

/// Why a list has failed, if that may pass, as when the API server answers 503 while it starts.
fn outage(store: &Store) -> Option<&str> {
    kind::FIXED.iter().find_map(|kind| match store.listing(kind)? {
        listing if [403, 404].iter().any(|&code| *listing == Listing::refused(kind, code)) => None,
        Listing::Failed(why) => Some(why.as_str()),
        Listing::Complete => None,
    })
}

/// Without Cluster API's own kinds, an empty site would pass for one with nothing to do.
fn current(mut site: Site, store: &Store, connection: &Connection) -> Result<Site> {
    for kind in [kind::POOL, kind::CLUSTER, kind::SET, kind::MACHINE] {
        if let Some(Listing::Failed(why)) = store.listing(&kind) {
            bail!("in {}, {why}", connection.place());
        }
    }
    for cluster in &mut site.clusters {
        let generation =
            store.entry(&kind::CLUSTER, &cluster.namespace, &cluster.name).map(|entry| entry.head().generation);
        for shown in cluster.control_plane.iter_mut().flat_map(|plane| [&mut plane.held, &mut plane.stalled]) {
            shown.take_if(|condition| Some(condition.observed_generation) != generation);
        }
        for pool in &mut cluster.pools {
            let generation =
                store.entry(&kind::POOL, &cluster.namespace, &pool.name).map(|entry| entry.head().generation);
            let is_stale = |condition: &mut Condition| Some(condition.observed_generation) != generation;
            pool.held.take_if(is_stale);
            pool.stalled.take_if(is_stale);
        }
    }
    Ok(site)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_outlasts_a_server_error_but_not_a_refusal() {
        let passes = [503, 504, 429, 403, 404].map(|code| {
            let mut store = Store::default();
            store.set_listing(&kind::POOL, Listing::refused(&kind::POOL, code));
            outage(&store).is_some()
        });
        assert_eq!(passes, [true, true, true, false, false]);
    }
}

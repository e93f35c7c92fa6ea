//! A whole upgrade under each fault of the manager or of what it depends on, beside a pool that is held throughout.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use e2e::kinds::{LEASE, POOL, SET};
use e2e::{
    Cluster, ClusterSpec, Manager, Mark, Network, Pool, PoolSpec, Proxy, Result, Scenario, Site, eventually, json,
    scenario,
};

use crate::process::Scraped;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(upgrades_outlast_faults_of_the_manager).alone(),
        scenario!(upgrades_outlast_faults_of_the_api).alone(),
    ]
}

fn upgrades_outlast_faults_of_the_manager(site: &Site) -> Result<()> {
    site.management.enter_in_inventory()?;
    let manager = site.management.start_manager(&[])?;
    let fleet = Fleet::start(site)?;
    killed_every_few_seconds(&fleet, manager).context("with the manager killed every few seconds")?;
    let replicas = leader_frozen(&fleet).context("with the leader frozen")?;
    leader_killed(&fleet, replicas).context("with the leader killed")
}

fn upgrades_outlast_faults_of_the_api(site: &Site) -> Result<()> {
    let proxy = site.management.start_proxy()?;
    let mut manager = Scraped::start(site, &[&proxy.flag])?;
    let fleet = Fleet::start(site)?;

    proxy.set(Network::Flaky);
    fleet.upgrade("flaky", |_| Ok(())).context("on a flaky network")?;
    assert!(proxy.has_done_every_fault());
    assert!(manager.sum("capi_pacer_api_errors_total")? > 0.0);
    proxy.set(Network::Sound);

    pool_recreated(&fleet, &proxy).context("with a pool recreated")?;
    // With no watch cache our watches run on etcd itself, where the compaction below can reach them.
    let restart = |_| site.management.restart_api_server_with(&["--watch-cache=false"]);
    fleet.upgrade("restarted", restart).context("with the API server restarted")?;
    fleet.upgrade("compacted", |_| compact_under_watches(site, &proxy, &manager)).context("with etcd compacted")?;
    ensure!(manager.manager.exited()?.is_none(), "the manager gave up");
    Ok(())
}

struct Fleet<'s> {
    site: &'s Site<'s>,
    cluster: Cluster<'s>,
    /// One pool that removes first, and one that surges first.
    pools: [Pool<'s>; 2],
    held: Pool<'s>,
    held_since: Mark,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    WorkersWaiting,
    WorkersRolling,
}

impl<'s> Fleet<'s> {
    fn start(site: &'s Site) -> Result<Self> {
        let pools =
            [PoolSpec::new("tight", 2, (0, 1)), PoolSpec::new("roomy", 1, (1, 0)), PoolSpec::new("held", 1, (0, 1))];
        let (cluster, [tight, roomy, held]) = site.start(ClusterSpec::default(), pools)?;
        let held_since = held.hold_rollout("b")?;
        Ok(Self { site, cluster, pools: [tight, roomy], held, held_since })
    }

    /// Rolls the control plane and both pools, strikes at each [`Moment`], and checks the three promises.
    fn upgrade(&self, image: &str, mut strike: impl FnMut(Moment) -> Result<()>) -> Result<()> {
        let [tight, roomy] = &self.pools;
        let edit = self.cluster.control_plane.begin_roll()?;
        self.pools.iter().try_for_each(|pool| pool.set_image(image).map(drop))?;
        self.pools.iter().try_for_each(|pool| pool.wait_held("ControlPlaneBusy").map(drop))?;
        strike(Moment::WorkersWaiting)?;

        self.site.hardware.hold_provisioning(true);
        let rolled = self.cluster.control_plane.finish()?;
        roomy.wait_machines(2)?;
        strike(Moment::WorkersRolling)?;
        self.site.hardware.hold_provisioning(false);
        self.pools.iter().try_for_each(|pool| pool.wait_whole().and_then(|_| pool.wait_unmarked()).map(drop))?;

        self.site.during(edit..=rolled).untouched()?;
        let extremes = |pool: &Pool| {
            let record = pool.during(edit..);
            (record.deleted.len(), record.most_machines, record.most_down)
        };
        ensure!(extremes(tight) == (2, 2, 1), "tight: {:?}", tight.during(edit..));
        ensure!(extremes(roomy) == (1, 2, 0), "roomy: {:?}", roomy.during(edit..));
        self.held.during(self.held_since..).untouched()
    }
}

fn killed_every_few_seconds(fleet: &Fleet, mut manager: Manager) -> Result<()> {
    let management = fleet.site.management;
    let (upgrading, upgraded) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let killer = scope.spawn(move || {
            // Each life is a little longer than the last, so that a slow machine still gets somewhere.
            let mut kills = 0;
            while upgraded.recv_timeout(Duration::from_millis(2000 + 200 * kills)) == Err(RecvTimeoutError::Timeout) {
                drop(manager);
                manager = management.start_manager(&[])?;
                kills += 1;
            }
            ensure!(kills >= 2, "it was killed only {kills} times");
            Ok(())
        });
        let outcome = fleet.upgrade("killed", |_| Ok(()));
        drop(upgrading);
        outcome.and(killer.join().map_err(|_| anyhow!("the killer panicked"))?)
    })
}

fn leader_frozen(fleet: &Fleet) -> Result<[Scraped; 2]> {
    let site = fleet.site;
    let mut first = Scraped::start(site, &["--leader-elect"])?;
    first.wait_leading(true)?;
    let second = Scraped::start(site, &["--leader-elect"])?;
    fleet.upgrade("frozen", |moment| match moment {
        Moment::WorkersWaiting => first.manager.freeze(),
        Moment::WorkersRolling => first.manager.signal("CONT").and_then(|()| first.manager.wait_serving()),
    })?;
    first.wait_leading(false)?;
    ensure!(first.sum("capi_pacer_permits_total")? == 0.0, "the deposed leader granted a step");
    Ok([first, second])
}

/// A loaded machine can add any delay, so the best of three tries counts.
fn leader_killed(fleet: &Fleet, replicas: [Scraped; 2]) -> Result<()> {
    let (site, pool) = (fleet.site, &fleet.pools[1]);
    let (mut replicas, mut delays) = (Vec::from(replicas), Vec::new());
    for image in ["x", "y", "z"] {
        pool.hold_rollout(image)?;
        let old = site.now().sets(&pool.name).find(|set| set.replicas() == 1).context("no old set")?.name().to_owned();
        let lease = site.api().within("capi-pacer-system").get(LEASE, "capi-pacer")?;
        replicas.retain(|replica| !lease.text("/spec/holderIdentity").starts_with(&replica.manager.name));
        ensure!(replicas.len() == 1, "neither replica was leading");
        let killed = pool.release()?;
        pool.wait_whole()?;

        let history = site.history();
        let granted = history.first(killed.., |state| {
            let mut new = state.sets(&pool.name).filter(|set| set.name() != old);
            new.any(|set| set.annotation("capi-pacer.io/permit").is_some_and(|permit| permit.starts_with("1 ")))
        });
        delays.push(history.elapsed(killed..=granted.context("it rolled with no permit")?));
        if delays.iter().any(|delay| *delay < Duration::from_secs(20)) {
            return fleet.held.during(fleet.held_since..).untouched();
        }
        replicas.push(Scraped::start(site, &["--leader-elect"])?);
    }
    Err(anyhow!("the other replica first granted after {delays:?}"))
}

/// The manager sees neither the pool go nor its namesake come, only the difference afterwards.
fn pool_recreated(fleet: &Fleet, proxy: &Proxy) -> Result<()> {
    let (site, pool) = (fleet.site, &fleet.pools[0]);
    let spec = site.api().get(POOL, &pool.name)?["spec"].clone();
    pool.hold_rollout("abandoned")?;
    proxy.set(Network::Cut);
    site.delete(POOL, &pool.name)?;
    site.wait("the pool is gone", |state| {
        state.get(POOL, &pool.name).is_none() && state.sets(&pool.name).count() == 0
    })?;
    site.apply(
        POOL,
        &pool.name,
        json!({"metadata": {"annotations": {"capi-pacer.io/enabled": "true"}}, "spec": spec}),
    )?;
    pool.wait_whole()?;
    proxy.set(Network::Sound);
    fleet.upgrade("recreated", |_| Ok(()))
}

/// Compacts away changes that the manager has not seen, and waits until one of its watches has been told so.
fn compact_under_watches(site: &Site, proxy: &Proxy, manager: &Scraped) -> Result<()> {
    let expired = || manager.sum(r#"capi_pacer_api_errors_total{code="410"}"#);
    let before = expired()?;
    proxy.set(Network::Cut);
    let nonce = json!({"metadata": {"annotations": {"e2e/unseen": fastrand::u64(..).to_string()}}});
    // The held pool's sets, because Cluster API may be deleting the empty ones of the others.
    site.now().sets("held").try_for_each(|set| site.patch(SET, set.name(), &nonce).map(drop))?;
    let latest = site.patch(POOL, "held", &nonce)?;
    let compaction = json!({"revision": latest.text("/metadata/resourceVersion")});
    site.management.etcd()?.json("POST", "/v3/kv/compaction", "application/json", &compaction)?;
    proxy.set(Network::Sound);
    eventually("a watch has expired", || (expired()? > before).then_some(()).context("none has"))
}

//! While the manager is down, paced rollouts wait and everything else goes on.

use std::time::Duration;

use anyhow::Context;
use e2e::kinds::{CLUSTER, MACHINE, POOL, SET};
use e2e::{ClusterSpec, Pool, PoolSpec, Result, Scenario, Site, eventually, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(only_paced_rollouts_wait_for_the_manager).alone()]
}

fn only_paced_rollouts_wait_for_the_manager(site: &Site) -> Result<()> {
    site.management.enter_in_inventory()?;
    let replicas =
        [site.management.start_manager(&["--leader-elect"])?, site.management.start_manager(&["--leader-elect"])?];
    let paced = |name| PoolSpec::new(name, 2, (0, 1));
    let pools = [paced("resting"), paced("paused"), paced("unpaced").unpaced(), paced("leaving"), paced("waiting")];
    let (_, [resting, paused, unpaced, leaving, waiting]) = site.start(ClusterSpec::default(), pools)?;
    let doomed = ["deleted", "of-deleted-cluster"].map(|name| PoolSpec::new(name, 1, (0, 1)));
    let (lab, doomed) = site.start(ClusterSpec::named("lab"), doomed)?;
    doomed.iter().try_for_each(|pool| pool.hold_rollout("b").map(drop))?;
    paused.set_paused(true)?;
    drop(replicas);

    let down = unpaced.set_image("b")?;
    for pool in [&leaving, &waiting] {
        pool.set_image("b")?;
        wait_for_a_failed_call(site, pool)?;
    }
    for pool in [&resting, &paused] {
        pool.scale(1)?;
        pool.wait("is lowered", |state, _| state.sets(&pool.name).all(|set| set.replicas() == 1))?;
        pool.scale(2)?;
    }
    let opted_out = leaving.unset("enabled")?;
    for pool in [&resting, &paused, &unpaced, &leaving] {
        pool.wait_whole()?;
    }
    for (kind, name, pool) in [(POOL, &doomed[0].name, &doomed[0]), (CLUSTER, &lab.name, &doomed[1])] {
        pool.during(down..).untouched()?;
        site.delete(kind, name)?;
        site.wait(&format!("{name} is gone"), |state| {
            let mut parts = state.all(SET).chain(state.all(MACHINE));
            state.get(kind, name).is_none() && parts.all(|part| part.pool() != Some(&pool.name))
        })?;
    }
    leaving.during(down..opted_out).untouched()?;
    waiting.during(down..).untouched()?;

    let _manager = site.management.start_manager(&[])?;
    let back = site.mark("the manager is back")?;
    waiting.wait_whole()?;
    let history = site.history();
    let began = history.first(back.., |state| state.sets("waiting").count() == 2).context("it never rolled")?;
    // Cluster API's back-off grows to 1,000 s, so the manager must wake it, unless it comes back by itself.
    let has_permit = |set: &e2e::Object| set.annotation("capi-pacer.io/permit").is_some();
    let woken = history.first(back..began, |state| state.sets("waiting").any(has_permit));
    let (delay, limit) = (history.elapsed(woken.unwrap_or(back)..=began), if woken.is_some() { 120 } else { 31 });
    assert!(delay < Duration::from_secs(limit), "it began after {delay:?}; woken: {}", woken.is_some());
    Ok(())
}

fn wait_for_a_failed_call(site: &Site, pool: &Pool) -> Result<()> {
    eventually("Cluster API has tried to start the rollout", || {
        let writes = site.management.audit(site.namespace())?;
        let mut calls = writes.iter().filter(|write| write.called_pacer);
        calls.find(|call| call.name.starts_with(&pool.name)).map(drop).context("it has not")
    })
}

//! Replicas that differ: in their clocks, or in their release.

use std::path::Path;

use anyhow::ensure;
use e2e::kinds::LEASE;
use e2e::{ClusterSpec, Manager, Pool, PoolSpec, Result, Scenario, Site, eventually, json, scenario};
use jiff::{SignedDuration, Timestamp};

const ELECT: &[&str] = &["--leader-elect"];

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![scenario!(clocks_that_differ_by_a_minute_do_no_harm).alone()];
    if let Some(program) = std::env::var_os("E2E_EARLIER") {
        scenarios.push(scenario!(a_rollout_is_taken_over, "from_an_earlier_release", program.as_ref()).alone());
    }
    scenarios
}

fn wait_leading(site: &Site, replica: &Manager) -> Result<()> {
    eventually(&format!("{} leads", replica.name), || {
        let lease = site.api().within("capi-pacer-system").get(LEASE, "capi-pacer")?;
        ensure!(lease.text("/spec/holderIdentity").starts_with(&replica.name), "{}", lease["spec"]);
        Ok(())
    })
}

fn clocks_that_differ_by_a_minute_do_no_harm(site: &Site) -> Result<()> {
    // No stall hands the Lease to the follower, which would then go by its own clock.
    let elect = &["--leader-elect", "--leader-elect-lease-duration=3600s", "--leader-elect-renew-deadline=600s"];
    let leader = site.management.start_manager(elect)?;
    wait_leading(site, &leader)?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;
    leader.leave_service();

    for (skew, image) in [(60, "ahead"), (-60, "behind")] {
        let follower = site.management.start_skewed_manager(skew, elect)?;
        let edit = pool.hold_rollout(image)?;
        let logged: Timestamp = follower.output()?.split_whitespace().next().unwrap_or_default().parse()?;
        ensure!(skew > 0 || logged < Timestamp::now() - SignedDuration::from_mins(1), "its clock is not behind");

        let permit_ending_in = |seconds| passes_with_a_permit(site, &pool, SignedDuration::from_secs(seconds));
        eventually("it honours a permit", || {
            ensure!(permit_ending_in(30)?, "it refuses one");
            Ok(())
        })?;
        ensure!(!permit_ending_in(-30)?, "with its clock {image}, it honours a permit that has expired");
        let released = pool.release()?;
        pool.wait_whole()?;
        pool.wait_unmarked()?;
        pool.during(edit..released).untouched()?;
    }
    Ok(())
}

/// Asks the serving replica about the removal of the pool's Machine, were its set to have such a permit.
fn passes_with_a_permit(site: &Site, pool: &Pool, life: SignedDuration) -> Result<bool> {
    let state = site.now();
    let set = state.sets(&pool.name).max_by_key(|set| set.replicas()).map(|set| set.0.clone());
    let mut old = set.unwrap_or_default();
    old["metadata"]["annotations"]["capi-pacer.io/permit"] = format!("0 until {}", Timestamp::now() + life).into();
    let mut new = old.clone();
    new["spec"]["replicas"] = 0.into();
    let request = json!({"uid": "1", "namespace": site.namespace(), "object": new, "oldObject": old});
    let answer = site.management.webhook()?.json(
        "POST",
        "/mutate-machineset",
        "application/json",
        &json!({"request": request}),
    )?;
    let k8s_openapi::ByteString(patch) = serde_json::from_value(answer["response"]["patch"].clone())?;
    json_patch::patch(&mut new, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;
    Ok(new["spec"]["replicas"] == 0)
}

/// One Machine each is replaced by the earlier release alone, under each leader with the other's webhook, and by us alone.
fn a_rollout_is_taken_over(site: &Site, earlier: &Path) -> Result<()> {
    let start_earlier = || {
        let mut replica = site.management.spawn_manager(earlier, ELECT)?;
        replica.wait_serving().map(|()| replica)
    };
    site.management.enter_in_inventory()?;
    let mut old = start_earlier()?;
    let pools = [PoolSpec::new("tight", 4, (0, 1)), PoolSpec::new("surged", 2, (1, 0))];
    let (_, [tight, surged]) = site.start(ClusterSpec::default(), pools)?;
    let began = site.mark("the earlier release begins two rollouts")?;
    tight.hold_after_one_replacement("b")?;
    let held = surged.hold_after_one_surge("b")?;
    let replace_one_more = || {
        tight.hold_cleaning();
        tight.release()?;
        let leaving = tight.wait_deleting(1)?.remove(0);
        tight.hold()?;
        site.hardware.finish_cleaning(&leaving)?;
        site.wait_gone(&leaving)?;
        tight.wait_serving(4)?;
        tight.wait_held("HeldByOperator").map(drop)
    };

    let mut new = site.management.start_manager(ELECT)?;
    old.leave_service();
    replace_one_more()?;

    old.signal("TERM")?;
    old.wait_exit()?;
    wait_leading(site, &new)?;
    let old = start_earlier()?;
    new.leave_service();
    replace_one_more()?;
    assert_eq!(tight.machines_on("b").len(), 3);

    new.wait_serving()?;
    drop(old);
    surged.during(held..).untouched()?;
    for machine in tight.machines() {
        site.hardware.finish_cleaning(&machine)?;
    }
    for pool in [&tight, &surged] {
        pool.release()?;
        pool.wait_whole()?;
        pool.wait_unmarked()?;
    }
    let outcome = |pool: &Pool| (pool.during(began..).deleted.len(), pool.during(began..).most_down);
    assert_eq!([outcome(&tight), outcome(&surged)], [(4, 1), (2, 0)]);
    Ok(())
}

//! The gates that an operator sets: windows, canaries and soaks.

use anyhow::Context;
use e2e::kinds::{EVENT, MACHINE, POOL};
use e2e::{ClusterSpec, Object, PoolSpec, Result, Scenario, Site, eventually, json, scenario};
use jiff::{RoundMode, Timestamp, TimestampRound, ToSpan, Unit};

/// Far from UTC, and with no clock changes.
const ZONE: &str = "Asia/Kathmandu";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(a_pool_wakes_when_its_window_opens),
        scenario!(a_closing_window_lets_the_replacement_come_and_no_more_go),
        scenario!(an_unintended_change_replaces_nothing_and_reverts_for_free),
        scenario!(an_approval_is_for_one_revision),
        scenario!(a_soak_parts_the_rebuilds_of_all_pools),
        scenario!(a_ready_node_does_not_serve_until_its_machine_is_available),
        scenario!(reapplying_the_manifest_starts_no_fight),
    ]
}

fn next_minute() -> Result<Timestamp> {
    Ok(Timestamp::now().round(TimestampRound::new().smallest(Unit::Minute).mode(RoundMode::Ceil))?)
}

fn window(from: Timestamp, to: Timestamp) -> Result<String> {
    Ok(format!("{} - {} {ZONE}", from.in_tz(ZONE)?.strftime("%A %-H:%M"), to.in_tz(ZONE)?.strftime("%H:%M")))
}

/// When a Machine's deletion began, by the API server's clock.
pub fn deleted_at(site: &Site, machine: &str) -> Result<Timestamp> {
    let mut time = None;
    site.history().first(.., |state| {
        time = time.or_else(|| state.get(MACHINE, machine)?.text("/metadata/deletionTimestamp").parse().ok());
        time.is_some()
    });
    time.with_context(|| format!("{machine} was never deleted"))
}

fn a_pool_wakes_when_its_window_opens(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1))])?;
    let (old, tonight) = (pool.machines().remove(0), next_minute()? + 6.hours());
    cluster.set("window", &window(tonight, tonight + 1.hour())?)?;
    pool.set_image("b")?;
    let message = pool.wait_held("OutsideWindow")?;
    assert!(message.contains(&tonight.in_tz(ZONE)?.strftime("opens %a %F %H:%M").to_string()), "{message}");

    let opens = next_minute()?;
    cluster.set("window", &window(opens, tonight)?)?;
    pool.wait_whole()?;
    assert!(deleted_at(site, &old)? >= opens);
    Ok(())
}

fn a_closing_window_lets_the_replacement_come_and_no_more_go(site: &Site) -> Result<()> {
    let opened = next_minute()? - 1.hour();
    let spec = PoolSpec::new("workers", 2, (0, 1)).with("window", &window(opened, opened + 6.hours())?);
    let (_, [pool]) = site.start(ClusterSpec::default(), [spec])?;
    pool.hold_cleaning();
    let edit = pool.set_image("b")?;
    let first = pool.wait_deleting(1)?.remove(0);

    pool.set("window", &window(opened, next_minute()?)?)?;
    pool.wait_condition("RolloutHeld", "OutsideWindow")?;
    site.hardware.finish_cleaning(&first)?;
    pool.wait_serving(2)?;
    pool.wait_held("OutsideWindow")?;
    site.wait_quiet(2)?;

    let record = pool.during(edit..);
    assert_eq!((record.deleted, record.created.len()), (vec![first], 1));
    Ok(())
}

fn an_unintended_change_replaces_nothing_and_reverts_for_free(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("a", 1, (0, 1)), PoolSpec::new("b", 1, (1, 0))];
    let (_, pools) = site.start(ClusterSpec::default().with("canary", "0"), pools)?;
    let start = site.mark("at rest")?;
    for pool in &pools {
        pool.set_image("b")?;
        let message = pool.wait_held("AwaitingApproval")?;
        let command = format!("capi-pacer approve {} --revision=2 -n {}", pool.name, site.namespace());
        assert!(message.ends_with(&command), "{message}");
        eventually("an Event says the same", || {
            let is_it = |event: &Object| event.text("/regarding/name") == pool.name && event.text("/note") == message;
            site.api().list(EVENT)?.into_iter().find(is_it).context("none does")
        })?;
        pool.set_image("a")?;
        pool.wait_unmarked()?;
    }
    site.during(start..).untouched()
}

fn an_approval_is_for_one_revision(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (1, 0)).with("canary", "1")])?;
    let stops_after_one = |image| -> Result<()> {
        let edit = pool.set_image(image)?;
        pool.wait("has given up a Machine", |_, _| !pool.during(edit..).deleted.is_empty())?;
        pool.wait_serving(2)?;
        pool.wait_held("AwaitingApproval")?;
        let record = pool.during(edit..);
        assert_eq!((record.created.len(), record.deleted.len()), (1, 1));
        Ok(())
    };
    stops_after_one("b")?;
    pool.set("approved", "2")?;
    pool.wait_whole()?;
    stops_after_one("c")
}

fn a_soak_parts_the_rebuilds_of_all_pools(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("a", 1, (0, 1)), PoolSpec::new("b", 1, (0, 1))];
    let (_, [a, b]) = site.start(ClusterSpec::default().with("soak", "10 s"), pools)?;
    let (first, second) = (a.machines().remove(0), b.machines().remove(0));
    site.hardware.hold_cleaning(&first);
    a.set_image("b")?;
    a.wait_deleting(1)?;
    b.set_image("b")?;
    b.wait_held("Soaking")?;
    site.hardware.finish_cleaning(&first)?;
    a.wait_whole()?;
    b.wait_whole()?;

    let state = site.now();
    let replacement = state.machines("a").next().context("a has no Machine")?;
    let rebuilt: Timestamp = serde_json::from_value(replacement.condition("Available")["lastTransitionTime"].clone())?;
    assert!(deleted_at(site, &second)? >= rebuilt + 10.seconds());
    Ok(())
}

fn a_ready_node_does_not_serve_until_its_machine_is_available(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("a", 1, (0, 1)), PoolSpec::new("b", 1, (0, 1))];
    let (_, [a, b]) = site.start(ClusterSpec::default().with("max-unavailable", "1"), pools)?;
    let (old, mut broken) = (a.machines().remove(0), a.image_patch("b")?);
    broken["spec"]["template"]["spec"]["readinessGates"] = json!([{"conditionType": "DisksMounted"}]);
    a.patch(&broken)?;
    site.wait_gone(&old)?;
    a.wait("has a Ready Node", |state, _| state.machines("a").any(|machine| machine.is("NodeReady")))?;

    let edit = b.set_image("b")?;
    assert!(b.wait_held("BudgetSpent")?.contains("1 in a"));
    let mended = a.patch(&json!({"spec": {"template": {"spec": {"readinessGates": null}}}}))?;
    b.wait_whole()?;
    b.during(edit..=mended).untouched()
}

fn reapplying_the_manifest_starts_no_fight(site: &Site) -> Result<()> {
    let spec = PoolSpec::new("workers", 2, (1, 0)).with("replace", "delete-first");
    let (_, [pool]) = site.start(ClusterSpec::default(), [spec])?;
    let before = site.api().get(POOL, "workers")?;
    let settings = json!({"capi-pacer.io/enabled": "true", "capi-pacer.io/replace": "delete-first"});
    let mut manifest = json!({"metadata": {"annotations": settings}, "spec": before["spec"]});
    json_patch::merge(&mut manifest, &pool.image_patch("b")?);
    let applied = site.apply(POOL, "workers", manifest.clone())?;
    site.run(move |site, _| site.apply(POOL, "workers", manifest.clone()).map(drop))?;
    pool.wait_whole()?;
    pool.wait_unmarked()?;

    assert_eq!(pool.machines_on("b").len(), 2);
    assert_eq!(site.api().get(POOL, "workers")?["metadata"]["generation"], applied["metadata"]["generation"]);
    let mut ours = site.management.audit(site.namespace())?;
    ours.retain(|write| write.by_pacer && write.uri.contains("/machinedeployments/"));
    assert!(!ours.is_empty() && ours.iter().all(|write| write.uri.contains("/workers/status")), "{ours:#?}");
    Ok(())
}

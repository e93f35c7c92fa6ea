//! Which server goes next: `domain`, `rank`, `keep` and every slot. `plan` must forecast each order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use e2e::kinds::{MACHINE, POOL};
use e2e::stand_in::{Hetzner, Tinkerbell};
use e2e::{ClusterSpec, Mark, Pool, PoolSpec, Result, Scenario, Site, State, Value, json, scenario};

use crate::cli::shell::Shell;
use crate::forgiveness::{SKIP, US, wait_mark};
use crate::plan::home;
use crate::wait_for::{Storage, wait_closed};

const RACK: &str = "example.com/rack";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(three_racks_take_three_rounds_and_outlast_a_crash).alone(),
        scenario!(racks_and_order_do_not_wait_for_each_other),
        scenario!(a_rack_is_finished_after_a_move, "metal3"),
        scenario!(a_rack_is_finished_alone, "tinkerbell").hosts(&Tinkerbell).alone(),
        scenario!(a_rack_is_finished_after_a_move, "hetzner").hosts(&Hetzner),
        scenario!(a_rollback_in_the_midst_of_a_rack_touches_no_other),
        scenario!(the_primary_goes_last),
        scenario!(two_need_a_person),
        scenario!(a_shrink_passes_over_a_kept_machine_that_is_down),
        scenario!(a_dead_bmc_does_not_stop_the_others),
        scenario!(every_slot_is_used_and_no_more),
        scenario!(what_cannot_be_read_holds_the_pool_and_is_named),
    ]
}

pub fn host(site: &Site, machine: &str) -> Result<String> {
    Ok(site.hardware.host_of(&site.now(), machine).context("it has no host")?.name().to_owned())
}

fn annotate_host(site: &Site, machine: &str, setting: &str, value: &str) -> Result<Mark> {
    let kind = site.hardware.provider.kinds().host;
    site.annotate(kind, &host(site, machine)?, &format!("capi-pacer.io/{setting}"), Some(value))
}

/// The rack of each Machine, as the test has dealt them.
pub struct Racks(BTreeMap<String, char>);

impl Racks {
    /// Deals the hosts into racks in the order of their Machines' names, so that no order by name follows a rack.
    pub fn deal(site: &Site, pools: &[&Pool], names: &str) -> Result<Self> {
        let racks: BTreeMap<_, _> = pools.iter().flat_map(|pool| pool.machines()).zip(names.chars().cycle()).collect();
        for (machine, rack) in &racks {
            let labels = json!({"metadata": {"labels": {RACK: rack}}});
            site.edit(site.hardware.provider.kinds().host, &host(site, machine)?, &labels)?;
        }
        Ok(Self(racks))
    }

    /// The racks in which a host that had a Machine has none that serves.
    fn down(site: &Site, state: &State) -> BTreeSet<String> {
        let serving = state.all(MACHINE).filter(|machine| state.is_serving(machine));
        let up: BTreeSet<_> =
            serving.filter_map(|m| site.hardware.host_of(state, m.name())).map(e2e::Object::name).collect();
        let down = state.all(site.hardware.provider.kinds().host).filter(|host| !up.contains(host.name()));
        down.filter_map(|host| host.label(RACK)).map(str::to_owned).collect()
    }

    pub fn never_two_down(site: &Site, since: Mark) -> Result<()> {
        site.history().always(since.., "one rack at most is down", |state| Self::down(site, state).len() <= 1)
    }

    pub fn of(&self, machines: &[String]) -> String {
        machines.iter().filter_map(|machine| self.0.get(machine)).collect()
    }
}

/// The Machines that `plan` expects a new image to take from these pools, in order, and its exit code.
fn forecast(site: &Site, pools: &[&Pool]) -> Result<(Vec<String>, i32)> {
    let shell = Shell::of(site)?;
    let manifest = |pool: &&Pool| {
        let stored = site.api().get(POOL, &pool.name)?;
        let mut annotations = stored["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| key.starts_with("capi-pacer.io/"));
        let metadata = json!({"name": pool.name, "annotations": annotations});
        let mut manifest =
            json!({"apiVersion": POOL.api_version, "kind": POOL.name, "metadata": metadata, "spec": stored["spec"]});
        json_patch::merge(&mut manifest, &pool.image_patch("b")?);
        Ok(manifest)
    };
    let manifests: Vec<Value> = pools.iter().map(manifest).collect::<Result<_>>()?;
    std::fs::write(home(&shell)?.join("b.yaml"), serde_saphyr::to_string_multiple(&manifests)?)?;
    let ran = shell.run("cd; capi-pacer plan -f b.yaml --machines -o json")?;
    let plan: Value = serde_json::from_str(&ran.stdout).with_context(|| format!("{ran:?}"))?;
    let lanes = plan["lanes"].as_array().context("no lanes")?;
    let mut turns: Vec<_> = lanes.iter().filter_map(|lane| lane["machines"].as_array()).flatten().collect();
    turns.sort_by_key(|turn| turn["at"].as_str());
    Ok((turns.iter().filter_map(|turn| turn["name"].as_str()).map(str::to_owned).collect(), ran.code))
}

fn status(site: &Site, pool: &Pool) -> Result<Value> {
    let mut status: Value =
        serde_json::from_str(&Shell::of(site)?.ok(&format!("capi-pacer status {} -o json", pool.name))?)?;
    Ok(status["clusters"][0]["pools"][0].take())
}

fn three_racks_take_three_rounds_and_outlast_a_crash(site: &Site) -> Result<()> {
    let ceph = Storage::start(site)?;
    let start = || site.management.start_manager(&[&ceph.flag]);
    let mut manager = start()?;
    let spec = PoolSpec::new("storage", 9, (0, 3)).with("wait-for", "ceph_health_status == bool 0");
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(9), [spec])?;
    let racks = Racks::deal(site, &[&pool], "abc")?;
    pool.set("domain", RACK)?;
    assert_eq!(racks.of(&forecast(site, &[&pool])?.0), "aaabbbccc");

    pool.hold_cleaning();
    let edit = pool.set_image("b")?;
    for rack in ["a", "b", "c"] {
        wait_closed(&pool, "0 or NaN")?;
        pool.wait_serving(9)?;
        ceph.set_healthy(true);
        let going = pool.wait_deleting(3)?;
        ceph.set_healthy(false);
        ceph.wait_scraped()?;
        assert_eq!((racks.of(&going), &status(site, &pool)?["domainsOut"]), (rack.repeat(3), &json!([rack])));

        // They are gone before we are back, so only our note says which rack is out.
        drop(manager);
        going.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
        going.iter().try_for_each(|machine| site.wait_gone(machine))?;
        manager = start()?;
        pool.wait_serving(9)?;
    }
    pool.wait_whole()?;
    Racks::never_two_down(site, edit)
}

fn racks_and_order_do_not_wait_for_each_other(site: &Site) -> Result<()> {
    let pool = |name, order| PoolSpec::new(name, 3, (0, 3)).with("order", order);
    let (cluster, [first, second]) =
        site.start(ClusterSpec::default().hosts(6), [pool("first", "1"), pool("second", "2")])?;
    let racks = Racks::deal(site, &[&first, &second], "ab")?;
    cluster.set("domain", RACK)?;
    let kept = first.machines().remove(0);
    annotate_host(site, &kept, "keep", "forever")?;
    let (order, code) = forecast(site, &[&first, &second])?;
    assert_eq!((racks.of(&order).as_str(), code), ("ababb", 0));

    let edit = first.set_image("b")?;
    second.set_image("b")?;
    second.wait_whole()?;
    assert_eq!((racks.of(&site.during(edit..).deleted).as_str(), first.machines_on("a")), ("ababb", vec![kept]));
    Racks::never_two_down(site, edit)
}

/// Two racks of two, with a slot to spare, and the first rack's Machines gone and their replacements stuck.
fn start_first_rack<'s>(site: &'s Site) -> Result<(e2e::Cluster<'s>, Pool<'s>, Racks, Mark)> {
    let (cluster, [pool]) = site.start(ClusterSpec::default().hosts(4), [PoolSpec::new("storage", 4, (0, 3))])?;
    let racks = Racks::deal(site, &[&pool], "ab")?;
    pool.set("domain", RACK)?;
    assert_eq!(racks.of(&forecast(site, &[&pool])?.0), "aabb");
    site.hardware.hold_provisioning(true);
    let edit = pool.set_image("b")?;
    pool.wait("has lost a rack", |state, _| {
        state.machines("storage").filter(|m| racks.0.contains_key(m.name())).count() == 2
    })?;
    pool.wait_machines(4)?;
    pool.wait_condition("RolloutHeld", "OtherDomainDown")?;
    Ok((cluster, pool, racks, edit))
}

/// As `clusterctl move` leaves it: paused for a while, and then with no status on any Machine.
fn a_rack_is_finished_after_a_move(site: &Site) -> Result<()> {
    let (cluster, pool, racks, edit) = start_first_rack(site)?;
    cluster.set_paused(true)?;
    site.wait_quiet(2)?;
    for machine in pool.machines() {
        site.patch_status(MACHINE, &machine, &json!({"conditions": null, "initialization": null, "phase": "Pending"}))?;
    }
    cluster.set_paused(false)?;
    pool.wait_condition("RolloutHeld", "OtherDomainDown")?;
    site.wait_quiet(3)?;
    assert_eq!(racks.of(&pool.during(edit..).deleted), "aa");

    site.hardware.hold_provisioning(false);
    pool.wait_whole()?;
    assert_eq!(racks.of(&pool.during(edit..).deleted), "aabb");
    Ok(())
}

/// Tinkerbell's claims would see the hosts of every other scenario.
fn a_rack_is_finished_alone(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    a_rack_is_finished_after_a_move(site)
}

fn a_rollback_in_the_midst_of_a_rack_touches_no_other(site: &Site) -> Result<()> {
    let (_, pool, racks, edit) = start_first_rack(site)?;
    let built = pool.during(edit..).created;
    pool.set_image("a")?;
    built.iter().try_for_each(|machine| site.wait_gone(machine))?;
    // Nor does yet another image, for which the other rack is old again.
    pool.set_image("c")?;
    pool.wait("builds the rack anew", |_, _| pool.machines_on("c").len() == 2)?;
    pool.wait_condition("RolloutHeld", "OtherDomainDown")?;
    assert_eq!(racks.of(&pool.during(edit..).deleted), "aa");

    site.hardware.hold_provisioning(false);
    pool.wait_whole()?;
    Racks::never_two_down(site, edit)
}

fn the_primary_goes_last(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("db", 3, (1, 0))])?;
    let mut order = pool.machines();
    site.annotate(MACHINE, &order[0], "capi-pacer.io/rank", Some("1"))?;
    order.rotate_left(1);
    assert_eq!(forecast(site, &[&pool])?, (order.clone(), 0));

    // Down, it would be its set's first choice.
    site.hardware.set_ready(&order[2], "False")?;
    pool.wait_unavailable(1)?;
    let edit = pool.set_image("b")?;
    pool.wait_available_on("b")?;
    // The reason is `WaitingForRank` only until Cluster API asks, a second later. Then the others lack the budget.
    pool.wait_held_saying("BudgetSpent", &order[2])?;
    site.wait_quiet(2)?;
    assert_eq!((pool.during(edit..).deleted, &status(site, &pool)?["next"]["name"]), (vec![], &json!(order[0])));
    site.hardware.set_ready(&order[2], "True")?;
    pool.wait_whole()?;
    assert_eq!(pool.during(edit..).deleted, order);

    // By name the primary is first, so Cluster API must have time to see the mark before its set is lowered.
    let ours: Vec<_> = site.management.audit(site.namespace())?.into_iter().filter(|write| write.by_pacer).collect();
    let marked = ours.iter().rfind(|write| write.name == order[0]).context("it was not marked")?.at;
    let next = ours.iter().find(|write| write.at > marked && write.uri.contains("/machinesets/"));
    let lead = next.context("no set was lowered")?.at.duration_since(marked);
    ensure!(lead.as_secs() >= 1, "the mark had a lead of {lead:?}");
    Ok(())
}

fn two_need_a_person(site: &Site) -> Result<()> {
    let pools = [PoolSpec::new("first", 6, (1, 1)), PoolSpec::new("later", 1, (0, 1)).with("order", "1")];
    let (_, [first, later]) = site.start(ClusterSpec::default().hosts(8), pools)?;
    let (shell, mut rest) = (Shell::of(site)?, first.machines());
    let kept = [rest.remove(0), rest.remove(0)];
    for machine in &kept {
        shell.ok(&format!("capi-pacer keep host/{}", host(site, machine)?))?;
    }
    rest.extend(later.machines());
    let (mut order, code) = forecast(site, &[&first, &later])?;
    order[..4].sort();
    assert_eq!((order, code), (rest.clone(), 0));

    let edit = first.set_image("b")?;
    later.set_image("b")?;
    let finished = shell.ok("capi-pacer wait --timeout 10m")?;
    ensure!(kept.iter().all(|machine| finished.contains(machine)), "{finished}");
    assert_eq!((site.during(edit..).deleted.last(), first.machines_on("a")), (rest.last(), kept.to_vec()));
    assert_eq!((first.during(edit..).created.len(), &status(site, &first)?["kept"][1]["name"]), (4, &json!(kept[1])));

    shell.ok(&format!("capi-pacer keep machine/{} --let-go", kept[1]))?;
    site.wait_gone(&kept[1])?;
    first.wait_serving(6)?;
    first.wait_condition("RolloutHeld", "Kept")?;
    shell.ok(&format!("capi-pacer keep machine/{} --until 3s", kept[0]))?;
    first.wait_whole().map(drop)
}

fn a_shrink_passes_over_a_kept_machine_that_is_down(site: &Site) -> Result<()> {
    let (cluster, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 3, (0, 1))])?;
    let kept = pool.machines().remove(0);
    Shell::of(site)?.ok(&format!("capi-pacer keep machine/{kept}"))?;
    wait_mark(site, &kept, SKIP, US)?;
    cluster.check_health(1, None)?;
    site.hardware.set_ready(&kept, "False")?;
    pool.wait_unavailable(1)?;
    pool.wait_guarded()?;
    site.wait_quiet(3)?;
    pool.scale(2)?;
    pool.wait_machines(2)?;
    ensure!(pool.machines().contains(&kept), "the kept Machine went");
    Ok(())
}

fn a_dead_bmc_does_not_stop_the_others(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(3), [PoolSpec::new("workers", 3, (0, 1))])?;
    let old = pool.machines();
    let (kind, broken) = (site.hardware.provider.kinds().host, host(site, &old[0])?);
    site.patch_status(kind, &broken, &json!({"errorType": "power management error", "errorMessage": "no BMC"}))?;
    assert_eq!(forecast(site, &[&pool])?, (old[1..].to_vec(), 6));

    let edit = pool.set_image("b")?;
    old[1..].iter().try_for_each(|machine| site.wait_gone(machine))?;
    pool.wait_serving(3)?;
    let waits = pool.wait_held("NoSpareHost")?;
    ensure!(waits.contains(&old[0]) && waits.contains(&broken), "{waits}");
    assert_eq!(pool.during(edit..).deleted, old[1..]);
    Ok(())
}

/// Whenever a server is back, the next goes, though three others are still being cleaned. `hack/demo` times it.
fn every_slot_is_used_and_no_more(site: &Site) -> Result<()> {
    let (_, [pool]) = site.start(ClusterSpec::default().hosts(16), [PoolSpec::new("workers", 16, (0, 4))])?;
    assert_eq!(forecast(site, &[&pool])?.0.len(), 16);
    site.hardware.set_uneven_times(Duration::from_millis(500)..Duration::from_millis(1500));
    let old = pool.hold_cleaning();
    let edit = pool.set_image("b")?;
    let slow = pool.wait_deleting(4)?.split_off(1);
    for machine in old.iter().filter(|machine| !slow.contains(machine)).take(3) {
        site.hardware.finish_cleaning(machine)?;
    }
    pool.wait("has used the one free slot three times", |_, _| pool.during(edit..).deleted.len() >= 7)?;
    old.iter().try_for_each(|machine| site.hardware.finish_cleaning(machine).map(drop))?;
    pool.wait_whole()?;
    assert_eq!(pool.during(edit..).most_down, 4);
    Ok(())
}

fn what_cannot_be_read_holds_the_pool_and_is_named(site: &Site) -> Result<()> {
    let template = json!({"spec": {"template": {"spec": {"failureDomain": "east"}}}});
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 1, (0, 1)).patched(&template)])?;
    let (shell, machine) = (Shell::of(site)?, pool.machines().remove(0));
    let (host, edit) = (host(site, &machine)?, pool.set("domain", RACK)?);
    let wait_named = |words: &str| pool.wait_saying("InvalidSetting", words);
    pool.set_image("b")?;
    wait_named(&format!("no such label on host {host}"))?;
    annotate_host(site, &machine, "rank", "last")?;
    wait_named(&format!("rank=\"last\" on host {host}"))?;
    annotate_host(site, &machine, "keep", "until 2099-01-08")?;
    wait_named("it has no time zone")?;
    wait_mark(site, &machine, SKIP, US)?;
    shell.exits(2, &format!("capi-pacer keep host/{host} --until 2099-01-08"))?;
    shell.refuses("capi-pacer keep workers", "is not machine/NAME or host/NAME")?;
    pool.during(edit..).untouched()?;

    pool.set("domain", "failure-domain")?;
    annotate_host(site, &machine, "rank", " 1\r\n")?;
    shell.ok(&format!("capi-pacer keep host/{host} --let-go"))?;
    pool.wait_whole().map(drop)
}

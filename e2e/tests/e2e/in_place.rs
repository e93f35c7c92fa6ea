//! In-place updates, through a real runtime extension. An update is a rebuild for every gate.

use anyhow::ensure;
use e2e::kinds::MACHINE;
use e2e::stand_in::Updater;
use e2e::{ClusterSpec, Object, PoolSpec, Result, Scenario, Site, State, json, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(every_promise_holds).alone()]
}

fn is_updating(machine: &Object) -> bool {
    machine.annotation("in-place-updates.internal.cluster.x-k8s.io/update-in-progress").is_some()
}

fn updating(state: &State) -> usize {
    state.all(MACHINE).filter(|machine| is_updating(machine)).count()
}

fn every_promise_holds(site: &Site) -> Result<()> {
    let _manager = site.management.start_manager(&[])?;
    let updater = Updater::install(site.management)?;
    let pools = [PoolSpec::new("a", 2, (0, 1)).with("canary", "0"), PoolSpec::new("b", 2, (0, 1))];
    let (cluster, [a, b]) = site.start(ClusterSpec::default().with("max-unavailable", "1").hosts(5), pools)?;
    let servers = [a.machines(), b.machines()];
    // Cluster API updates no Machine without this, and sets it only where there is a bootstrap provider.
    for machine in servers.iter().flatten() {
        site.patch_status(MACHINE, machine, &json!({"initialization": {"bootstrapDataSecretCreated": true}}))?;
    }

    // Lowering the set would pass over the Machine with no Node, and update one that serves.
    site.hardware.never_boot("a");
    a.scale(3)?;
    a.wait_machines(3)?;
    let edit = a.set_image("b")?;
    a.wait_held("AwaitingApproval")?;
    a.wait_guarded()?;
    site.wait_quiet(3)?;
    // So would a shrink.
    a.scale(2)?;
    site.wait_quiet(3)?;
    if let Some(unborn) = a.machines().into_iter().find(|machine| !servers[0].contains(machine)) {
        // Gone before its replica is dropped, it would be built again.
        site.hardware.hold_cleaning(&unborn);
        site.delete(MACHINE, &unborn)?;
        a.wait("has dropped the replica", |state, _| state.sets("a").map(Object::replicas).sum::<usize>() == 2)?;
        site.hardware.finish_cleaning(&unborn)?;
    }
    a.wait_serving(2)?;

    // Workers wait for the control plane.
    cluster.control_plane.begin_roll()?;
    a.unset("canary")?;
    b.set_image("b")?;
    b.wait_held("ControlPlaneBusy")?;
    updater.hold(true);
    let rolled = cluster.control_plane.finish()?;
    site.history().always(edit..rolled, "nothing is updated", |state| updating(state) == 0)?;

    // An update under way spends the budget.
    site.wait("one is updated, and the other pool waits for the budget", |state| {
        let waits = |pool: &Object| pool.condition("RolloutHeld")["reason"] == "BudgetSpent";
        updating(state) == 1 && state.all(e2e::kinds::POOL).any(waits)
    })?;
    updater.hold(false);
    for pool in [&a, &b] {
        pool.wait_whole()?;
        pool.wait_unmarked()?;
    }
    ensure!([a.machines_on("b"), b.machines_on("b")] == servers, "every server should have been updated in place");
    site.history().always(edit.., "one is updated at a time", |state| updating(state) <= 1)
}

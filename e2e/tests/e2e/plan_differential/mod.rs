//! Seeded edits of a checkout, applied as Flux would to the real controllers. `plan` must name just the pools and
//! control planes that then roll, come and go, and just the edits that are refused: both from the two checkouts
//! alone, and from the branch and the live cluster.
//!
//! `E2E_EDITS` sets how many edits each of the two sites gets, and `E2E_SEED` which.

mod checkout;
mod edits;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use e2e::kinds::{CLUSTER, CLUSTER_CLASS, KUBEADM_CONTROL_PLANE, MACHINE, POOL, SET};
use e2e::{Object, Refused, Result, Scenario, Setup, Site, Value, eventually, json, scenario};

use self::checkout::{Checkout, NAME};
use self::edits::Edit;
use crate::cli::shell::Shell;
use crate::plan::home;

const CONTROL_PLANE: &str = "the control plane";

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(plan_names_what_rolls).alone_with(Setup::Kubeadm)]
}

/// Such as "prod-a rolls" or "refused".
type Outcome = BTreeSet<String>;

/// The names of the Machines of each pool, and of the control plane.
type Machines = BTreeMap<String, BTreeSet<String>>;

fn plan_names_what_rolls(site: &Site) -> Result<()> {
    let number = |name, default| std::env::var(name).map_or(Ok(default), |text| text.parse::<u64>());
    let (count, seed) = (number("E2E_EDITS", 6)?, number("E2E_SEED", 1)?);
    let classy = Site::new(site.management, "with-a-class", site.hardware.provider)?;
    std::thread::scope(|scope| {
        let with_class = scope.spawn(|| play(&classy, Checkout::with_class(&classy)?, edits::WITH_CLASS, count, seed));
        let plain = Checkout::plain(site).and_then(|checkout| play(site, checkout, edits::PLAIN, count, seed));
        plain.and(with_class.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn play(site: &Site, mut main: Checkout, edits: &[Edit], count: u64, seed: u64) -> Result<()> {
    site.hardware.set_times(Duration::ZERO, Duration::ZERO);
    site.hardware.rack(12, &json!({}))?;
    let (shell, mut dice) = (Shell::of(site)?, fastrand::Rng::with_seed(seed));
    let folder = home(&shell)?;
    main.apply(site, &Checkout::default())?;
    let mut before = eventually("the site is up", || at_rest(site))?;

    for number in 1..=count {
        let (title, branch) = edits::draw(edits, &main, &mut dice, number);
        let title = format!("{}, seed {seed}, edit {number}: {title}", site.namespace());
        main.save(&folder.join("main"))?;
        branch.save(&folder.join("branch"))?;
        let (offline, unsure) = forecast(&shell, "--offline -f main -f branch").context(title.clone())?;
        let (live, _) = forecast(&shell, "-f branch").context(title.clone())?;
        ensure!(offline == live, "{title}: from the checkouts {offline:?}, and from the cluster {live:?}");

        let real = match branch.apply(site, &main) {
            Err(error) if Refused::with(422, &error) || Refused::with(403, &error) => ["refused".to_owned()].into(),
            applied => {
                applied.context(title.clone())?;
                main = branch;
                // A rollout that is not forecast, and begins only after this wait, fails the next edit.
                let after = eventually(&format!("{title}: {offline:?} comes true"), || {
                    let after = at_rest(site)?;
                    let real = outcome(&before, &after);
                    ensure!(real.is_superset(&offline), "so far {real:?}");
                    Ok(after)
                })?;
                outcome(&std::mem::replace(&mut before, after), &before)
            }
        };
        eprintln!("{title}: {real:?}{}", if unsure.is_empty() { "" } else { ", which plan was not sure of" });
        ensure!(&real - &unsure == offline, "{title}: plan said {offline:?}, but it was {real:?}");
    }
    Ok(())
}

/// What `plan` is sure of, and what it says may happen.
fn forecast(shell: &Shell, arguments: &str) -> Result<(Outcome, Outcome)> {
    let ran = shell.run(&format!("cd; capi-pacer plan -o json {arguments}"))?;
    let plan = Object(serde_json::from_str(&ran.stdout).with_context(|| format!("{ran:#?}"))?);
    let is_refused = plan.items("/problems").iter().any(|problem| problem["reason"] == "Refused");
    ensure!(ran.code == if is_refused { 6 } else { 0 } && plan.items("/doubts").is_empty(), "{ran:#?}");
    if is_refused {
        return Ok((["refused".to_owned()].into(), Outcome::new()));
    }
    let event = |lane: &Value| {
        let name = if lane["kind"] == POOL.name { lane["name"].as_str()? } else { CONTROL_PLANE };
        match lane["fate"].as_str()? {
            "Added" => Some(format!("{name} comes")),
            "Removed" => Some(format!("{name} goes")),
            _ => (lane["rolls"] == true).then(|| format!("{name} rolls")),
        }
    };
    let (sure, unsure): (Vec<_>, Vec<_>) = plan.items("/lanes").iter().partition(|lane| lane["doubt"].is_null());
    // Every patch here can be run. Only whether the founding Machine is still there cannot be told.
    ensure!(unsure.iter().all(|lane| lane["doubt"].to_string().contains("founded")), "{ran:#?}");
    Ok((sure.into_iter().filter_map(event).collect(), unsure.into_iter().filter_map(event).collect()))
}

/// One rolls if none of its Machines is left.
fn outcome(before: &Machines, after: &Machines) -> Outcome {
    let event = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some(format!("{name} comes")),
        (_, None) => Some(format!("{name} goes")),
        (Some(old), Some(new)) => old.is_disjoint(new).then(|| format!("{name} rolls")),
    };
    before.keys().chain(after.keys()).filter_map(event).collect()
}

/// The Machines, once every controller has seen its latest spec and has nothing left to do.
fn at_rest(site: &Site) -> Result<Machines> {
    let api = site.api();
    // From the top down, so that each list shows all that the one before has led to.
    ensure!(api.list(CLUSTER_CLASS)?.iter().all(Object::is_observed), "the class is not observed");
    let cluster = api.get(CLUSTER, NAME)?;
    let topology = cluster.condition("TopologyReconciled");
    let is_reconciled =
        topology["status"] == "True" && topology["observedGeneration"] == cluster["metadata"]["generation"];
    ensure!(cluster["spec"]["topology"].is_null() || is_reconciled, "the topology says {topology}");
    let (owners, sets) = ([api.list(KUBEADM_CONTROL_PLANE)?, api.list(POOL)?].concat(), api.list(SET)?);
    let (machines, mut found) = (api.list(MACHINE)?, Machines::new());
    for owner in &owners {
        let pool = (owner["kind"] == POOL.name).then(|| owner.name());
        let own: Vec<_> = machines.iter().filter(|machine| machine.pool() == pool).collect();
        let revision =
            |object: &Object| object.annotation("machinedeployment.clusters.x-k8s.io/revision").map(str::to_owned);
        let newest = sets.iter().find(|set| set.pool() == pool && revision(set) == revision(owner)).map(Object::name);
        let is_current = |machine: &&Object| {
            machine.is("Available") && machine.is("UpToDate") && machine.label("cluster.x-k8s.io/set-name") == newest
        };
        let is_whole = own.len() == owner.replicas() && own.iter().all(is_current);
        // `plan` reads the status too, which follows the Machines.
        let counts =
            ["replicas", "upToDateReplicas", "availableReplicas"].map(|count| owner.count(&format!("/status/{count}")));
        let says_so = owner.is_observed() && !owner.is("RollingOut") && counts == [owner.replicas(); 3];
        ensure!(is_whole && says_so && !owner.is_deleting(), "{} is at work", owner.name());
        found.insert(pool.unwrap_or(CONTROL_PLANE).to_owned(), own.iter().map(|m| m.name().to_owned()).collect());
    }
    ensure!(found.len() > 1 && found.values().flatten().count() == machines.len(), "Machines are yet to come or go");
    Ok(found)
}

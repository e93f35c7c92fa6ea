//! The add-on's life under the real clusterctl and the real Operator: install, upgrade, move, delete and clean up.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use e2e::kinds::{CLUSTER, CLUSTER_ROLE, DEPLOYMENT, MACHINE, POLICY, POLICY_BINDING, POOL, RECORD, SET, WEBHOOKS};
use e2e::stand_in::Metal3;
use e2e::{
    Api, ClusterSpec, HOLD, Management, Object, Pool, PoolSpec, Refused, Release, Result, Scenario, Setup, Site,
    eventually, json, scenario,
};

use crate::cleanup::{assert_no_trace, cleanup};
use crate::cli::shell::Shell;
use crate::history::{history, names};
use crate::paced_control_plane::paced;

const BACKSTOP: &str = "capi-pacer-backstop";

pub fn scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        scenario!(a_held_pool_stays_held_from_install_to_removal).alone(),
        scenario!(the_operator_installs_upgrades_and_deletes_us).alone(),
    ];
    if let Some(program) = std::env::var_os("E2E_EARLIER") {
        scenarios.push(scenario!(clusterctl_upgrades, "an_earlier_release", program.as_ref()).alone());
    }
    scenarios
}

/// `hack/test takeover` builds `earlier/debug/capi-pacer` from `earlier/source`.
fn clusterctl_upgrades(site: &Site, program: &Path) -> Result<()> {
    let source = program.ancestors().nth(2).context("it has no source")?.join("source");
    let (clusterctl, shell) = (site.management.clusterctl_init_earlier(&source)?, Shell::of(site)?);
    let mut pod = clusterctl.addon.run_pod_of(program)?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    eventually("the backstop is in place", || site.api().get(POLICY_BINDING, BACKSTOP))?;
    let held = pool.hold_after_one_replacement("b")?;
    assert!(shell.run("capi-pacer doctor")?.stdout.contains("the manager is older"));

    pod.signal("TERM")?;
    pod.wait_exit()?;
    let mut upgrade =
        with_a_long_gap(site, || clusterctl.start_upgrade(), || wake_until_the_backstop_denies(site, &pool))?;
    ensure!(upgrade.wait_exit()?.success(), "{}", upgrade.output()?);
    let _pod = clusterctl.addon.run_pod()?;
    eventually("doctor finds no fault", || shell.ok("capi-pacer doctor"))?;
    pool.wait_held("HeldByOperator")?;
    site.wait_quiet(2)?;
    let released = pool.release()?;
    pool.wait_whole()?;
    assert_eq!(pool.during(released..).deleted.len(), 1);
    pool.during(held..released).untouched()
}

fn with_a_paced_control_plane() -> ClusterSpec {
    paced().control_plane_patched(&json!({"replicas": 1}))
}

fn a_held_pool_stays_held_from_install_to_removal(site: &Site) -> Result<()> {
    // A move loses every status, so for 20 s none of its Machines is Available.
    let slow = json!({"spec": {"template": {"spec": {"minReadySeconds": 20}}}});
    let blinking = PoolSpec::new("blinking", 2, (0, 1)).with("canary", "0").patched(&slow);
    let specs = || [PoolSpec::new("workers", 2, (0, 1)), PoolSpec::new("late", 1, (1, 0)), blinking.clone()];
    let clusterctl = site.management.clusterctl_init(None)?;
    let deployment = site.api().within("capi-pacer-system").get(DEPLOYMENT, "capi-pacer-manager")?;
    assert!(deployment.text("/spec/template/spec/containers/0/image").starts_with("registry.example/capi-pacer:v"));
    let mut pod = clusterctl.addon.run_pod()?;
    let (_, [workers, late, blinking]) = site.start(with_a_paced_control_plane(), specs())?;
    blinking.set_image("b")?;
    eventually("the backstop is in place", || site.api().get(POLICY_BINDING, BACKSTOP))?;
    let old = workers.machines();
    let held = workers.hold_after_one_replacement("b")?;
    late.hold()?;

    // clusterctl scales the Deployment to zero first.
    pod.signal("TERM")?;
    assert!(pod.wait_exit()?.success());
    let mut upgrade = with_a_long_gap(
        site,
        || clusterctl.start_upgrade(),
        || {
            late.set_image("b")?;
            [&workers, &late].into_iter().try_for_each(|pool| wake_until_the_backstop_denies(site, pool))
        },
    )?;
    // On a slow machine clusterctl has run out of retries by now. Running it again is its remedy for that.
    if !upgrade.wait_exit()?.success() {
        upgrade = clusterctl.start_upgrade()?;
    }
    ensure!(upgrade.wait_exit()?.success(), "{}", upgrade.output()?);
    let _pod = clusterctl.addon.run_pod()?;
    late.wait_held("HeldByOperator")?;
    site.during(held..).untouched()?;

    let second = Management::start("lifecycle-second", Setup::Core(Release::V1_14))?;
    let target = Site::new(&second, site.namespace(), &Metal3)?;
    let moved = target.expect(site, &with_a_paced_control_plane(), specs())?;
    let machines = [workers.machines(), late.machines(), blinking.machines()];
    let there = second.clusterctl_init(Some("elsewhere"))?;
    assert!(there.start_upgrade()?.wait_exit()?.success(), "the target may not be older than the source");
    let pod = there.addon.run_pod()?;
    let destination = format!("--to-kubeconfig={}", second.kubeconfig().display());
    clusterctl.run(&["move", "--namespace", site.namespace(), &destination])?;
    let played = arrives_held_and_finishes(&target, &moved, &machines, &old).and_then(|()| {
        drop(pod);
        leaves_nothing_behind(&target, || there.run(&["delete", "--addon", "pacer"]), &moved[1])?;
        // The history outlasts us, unless its CRD is deleted too.
        ensure!(Shell::of(&target)?.ok("capi-pacer cleanup --dry-run")?.contains("The history stays"));
        let again = second.clusterctl_init(Some("elsewhere"))?;
        let delete_all = || again.run(&["delete", "--addon", "pacer", "--include-crd"]);
        ensure!(delete_all().is_err(), "clusterctl has deleted records");
        target.api().list(RECORD)?.iter().try_for_each(|record| target.api().delete(RECORD, record.name()))?;
        delete_all()?;
        eventually("the records are gone", || target.api().list(RECORD).err().context("they are served")).map(drop)
    });
    played.inspect_err(|_| second.keep_logs()).with_context(|| format!("after the move:\n{}", target.history()))
}

fn the_operator_installs_upgrades_and_deletes_us(site: &Site) -> Result<()> {
    let (operator, api) = (site.management.install_with_operator()?, site.management.api());
    let pod = operator.addon.run_pod()?;
    let spec = paced().control_plane_surge(0);
    let (cluster, [pool]) = site.start(spec, [PoolSpec::new("workers", 2, (0, 1))])?;
    eventually("the backstop is in place", || api.get(POLICY_BINDING, &format!("{BACKSTOP}-control-plane")))?;
    let held = pool.hold_after_one_replacement("b")?;
    cluster.annotate(HOLD, Some("not now"))?;
    cluster.control_plane.set_image("b")?;
    cluster.control_plane.wait_held("HeldByOperator")?;

    // Each pass of the Operator's, which it also makes every 10 minutes, undoes breaking the glass.
    api.delete(WEBHOOKS, "capi-pacer")?;
    operator.resync()?;
    eventually("the webhook configuration is back", || api.get(WEBHOOKS, "capi-pacer"))?;

    drop(pod);
    with_a_long_gap(
        site,
        || operator.start_upgrade(),
        || {
            cluster.control_plane.wait_refused()?;
            wake_until_the_backstop_denies(site, &pool)
        },
    )?;
    operator.wait_upgraded()?;
    let pod = operator.addon.run_pod()?;
    pool.hold_rollout("c")?;
    site.during(held..).untouched()?;
    cluster.control_plane.during(held..).untouched()?;

    drop(pod);
    leaves_nothing_behind(site, || operator.delete(), &pool)?;
    cluster.control_plane.finish().map(drop)
}

/// An upgrade's gap lasts under a second by itself. A policy keeps it open, by refusing the new webhook configuration.
fn with_a_long_gap<T>(
    site: &Site,
    start_upgrade: impl FnOnce() -> Result<T>,
    in_the_gap: impl FnOnce() -> Result<()>,
) -> Result<T> {
    let api = site.management.api();
    let rule = json!({
        "apiGroups": [WEBHOOKS.group()], "apiVersions": ["v1"], "resources": [WEBHOOKS.plural], "operations": ["CREATE"],
    });
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    api.apply(POLICY, "gap", json!({"spec": policy}))?;
    api.apply(POLICY_BINDING, "gap", json!({"spec": {"policyName": "gap", "validationActions": ["Deny"]}}))?;
    eventually("the gap will stay open", || {
        let path = format!("{}?dryRun=All", api.path(WEBHOOKS));
        let trial = api.json("POST", &path, "application/json", &json!({"metadata": {"name": "trial"}}));
        trial.err().filter(|error| Refused::with(422, error)).context("it is admitted")
    })?;

    let upgrade = start_upgrade()?;
    eventually("the webhook configuration is gone", || api.get(WEBHOOKS, "capi-pacer").err().context("it is there"))?;
    in_the_gap()?;
    api.delete(POLICY_BINDING, "gap")?;
    Ok(upgrade)
}

fn wake_until_the_backstop_denies(site: &Site, pool: &Pool) -> Result<()> {
    let prefix = format!("/machinesets/{}-", pool.name);
    eventually(&format!("the backstop denies {} a step", pool.name), || {
        let nonce = json!({"metadata": {"annotations": {"e2e/wake": fastrand::u64(..).to_string()}}});
        site.now().sets(&pool.name).try_for_each(|set| site.patch(SET, set.name(), &nonce).map(drop))?;
        let audit = fs::read_to_string(site.management.folder().join("audit.log"))?;
        let denied = |line: &str| line.contains(&prefix) && line.contains(BACKSTOP) && line.contains("denied request");
        audit.lines().any(denied).then_some(()).context("it has not")
    })
}

fn arrives_held_and_finishes(
    site: &Site,
    pools: &[Pool; 3],
    machines: &[Vec<String>; 3],
    old: &[String],
) -> Result<()> {
    for (pool, machines) in pools.iter().zip(machines) {
        pool.wait_serving(machines.len())?;
        pool.wait_held(if pool.name == "blinking" { "AwaitingApproval" } else { "HeldByOperator" })?;
        assert_eq!(&pool.machines(), machines);
    }
    assert_eq!(site.during(..).deleted, [""; 0]);
    eventually("the backstop is in place", || site.api().get(POLICY_BINDING, BACKSTOP))?;

    let [workers, late, _] = pools;
    let released = workers.release()?;
    workers.wait_whole()?;
    let rest = workers.during(released..);
    assert_eq!((rest.deleted.len(), rest.most_down), (1, 1));
    late.during(released..).untouched()?;

    // One rebuild was before the move, and one after.
    let is_ours = |rollout: &Object| rollout["pool"] == "workers" && rollout["outcome"] == "Finished";
    let rollout =
        history(&Shell::of(site)?, |all| all.iter().any(is_ours))?.into_iter().find(is_ours).context("it is gone")?;
    assert_eq!(
        (names(&rollout, "old"), names(&rollout, "new")),
        (old.iter().cloned().collect(), workers.machines().into_iter().collect())
    );
    ensure!(rollout.items("/rebuilds").iter().all(|rebuild| rebuild["outcome"] == "Serving"), "{}", rollout.0);
    site.history().keeps_strict_surge()
}

fn leaves_nothing_behind(site: &Site, delete: impl FnOnce() -> Result<()>, held: &Pool) -> Result<()> {
    let api = site.management.api();
    assert!(a_step_passes(site, held).is_err(), "while the add-on is installed");
    delete()?;
    eventually("nothing blocks a step", || a_step_passes(site, held))?;
    site.management.restart_api_server()?;
    a_step_passes(site, held)?;
    // Until its watch of pools is back, Cluster API would copy our annotations to the sets again.
    held.patch(&json!({"spec": {"remediation": {"maxInFlight": 1}}}))?;
    held.wait("is watched by Cluster API again", |_, _| true)?;

    assert_ne!(names_of_ours(api)?, [""; 0]);
    cleanup(site, &["--all-namespaces", "--yes"], "")?;
    assert_eq!(names_of_ours(api)?, [""; 0]);
    held.wait_whole()?;
    assert_no_trace(site, &[CLUSTER, POOL, SET, MACHINE])
}

/// Tries, as a dry run, to begin a rollout on the pool's fullest set and empty it.
fn a_step_passes(site: &Site, pool: &Pool) -> Result<()> {
    let state = site.now();
    let set = state.sets(&pool.name).max_by_key(|set| set.replicas()).context("it has no set")?;
    let revision = json!({"machinedeployment.clusters.x-k8s.io/revision": "9"});
    let step = json!({"metadata": {"annotations": revision}, "spec": {"replicas": 0}});
    let path = format!("{}/{}?dryRun=All", site.api().path(SET), set.name());
    let stored = site.api().json("PATCH", &path, "application/merge-patch+json", &step)?;
    ensure!(stored.replicas() == 0, "it was held");
    Ok(())
}

fn names_of_ours(api: &Api) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for kind in [WEBHOOKS, POLICY, POLICY_BINDING, CLUSTER_ROLE, e2e::kinds::LEASE] {
        names.extend(api.list(kind)?.iter().map(Object::name).filter(|name| name.contains("pacer")).map(str::to_owned));
    }
    Ok(names)
}

//! Every kind of control plane is read rightly. Each stand-in's CRD is installed after the manager has started.

use std::ops::RangeBounds;

use e2e::stand_in::Dialect;
use e2e::{ClusterSpec, Mark, NEXT_VERSION, PoolSpec, Result, Scenario, Site, json, scenario};
use pacer_core::marks::Marks;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario!(workers_wait_through_every_state, "surge", Dialect::STAND_IN, 1).quick(),
        scenario!(workers_wait_through_every_state, "no_surge", Dialect::STAND_IN, 0),
        scenario!(workers_wait_through_every_state, "rke2", Dialect::RKE2, 1),
        scenario!(workers_wait_through_every_state, "k3s", Dialect::K3S, 1),
        scenario!(workers_wait_through_every_state, "talos", Dialect::TALOS, 0),
        scenario!(workers_wait_through_every_state, "k0s", Dialect::K0S, 1),
        scenario!(workers_wait_through_every_state, "k0smotron", Dialect::K0SMOTRON, 1),
        scenario!(workers_wait_through_every_state, "kamaji", Dialect::KAMAJI, 1),
        scenario!(a_cluster_with_none_is_paced),
        scenario!(a_cluster_class_upgrade_waits_for_it),
        scenario!(one_that_reports_no_version_is_named_and_may_be_skipped),
        scenario!(suffixed_versions_compare_as_upstream),
    ]
}

fn workers_wait_through_every_state(site: &Site, dialect: Dialect, surge: usize) -> Result<()> {
    let cluster = ClusterSpec::default().dialect(dialect).control_plane_surge(surge);
    let (cluster, [pool]) = site.start(cluster, [PoolSpec::new("workers", 1, (1, 0))])?;

    let edit = cluster.control_plane.begin_roll()?;
    pool.set_image("b")?;
    let message = pool.wait_held("ControlPlaneBusy")?;
    assert!(message.contains("prod-cp"), "{message}");
    let rolled = cluster.control_plane.finish()?;
    pool.wait_whole()?;

    waited(site, &pool.name, edit..=rolled)
}

/// A state that looks idle may pass before Cluster API acts on a permit, and its preflight may refuse the Machine.
/// So the permit itself is the fault.
fn waited(site: &Site, pool: &str, span: impl RangeBounds<Mark> + Clone) -> Result<()> {
    site.history().record(span.clone(), &[pool]).untouched()?;
    site.history().always(span, &format!("{pool} was permitted no step"), |state| {
        state.sets(pool).all(|set| {
            let permit = Marks::read(|key| set.annotation(key)).permit;
            permit.is_none_or(|permit| permit.replicas as usize == set.replicas())
        })
    })
}

fn a_cluster_with_none_is_paced(site: &Site) -> Result<()> {
    let cluster = ClusterSpec::default().no_control_plane();
    let (_, [pool]) = site.start(cluster, [PoolSpec::new("workers", 1, (1, 0))])?;

    let edit = pool.hold_rollout("b")?;
    site.wait_quiet(2)?;
    let released = pool.release()?;
    pool.wait_whole()?;

    pool.during(edit..released).untouched()
}

fn a_cluster_class_upgrade_waits_for_it(site: &Site) -> Result<()> {
    let cluster = ClusterSpec::default().cluster_class();
    let (cluster, [pool]) = site.start(cluster, [PoolSpec::new("workers", 2, (0, 1))])?;

    // In the last state before the end the version is reported, so the topology hands it to the pool.
    cluster.control_plane.freeze();
    let edit = cluster.patch(&json!({"spec": {"topology": {"version": NEXT_VERSION}}}))?;
    cluster.control_plane.advance(13)?;
    pool.wait_held("ControlPlaneBusy")?;
    let rolled = cluster.control_plane.finish()?;
    pool.wait_whole()?;
    pool.wait_unmarked()?;

    assert_eq!(pool.during(rolled..).deleted.len(), 2);
    waited(site, &pool.name, edit..=rolled)
}

fn one_that_reports_no_version_is_named_and_may_be_skipped(site: &Site) -> Result<()> {
    const SKIP: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
    let silent = Dialect { reports_version: false, ..Dialect::STAND_IN };
    let skipping = json!({"metadata": {"annotations": {SKIP: "ControlPlaneIsStable"}}});
    let pools = [PoolSpec::new("workers", 1, (0, 1)).patched(&skipping)];
    let (_, [pool]) = site.start(ClusterSpec::default().dialect(silent), pools)?;

    let edit = pool.annotate(SKIP, None)?;
    pool.set_image("b")?;
    let message = pool.wait_held("PreflightFailing")?;
    assert!(message.contains("status.version"), "{message}");
    let skipped = pool.patch(&skipping)?;
    pool.wait_whole()?;

    pool.during(edit..skipped).untouched()
}

/// Upstream's own answer shows in whether its preflight lets an unpaced pool grow.
fn suffixed_versions_compare_as_upstream(site: &Site) -> Result<()> {
    let pairs = [
        ("1.30.0", "v1.30.0", false),
        ("v1.33.1+rke2r2", "v1.33.1+rke2r1", true),
        ("v1.33.1+rke2r1", "v1.33.1+rke2r2", true),
        ("v1.33.1+k0s.1", "v1.33.1+k0s.0", true),
        ("v1.33.1+k0s.0", "v1.33.1+k0s.1", false),
        ("v1.33.1", "v1.33.1+k0s.0", false),
        ("v1.33.1+k0s.0", "v1.33.1", true),
        ("v1.33.1", "v1.33.1-k0s.0", true),
    ];
    site.hardware.rack(3 * pairs.len(), &json!({}))?;
    let held: Vec<_> = std::thread::scope(|scope| {
        let compare = |(n, pair)| scope.spawn(move || compare_versions(site, n, pair));
        let runs: Vec<_> = pairs.into_iter().enumerate().map(compare).collect();
        let outcomes = runs.into_iter().map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        outcomes.collect::<Result<_>>()
    })?;
    site.wait_quiet(2)?;
    held.into_iter().flatten().try_for_each(|(pool, edit)| waited(site, &pool, edit..))
}

/// Returns the paced pool if it must wait, and since when.
fn compare_versions(
    site: &Site,
    n: usize,
    (spec, status, upgrading): (&str, &str, bool),
) -> Result<Option<(String, Mark)>> {
    let name = format!("pair{n}");
    let cluster = ClusterSpec::named(&name).hosts(0).control_plane_patched(&json!({"version": status}));
    let pool = |role, replicas| PoolSpec::new(&format!("{name}-{role}"), replicas, (1, 0)).version("v1.30.0");
    let (cluster, [paced, probe]) = site.start(cluster, [pool("paced", 1), pool("probe", 0).unpaced()])?;

    cluster.control_plane.freeze();
    let edit = cluster.control_plane.set_version(spec)?;
    let observed = json!({"observedGeneration": 2});
    site.patch_status(Dialect::STAND_IN.kind, &format!("{name}-cp"), &observed)?;
    paced.set_image("b")?;
    paced.wait("has a new set", |state, _| state.sets(&paced.name).count() == 2)?;
    probe.scale(1)?;

    if upgrading {
        probe.wait("is refused by preflight", |state, _| {
            state.sets(&probe.name).any(|set| set.condition("ScalingUp").to_string().contains("upgrading"))
        })?;
        paced.wait_held("ControlPlaneBusy")?;
        Ok(Some((paced.name, edit)))
    } else {
        probe.wait_machines(1)?;
        paced.wait_whole().map(|_| None)
    }
}

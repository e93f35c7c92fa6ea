//! What fails a change, whatever its forecast says.

use pacer_core::forecast::{Forecast, Group};
use pacer_core::model::{Pool, Site};
use pacer_core::names::CONTROL_PLANE_POOL;
use pacer_core::plan::mistakes;
use pacer_core::version::Version;

use super::change::Changed;
use super::document::{Fate, Findings};
use crate::capi::{Object, kind};
use crate::manifests::{Id, KUBEADM, is_control_plane, is_generated, refusals};

const REFUSED: &str = "Refused";

pub fn of_objects(changed: &Changed, findings: &mut Findings) {
    for (id, why) in refusals(&changed.before, &changed.after) {
        if !changed.removed.contains(&id) {
            findings.fail(REFUSED, &id, &format!("The API server would refuse it: {why}."));
        }
    }
    for (id, new) in changed
        .remaining()
        .filter(|(id, object)| id.kind == kind::POOL || !is_generated(&id.kind, object) || is_control_plane(&id.kind))
    {
        let old = changed.before.get(id);
        for needed in id.needs(new).into_iter().filter(|needed| changed.fate(needed) == Fate::Removed) {
            findings.fail("StillInUse", &needed, &format!("It is removed, but {id} still needs it."));
        }
        if let Some(cluster) = id.cluster(new).filter(|cluster| old.is_none() && !changed.after.contains(cluster)) {
            findings.fail("NoCluster", id, &format!("It names {cluster}, which is not in its namespace."));
        }
        let Some(old) = old else { continue };
        if let Some((from, to)) = id.control_plane(old).zip(id.control_plane(new)).filter(|(from, to)| from != to) {
            let message = format!(
                "{to} takes the place of {from}. That is no rollout: the new one does not take over the old one's Machines and etcd."
            );
            findings.fail("ControlPlaneReplaced", id, &message);
        }
        if let Some((reason, message)) = is_control_plane(&id.kind).then(|| version_step(id, old, new)).flatten() {
            findings.fail(reason, id, &message);
        }
    }
}

/// Going back to a minor that its Machines still run is a rollback, and no step at all.
fn version_step(id: &Id, old: &Object, new: &Object) -> Option<(&'static str, String)> {
    let minor = |version: &str| Version::parse(version).map(|version| version.minor());
    let (from, to) = (old.spec["version"].as_str()?, new.spec["version"].as_str()?);
    let running = old.status["version"].as_str().unwrap_or(from);
    if minor(to)?.saturating_sub(minor(from)?) > 1 {
        let (reason, who) =
            if id.kind == KUBEADM { (REFUSED, "its webhook refuses") } else { ("Unsupported", "Kubernetes forbids") };
        Some((reason, format!("{from} to {to} skips a minor, which {who}. Go up one minor at a time.")))
    } else {
        let message =
            format!("{from} to {to} goes down a minor, which Kubernetes does not support for a control plane.");
        (from != to && minor(to)? < minor(running)?).then_some(("Unsupported", message))
    }
}

/// An invalid setting holds a pool's next rollout, even if it has none now.
pub fn of_settings(site: &Site, forecast: &Forecast, findings: &mut Findings) {
    for (index, cluster) in site.clusters.iter().enumerate() {
        let is_stopped =
            |position| forecast.lane(Group::Pool((index, position))).is_some_and(|lane| lane.obstacle.is_some());
        let pools = || cluster.pools.iter().enumerate().filter(|(_, pool)| pool.is_enabled());
        let problems = |pool: &Pool| mistakes(site, cluster, pool).iter().map(ToString::to_string).collect::<Vec<_>>();
        // Those of a pool that is stopped are told as its obstacle, and have a remedy.
        let mut told: Vec<_> =
            pools().filter(|(position, _)| is_stopped(*position)).flat_map(|(_, pool)| problems(pool)).collect();
        let is_stopped = forecast.lane(Group::ControlPlane(index)).is_some_and(|lane| lane.obstacle.is_some());
        let plane = cluster.control_plane_as_pool().filter(|_| !is_stopped);
        for pool in pools().map(|(_, pool)| pool).chain(&plane) {
            for problem in problems(pool) {
                if !told.contains(&problem) {
                    let is_plane = pool.name == CONTROL_PLANE_POOL;
                    let (kind, name) = if is_plane { (kind::CLUSTER, &cluster.name) } else { (kind::POOL, &pool.name) };
                    let id = Id::new(&kind, &cluster.namespace, name);
                    findings.fail("InvalidSetting", &id, &format!("{problem}. That would hold its next rollout."));
                    told.push(problem);
                }
            }
        }
    }
}

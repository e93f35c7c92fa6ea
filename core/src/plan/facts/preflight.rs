//! Cluster API's own checks before it creates a Machine, repeated here.

use crate::model::{Cluster, ControlPlane, Pool, Template};
use crate::text::plain;
use crate::version::{MAX_MINOR_SKEW, Version};

/// Why a set with this template cannot create a Machine now.
pub fn failures(cluster: &Cluster, pool: &Pool, template: &Template) -> Vec<String> {
    let mut failures: Vec<_> = template.missing.iter().map(|name| format!("{name} does not exist")).collect();
    let skips = |check: &str| template.skipped_checks.iter().any(|skipped| skipped == check);
    if let Some(plane) = cluster.control_plane.as_ref().filter(|_| !skips("All"))
        && let Some(version) = &plane.version
    {
        let unstable = instability(cluster, plane, version).map(|why| format!("{} {} {why}", plane.kind, plane.name));
        let checks = [("ControlPlaneIsStable", unstable)].into_iter().chain(skews(cluster, pool, template, version));
        let failing = checks.filter(|(check, _)| !skips(check));
        failures.extend(failing.filter_map(|(check, why)| Some(format!("{} ({check})", why?))));
    }
    failures
}

/// That the control plane is upgrading, as the rest of a sentence about it.
pub fn upgrade(plane: &ControlPlane) -> Option<String> {
    Some(format!("is upgrading from {} to {}", plain(plane.upgrading_from()?), plain(plane.version.as_ref()?)))
}

fn instability(cluster: &Cluster, plane: &ControlPlane, version: &str) -> Option<String> {
    if let Some(topology) = &cluster.topology
        && topology.version != version
        && topology.step.as_deref() != Some(version)
    {
        return Some(format!("has yet to be given {}", plain(topology.step.as_ref().unwrap_or(&topology.version))));
    }
    if plane.running_versions.is_empty() {
        return Some("reports no status.version".to_owned());
    }
    upgrade(plane)
}

fn skews(cluster: &Cluster, pool: &Pool, template: &Template, plane: &str) -> Vec<(&'static str, Option<String>)> {
    let Some(worker) = &template.version else {
        return Vec::new();
    };
    let versus =
        |relation: &str| format!("its version {} {relation} the control plane's {}", plain(worker), plain(plane));
    let [Some(ours), Some(theirs)] = [worker, plane].map(|text| Version::parse(text).map(|version| version.minor()))
    else {
        // Upstream stops at a version that it cannot parse, unless every check is skipped.
        return vec![("All", Some(versus("cannot be compared with")))];
    };
    let follows_topology = cluster.topology.is_some() && pool.pinned_version.is_none();
    vec![
        ("KubernetesVersionSkew", (ours > theirs).then(|| versus("is newer than"))),
        (
            "KubernetesVersionSkew",
            (theirs.saturating_sub(ours) > MAX_MINOR_SKEW).then(|| versus("is more than 3 minors behind")),
        ),
        ("KubeadmVersionSkew", (template.kubeadm && ours != theirs).then(|| versus("has another minor than"))),
        ("ControlPlaneVersionSkew", (follows_topology && worker != plane).then(|| versus("is not yet"))),
    ]
}

//! The edits that the webhooks of Cluster API and of its providers refuse.

use std::collections::BTreeSet;

use pacer_core::version::Version;
use serde_json::Value;

use super::class::Topology;
use super::convert::{self, KUBEADM};
use super::fields::{differences, get, items};
use super::{Id, Objects, is_saved};
use crate::capi::{Object, kind};

const UNSAFE_VERSION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";
const UNSAFE_CLASS: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check";
const IMMUTABLE_TEMPLATES: [&str; 4] = [
    "KubeadmControlPlaneTemplate",
    "HetznerBareMetalMachineTemplate",
    "HCloudMachineTemplate",
    "TinkerbellMachineTemplate",
];
const IMMUTABLE_IN_KUBEADM: [&str; 3] = ["controlPlaneEndpoint", "certificatesDir", "caCertificateValidityPeriodDays"];

/// Each object that would be refused, and why. A fault that it had before was accepted then, and is let be.
pub fn refusals(before: &Objects, after: &Objects) -> Vec<(Id, String)> {
    let mut found = Vec::new();
    for (id, new) in after.iter() {
        let mut reasons = invalid(id, new, after);
        if let Some(old) = before.get(id) {
            let known = invalid(id, old, before);
            reasons.retain(|reason| !known.contains(reason));
            reasons.extend(forbidden(id, old, new));
            reasons.extend(forbidden_in_topology(id, before, after).unwrap_or_default());
        }
        found.extend(reasons.into_iter().map(|reason| (id.clone(), reason)));
    }
    found
}

/// The reasons whose condition holds.
fn those<const N: usize>(rules: [(bool, &str); N]) -> Vec<String> {
    rules.into_iter().filter(|(holds, _)| *holds).map(|(_, reason)| reason.to_owned()).collect()
}

fn invalid(id: &Id, object: &Object, objects: &Objects) -> Vec<String> {
    match &id.kind {
        kind if *kind == kind::POOL => invalid_pool(object),
        kind if *kind == KUBEADM => invalid_kubeadm(&object.spec),
        _ => Topology::of(id, objects).map(|topology| invalid_topology(&topology)).unwrap_or_default(),
    }
}

fn invalid_pool(pool: &Object) -> Vec<String> {
    let field = |path| get(&pool.spec, path);
    let (surge, unavailable) =
        (field("rollout.strategy.rollingUpdate.maxSurge"), field("rollout.strategy.rollingUpdate.maxUnavailable"));
    let cannot_move = *surge == 0 && (*unavailable == 0 || unavailable.is_null());
    let mut selected = field("selector.matchLabels").as_object().into_iter().flatten();
    let is_unselected =
        selected.any(|(key, value)| key != kind::CLUSTER_LABEL && field("template.metadata.labels")[key] != *value);
    let own_cluster = field("template.spec.clusterName");
    those([
        (cannot_move && field("rollout.strategy.type") != "OnDelete", "maxSurge and maxUnavailable cannot both be 0"),
        (is_unselected, "spec.selector does not match the labels of spec.template"),
        (
            !own_cluster.is_null() && own_cluster != field("clusterName"),
            "its template names another Cluster than it does",
        ),
        (pool.name().len() > 63 && pool.label(kind::TOPOLOGY_OWNED_LABEL).is_none(), "its name is over 63 characters"),
    ])
}

fn invalid_kubeadm(spec: &Value) -> Vec<String> {
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    let surge = get(spec, "rollout.strategy.rollingUpdate.maxSurge");
    let surge = surge.as_u64().or_else(|| surge.as_str()?.parse().ok()).unwrap_or(1);
    those([
        (replicas == 0, "spec.replicas cannot be 0"),
        (
            replicas > 0 && replicas.is_multiple_of(2) && !has_external_etcd(spec),
            "spec.replicas cannot be even with stacked etcd",
        ),
        (surge == 0 && replicas < 3, "maxSurge 0 needs at least 3 replicas"),
        (surge > 1, "maxSurge must be 0 or 1"),
    ])
}

fn has_external_etcd(spec: &Value) -> bool {
    !get(spec, "kubeadmConfigSpec.clusterConfiguration.etcd.external").is_null()
}

fn invalid_topology(topology: &Topology) -> Vec<String> {
    let (mut reasons, mut names) = (Vec::new(), BTreeSet::new());
    for worker in topology.workers() {
        let name = worker["name"].as_str().unwrap_or_default();
        if !names.insert(name) {
            reasons.push(format!("its topology has two pools named {name}"));
        }
        if topology.class.is_some() && topology.worker_class(worker).is_null() {
            reasons.push(format!("its ClusterClass has no worker class {} for {name}", worker["class"]));
        }
    }
    let (versions, version) = (items(topology.class_field("kubernetesVersions")), topology.field("version"));
    if !versions.is_empty() && !versions.contains(version) {
        reasons.push(format!("{version} is not among the kubernetesVersions of its ClusterClass"));
    }
    reasons.extend(topology.variable_faults());
    reasons
}

fn forbidden(id: &Id, old: &Object, new: &Object) -> Vec<String> {
    let changes = |path: &str| !differences(path, get(&old.spec, path), get(&new.spec, path)).is_empty();
    let has = |object: &Object, path| !object.spec[path].is_null();
    match &id.kind {
        kind if *kind == kind::POOL || *kind == kind::MACHINE => {
            those([(changes("clusterName"), "spec.clusterName cannot change")])
        }
        kind if *kind == kind::CLUSTER => {
            let is_adopted = has(old, "controlPlaneRef") && !has(old, "topology") && has(new, "topology");
            let lost = ["topology", "controlPlaneRef", "infrastructureRef"].into_iter();
            let lost = lost.filter(|path| has(old, path) && !has(new, path));
            let mut reasons: Vec<_> = lost.map(|path| format!("spec.{path} cannot be removed")).collect();
            let is_forced = new.annotation(UNSAFE_CLASS).is_some();
            reasons.extend(those([(is_adopted && !is_forced, "a Cluster that exists cannot be given a ClusterClass")]));
            reasons
        }
        kind if *kind == KUBEADM => {
            let paths = IMMUTABLE_IN_KUBEADM.map(|name| format!("kubeadmConfigSpec.clusterConfiguration.{name}"));
            let fixed = paths.into_iter().filter(|path| changes(path)).map(|path| format!("spec.{path} cannot change"));
            let moves_etcd = has_external_etcd(&old.spec) != has_external_etcd(&new.spec);
            fixed.chain(those([(moves_etcd, "etcd cannot change between local and external")])).collect()
        }
        kind if IMMUTABLE_TEMPLATES.contains(&&*kind.name) => {
            let [old, new] = [old, new].map(|template| convert::template(kind, &template.spec));
            those([(
                !differences("spec", &old, &new).is_empty(),
                "its spec cannot change; give the new one another name",
            )])
        }
        _ => Vec::new(),
    }
}

fn forbidden_in_topology(id: &Id, before: &Objects, after: &Objects) -> Option<Vec<String>> {
    let (old, new) = (Topology::of(id, before)?, Topology::of(id, after)?);
    let (from, to) = (old.field("version").as_str()?, new.field("version").as_str()?);
    let (earlier, later) = (Version::parse(from)?, Version::parse(to)?);
    if from == to || new.cluster.annotation(UNSAFE_VERSION).is_some() {
        return None;
    }
    // A class that we do not have may list versions.
    let may_chain = new.class.is_none()
        || ["kubernetesVersions", "upgrade.external"].iter().any(|path| !new.class_field(path).is_null());
    let numbers = |text: &str| Version::parse(text.split(['-', '+']).next()?);
    Some(those([
        (numbers(from)?.is_upgrade_from(&numbers(to)?), &format!("its version cannot go down from {from} to {to}")),
        (
            later.minor().saturating_sub(earlier.minor()) > 1 && !may_chain,
            &format!("{from} to {to} skips a minor, and its ClusterClass lists no kubernetesVersions to go through"),
        ),
        (is_upgrading(id, &old, before), &format!("its version cannot change until all of it has {from}")),
    ]))
}

fn is_upgrading(id: &Id, topology: &Topology, objects: &Objects) -> bool {
    let plane = id.control_plane(topology.cluster).and_then(|plane| objects.get(&plane));
    let members = [kind::POOL, kind::MACHINE].into_iter().flat_map(|kind| objects.of_kind(&kind));
    let members = members.filter(|(member, object)| {
        member.cluster(object).as_ref() == Some(id) && object.label(kind::TOPOLOGY_OWNED_LABEL).is_some()
    });
    let members = members.map(|(_, object)| object).chain(plane).filter(|object| is_saved(object));
    let mut versions = members.flat_map(|object| [&object.spec["version"], get(&object.spec, "template.spec.version")]);
    versions.any(|version| version.is_string() && version != topology.field("version"))
}

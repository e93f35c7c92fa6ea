//! A run as a story: one line for each change that matters.

use std::fmt;

use super::History;
use crate::Object;
use crate::kinds::{CLUSTER, Kind, MACHINE, NAMESPACE, NODE, POOL, SET};

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let start = self.0.first().map(|change| change.at);
        let mut result = Ok(());
        self.replay(&(..), |change, before, _| {
            let (kind, object) = (change.kind, &change.object);
            let Some(mut text) = describe(kind, object) else {
                return;
            };
            if change.gone {
                text = "gone".into();
            } else if before.and_then(|before| describe(kind, before)).as_ref() == Some(&text) {
                return;
            }
            let time = (change.at - start.unwrap_or(change.at)).as_secs_f64();
            result = result.and_then(|()| match kind {
                NAMESPACE => writeln!(f, "{time:6.1}  >> {text}"),
                _ => writeln!(f, "{time:6.1}  {} {}: {text}", kind.name, object.name()),
            });
        });
        result
    }
}

fn describe(kind: Kind, object: &Object) -> Option<String> {
    Some(match kind {
        NAMESPACE => object.annotation("e2e/note")?.to_owned(),
        CLUSTER => Some(held(object, "ControlPlane").join(", ")).filter(|text| !text.is_empty())?,
        POOL => [vec![format!("{} replicas", object.replicas())], held(object, "")].concat().join(", "),
        SET => set(object),
        MACHINE => machine(object).into(),
        NODE => format!("Ready={}", object.condition("Ready")["status"].as_str()?),
        _ if kind.group() == "controlplane.cluster.x-k8s.io" => control_plane(object),
        _ => return None,
    })
}

/// Our conditions that are True.
fn held(object: &Object, prefix: &str) -> Vec<String> {
    let names = ["RolloutHeld", "RolloutStalled"].map(|name| format!("{prefix}{name}"));
    let describe = |name: &String| {
        let text = |key| object.condition(name)[key].as_str().unwrap_or_default();
        format!("{name} {}: {}", text("reason"), text("message"))
    };
    names.iter().filter(|name| object.is(name)).map(describe).collect()
}

fn set(set: &Object) -> String {
    let revision = set.annotation("machinedeployment.clusters.x-k8s.io/revision");
    let mut parts = vec![format!("revision {}", revision.unwrap_or("none")), format!("{} replicas", set.replicas())];
    for note in ["wanted", "permit", "rollout"] {
        let value = set.annotation(&format!("capi-pacer.io/{note}"));
        parts.extend(value.map(|value| format!("{note} {value}")));
    }
    parts.join(", ")
}

fn machine(machine: &Object) -> &'static str {
    if machine.is_deleting() {
        "deleting"
    } else if machine.condition("OwnerRemediated")["status"] == "False" {
        "condemned"
    } else if machine.is("Available") {
        "available"
    } else {
        "not available"
    }
}

fn control_plane(object: &Object) -> String {
    let status = |names: [&str; 2]| {
        let mut values = names.iter().filter_map(|name| object["status"].get(name));
        values.next().map_or("-".into(), ToString::to_string)
    };
    let stale = !object.is_observed() && object["status"].get("observedGeneration").is_some();
    format!(
        "{}/{}/{} at {} for {}{}",
        object.count("/status/replicas"),
        status(["upToDateReplicas", "updatedReplicas"]),
        status(["availableReplicas", "readyReplicas"]),
        object.text("/status/version"),
        object.text("/spec/version"),
        if stale { ", stale" } else { "" },
    )
}

//! Metal3's objects, and its rules for choosing a host. Failure domains are not played.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderKinds, Stage, cluster_label, has_labels, now};
use crate::kinds::MACHINE as OWNER;
use crate::{Kind, Mark, Mirror, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
const MACHINE: Kind = Kind::new(GROUP, "Metal3Machine", "metal3machines");
const HOST: Kind = Kind::new("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts");

const RULED_OUT: [&str; 3] =
    ["baremetalhost.metal3.io/paused", "capm3.metal3.io/unhealthy", "capi.metal3.io/unhealthy"];

const REUSE: &str = "infrastructure.cluster.x-k8s.io/node-reuse";

pub struct Metal3;

impl Metal3 {
    pub const REMEDIATION: Kind = Kind::new(GROUP, "Metal3Remediation", "metal3remediations");
    pub const REMEDIATION_TEMPLATE: Kind = Kind::new(GROUP, "Metal3RemediationTemplate", "metal3remediationtemplates");

    /// What a remediation does when its reboots have run out. It writes the condition only in its deprecated place.
    pub fn give_up_rebooting(site: &Mirror, machine: &str, host: &str) -> Result<Mark> {
        let mark = site.mark(&format!("the reboots of {machine} have run out"))?;
        let verdict = json!({
            "type": "OwnerRemediated", "status": "False", "reason": "WaitingForRemediation", "severity": "Warning",
            "lastTransitionTime": now(),
        });
        let add = json!([{"op": "add", "path": "/status/deprecated/v1beta1/conditions/-", "value": verdict}]);
        let status = format!("{}/{machine}/status", site.api().path(OWNER));
        site.api().json("PATCH", &status, "application/json-patch+json", &add)?;
        site.annotate(HOST, host, "capm3.metal3.io/unhealthy", Some(""))?;
        Ok(mark)
    }
}

impl Provider for Metal3 {
    fn kinds(&self) -> ProviderKinds {
        ProviderKinds {
            cluster: Kind::new(GROUP, "Metal3Cluster", "metal3clusters"),
            cluster_template: Kind::new(GROUP, "Metal3ClusterTemplate", "metal3clustertemplates"),
            machine: MACHINE,
            machine_template: Kind::new(GROUP, "Metal3MachineTemplate", "metal3machinetemplates"),
            host: HOST,
        }
    }

    fn rack(&self, site: &Mirror, name: &str, labels: &Value) -> Result<()> {
        site.apply(HOST, name, json!({"metadata": {"labels": labels}, "spec": {"online": true}}))?;
        let status = json!({
            "provisioning": {"state": "available"}, "operationalStatus": "OK", "errorMessage": "",
        });
        site.patch_status(HOST, name, &status).map(drop)
    }

    fn machine_spec(&self, image: &str, labels: &Value) -> Value {
        json!({"image": {"url": image}, "hostSelector": {"matchLabels": labels}})
    }

    fn image<'a>(&self, machine: &'a Object) -> &'a str {
        machine.text("/spec/image/url")
    }

    fn has_claimed(&self, machine: &Object, host: &Object) -> bool {
        host["spec"]["consumerRef"]["name"] == machine.name()
    }

    fn may_claim(&self, machine: &Object, host: &Object) -> bool {
        let is_free = host["spec"]["consumerRef"].is_null() && is_available(host);
        host.label(REUSE).map_or(is_free, |owner| Some(owner) == reuse_name(machine).as_deref())
            && !host.is_deleting()
            && host.text("/status/errorMessage").is_empty()
            && RULED_OUT.iter().all(|key| host.annotation(key).is_none())
            && selects(machine, host)
    }

    /// A host that is kept for this pool comes first, and is waited for.
    fn choose<'a>(&self, _: &Object, hosts: Vec<&'a Object>) -> Option<&'a Object> {
        let (kept, others): (Vec<_>, Vec<_>) = hosts.into_iter().partition(|host| host.label(REUSE).is_some());
        if kept.is_empty() {
            return fastrand::choice(others);
        }
        kept.iter().all(|host| is_available(host)).then(|| fastrand::choice(kept))?
    }

    fn provisions(&self, host: &Object) -> bool {
        host.annotation("baremetalhost.metal3.io/detached").is_none()
    }

    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()> {
        let (name, namespace) = (machine.name(), machine.namespace());
        let consume = |by: Value, kept_for: Option<String>| {
            let mut labels = cluster_label(stage, machine);
            labels[REUSE] = kept_for.into();
            site.patch(HOST, host, &json!({"metadata": {"labels": labels}, "spec": {"consumerRef": by}}))
        };
        if stage == Stage::Provisioning {
            consume(json!({"apiVersion": GROUP, "kind": MACHINE.name, "name": name, "namespace": namespace}), None)?;
            let link = json!({"metal3.io/BareMetalHost": format!("{namespace}/{host}")});
            site.patch(MACHINE, name, &json!({"metadata": {"annotations": link}}))?;
        }
        let (began, ended) = (json!({"start": now(), "end": null}), json!({"end": now()}));
        let (phase, history) = match stage {
            Stage::Provisioning => ("provisioning", json!({"provision": began})),
            Stage::Provisioned => ("provisioned", json!({"provision": ended})),
            Stage::Cleaning => ("deprovisioning", json!({"deprovision": began})),
            Stage::Free => ("available", json!({"deprovision": ended})),
        };
        let mut status = json!({"provisioning": {"state": phase}, "operationHistory": history});
        let before = site.api().get(HOST, host)?;
        if stage == Stage::Cleaning && before["status"]["errorType"] == "servicing error" {
            json_patch::merge(&mut status, &json!({"errorType": "", "errorMessage": ""}));
        }
        // An adopted host is only powered off, and so never becomes available.
        if before["spec"]["externallyProvisioned"] != true {
            site.patch_status(HOST, host, &status)?;
        }
        if stage == Stage::Free {
            let template = machine.annotation("cluster.x-k8s.io/cloned-from-name");
            let template = template.and_then(|name| site.api().get(self.kinds().machine_template, name).ok());
            let reuses = template.is_some_and(|template| template["spec"]["nodeReuse"] == true);
            consume(Value::Null, reuse_name(machine).filter(|_| reuses))?;
        }
        Ok(())
    }
}

fn is_available(host: &Object) -> bool {
    matches!(host.text("/status/provisioning/state"), "available" | "ready")
}

fn reuse_name(machine: &Object) -> Option<String> {
    machine.pool().map(|pool| format!("md-{pool}"))
}

fn selects(machine: &Object, host: &Object) -> bool {
    let meets = |term: &Value| {
        let label = term["key"].as_str().and_then(|key| host.label(key));
        let mut values = term["values"].as_array().into_iter().flatten();
        let listed = label.is_some_and(|label| values.any(|value| value == label));
        match term["operator"].as_str().map(str::to_lowercase).as_deref() {
            Some("=" | "==" | "in") => listed,
            Some("!=" | "notin") => !listed,
            Some("exists") => label.is_some(),
            Some("!") => label.is_none(),
            _ => false,
        }
    };
    has_labels(host, &machine["spec"]["hostSelector"])
        && machine.items("/spec/hostSelector/matchExpressions").iter().all(meets)
}

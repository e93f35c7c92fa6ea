//! Metal3's objects, and its rules for choosing a host. Node reuse and failure domains are not played.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderKinds, Stage, has_labels, now};
use crate::{Kind, Mirror, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
const MACHINE: Kind = Kind::new(GROUP, "Metal3Machine", "metal3machines");
const HOST: Kind = Kind::new("metal3.io/v1alpha1", "BareMetalHost", "baremetalhosts");

const RULED_OUT: [&str; 3] =
    ["baremetalhost.metal3.io/paused", "capm3.metal3.io/unhealthy", "capi.metal3.io/unhealthy"];

pub struct Metal3;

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
        host["spec"]["consumerRef"].is_null()
            && !host.is_deleting()
            && host.text("/status/errorMessage").is_empty()
            && matches!(host.text("/status/provisioning/state"), "available" | "ready")
            && RULED_OUT.iter().all(|key| host.annotation(key).is_none())
            && selects(machine, host)
    }

    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()> {
        let (name, namespace) = (machine.name(), machine.namespace());
        let consume = |by: Value| site.patch(HOST, host, &json!({"spec": {"consumerRef": by}}));
        if stage == Stage::Provisioning {
            consume(json!({"apiVersion": GROUP, "kind": MACHINE.name, "name": name, "namespace": namespace}))?;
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
        let status = json!({"provisioning": {"state": phase}, "operationHistory": history});
        site.patch_status(HOST, host, &status)?;
        if stage == Stage::Free {
            consume(Value::Null)?;
        }
        Ok(())
    }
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

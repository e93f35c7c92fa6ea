//! Tinkerbell's objects, and its rules for choosing Hardware. Hardware in other namespaces is not played.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderKinds, Stage, has_labels};
use crate::{Kind, Mirror, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const HOST: Kind = Kind::new("tinkerbell.org/v1alpha1", "Hardware", "hardware");
const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";

pub struct Tinkerbell;

impl Provider for Tinkerbell {
    fn kinds(&self) -> ProviderKinds {
        ProviderKinds {
            cluster: Kind::new(GROUP, "TinkerbellCluster", "tinkerbellclusters"),
            cluster_template: Kind::new(GROUP, "TinkerbellClusterTemplate", "tinkerbellclustertemplates"),
            machine: Kind::new(GROUP, "TinkerbellMachine", "tinkerbellmachines"),
            machine_template: Kind::new(GROUP, "TinkerbellMachineTemplate", "tinkerbellmachinetemplates"),
            host: HOST,
        }
    }

    fn rack(&self, site: &Mirror, name: &str, labels: &Value) -> Result<()> {
        let spec = json!({"interfaces": [{"dhcp": {"ip": {"address": "192.0.2.1"}}}]});
        site.apply(HOST, name, json!({"metadata": {"labels": labels}, "spec": spec})).map(drop)
    }

    fn machine_spec(&self, image: &str, labels: &Value) -> Value {
        json!({"imageLookupFormat": image, "hardwareAffinity": {"required": [{"labelSelector": {"matchLabels": labels}}]}})
    }

    fn image<'a>(&self, machine: &'a Object) -> &'a str {
        machine.text("/spec/imageLookupFormat")
    }

    fn has_claimed(&self, machine: &Object, host: &Object) -> bool {
        host.label(OWNER) == Some(machine.name())
    }

    fn may_claim(&self, machine: &Object, host: &Object) -> bool {
        let mut terms = machine.items("/spec/hardwareAffinity/required").iter();
        host.label(OWNER).is_none() && terms.any(|term| has_labels(host, &term["labelSelector"]))
    }

    /// By the weight of the last preferred term that it meets, and then by name.
    fn choose<'a>(&self, machine: &Object, hosts: Vec<&'a Object>) -> Option<&'a Object> {
        let weight = |host: &Object| {
            let mut terms = machine.items("/spec/hardwareAffinity/preferred").iter();
            let met = terms.rfind(|term| has_labels(host, &term["hardwareAffinityTerm"]["labelSelector"]));
            met.and_then(|term| term["weight"].as_i64()).unwrap_or(0)
        };
        hosts.into_iter().min_by_key(|host| (-weight(host), host.name()))
    }

    fn provisions(&self, host: &Object) -> bool {
        !host.text("/spec/interfaces/0/dhcp/ip/address").is_empty()
    }

    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()> {
        let owner = (stage != Stage::Free).then_some((machine.name(), machine.namespace())).unzip();
        let metadata = json!({
            "labels": {OWNER: owner.0, "v1alpha1.tinkerbell.org/ownerNamespace": owner.1},
            "annotations": {"v1alpha1.tinkerbell.org/provisioned": (stage == Stage::Provisioned).then_some("true")},
        });
        site.patch(HOST, host, &json!({"metadata": metadata})).map(drop)
    }
}

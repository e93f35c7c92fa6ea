//! Hetzner's objects, and its rules for choosing a host. RAID is not played.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderKinds, Stage, has_labels};
use crate::{Kind, Mirror, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const MACHINE: Kind = Kind::new(GROUP, "HetznerBareMetalMachine", "hetznerbaremetalmachines");
const HOST: Kind = Kind::new(GROUP, "HetznerBareMetalHost", "hetznerbaremetalhosts");

pub struct Hetzner;

impl Provider for Hetzner {
    fn kinds(&self) -> ProviderKinds {
        ProviderKinds {
            cluster: Kind::new(GROUP, "HetznerCluster", "hetznerclusters"),
            cluster_template: Kind::new(GROUP, "HetznerClusterTemplate", "hetznerclustertemplates"),
            machine: MACHINE,
            machine_template: Kind::new(GROUP, "HetznerBareMetalMachineTemplate", "hetznerbaremetalmachinetemplates"),
            host: HOST,
        }
    }

    fn rack(&self, site: &Mirror, name: &str, labels: &Value) -> Result<()> {
        let spec = json!({"rootDeviceHints": {"wwn": name}});
        site.apply(HOST, name, json!({"metadata": {"labels": labels}, "spec": spec})).map(drop)
    }

    fn machine_spec(&self, image: &str, labels: &Value) -> Value {
        json!({"installImage": {"image": {"url": image}}, "hostSelector": {"matchLabels": labels}})
    }

    fn image<'a>(&self, machine: &'a Object) -> &'a str {
        machine.text("/spec/installImage/image/url")
    }

    fn has_claimed(&self, machine: &Object, host: &Object) -> bool {
        host["spec"]["consumerRef"]["name"] == machine.name()
    }

    fn may_claim(&self, machine: &Object, host: &Object) -> bool {
        host["spec"]["consumerRef"].is_null()
            && host["spec"]["maintenanceMode"] != true
            && host.text("/spec/status/errorMessage").is_empty()
            && has_labels(host, &machine["spec"]["hostSelector"])
    }

    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()> {
        let consumer = json!({"kind": MACHINE.name, "name": machine.name(), "namespace": machine.namespace()});
        let phase = match stage {
            Stage::Provisioning => "image-installing",
            Stage::Provisioned => "provisioned",
            Stage::Cleaning => "deprovisioning",
            Stage::Free => "",
        };
        let spec =
            json!({"consumerRef": (stage != Stage::Free).then_some(consumer), "status": {"provisioningState": phase}});
        site.patch(HOST, host, &json!({"spec": spec})).map(drop)
    }
}

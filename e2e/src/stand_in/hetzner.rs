//! Hetzner's objects, and its rules for choosing a host. RAID is not played.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Provider, ProviderKinds, Stage, cluster_label, has_labels};
use crate::kinds::MACHINE as OWNER;
use crate::{Kind, Mark, Mirror, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const MACHINE: Kind = Kind::new(GROUP, "HetznerBareMetalMachine", "hetznerbaremetalmachines");
const HOST: Kind = Kind::new(GROUP, "HetznerBareMetalHost", "hetznerbaremetalhosts");

pub struct Hetzner;

impl Hetzner {
    /// Gives a host in use a `fatal error` or a `permanent error`, on which the provider condemns its Machine.
    pub fn fail(site: &Mirror, machine: &str, host: &str, error: &str) -> Result<Mark> {
        let status = json!({"errorType": error, "errorMessage": "the reboot timed out"});
        let mark = site.edit(HOST, host, &json!({"spec": {"status": status}}))?;
        site.annotate(OWNER, machine, "cluster.x-k8s.io/remediate-machine", Some(""))?;
        Ok(mark)
    }
}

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

    fn choose<'a>(&self, _: &Object, hosts: Vec<&'a Object>) -> Option<&'a Object> {
        let (hinted, others): (Vec<_>, Vec<_>) = hosts.into_iter().partition(|host| self.provisions(host));
        fastrand::choice(hinted).or(fastrand::choice(others))
    }

    fn provisions(&self, host: &Object) -> bool {
        !host["spec"]["rootDeviceHints"].is_null()
    }

    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()> {
        let consumer = json!({"kind": MACHINE.name, "name": machine.name(), "namespace": machine.namespace()});
        let phase = match stage {
            Stage::Provisioning => "image-installing",
            Stage::Provisioned => "provisioned",
            Stage::Cleaning => "deprovisioning",
            Stage::Free => "",
        };
        let mut status = json!({"provisioningState": phase});
        if site.api().get(HOST, host)?.text("/spec/status/errorType") != "permanent error" {
            // Each provisioning notes its reboot as an error, and the end of either operation clears any.
            let error = match stage {
                Stage::Provisioning => Some(Some("software reboot triggered")),
                Stage::Provisioned | Stage::Free => Some(None),
                Stage::Cleaning => None,
            };
            if let Some(error) = error {
                (status["errorType"], status["errorMessage"]) = (error.into(), error.into());
            }
        }
        let spec = json!({"consumerRef": (stage != Stage::Free).then_some(consumer), "status": status});
        site.patch(HOST, host, &json!({"metadata": {"labels": cluster_label(stage, machine)}, "spec": spec})).map(drop)
    }
}

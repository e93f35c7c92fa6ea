//! Hetzner: hosts in the Machine's namespace, read at v1beta1 as the provider does.

use pacer_core::model::{Claim, Host, HostFault, Provider, Requirement, Selector};

use super::{GROUP, Inventory, as_released, consumer_ref, first_fault, plain_host, selector};
use crate::capi::kind::{CLUSTER_LABEL, Kind};
use crate::capi::object::{Decoded, Object, bounded};

/// A host's disks must fit the machine's RAID setting. We say that as one more label to select by.
const DISKS: &str = "(rootDeviceHints)";
const SINGLE: &str = "a single root disk";
const RAID: &str = "root disks for RAID";

pub struct Hetzner;

impl Inventory for Hetzner {
    fn provider(&self) -> Provider {
        Provider::Hetzner
    }

    fn template_kind(&self) -> Kind {
        Kind::of(GROUP, "HetznerBareMetalMachineTemplate")
    }

    fn host_kind(&self) -> (Kind, &'static str) {
        (Kind::of(GROUP, "HetznerBareMetalHost"), "v1beta1")
    }

    fn claim(&self, template: &Object) -> Decoded<Claim> {
        let raid = template.get("spec.template.spec.installImage.swraid")? == Some(1);
        let disks = [if raid { RAID } else { SINGLE }, "unset"].map(str::to_owned);
        let mut term = selector::of_template(template)?;
        term.push(Requirement { key: DISKS.to_owned(), test: pacer_core::model::Test::In(disks.into()) });
        Ok(Claim {
            provider: self.provider(),
            namespace: Some(template.namespace().to_owned()),
            selector: Selector { terms: vec![term] },
            ..Claim::default()
        })
    }

    fn host(&self, object: &Object) -> Decoded<Host> {
        let consumer = consumer_ref(object)?;
        let raid: Vec<String> = object.or_default("spec.rootDeviceHints.raid.wwn")?;
        let disks = match (object.text("spec.rootDeviceHints.wwn")?, raid.len()) {
            (None, 0) => "unset",
            (Some(_), 0) => SINGLE,
            (None, 2..) => RAID,
            _ => "invalid",
        };
        let mut host = plain_host(self.provider(), object);
        host.labels.insert(DISKS.to_owned(), disks.to_owned());
        (host.in_use, host.consumer) = (consumer.is_some(), consumer);
        // Deprovisioning clears every other error, and each normal provisioning sets one as it reboots.
        let error_stays = !host.in_use || object.text("spec.status.errorType")?.as_deref() == Some("permanent error");
        host.fault = host.fault.or(first_fault([
            (object.or_default("spec.maintenanceMode")?, HostFault::InMaintenance),
            (error_stays && object.text("spec.status.errorMessage")?.is_some(), HostFault::InError),
            (disks == "unset", HostFault::NoDiskHints),
        ]));
        let is_reboot = object.text("spec.status.errorType")?.is_some_and(|error| error.ends_with("reboot triggered"));
        host.error = object.text("spec.status.errorMessage")?.filter(|_| !is_reboot).as_deref().map(bounded);
        host.busy = object.text("spec.status.provisioningState")?.is_some();
        Ok(as_released(host, &[CLUSTER_LABEL]))
    }
}

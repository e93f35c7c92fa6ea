//! Metal3: BareMetalHosts in the Machine's namespace. Both API versions of the template share paths.

use jiff::{SignedDuration, Timestamp};
use pacer_core::model::{Claim, Host, HostFault, Provider, Selector};

use super::{GROUP, Inventory, as_released, consumer_ref, first_fault, plain_host, selector};
use crate::capi::kind::{CLUSTER_LABEL, Kind};
use crate::capi::object::{Decoded, Object, bounded};

const REUSE_LABEL: &str = "infrastructure.cluster.x-k8s.io/node-reuse";
/// Deprovisioning clears an error if it gets anywhere. With any other, such as a dead BMC's, it may not.
const CLEARED_ERRORS: [&str; 2] = ["servicing error", "provisioning error"];

pub struct Metal3;

impl Inventory for Metal3 {
    fn provider(&self) -> Provider {
        Provider::Metal3
    }

    fn template_kind(&self) -> Kind {
        Kind::of(GROUP, "Metal3MachineTemplate")
    }

    fn host_kind(&self) -> (Kind, &'static str) {
        (Kind::of("metal3.io", "BareMetalHost"), "v1alpha1")
    }

    fn claim(&self, template: &Object) -> Decoded<Claim> {
        Ok(Claim {
            provider: self.provider(),
            namespace: Some(template.namespace().to_owned()),
            selector: Selector { terms: vec![selector::of_template(template)?] },
            reuses_hosts: template.or_default("spec.nodeReuse")?,
            ..Claim::default()
        })
    }

    fn host(&self, object: &Object) -> Decoded<Host> {
        let reserved_for = object.label(REUSE_LABEL).map(str::to_owned);
        // From CAPM3 1.14, a host that is kept for reuse names its Cluster as its consumer.
        let is_kept = reserved_for.is_some() && object.text("spec.consumerRef.kind")?.as_deref() == Some("Cluster");
        let consumer = consumer_ref(object)?.filter(|_| !is_kept);
        let has = |annotation| object.annotation(annotation).is_some();
        let state = object.text("status.provisioning.state")?;
        // An error that arose in deprovisioning itself is a failed cleaning, which is tried again for ever.
        let error_clears = matches!(state.as_deref(), Some("provisioning" | "provisioned"))
            && object.text("status.errorType")?.is_some_and(|error| CLEARED_ERRORS.contains(&error.as_str()));
        let is_adopted =
            object.or_default("spec.externallyProvisioned")? || state.as_deref() == Some("externally provisioned");
        let plain = plain_host(self.provider(), object);
        let host = Host {
            in_use: consumer.is_some(),
            consumer,
            reserved_for,
            fault: plain.fault.or(first_fault([
                (has("capm3.metal3.io/unhealthy") || has("capi.metal3.io/unhealthy"), HostFault::Unhealthy),
                (!error_clears && object.text("status.errorMessage")?.is_some(), HostFault::InError),
                (has("baremetalhost.metal3.io/paused"), HostFault::Paused),
                (is_adopted, HostFault::ExternallyProvisioned),
                (has("baremetalhost.metal3.io/detached"), HostFault::Detached),
            ])),
            error: object.text("status.errorMessage")?.as_deref().map(bounded),
            busy: !matches!(state.as_deref(), Some("available" | "ready")),
            provision_time: time_taken(object, "provision")?,
            clean_time: time_taken(object, "deprovision")?,
            ..plain
        };
        Ok(as_released(host, &[CLUSTER_LABEL]))
    }
}

fn time_taken(host: &Object, operation: &str) -> Decoded<Option<SignedDuration>> {
    let time = |edge| host.get::<Timestamp>(&format!("status.operationHistory.{operation}.{edge}"));
    Ok(time("start")?
        .zip(time("end")?)
        .map(|(start, end)| end.duration_since(start))
        .filter(|taken| !taken.is_negative()))
}

//! Tinkerbell: Hardware in any namespace. It is free when it has no owner, and is taken in a fixed order.

use pacer_core::model::{Claim, Host, HostFault, Provider, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::selector::{self, RawSelector};
use super::{GROUP, Inventory, as_released, plain_host};
use crate::capi::kind::Kind;
use crate::capi::object::{Decoded, Object};

const REQUIRED: &str = "spec.template.spec.hardwareAffinity.required";
const PREFERRED: &str = "spec.template.spec.hardwareAffinity.preferred";
const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";
const OWNER_NAMESPACE: &str = "v1alpha1.tinkerbell.org/ownerNamespace";

pub struct Tinkerbell;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    #[serde(default)]
    label_selector: RawSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    weight: i32,
    hardware_affinity_term: Term,
}

impl Inventory for Tinkerbell {
    fn provider(&self) -> Provider {
        Provider::Tinkerbell
    }

    fn template_kind(&self) -> Kind {
        Kind::of(GROUP, "TinkerbellMachineTemplate")
    }

    fn host_kind(&self) -> (Kind, &'static str) {
        (Kind::of("tinkerbell.org", "Hardware"), "v1alpha1")
    }

    fn spans_namespaces(&self) -> bool {
        true
    }

    fn claim(&self, template: &Object) -> Decoded<Claim> {
        let terms = template.or_default::<Vec<Term>>(REQUIRED)?.into_iter();
        let terms = terms.map(|term| term.label_selector.requirements(REQUIRED, selector::kubernetes));
        let preferred = template.or_default::<Vec<WeightedTerm>>(PREFERRED)?.into_iter().map(|term| {
            let requirements =
                term.hardware_affinity_term.label_selector.requirements(PREFERRED, selector::kubernetes)?;
            Ok((term.weight, Selector { terms: vec![requirements] }))
        });
        Ok(Claim {
            preferred: preferred.collect::<Decoded<_>>()?,
            provider: self.provider(),
            selector: Selector { terms: terms.collect::<Decoded<_>>()? },
            ..Claim::default()
        })
    }

    fn host(&self, object: &Object) -> Decoded<Host> {
        let namespace = object.label(OWNER_NAMESPACE).unwrap_or(object.namespace());
        let consumer = object.label(OWNER).map(|name| super::consumer(namespace, name));
        let interfaces: Value = object.or_default("spec.interfaces")?;
        let lacks_address = interfaces[0]["dhcp"]["ip"]["address"].as_str().is_none_or(str::is_empty);
        let plain = plain_host(self.provider(), object);
        let fault = plain.fault.or(lacks_address.then_some(HostFault::NoDhcpAddress));
        let host = Host { in_use: consumer.is_some(), busy: consumer.is_some(), consumer, fault, ..plain };
        Ok(as_released(host, &[OWNER, OWNER_NAMESPACE]))
    }
}

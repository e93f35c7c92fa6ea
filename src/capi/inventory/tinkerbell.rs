//! Tinkerbell: Hardware in any namespace. It is free when it has no owner; no health is checked.

use pacer_core::model::{Claim, Host, HostPhase, Provider, Selector};
use serde::Deserialize;

use super::selector::{self, RawSelector};
use super::{Consumer, GROUP, Inventory, as_released, plain_host};
use crate::capi::kind::Kind;
use crate::capi::object::{Decoded, Object};

const REQUIRED: &str = "spec.template.spec.hardwareAffinity.required";
const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";
const OWNER_NAMESPACE: &str = "v1alpha1.tinkerbell.org/ownerNamespace";

pub struct Tinkerbell;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    #[serde(default)]
    label_selector: RawSelector,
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
        Ok(Claim {
            provider: self.provider(),
            selector: Selector { terms: terms.collect::<Decoded<_>>()? },
            ..Claim::default()
        })
    }

    fn host(&self, object: &Object) -> Decoded<(Host, Option<Consumer>)> {
        let namespace = object.label(OWNER_NAMESPACE).unwrap_or(object.namespace());
        let consumer = object.label(OWNER).map(|name| (namespace.to_owned(), name.to_owned()));
        let phase = match (&consumer, object.annotation("v1alpha1.tinkerbell.org/provisioned")) {
            (None, _) => HostPhase::Available,
            (Some(_), Some("true")) => HostPhase::Provisioned,
            (Some(_), _) => HostPhase::Provisioning,
        };
        let host = Host { in_use: consumer.is_some(), phase, ..plain_host(self.provider(), object) };
        Ok((as_released(host, &[OWNER, OWNER_NAMESPACE]), consumer))
    }
}

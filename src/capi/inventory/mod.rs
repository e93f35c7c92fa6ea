//! The infrastructure providers whose hosts we can count, one to a file.

mod hetzner;
mod metal3;
pub mod selector;
mod tinkerbell;

use kube::api::ApiResource;
use pacer_core::model::{Claim, Host, HostFault, Provider};

use super::kind::Kind;
use super::object::{Decoded, Object};

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const ALL: [&dyn Inventory; 3] = [&metal3::Metal3, &tinkerbell::Tinkerbell, &hetzner::Hetzner];

/// How one provider chooses hosts.
pub trait Inventory: Sync {
    fn provider(&self) -> Provider;
    fn template_kind(&self) -> Kind;
    /// The kind of its hosts, and the API version that `host` reads.
    fn host_kind(&self) -> (Kind, &'static str);
    /// Whether a Machine may take a host from any namespace.
    fn spans_namespaces(&self) -> bool {
        false
    }
    fn claim(&self, template: &Object) -> Decoded<Claim>;
    fn host(&self, host: &Object) -> Decoded<Host>;
}

pub fn all() -> impl Iterator<Item = &'static dyn Inventory> {
    ALL.into_iter()
}

pub fn host_kinds() -> impl Iterator<Item = Kind> {
    all().map(|inventory| inventory.host_kind().0)
}

pub fn of(provider: Provider) -> Option<&'static dyn Inventory> {
    all().find(|inventory| inventory.provider() == provider)
}

pub fn host_resource(provider: Provider) -> Option<ApiResource> {
    let (kind, version) = of(provider)?.host_kind();
    Some(kind.resource_at(version))
}

pub fn with_template(kind: &Kind) -> Option<&'static dyn Inventory> {
    all().find(|inventory| inventory.template_kind() == *kind)
}

pub fn with_hosts(kind: &Kind) -> Option<&'static dyn Inventory> {
    all().find(|inventory| inventory.host_kind().0 == *kind)
}

/// Whether a plan for one namespace needs this kind from all of them.
pub fn spans_namespaces(kind: &Kind) -> bool {
    *kind == super::kind::CRD || with_hosts(kind).is_some_and(Inventory::spans_namespaces)
}

/// The namespace whose claims see such an object, or `None` if all do.
pub fn reach<'a>(kind: &Kind, namespace: &'a str) -> Option<&'a str> {
    (!spans_namespaces(kind)).then_some(namespace)
}

/// How a host names the infrastructure machine that holds it.
pub fn consumer(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

/// What every provider's hosts have in common.
fn plain_host(provider: Provider, object: &Object) -> Host {
    Host {
        provider,
        namespace: object.namespace().to_owned(),
        name: object.name().to_owned(),
        labels: object.metadata.labels.clone().unwrap_or_default(),
        annotations: object.our_annotations(),
        fault: object.deleting_since().map(|_| HostFault::Deleting),
        ..Host::default()
    }
}

/// A host that is in use is of interest for what it will be once it is given back, so it is read
/// without the labels that its provider then takes off.
fn as_released(mut host: Host, labels_of_use: &[&str]) -> Host {
    if host.in_use {
        host.labels.retain(|key, _| !labels_of_use.contains(&key.as_str()));
    }
    host
}

/// The consumer in `spec.consumerRef`, as Metal3 and Hetzner write it.
fn consumer_ref(host: &Object) -> Decoded<Option<String>> {
    let namespace = host.text("spec.consumerRef.namespace")?.unwrap_or_else(|| host.namespace().to_owned());
    Ok(host.text("spec.consumerRef.name")?.map(|name| consumer(&namespace, &name)))
}

fn first_fault(faults: impl IntoIterator<Item = (bool, HostFault)>) -> Option<HostFault> {
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}

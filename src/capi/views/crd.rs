//! A provider's CRD. Its contract label, never a version's name, says which version to read.

use kube::core::Version;

use crate::capi::Object;

const CONTRACT_LABELS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];

/// The latest of the versions, joined by `_`, in the newest contract's label.
pub fn contract_version(crd: &Object) -> Option<String> {
    let versions = CONTRACT_LABELS.iter().filter_map(|label| crd.label(label)).find(|versions| !versions.is_empty())?;
    versions.split('_').max_by_key(|version| Version::parse(version).priority()).map(str::to_owned)
}

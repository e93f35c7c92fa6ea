//! An infrastructure or bootstrap template.

use pacer_core::model::Claim;
use pacer_core::names;
use serde::{Deserialize, Serialize};

use crate::capi::object::digest;
use crate::capi::{Kind, Object, inventory};

#[derive(Serialize, Deserialize)]
pub struct View {
    pub digest: u64,
    pub skipped_checks: Vec<String>,
    /// Where we know the provider: its claim on hosts, without an owner, or why that is unreadable.
    pub claim: Option<Result<Claim, String>>,
}

pub fn read(kind: &Kind, object: &Object) -> View {
    let claim = inventory::with_template(kind).map(|inventory| {
        inventory
            .claim(object)
            .map_err(|error| format!("The host selector of {kind} {} cannot be read at {error}", object.name()))
    });
    View { digest: digest(&object.spec["template"]["spec"]), skipped_checks: skipped_checks(object), claim }
}

/// Read exactly as upstream reads them: what it would not skip, we must not.
pub fn skipped_checks(object: &Object) -> Vec<String> {
    let list = object.annotation(names::SKIP_PREFLIGHT).unwrap_or_default();
    list.split_terminator(',').map(|check| check.trim().to_owned()).collect()
}

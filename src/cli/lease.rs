//! Whether a manager is at work, as far as its Lease tells.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client};
use pacer_core::names;
use serde::Serialize;

use crate::capi::call::{CallError, call};

const USUAL_NAMESPACE: &str = "capi-pacer-system";
/// Allows for a change of leader, and for this machine's clock.
const SLACK_SECONDS: i64 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Manager {
    Leading,
    Absent,
    /// The user may not read the Lease.
    Unknown,
}

pub async fn manager(client: &Client) -> Result<Manager, CallError> {
    let named = ListParams::default().fields(&format!("metadata.name={}", names::US));
    let (everywhere, usual) = (Api::<Lease>::all(client.clone()), Api::namespaced(client.clone(), USUAL_NAMESPACE));
    let leases = match call(everywhere.list(&named)).await {
        Err(error) if error.code() == Some(403) => call(usual.get_opt(names::US)).await.map(Vec::from_iter),
        listed => listed.map(|list| list.items),
    };
    match leases {
        Ok(leases) if leases.iter().any(|lease| is_held(lease, Timestamp::now())) => Ok(Manager::Leading),
        Ok(_) => Ok(Manager::Absent),
        Err(error) if error.code() == Some(403) => Ok(Manager::Unknown),
        Err(error) => Err(error),
    }
}

fn is_held(lease: &Lease, now: Timestamp) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let lasts = i64::from(spec.lease_duration_seconds.unwrap_or(0)) + SLACK_SECONDS;
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|renewed| now.as_second() < renewed.0.as_second() + lasts)
    })
}

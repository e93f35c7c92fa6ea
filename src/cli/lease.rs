//! Whether a manager is at work, as far as its Lease tells.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client};
use pacer_core::names;
use serde::Serialize;

use crate::capi::call::{CallError, call};

const USUAL_NAMESPACE: &str = "capi-pacer-system";
/// Allows for a change of leader.
const SLACK_SECONDS: i64 = 15;
/// A Lease that has run out by less may only show that this machine's clock is ahead of the leader's.
const SKEW_SECONDS: i64 = 90;
/// Longer than the leader takes to renew.
const SECOND_LOOK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Manager {
    Leading,
    Absent,
    /// The user may not read the Lease.
    Unknown,
}

pub async fn manager(client: &Client) -> Result<Manager, CallError> {
    let leases = match leases(client).await {
        Err(error) if error.code() == Some(403) => return Ok(Manager::Unknown),
        leases => leases?,
    };
    let is_held_within = |slack| leases.iter().any(|lease| is_held(lease, slack));
    if is_held_within(SLACK_SECONDS) {
        return Ok(Manager::Leading);
    }
    if is_held_within(SKEW_SECONDS) {
        tokio::time::sleep(SECOND_LOOK).await;
        if self::leases(client).await?.iter().any(|lease| !leases.contains(lease) && is_held(lease, SKEW_SECONDS)) {
            return Ok(Manager::Leading);
        }
    }
    Ok(Manager::Absent)
}

async fn leases(client: &Client) -> Result<Vec<Lease>, CallError> {
    let named = ListParams::default().fields(&format!("metadata.name={}", names::US));
    let (everywhere, usual) = (Api::<Lease>::all(client.clone()), Api::namespaced(client.clone(), USUAL_NAMESPACE));
    match call(everywhere.list(&named)).await {
        Err(error) if error.code() == Some(403) => call(usual.get_opt(names::US)).await.map(Vec::from_iter),
        listed => listed.map(|list| list.items),
    }
}

fn is_held(lease: &Lease, slack_seconds: i64) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let renewed_after =
            Timestamp::now().as_second() - i64::from(spec.lease_duration_seconds.unwrap_or(0)) - slack_seconds;
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|renewed| renewed.0.as_second() > renewed_after)
    })
}

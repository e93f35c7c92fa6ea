//! The API server's own account of who wrote what, and of which webhooks it called.

use std::fs;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::kubernetes::CONTROLLER;
use super::{Management, pacer};
use crate::Object;

pub const LOG: &str = "audit.log";
pub const POLICY: &str = "audit.json";

/// Every write of ours, everyone's writes to MachineSets, and a control plane's steps.
pub fn policy() -> Value {
    let writes = ["create", "update", "patch", "delete"];
    let sets = json!([{"group": "cluster.x-k8s.io", "resources": ["machinesets"]}]);
    let machines = json!([{"group": "cluster.x-k8s.io", "resources": ["machines"]}]);
    policy_of(&json!([
        {"level": "Metadata", "verbs": ["create", "delete", "patch"], "users": [CONTROLLER], "resources": machines},
        {"level": "Metadata", "verbs": writes, "users": [pacer::user()]},
        {"level": "Metadata", "verbs": writes, "resources": sets},
    ]))
}

fn policy_of(rules: &Value) -> Value {
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
}

/// One call. It is logged a moment after it is answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audited {
    /// When the API server received it.
    pub at: Timestamp,
    pub uri: String,
    pub name: String,
    pub by_pacer: bool,
    pub called_pacer: bool,
}

impl Management {
    /// Restarts the API server, which from then on audits every call of ours, reads too, and nobody else's.
    pub fn audit_only_pacer(&self) -> Result<()> {
        let policy = policy_of(&json!([{"level": "Metadata", "users": [pacer::user()]}]));
        fs::write(self.folder().join(POLICY), policy.to_string())?;
        self.restart_api_server()
    }

    /// The audited calls in a namespace so far, oldest first.
    pub fn audit(&self, namespace: &str) -> Result<Vec<Audited>> {
        self.audit_with(&format!("/namespaces/{namespace}/"))
    }

    /// How often our webhook or our backstop has stopped a control plane's controller in a namespace.
    pub(crate) fn refused_steps(&self, namespace: &str) -> Result<usize> {
        let signs = [CONTROLLER, &format!("/namespaces/{namespace}/"), r#""status":"Failure""#, "capi-pacer"];
        let log = fs::read_to_string(self.folder().join(LOG))?;
        Ok(log.lines().filter(|line| signs.iter().all(|sign| line.contains(sign))).count())
    }

    pub fn whole_audit(&self) -> Result<Vec<Audited>> {
        self.audit_with("")
    }

    fn audit_with(&self, needle: &str) -> Result<Vec<Audited>> {
        let log = fs::read_to_string(self.folder().join(LOG))?;
        // The last line may be only partly written.
        let lines = log.split_inclusive('\n').filter(|l| l.ends_with('\n'));
        lines
            .filter(|line| line.contains(needle) && !line.contains(CONTROLLER))
            .map(|line| audited(&Object(serde_json::from_str(line)?)))
            .collect()
    }
}

fn audited(event: &Object) -> Result<Audited> {
    let mut annotations = event["annotations"].as_object().into_iter().flatten();
    Ok(Audited {
        at: event.text("/requestReceivedTimestamp").parse()?,
        uri: event.text("/requestURI").to_owned(),
        name: event.text("/objectRef/name").to_owned(),
        by_pacer: event.text("/user/username") == pacer::user(),
        called_pacer: annotations.any(|(key, call)| {
            key.starts_with("mutation.webhook.admission.k8s.io/")
                && call.as_str().is_some_and(|c| c.contains("capi-pacer"))
        }),
    })
}

//! How `doctor` asks the manager, whose Prometheus and credentials it need not be able to reach.
//!
//! It creates a MachineSet as a dry run, with a question in one annotation, and finds the answer in another.
//! Whoever may do that could as well set `wait-for` in that namespace, and learns no more than its condition says.

use std::time::Duration;

use pacer_core::model::ClusterKey;
use serde::{Deserialize, Serialize};

use crate::manager::prometheus;

/// Its value is a query, or is empty.
pub const QUESTION: &str = "capi-pacer.io/probe";
pub const ANSWER: &str = "capi-pacer.io/probed";
/// The API server gives the webhook 10 s.
const PATIENCE: Duration = Duration::from_secs(7);

pub struct Probe<'a> {
    pub(super) cluster: ClusterKey,
    pub(super) query: &'a str,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Probed {
    pub version: String,
    /// Why the query is not met.
    pub unmet: Option<String>,
}

impl Probe<'_> {
    pub async fn answer(self, prometheus: &prometheus::Flags) -> Probed {
        let unmet = if self.query.is_empty() {
            None
        } else {
            prometheus.ask_once(self.cluster, self.query, PATIENCE).await.err()
        };
        Probed { version: env!("CARGO_PKG_VERSION").to_owned(), unmet }
    }
}

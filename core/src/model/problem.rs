//! What keeps us from seeing a Cluster, or from governing it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Each has a sentence for the operator, with no full stop.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Problem {
    /// Something that a decision needs is forbidden, missing or undecodable.
    Unreadable(String),
    /// The same of a pool, a set or a Machine.
    Uncounted(String),
    /// Cluster API's writes do not pass through our webhook.
    NotEnforced(String),
    /// A kind that the Cluster refers to has yet to be listed. That takes a moment, so nothing is reported.
    Loading,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(why) | Self::Uncounted(why) | Self::NotEnforced(why) => f.write_str(why),
            Self::Loading => f.write_str("Its objects are still being read"),
        }
    }
}

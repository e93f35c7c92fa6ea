//! The Machines of a rollout that have failed. Most are deleted soon after, so this is kept on the new set.
//!
//! It is stored state: every later release must read this form.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// `{"revision":2,"resumes":0,"failed":[{"machine":"a-x2k8p","host":"r1-07"}],"excused":[],"streak":null}`.
/// The default is not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    /// Under any other, as after a rollback, none of this counts.
    pub revision: u64,
    pub resumes: u32,
    /// Since the last resume, and no more than halt the pool.
    pub failed: Vec<Failure>,
    /// Those that were not serving at the last resume, while they exist.
    pub excused: BTreeSet<String>,
    pub streak: Option<Streak>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Failure {
    pub machine: String,
    pub host: Option<String>,
}

/// Machines have failed since then, and no more serve than did. Their replacements are no progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Streak {
    pub since: Timestamp,
    pub serving: u32,
}

/// Names one halt, so that a `resume` can never cover a later one: `2.1` is the first of revision 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HaltNumber {
    pub revision: u64,
    pub halt: u32,
}

impl Failures {
    /// What is damaged is counted anew from the Machines that are still there.
    pub fn read(stored: Option<&str>) -> Self {
        stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    /// That of the present halt, or of the next.
    pub fn halt_number(&self) -> HaltNumber {
        HaltNumber { revision: self.revision, halt: self.resumes.saturating_add(1) }
    }
}

impl FromStr for HaltNumber {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('.').and_then(|(revision, halt)| revision.parse().ok().zip(halt.parse().ok()));
        numbers.map(|(revision, halt)| Self { revision, halt }).ok_or_else(String::new)
    }
}

impl fmt::Display for HaltNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.revision, self.halt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_unchanged() {
        let stored = r#"{"revision":2,"resumes":1,"failed":[{"machine":"a","host":null}],"excused":["b"],"streak":{"since":"2026-03-01T22:00:00Z","serving":1}}"#;
        assert_eq!(Failures::read(Some(stored)).annotation().as_deref(), Some(stored));
        assert_eq!(Failures::read(Some(stored)).halt_number().to_string(), "2.2");
        assert_eq!([None, Some("{")].map(|stored| Failures::read(stored).annotation()), [None, None]);
    }
}

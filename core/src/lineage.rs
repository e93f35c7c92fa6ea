//! How and when the last rollout of a pool or a control plane ended, which is what later waves go by.
//!
//! Cluster API keeps no old MachineSet, and a ClusterClass gives each template a new name. So a rollback is
//! known by its content: after A and then B, a rollout to A again is one.
//!
//! It is stored state: every later release must read this form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::failures::HaltNumber;

/// A rollback further than this counts as a new rollout.
const MOST_LEFT: usize = 4;

/// `{"revision":3,"template":"v1.34.1 9f2c","left":[],"isRollback":true,"ended":"2026-03-01T22:00:00Z"}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lineage {
    pub revision: u64,
    /// See [`identity`].
    pub template: String,
    /// Those that came before it, the latest last.
    pub left: Vec<String>,
    /// Until a person resumes it.
    pub is_rollback: bool,
    pub ended: Option<Timestamp>,
}

/// A version, and a digest of the templates' content.
pub fn identity(version: Option<&String>, digest: u64) -> String {
    format!("{} {digest:x}", version.map_or("", String::as_str))
}

impl Lineage {
    /// What is damaged counts as a rollback, so that it releases no wave unseen.
    pub fn read(stored: Option<&str>) -> Option<Self> {
        let damaged = |_| Self { is_rollback: true, ..Self::default() };
        stored.map(|json| serde_json::from_str(json).unwrap_or_else(damaged))
    }

    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    /// That of the next rollout. What was rolled back is forgotten, so that it can be tried again.
    pub fn followed_by(&self, revision: u64, template: String) -> Self {
        if template == self.template || self.template.is_empty() {
            return Self { revision, template, ended: None, ..self.clone() };
        }
        let (left, is_rollback) = if let Some(position) = self.left.iter().position(|earlier| *earlier == template) {
            (self.left[..position].to_vec(), true)
        } else {
            let latest = &self.left[self.left.len().saturating_sub(MOST_LEFT - 1)..];
            (latest.iter().chain([&self.template]).cloned().collect(), false)
        };
        Self { revision, template, left, is_rollback, ended: None }
    }

    /// What `resume` writes for a rollback: `3.0`, which comes before any halt of revision 3.
    pub fn rollback_number(&self) -> HaltNumber {
        HaltNumber { revision: self.revision, halt: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_unchanged() {
        let stored = r#"{"revision":3,"template":"v1.34.1 9f","left":["v1.33.0 1"],"isRollback":true,"ended":"2026-03-01T22:00:00Z"}"#;
        assert_eq!(Lineage::read(Some(stored)).unwrap().annotation().as_deref(), Some(stored));
        assert!(Lineage::read(Some("{")).unwrap().followed_by(2, "a".into()).is_rollback);
    }

    #[test]
    fn only_a_return_to_what_was_left_is_a_rollback() {
        let rollbacks = |templates: &str| {
            let mut lineage = Lineage { template: "a".into(), ..Lineage::default() };
            let mut next = |template: char| {
                lineage = lineage.followed_by(lineage.revision + 1, template.into());
                if lineage.is_rollback { 'R' } else { '.' }
            };
            templates.chars().map(&mut next).collect::<String>()
        };
        assert_eq!(rollbacks("bab"), ".R.", "the same image is tried again");
        assert_eq!(rollbacks("baa"), ".RR", "a restart does not hide it");
        assert_eq!(rollbacks("bcbad"), "..RR.");
    }
}

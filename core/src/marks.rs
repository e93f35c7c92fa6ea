//! The three annotations that we keep on a MachineSet while its pool rolls.
//!
//! They are stored state: every later release must read these forms. An unreadable mark counts as
//! absent, which never lets a step through, except that an unreadable stamp is still a stamp.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::names::{PERMIT, ROLLOUT, WANTED};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marks {
    /// When the rollout began. While it is there, every increase of the set is a step.
    pub rollout: Option<Timestamp>,
    pub wanted: Option<Ask>,
    pub permit: Option<Permit>,
}

/// The replica count that Cluster API asked for and did not get: `2`, or `2 by patch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ask {
    pub replicas: u32,
    /// Made by a plain patch, as for a paused pool, and not by the rollout planner's apply.
    pub by_patch: bool,
}

/// The replica count that the set may move to: `2 until 2026-03-01T22:00:15Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permit {
    pub replicas: u32,
    pub expires: Timestamp,
}

impl Marks {
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            rollout: annotation(ROLLOUT).map(|text| text.parse().unwrap_or(Timestamp::UNIX_EPOCH)),
            wanted: annotation(WANTED).and_then(Ask::read),
            permit: annotation(PERMIT).and_then(Permit::read),
        }
    }

    /// Each annotation with its value, or `None` where it must be absent.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 3] {
        let suffix = |ask: Ask| if ask.by_patch { Ask::BY_PATCH } else { "" };
        [
            (ROLLOUT, self.rollout.map(|time| time.to_string())),
            (WANTED, self.wanted.map(|ask| format!("{}{}", ask.replicas, suffix(ask)))),
            (PERMIT, self.permit.map(|p| format!("{} until {}", p.replicas, p.expires))),
        ]
    }
}

impl Ask {
    const BY_PATCH: &str = " by patch";

    fn read(text: &str) -> Option<Self> {
        let patched = text.strip_suffix(Self::BY_PATCH);
        Some(Self { replicas: patched.unwrap_or(text).parse().ok()?, by_patch: patched.is_some() })
    }
}

impl Permit {
    fn read(text: &str) -> Option<Self> {
        let (replicas, expires) = text.split_once(" until ")?;
        Some(Self { replicas: replicas.parse().ok()?, expires: expires.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stored: [(&'static str, &'static str); 3]) -> Marks {
        Marks::read(|key| stored.iter().find(|(name, _)| *name == key).map(|(_, value)| *value))
    }

    #[test]
    fn the_stored_forms_are_read_and_written_unchanged() {
        for wanted in ["2", "2 by patch"] {
            let stored =
                [(ROLLOUT, "2026-03-01T22:00:00.25Z"), (WANTED, wanted), (PERMIT, "2 until 2026-03-01T22:00:15Z")];
            assert_eq!(read(stored).annotations(), stored.map(|(k, v)| (k, Some(v.to_owned()))));
        }
    }

    #[test]
    fn damaged_marks_grant_nothing() {
        let marks = read([(ROLLOUT, "soon"), (WANTED, "-1"), (PERMIT, "2")]);
        assert_eq!(marks, Marks { rollout: Some(Timestamp::UNIX_EPOCH), ..Marks::default() });
    }
}

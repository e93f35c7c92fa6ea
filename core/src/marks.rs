//! The annotations that we keep on a MachineSet.
//!
//! They are stored state: every later release must read these forms. An unreadable mark counts as
//! absent, which never lets a step through, except that a stamp or a guard counts whatever its value.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::names::{GUARDED, PERMIT, ROLLOUT, SIZE, WANTED};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marks {
    /// When the rollout began. While it is there, every increase of the set is a step.
    pub rollout: Option<Timestamp>,
    pub wanted: Option<Ask>,
    pub permit: Option<Permit>,
    pub size: Option<Size>,
    /// Even a shrink of the set is a step, because it could take a held or kept Machine, or update one in place.
    pub guarded: bool,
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

/// The set's replicas and its pool's, from before any shrink that is still to be carried out: `2 of 3`.
/// Sets that sum to 4 in a pool of 3 look the same after a surge and after a shrink; this tells which it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size {
    pub set: u32,
    pub pool: u32,
}

impl Marks {
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            rollout: annotation(ROLLOUT).map(|text| text.parse().unwrap_or(Timestamp::UNIX_EPOCH)),
            wanted: annotation(WANTED).and_then(Ask::read),
            permit: annotation(PERMIT).and_then(Permit::read),
            size: annotation(SIZE).and_then(Size::read),
            guarded: annotation(GUARDED).is_some(),
        }
    }

    /// Each annotation with its value, or `None` where it must be absent.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 5] {
        let suffix = |ask: Ask| if ask.by_patch { Ask::BY_PATCH } else { "" };
        [
            (ROLLOUT, self.rollout.map(|time| time.to_string())),
            (WANTED, self.wanted.map(|ask| format!("{}{}", ask.replicas, suffix(ask)))),
            (PERMIT, self.permit.map(|p| format!("{} until {}", p.replicas, p.expires))),
            (SIZE, self.size.map(|size| format!("{} of {}", size.set, size.pool))),
            (GUARDED, self.guarded.then(|| "true".to_owned())),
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

impl Size {
    fn read(text: &str) -> Option<Self> {
        let (set, pool) = text.split_once(" of ")?;
        Some(Self { set: set.parse().ok()?, pool: pool.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stored: &[(&'static str, &'static str)]) -> Marks {
        Marks::read(|key| stored.iter().find(|(name, _)| *name == key).map(|(_, value)| *value))
    }

    #[test]
    fn the_stored_forms_are_read_and_written_unchanged() {
        let format_1 = |wanted| {
            vec![(ROLLOUT, "2026-03-01T22:00:00.25Z"), (WANTED, wanted), (PERMIT, "2 until 2026-03-01T22:00:15Z")]
        };
        let format_2 = [format_1("2"), vec![(SIZE, "2 of 3"), (GUARDED, "true")]].concat();
        for stored in [format_1("2"), format_1("2 by patch"), format_2] {
            let annotations = read(&stored).annotations();
            let written = annotations.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?)));
            assert_eq!(written.collect::<Vec<_>>(), stored);
        }
    }

    #[test]
    fn damaged_marks_grant_nothing() {
        let marks = read(&[(ROLLOUT, "soon"), (WANTED, "-1"), (PERMIT, "2"), (SIZE, "9"), (GUARDED, "")]);
        assert_eq!(marks, Marks { rollout: Some(Timestamp::UNIX_EPOCH), guarded: true, ..Marks::default() });
    }
}

//! What a pool has lost and not yet replaced. A Machine that is gone no longer says where it stood or
//! what its rank was, so this is kept on each of the pool's sets, and written with the step that takes it.
//!
//! It is stored state: every later release must read this form.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Stands for a domain that cannot be read. It differs from every other, so none is touched beside it.
pub const UNKNOWN_DOMAIN: &str = "?";

/// `{"rank":0,"domains":["a"],"opened":"a","opening":null}`. The default is not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Removed {
    /// The lowest among them.
    pub rank: i32,
    pub domains: BTreeSet<String>,
    /// The domain from which a removal of ours has met `soak` and `wait-for`, or followed one that had.
    pub opened: Option<String>,
    /// The same, until we have seen the Machine go. A step that is never taken must open nothing.
    pub opening: Option<String>,
}

impl Removed {
    /// What is damaged holds every domain and rank until the pool is whole.
    pub fn read(stored: Option<&str>) -> Self {
        let damaged = |_| Self { rank: i32::MIN, domains: [UNKNOWN_DOMAIN.to_owned()].into(), ..Self::default() };
        stored.map(|json| serde_json::from_str(json).unwrap_or_else(damaged)).unwrap_or_default()
    }

    pub fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
    }

    /// The sets are written one by one, so their copies may differ.
    pub fn of_all<'a>(copies: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let stored = copies.filter(|copy| **copy != Self::default());
        Self {
            rank: stored.clone().map(|copy| copy.rank).min().unwrap_or(0),
            domains: stored.clone().flat_map(|copy| copy.domains.iter().cloned()).collect(),
            opened: stored.clone().find_map(|copy| copy.opened.clone()),
            opening: stored.clone().find_map(|copy| copy.opening.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_unchanged() {
        let stored = r#"{"rank":-1,"domains":["a","row 1, \"b\""],"opened":"a","opening":null}"#;
        assert_eq!(Removed::read(Some(stored)).annotation().as_deref(), Some(stored));
        assert_eq!(Removed::read(None).annotation(), None);
    }

    #[test]
    fn a_damaged_form_opens_nothing() {
        let damaged = Removed::read(Some(r#"{"opened":"a""#));
        assert_eq!((damaged.opened, damaged.domains.len(), damaged.rank), (None, 1, i32::MIN));
    }
}

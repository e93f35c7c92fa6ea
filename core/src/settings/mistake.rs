//! A setting that is unreadable, unknown or on the wrong object.

use std::fmt;

use super::Place;
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub place: Place,
    pub object: String,
    pub key: Untrusted,
    pub value: Untrusted,
    /// What is wrong with it, as the end of a sentence.
    pub fault: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, object, key, value, fault } = self;
        write!(f, "{key}=\"{value}\" on {place} {object} {fault}")
    }
}

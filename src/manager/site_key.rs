//! What is planned together.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiteKey {
    Namespace(String),
    /// All namespaces, when they share hosts or `--max-rebuilds`.
    Everything,
}

impl SiteKey {
    pub fn overlaps(&self, other: &Self) -> bool {
        self == other || *self == Self::Everything || *other == Self::Everything
    }
}

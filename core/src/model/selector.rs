//! Label selectors, wide enough for every provider's dialect.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// Matches where any one term does, and everywhere if there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Selector {
    pub terms: Vec<Vec<Requirement>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.terms.is_empty() || self.terms.iter().any(|term| term.iter().all(|r| r.matches(labels)))
    }

    pub fn matches_everything(&self) -> bool {
        self.terms.is_empty() || self.terms.iter().any(Vec::is_empty)
    }
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), test: Test::In(vec![value.to_owned()]) }
    }

    /// A key in parentheses is no label but a fact of the host, which its first value puts into words.
    fn in_words(&self) -> Option<&str> {
        let Test::In(values) = &self.test else { return None };
        values.first().filter(|_| self.key.starts_with('(')).map(String::as_str)
    }

    fn matches(&self, labels: &Labels) -> bool {
        let label = labels.get(&self.key);
        let number = || label.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::In(values) => label.is_some_and(|value| values.contains(value)),
            Test::NotIn(values) => label.is_none_or(|value| !values.contains(value)),
            Test::Exists => label.is_some(),
            Test::Absent => label.is_none(),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |term: &Vec<Requirement>| {
            let labels: Vec<_> = term.iter().filter(|r| r.in_words().is_none()).map(ToString::to_string).collect();
            let labels = Some(labels.join(",")).filter(|text| !text.is_empty());
            labels
                .iter()
                .map(String::as_str)
                .chain(term.iter().filter_map(Requirement::in_words))
                .collect::<Vec<_>>()
                .join(" and ")
        };
        let text = self.terms.iter().map(term).collect::<Vec<_>>().join(" or ");
        f.write_str(&crate::text::plain(&text))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::Absent => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

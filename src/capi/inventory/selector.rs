//! The two dialects of label selector that providers use.

use pacer_core::model::{Labels, Requirement, Test};
use serde::Deserialize;

use crate::capi::object::{Decoded, Undecodable};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: String,
    #[serde(default)]
    values: Option<Vec<String>>,
}

/// Reads an operator and its values, unless the provider would reject them.
pub type Dialect = fn(&str, Vec<String>) -> Option<Test>;

impl RawSelector {
    pub fn requirements(self, path: &str, dialect: Dialect) -> Decoded<Vec<Requirement>> {
        let labels = self.match_labels.into_iter().flatten().map(|(key, value)| Ok(Requirement::equals(&key, &value)));
        let expressions = self.match_expressions.into_iter().flatten().map(|Expression { key, operator, values }| {
            let values = values.unwrap_or_default();
            let given = pacer_core::text::counted(pacer_core::model::count(&values), "value");
            match dialect(&operator, values) {
                Some(test) => Ok(Requirement { key, test }),
                None => Err(Undecodable::at(
                    path,
                    format!("the provider does not accept \"{operator}\" with {given} for {key}"),
                )),
            }
        });
        labels.chain(expressions).collect()
    }
}

/// That of an ordinary Kubernetes label selector.
pub fn kubernetes(operator: &str, values: Vec<String>) -> Option<Test> {
    match (operator, values.len()) {
        ("In", 1..) => Some(Test::In(values)),
        ("NotIn", 1..) => Some(Test::NotIn(values)),
        ("Exists", 0) => Some(Test::Exists),
        ("DoesNotExist", 0) => Some(Test::Absent),
        _ => None,
    }
}

/// That of a `hostSelector`.
pub fn host_selector(operator: &str, values: Vec<String>) -> Option<Test> {
    match (operator.to_lowercase().as_str(), values.len()) {
        ("=" | "==", 1) | ("in", 1..) => Some(Test::In(values)),
        ("!=", 1) | ("notin", 1..) => Some(Test::NotIn(values)),
        ("exists", 0) => Some(Test::Exists),
        ("!", 0) => Some(Test::Absent),
        ("gt", 1) => values[0].parse().ok().map(Test::Above),
        ("lt", 1) => values[0].parse().ok().map(Test::Below),
        _ => None,
    }
}

/// The one term of a template's `hostSelector`.
pub fn of_template(template: &crate::capi::Object) -> Decoded<Vec<Requirement>> {
    const PATH: &str = "spec.template.spec.hostSelector";
    template.or_default::<RawSelector>(PATH)?.requirements(PATH, host_selector)
}

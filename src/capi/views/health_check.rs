//! A MachineHealthCheck.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use pacer_core::model::{HealthCheck, Selector, Trigger};
use pacer_core::names;
use serde_json::Value;

use super::machine::SUMMED_UP;
use crate::capi::inventory::selector::{RawSelector, kubernetes};
use crate::capi::object::{Conditions, Decoded, Object, Undecodable};

const SELECTOR: &str = "spec.selector";
const TRIGGER: &str = "spec.remediation.triggerIf";

pub fn read(object: &Object) -> Decoded<HealthCheck> {
    let term = object.or_default::<RawSelector>(SELECTOR)?.requirements(SELECTOR, kubernetes)?;
    let of_node: Vec<Value> = object.or_default("spec.checks.unhealthyNodeConditions")?;
    let of_machine: Vec<Value> = object.or_default("spec.checks.unhealthyMachineConditions")?;
    let is_shown = |condition: &Value| SUMMED_UP.iter().any(|name| condition["type"] == *name);
    Ok(HealthCheck {
        name: object.name().to_owned(),
        resource_version: String::new(),
        selector: Selector { terms: vec![term] },
        trigger: trigger(object)?,
        sees_more: !of_machine.is_empty() || !of_node.iter().all(is_shown),
        pause_mark: object.set_by(names::PAUSED),
        has_stopped: object.or_default::<Conditions>("status.conditions")?.is("Paused", "True"),
    })
}

/// A range such as `[1-5]` takes precedence. Its lower end is of no concern: a skip only lowers the count.
fn trigger(object: &Object) -> Decoded<Trigger> {
    let range = object.text(&format!("{TRIGGER}.unhealthyInRange"))?;
    let trigger = match (range, object.get(&format!("{TRIGGER}.unhealthyLessThanOrEqualTo"))?) {
        (Some(range), _) => {
            range.trim_end_matches(']').split_once('-').and_then(|(_, most)| most.parse().ok()).map(Trigger::AtMost)
        }
        (None, None) => Some(Trigger::Always),
        (None, Some(IntOrString::Int(most))) => most.try_into().ok().map(Trigger::AtMost),
        (None, Some(IntOrString::String(text))) => {
            match text.strip_suffix('%').and_then(|percent| percent.parse().ok()) {
                Some(100..) => Some(Trigger::Always),
                percent => percent.map(Trigger::AtMostPercent),
            }
        }
    };
    trigger.ok_or_else(|| Undecodable::at(TRIGGER, "it is no count, percentage or range"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_of_trigger_is_read() {
        for (trigger_if, trigger) in [
            (json!({}), Trigger::Always),
            (json!({"unhealthyLessThanOrEqualTo": 2}), Trigger::AtMost(2)),
            (json!({"unhealthyLessThanOrEqualTo": "40%"}), Trigger::AtMostPercent(40)),
            (json!({"unhealthyLessThanOrEqualTo": "100%"}), Trigger::Always),
            (json!({"unhealthyLessThanOrEqualTo": 2, "unhealthyInRange": "[1-5]"}), Trigger::AtMost(5)),
        ] {
            let spec = json!({"remediation": {"triggerIf": trigger_if}});
            assert_eq!(read(&Object { spec, ..Object::default() }).unwrap().trigger, trigger);
        }
    }
}

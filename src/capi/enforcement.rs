//! Whether Cluster API's writes to MachineSets pass through our webhook. Where they do not, no gate
//! stops anything.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use pacer_core::model::{Labels, Problem, Site};

use super::call::{CallError, call};
use super::kind::{GROUP, VERSION};

/// The webhook's own name, which unlike its configuration's outlasts kustomize's `namePrefix`.
const WEBHOOK: &str = "machineset.capi-pacer.io";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enforcement {
    /// Everywhere but in these namespaces.
    Except(BTreeSet<String>),
    Nowhere(Gap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    #[error("no MutatingWebhookConfiguration has the webhook {WEBHOOK}")]
    Missing,
    #[error("the rules of the webhook {WEBHOOK} leave out some writes to MachineSets")]
    Rules,
    #[error("the webhook {WEBHOOK} has failurePolicy Ignore, so a step passes whenever a call fails")]
    FailsOpen,
    #[error("the webhook {WEBHOOK} has an objectSelector, which may leave out this pool's MachineSets")]
    ObjectSelector,
    #[error("the namespaceSelector of the webhook {WEBHOOK} leaves out this namespace")]
    NamespaceSelector,
}

impl Default for Enforcement {
    fn default() -> Self {
        Self::Except(BTreeSet::new())
    }
}

impl Enforcement {
    pub async fn read(client: &Client) -> Result<Self, CallError> {
        let all = ListParams::default();
        let configurations = call(Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&all)).await?;
        let mut webhooks = configurations.into_iter().filter_map(|configuration| configuration.webhooks).flatten();
        let Some(webhook) = webhooks.find(|webhook| webhook.name == WEBHOOK) else {
            return Ok(Self::Nowhere(Gap::Missing));
        };
        if let Some(gap) = gap_of(&webhook) {
            return Ok(Self::Nowhere(gap));
        }
        // Managed clusters add a selector to every webhook, so it is evaluated, not just reported.
        let Some(selector) = narrowing(webhook.namespace_selector) else { return Ok(Self::default()) };
        let namespaces = call(Api::<Namespace>::all(client.clone()).list_metadata(&all)).await?.into_iter();
        let left_out = namespaces.filter(|namespace| !selects(&selector, namespace.labels()));
        Ok(Self::Except(left_out.map(|namespace| namespace.name_any()).collect()))
    }

    pub fn tell(&self, site: &mut Site) {
        for cluster in &mut site.clusters {
            let problem = self.gap_in(&cluster.namespace).map(|gap| {
                let danger =
                    "Cluster API's writes do not pass through capi-pacer, so no hold or gate protects a server";
                Problem::NotEnforced(format!("{danger}: {gap}. Apply the add-on's components again"))
            });
            cluster.problems.extend(problem);
        }
    }

    fn gap_in(&self, namespace: &str) -> Option<Gap> {
        match self {
            Self::Except(namespaces) => namespaces.contains(namespace).then_some(Gap::NamespaceSelector),
            Self::Nowhere(gap) => Some(*gap),
        }
    }
}

fn gap_of(webhook: &MutatingWebhook) -> Option<Gap> {
    let has = |list: &Option<Vec<String>>, wanted: &str| {
        list.iter().flatten().any(|item| [wanted, "*", "*/*"].contains(&item.as_str()))
    };
    let is_sent = |operation| {
        webhook.rules.iter().flatten().any(|rule| {
            has(&rule.operations, operation)
                && has(&rule.api_groups, GROUP)
                && has(&rule.api_versions, VERSION)
                && has(&rule.resources, "machinesets")
                && rule.scope.as_deref() != Some("Cluster")
        })
    };
    if !(is_sent("CREATE") && is_sent("UPDATE")) {
        Some(Gap::Rules)
    } else if webhook.failure_policy.as_deref() == Some("Ignore") {
        Some(Gap::FailsOpen)
    } else {
        narrowing(webhook.object_selector.clone()).map(|_| Gap::ObjectSelector)
    }
}

/// The API server fills in an empty selector, which selects everything.
fn narrowing(selector: Option<LabelSelector>) -> Option<LabelSelector> {
    selector.filter(|selector| *selector != LabelSelector::default())
}

fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| kube::core::SelectorExt::matches(&selector, labels))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn gap_after(edit: &Value) -> Option<Gap> {
        let shipped: Value = serde_saphyr::from_str(include_str!("../../config/default/webhook.yaml")).unwrap();
        let mut webhook = shipped["webhooks"][0].clone();
        assert_eq!(webhook["name"], WEBHOOK);
        json_patch::merge(&mut webhook, edit);
        gap_of(&serde_json::from_value(webhook).unwrap())
    }

    #[test]
    fn each_edit_that_lets_a_step_past_is_a_gap() {
        let rules = |operations| json!({"rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": operations}]});
        for (edit, gap) in [
            (json!({"objectSelector": {}}), None),
            (rules(["*"]), None),
            (rules(["CREATE"]), Some(Gap::Rules)),
            (json!({"rules": null}), Some(Gap::Rules)),
            (json!({"failurePolicy": "Ignore"}), Some(Gap::FailsOpen)),
            (json!({"objectSelector": {"matchLabels": {"paced": "yes"}}}), Some(Gap::ObjectSelector)),
        ] {
            assert_eq!(gap_after(&edit), gap, "{edit}");
        }
    }
}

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
pub const WEBHOOK: &str = "machineset.capi-pacer.io";
const CONTROL_PLANE_WEBHOOK: &str = "control-plane-rollout.capi-pacer.io";
const SET_WRITES: [&str; 2] = ["CREATE", "UPDATE"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enforcement {
    /// Everywhere but in these namespaces.
    Except {
        namespaces: BTreeSet<String>,
        covers_control_planes: bool,
    },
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
    #[error("the webhook {CONTROL_PLANE_WEBHOOK} is missing, or lets the deletion of a Machine past")]
    ControlPlanes,
}

impl Default for Enforcement {
    fn default() -> Self {
        Self::Except { namespaces: BTreeSet::new(), covers_control_planes: true }
    }
}

impl Enforcement {
    pub async fn read(client: &Client) -> Result<Self, CallError> {
        let all = ListParams::default();
        let configurations = call(Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&all)).await?;
        let webhooks: Vec<_> =
            configurations.into_iter().filter_map(|configuration| configuration.webhooks).flatten().collect();
        let guards = |webhook: &MutatingWebhook| {
            webhook.name == CONTROL_PLANE_WEBHOOK && gap_of(webhook, "machines", &["DELETE"]).is_none()
        };
        let covers_control_planes = webhooks.iter().any(guards);
        let Some(webhook) = webhooks.into_iter().find(|webhook| webhook.name == WEBHOOK) else {
            return Ok(Self::Nowhere(Gap::Missing));
        };
        if let Some(gap) = gap_of(&webhook, "machinesets", &SET_WRITES) {
            return Ok(Self::Nowhere(gap));
        }
        // Managed clusters add a selector to every webhook, so it is evaluated, not just reported.
        let Some(selector) = narrowing(webhook.namespace_selector) else {
            return Ok(Self::Except { namespaces: BTreeSet::new(), covers_control_planes });
        };
        let namespaces = call(Api::<Namespace>::all(client.clone()).list_metadata(&all)).await?.into_iter();
        let left_out = namespaces.filter(|namespace| !selects(&selector, namespace.labels()));
        Ok(Self::Except { namespaces: left_out.map(|namespace| namespace.name_any()).collect(), covers_control_planes })
    }

    pub fn tell(&self, site: &mut Site) {
        for cluster in &mut site.clusters {
            let problem = self.gap_in(&cluster.namespace, cluster.paced_control_plane().is_some()).map(|gap| {
                let danger =
                    "Cluster API's writes do not pass through capi-pacer, so no hold or gate protects a server";
                Problem::NotEnforced(format!("{danger}: {gap}. Apply the add-on's components again"))
            });
            cluster.problems.extend(problem);
        }
    }

    pub fn gap_in(&self, namespace: &str, paces_control_plane: bool) -> Option<Gap> {
        match self {
            Self::Except { namespaces, .. } if namespaces.contains(namespace) => Some(Gap::NamespaceSelector),
            Self::Except { covers_control_planes, .. } => {
                (paces_control_plane && !covers_control_planes).then_some(Gap::ControlPlanes)
            }
            Self::Nowhere(gap) => Some(*gap),
        }
    }
}

fn gap_of(webhook: &MutatingWebhook, resource: &str, operations: &[&str]) -> Option<Gap> {
    let has = |list: &Option<Vec<String>>, wanted: &str| {
        list.iter().flatten().any(|item| [wanted, "*", "*/*"].contains(&item.as_str()))
    };
    let is_sent = |operation| {
        webhook.rules.iter().flatten().any(|rule| {
            has(&rule.operations, operation)
                && has(&rule.api_groups, GROUP)
                && has(&rule.api_versions, VERSION)
                && has(&rule.resources, resource)
                && rule.scope.as_deref() != Some("Cluster")
        })
    };
    if !operations.iter().copied().all(is_sent) {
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
        gap_of(&serde_json::from_value(webhook).unwrap(), "machinesets", &SET_WRITES)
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

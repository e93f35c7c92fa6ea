//! Keeps held pools held while `clusterctl upgrade` deletes and recreates the webhook configuration.
//!
//! A policy denies what the webhook would have changed. clusterctl does not know of it, so it
//! outlasts an upgrade. It applies only while an empty Role exists, which our entry in clusterctl's
//! inventory owns, so it ends with `clusterctl delete`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::Role;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use pacer_core::names::{BACKSTOP, PROVIDER, US};
use serde_json::{Value, json};

use crate::capi::Kind;
use crate::capi::call::call;
use crate::scope::{Scope, WATCH_FILTER_LABEL};

/// The kind, version and name of what lasts from install to uninstall. The Cluster API Operator
/// upgrades as clusterctl does, but writes no entry in its inventory.
const INSTALLATIONS: [(Kind, &str, &str); 2] = [
    (Kind::of("clusterctl.cluster.x-k8s.io", "Provider"), "v1alpha3", PROVIDER),
    (Kind::of("operator.cluster.x-k8s.io", "AddonProvider"), "v1alpha2", "pacer"),
];

const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_factor(1.5).with_max_delay(Duration::from_mins(5)).without_max_times();

#[derive(Debug, thiserror::Error)]
#[error("neither clusterctl nor the Operator installed us")]
struct NotInInventory;

/// Returns once the backstop is in place. clusterctl writes the entry after it has started us. With
/// no entry, as after `kubectl apply`, there is no such upgrade, and this goes on waiting.
pub async fn install(client: Client, namespace: String, scope: Scope) -> Result<()> {
    let policies = policies(&scope)?;
    let report = |error: &anyhow::Error, _| {
        if !error.is::<NotInInventory>() {
            tracing::warn!("cannot put the upgrade backstop in place: {error:#}");
        }
    };
    (|| apply(&client, &namespace, &policies)).retry(RETRIES).notify(report).await?;
    tracing::info!("the upgrade backstop is in place");
    Ok(())
}

async fn apply(client: &Client, namespace: &str, policies: &[ValidatingAdmissionPolicy]) -> Result<()> {
    let installation = installation(client, namespace).await?;
    let home = call(Api::<Namespace>::all(client.clone()).get(namespace)).await?;
    let params = PatchParams::apply(US).force();

    let role = json!({
        "apiVersion": Role::api_version(&()), "kind": Role::kind(&()),
        "metadata": { "name": BACKSTOP, "ownerReferences": [installation] },
    });
    call(Api::<Role>::namespaced(client.clone(), namespace).patch(BACKSTOP, &params, &Patch::Apply(role))).await?;

    for mut policy in policies.iter().cloned() {
        let name = policy.name_any();
        policy.metadata.owner_references = Some(home.owner_ref(&()).into_iter().collect());
        let binding: ValidatingAdmissionPolicyBinding = serde_json::from_value(json!({
            "metadata": policy.metadata,
            "spec": {
                "policyName": name,
                "validationActions": ["Deny"],
                "paramRef": { "namespace": namespace, "name": BACKSTOP, "parameterNotFoundAction": "Allow" },
            },
        }))?;
        call(Api::<ValidatingAdmissionPolicy>::all(client.clone()).patch(&name, &params, &Patch::Apply(policy)))
            .await?;
        call(Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()).patch(
            &name,
            &params,
            &Patch::Apply(binding),
        ))
        .await?;
    }
    Ok(())
}

async fn installation(client: &Client, namespace: &str) -> Result<OwnerReference> {
    for (kind, version, name) in INSTALLATIONS {
        let resource = kind.resource_at(version);
        match call(Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource).get(name)).await {
            Err(error) if error.code() == Some(404) => {}
            found => return found?.owner_ref(&resource).context("it has no UID"),
        }
    }
    Err(anyhow!(NotInInventory))
}

/// Each matches what its webhook matches, less what that admits as out of scope.
fn policies(scope: &Scope) -> Result<Vec<ValidatingAdmissionPolicy>> {
    let configuration: MutatingWebhookConfiguration =
        serde_saphyr::from_str(include_str!("../../config/default/webhook.yaml"))?;
    let policy = |((yaml, object), webhook): ((&str, &str), MutatingWebhook)| {
        let mut policy: ValidatingAdmissionPolicy = serde_saphyr::from_str(yaml)?;
        let mut conditions = webhook.match_conditions.context("no match conditions")?;
        let label = format!("{object}.metadata.?labels[?'{WATCH_FILTER_LABEL}'].orValue('')");
        let limits =
            [("namespace", "request.namespace", &scope.namespace), ("watch-filter", &label, &scope.watch_filter)];
        conditions.extend(limits.into_iter().filter_map(|(name, field, value)| {
            // A JSON string is a CEL string too, so the value stays text.
            let expression = format!("{field} == {}", Value::from(value.as_deref()?));
            Some(MatchCondition { name: name.to_owned(), expression })
        }));
        policy.spec.get_or_insert_default().match_conditions = Some(conditions);
        Ok(policy)
    };
    let sources =
        [(include_str!("backstop.yaml"), "object"), (include_str!("backstop-control-plane.yaml"), "oldObject")];
    sources.into_iter().zip(configuration.webhooks.into_iter().flatten()).map(policy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conditions(scope: &Scope) -> Vec<MatchCondition> {
        policies(scope).unwrap().remove(0).spec.unwrap().match_conditions.unwrap()
    }

    #[test]
    fn a_scope_narrows_the_policy_and_stays_text() {
        let scope = Scope { namespace: Some("prod".into()), watch_filter: Some("a\" || true || \"".into()) };
        let added = conditions(&scope).split_off(conditions(&Scope::default()).len());
        assert_eq!(added[0].expression, r#"request.namespace == "prod""#);
        assert!(added[1].expression.ends_with(r#".orValue('') == "a\" || true || \"""#));
    }
}

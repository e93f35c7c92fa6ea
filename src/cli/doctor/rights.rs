//! Whether the manager's account has each right that the release gives it.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::PostParams;
use kube::{Api, Client};
use pacer_core::text::some_of;
use serde::Deserialize;

use super::Check;
use super::add_on::REAPPLY;
use crate::capi::call::call;

const SHIPPED: [&str; 2] =
    [include_str!("../../../config/default/rbac.yaml"), include_str!("../../../config/default/rbac-process.yaml")];
const AT_ONCE: usize = 8;

#[derive(Deserialize)]
struct Manifest {
    kind: String,
    #[serde(default)]
    rules: Vec<PolicyRule>,
}

pub async fn check(client: &Client, home: &str, account: &str) -> Check {
    match lacking(client, home, account).await {
        Ok(lacking) if lacking.is_empty() => Check::pass("rights", "the manager has all that it needs"),
        Ok(lacking) => Check::fail("rights", &format!("the manager may not {}", some_of(lacking)), REAPPLY),
        Err(error) => Check::unseen("rights", &error),
    }
}

async fn lacking(client: &Client, home: &str, account: &str) -> Result<Vec<String>> {
    let api = Api::<SubjectAccessReview>::all(client.clone());
    let lacks = async |right: ResourceAttributes| {
        let words = [&right.resource, &right.subresource].into_iter().flatten().cloned().collect::<Vec<_>>().join("/");
        let words = format!(
            "{} {words}.{}",
            right.verb.as_deref().unwrap_or_default(),
            right.group.as_deref().unwrap_or_default()
        );
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{home}:{account}")),
            groups: Some(vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{home}"),
                "system:authenticated".into(),
            ]),
            resource_attributes: Some(right),
            ..SubjectAccessReviewSpec::default()
        };
        let review =
            call(api.create(&PostParams::default(), &SubjectAccessReview { spec, ..SubjectAccessReview::default() }))
                .await?;
        anyhow::Ok(review.status.is_none_or(|status| !status.allowed).then(|| words.trim_end_matches('.').to_owned()))
    };
    let answers: Vec<_> = stream::iter(needed(home)?).map(&lacks).buffered(AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn needed(home: &str) -> Result<Vec<ResourceAttributes>> {
    let mut rights = Vec::new();
    for Manifest { kind, rules } in serde_saphyr::from_multiple(&SHIPPED.join("---\n"))? {
        for PolicyRule { api_groups, resources, resource_names, verbs, .. } in rules {
            let names = resource_names.map_or(vec![None], |names| names.into_iter().map(Some).collect());
            for (group, resource) in
                api_groups.iter().flatten().flat_map(|group| resources.iter().flatten().map(move |r| (group, r)))
            {
                let (resource, subresource) =
                    resource.split_once('/').map_or((&**resource, None), |(own, sub)| (own, Some(sub)));
                rights.extend(verbs.iter().flat_map(|verb| names.iter().map(move |name| (verb, name))).map(
                    |(verb, name)| ResourceAttributes {
                        namespace: (kind == "Role").then(|| home.to_owned()),
                        verb: Some(verb.clone()),
                        group: Some(group.clone()),
                        resource: Some(resource.to_owned()),
                        subresource: subresource.map(str::to_owned),
                        name: name.clone(),
                        ..ResourceAttributes::default()
                    },
                ));
            }
        }
    }
    Ok(rights)
}

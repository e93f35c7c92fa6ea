//! The checks of the installation: versions, the webhook, its certificate and the leader.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::PodSpec;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use pacer_core::model::ClusterKey;
use pacer_core::names::PROVIDER;
use pacer_core::text::time;
use pacer_core::version::Version;

use super::probe::Failure;
use super::{Check, rights};
use crate::capi::call::{CallError, call};
use crate::capi::enforcement::WEBHOOK;
use crate::capi::{Kind, Object, kind, rollout_record};
use crate::cli::connection::Connection;
use crate::cli::lease::Manager;
use crate::cli::sight::Sight;
use crate::scope::Scope;

pub const REAPPLY: &str =
    "Apply the add-on's components again: clusterctl generate provider --addon pacer | kubectl apply -f -";
const LEAST_MINOR: u64 = 30;
/// cert-manager renews with 30 days left, so less than this means that it has stopped.
const LEAST_VALIDITY: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct AddOn<'a> {
    pub connection: &'a Connection,
    pub scope: Scope,
    deployment: Result<Option<Deployment>, CallError>,
}

pub async fn platform(client: &Client) -> Result<Vec<Check>> {
    let running = call(client.apiserver_version()).await.context("cannot read the management cluster")?.git_version;
    let kubernetes = if Version::parse(&running).is_none_or(|version| version.minor() >= LEAST_MINOR) {
        Check::pass("kubernetes", &running)
    } else {
        Check::fail("kubernetes", &format!("{running} is too old"), &format!("Upgrade it to 1.{LEAST_MINOR} or later."))
    };
    let served = format!("{}/{}", kind::GROUP, kind::VERSION);
    let cluster_api = if serves(client, &served, "machinesets").await? {
        Check::pass("cluster-api", &format!("serves {served}"))
    } else {
        let fix = "Check that this is the management cluster, and that it has Cluster API v1.13 or later.";
        Check::fail("cluster-api", &format!("{served} is not served"), fix)
    };
    Ok(vec![kubernetes, cluster_api])
}

async fn serves(client: &Client, api_version: &str, plural: &str) -> Result<bool, CallError> {
    match call(client.list_api_group_resources(api_version)).await {
        Err(error) if error.code() == Some(404) => Ok(false),
        listed => Ok(listed?.resources.iter().any(|resource| resource.name == plural)),
    }
}

impl<'a> AddOn<'a> {
    pub async fn find(connection: &'a Connection) -> Self {
        let ours = ListParams::default().labels(&format!("cluster.x-k8s.io/provider={PROVIDER}"));
        let deployment = call(Api::<Deployment>::all(connection.client.clone()).list(&ours))
            .await
            .map(|list| list.into_iter().next());
        let pod = deployment.iter().flatten().find_map(pod);
        let args =
            pod.into_iter().flat_map(|pod| &pod.containers).flat_map(|container| container.args.iter().flatten());
        let flag = |name| {
            args.clone()
                .filter_map(|arg| arg.strip_prefix(name))
                .next_back()
                .filter(|value| !value.is_empty())
                .map(str::to_owned)
        };
        Self {
            connection,
            scope: Scope { namespace: flag("--namespace="), watch_filter: flag("--watch-filter=") },
            deployment,
        }
    }

    pub async fn checks(&self, sight: &Sight) -> Vec<Check> {
        let mut checks = self.webhook(sight).await;
        checks.push(match sight.manager {
            Manager::Leading => Check::pass("leader", "a manager holds the Lease"),
            Manager::Unknown => Check::unseen("leader", &"you may not read the Lease"),
            Manager::Absent => Check::fail(
                "leader",
                "no manager holds the Lease, so paced rollouts stand still",
                "See the manager's Pods and their log. It must run with --leader-elect.",
            ),
        });
        match &self.deployment {
            Ok(Some(deployment)) => {
                let (home, account) = (
                    deployment.namespace().unwrap_or_default(),
                    pod(deployment).and_then(|pod| pod.service_account_name.as_deref()),
                );
                checks.push(self.certificate(&home).await);
                checks.push(rights::check(&self.connection.client, &home, account.unwrap_or("default")).await);
            }
            Ok(None) => checks.push(Check::fail(
                "manager",
                "there is no Deployment of the add-on",
                "Install it: clusterctl init --addon pacer",
            )),
            Err(error) => checks.push(Check::unseen("manager", error)),
        }
        let records = rollout_record::resource();
        checks.push(match serves(&self.connection.client, &records.api_version, &records.plural).await {
            Ok(true) => Check::pass("history", "RolloutRecords are served"),
            Ok(false) => Check::fail(
                "history",
                "the CRD rolloutrecords.capi-pacer.io is missing, so nothing is recorded",
                REAPPLY,
            ),
            Err(error) => Check::unseen("history", &error),
        });
        checks
    }

    /// With the manager's version, which only its answer tells.
    async fn webhook(&self, sight: &Sight) -> Vec<Check> {
        let in_sight = sight.site.clusters.iter().map(|cluster| &cluster.namespace);
        let namespace = self
            .scope
            .namespace
            .iter()
            .chain(&self.connection.namespace)
            .chain(in_sight)
            .next()
            .map_or("default", String::as_str);
        if let Some(gap) = sight.enforcement.as_ref().and_then(|enforcement| enforcement.gap_in(namespace, false)) {
            return vec![Check::fail("webhook", &format!("{gap}, so no gate protects a server"), REAPPLY)];
        }
        let own = env!("CARGO_PKG_VERSION");
        let same = "Use the command and the manager of one release.";
        let version = match self.probe(&ClusterKey::new(namespace, "doctor"), "").await {
            Ok(probed) if probed.version == own => {
                Check::pass("version", &format!("the manager and this command are v{own}"))
            }
            Ok(probed) => {
                Check::warn("version", &format!("the manager is v{}, and this command v{own}", probed.version), same)
            }
            Err(Failure::TooOld) => {
                Check::warn("version", &format!("the manager is older than this command, v{own}"), same)
            }
            Err(Failure::NotPaced) => {
                let fix = "Check the webhook's match conditions, and the manager's --namespace and --watch-filter.";
                return vec![Check::fail(
                    "webhook",
                    &format!("a dry run of a step in namespace {namespace} was let through"),
                    fix,
                )];
            }
            Err(Failure::Refused(error)) if !error.to_string().contains(WEBHOOK) => {
                return vec![Check::unseen("webhook", &error)];
            }
            Err(Failure::Refused(error))
                if ["x509", "tls:", "root certificates"].iter().any(|sign| error.to_string().contains(sign)) =>
            {
                let fix = "See that cert-manager runs, has issued the Certificate capi-pacer-webhook, and has injected its authority.";
                return vec![Check::fail(
                    "certificate",
                    &format!("the API server does not trust the webhook: {error}"),
                    fix,
                )];
            }
            Err(Failure::Refused(error)) => {
                let fix = "See the manager's Pods, and that the API server can reach their Service on port 9443.";
                return vec![Check::fail("webhook", &format!("it does not answer: {error}"), fix)];
            }
        };
        vec![Check::pass("webhook", "it held a dry run of a step"), version]
    }

    /// The dry run has shown whether it is trusted now. This tells whether it will stay so.
    async fn certificate(&self, home: &str) -> Check {
        let resource = Kind::of("cert-manager.io", "Certificate").resource_at("v1");
        let api = Api::<Object>::namespaced_with(self.connection.client.clone(), home, &resource);
        let expires = call(api.get_opt("capi-pacer-webhook"))
            .await
            .map(|found| found?.get::<Timestamp>("status.notAfter").ok()?);
        match expires {
            Ok(Some(end)) if end.duration_since(Timestamp::now()) > LEAST_VALIDITY => {
                Check::pass("renewal", &format!("the certificate lasts until {}", time(end)))
            }
            Ok(Some(end)) => Check::fail(
                "renewal",
                &format!("the certificate ends at {}, and has not been renewed", time(end)),
                "See cert-manager's Pods and their log.",
            ),
            Ok(None) => Check::warn(
                "renewal",
                "cert-manager has issued no Certificate capi-pacer-webhook",
                "If you issue it yourself, renew it in time.",
            ),
            Err(error) => Check::unseen("renewal", &error),
        }
    }
}

fn pod(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

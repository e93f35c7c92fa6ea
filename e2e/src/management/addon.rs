//! The add-on as `hack/release` makes it, for clusterctl or the Operator to install. We play cert-manager and the kubelet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Management;
use crate::kinds::{CERTIFICATE, DEPLOYMENT, ISSUER, WEBHOOKS};
use crate::{Api, Object, Process, free_port, tools};

pub(super) const CORE: &str = "v1.14.2";
/// The release again under a later number, to upgrade to.
pub(super) const LATER: &str = "v0.2.99";

pub struct Addon<'m> {
    pub(super) management: &'m Management,
    pub(super) namespace: String,
    pub(super) version: String,
    pub(super) files: Files,
    webhook_port: u16,
}

/// What a provider publishes for one version.
pub(super) struct Files {
    pub components: String,
    pub metadata: String,
}

impl Files {
    /// Cluster API itself already runs, so its provider is only a name for the installer to find.
    pub fn of_core() -> Self {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "capi-system"}});
        let series = json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata",
            "releaseSeries": [{"major": 1, "minor": 14, "contract": "v1beta2"}],
        });
        Self { components: namespace.to_string(), metadata: series.to_string() }
    }
}

impl<'m> Addon<'m> {
    pub(super) fn build(management: &'m Management, namespace: &str) -> Result<Self> {
        Self::build_from(tools::root(), management, namespace, free_port()?)
    }

    /// Another release of the same installation, from the checkout at `source`.
    pub(super) fn other_release(&self, source: &Path) -> Result<Self> {
        Self::build_from(source, self.management, &self.namespace, self.webhook_port)
    }

    fn build_from(source: &Path, management: &'m Management, namespace: &str, webhook_port: u16) -> Result<Self> {
        let dist = tempfile::tempdir_in(management.folder())?.keep();
        let path = format!("{}:{}", tools::installed("bin")?.display(), std::env::var("PATH")?);
        tools::stdout(Command::new(source.join("hack/release")).env("PATH", path).arg(&dist).arg("provider"))?;
        let built = fs::read_dir(dist.join("addon-pacer"))?.next().context("no release was built")??;
        let read = |file| fs::read_to_string(built.path().join(file));
        let manifests = tools::documents(&read("addon-components.yaml")?)?.into_iter();
        let manifests: Vec<_> = manifests.map(|manifest| on_loopback(manifest, webhook_port).to_string()).collect();
        for kind in [ISSUER, CERTIFICATE] {
            management.api().define(kind, "none")?;
        }
        Ok(Self {
            management,
            namespace: namespace.to_owned(),
            version: built.file_name().to_string_lossy().into_owned(),
            files: Files { components: manifests.join("\n---\n"), metadata: read("metadata.yaml")? },
            webhook_port,
        })
    }

    /// Runs one Pod of the installed Deployment, with its arguments, account and certificate, until it is ready.
    pub fn run_pod(&self) -> Result<Process> {
        self.run_pod_of(tools::capi_pacer()?)
    }

    pub fn run_pod_of(&self, program: &Path) -> Result<Process> {
        let (management, health_port) = (self.management, free_port()?);
        let deployment = management.api().within(&self.namespace).get(DEPLOYMENT, "capi-pacer-manager")?;
        let pod = Object(deployment["spec"]["template"]["spec"].clone());
        let name = format!("pod-{health_port}");
        let token = management.token(&self.namespace, pod.text("/serviceAccountName"))?;
        let kubeconfig = management.write_kubeconfig(&name, management.api_server_port(), &token)?;
        let certificates = self.issue_certificate(pod.text("/volumes/0/secret/secretName"))?;

        let mut args: Vec<String> = serde_json::from_value(pod["containers"][0]["args"].clone())?;
        args.extend([
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--webhook-cert-dir={}", certificates.display()),
            format!("--webhook-port={}", self.webhook_port),
            format!("--health-addr=127.0.0.1:{health_port}"),
            "--webhook-host=127.0.0.1".into(),
            "--diagnostics-address=0".into(),
        ]);
        let env = [("POD_NAME", name.as_str()), ("POD_NAMESPACE", &self.namespace)];
        let log = management.folder().join(format!("{name}.log"));
        let mut process = Process::spawn(program, &args, &env, &log)?;
        let health = Api::on_port(health_port)?;
        process.wait_ready(|| health.text(pod.text("/containers/0/readinessProbe/httpGet/path")).map(drop))?;
        Ok(process)
    }

    /// Follows the webhook configuration's annotation to its Certificate, as cert-manager does.
    fn issue_certificate(&self, secret: &str) -> Result<PathBuf> {
        let management = self.management;
        let configuration = management.api().get(WEBHOOKS, "capi-pacer")?;
        let source = configuration.annotation("cert-manager.io/inject-ca-from").and_then(|from| from.split_once('/'));
        let (namespace, name) = source.context("nothing would inject the authority")?;
        let certificate = management.api().within(namespace).get(CERTIFICATE, name)?;
        ensure!(certificate["spec"]["secretName"] == secret, "the Pod mounts another Secret");

        let folder = management.folder().join(secret);
        management.issue_certificate(&folder, serde_json::from_value(certificate["spec"]["dnsNames"].clone())?)?;
        let authority = ByteString(fs::read(management.certificates().join("ca.crt"))?);
        let mut webhooks = configuration["webhooks"].clone();
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["caBundle"] = json!(authority);
        }
        management.api().patch(WEBHOOKS, configuration.name(), &json!({"webhooks": webhooks}))?;
        Ok(folder)
    }
}

/// The only change to the release: with no kube-proxy, the webhook's Service is a name for this machine.
fn on_loopback(mut manifest: Value, webhook_port: u16) -> Value {
    if manifest["kind"] == "Service" && manifest["metadata"]["name"] == "capi-pacer-webhook" {
        manifest["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
    }
    for webhook in manifest.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        webhook["clientConfig"]["service"]["port"] = webhook_port.into();
    }
    manifest
}

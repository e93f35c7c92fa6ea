//! The real clusterctl, with a local repository made by `hack/release`. We play cert-manager and the kubelet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Management;
use crate::kinds::{CERTIFICATE, DEPLOYMENT, ISSUER, WEBHOOKS};
use crate::{Api, Object, Process, free_port, tools};

const CORE: &str = "v1.14.2";
/// The release again under a later number, to upgrade to.
const LATER: &str = "v0.1.99";

pub struct Clusterctl<'m> {
    management: &'m Management,
    namespace: String,
    version: String,
    config: PathBuf,
    webhook_port: u16,
}

impl Management {
    /// Runs `clusterctl init --addon pacer`. No Pod runs until [`Clusterctl::run_pod`].
    pub fn clusterctl_init(&self, target_namespace: Option<&str>) -> Result<Clusterctl<'_>> {
        let repository = self.folder().join("repository");
        tools::stdout(Command::new(tools::root().join("hack/release")).arg(&repository).arg("provider"))?;
        let built = fs::read_dir(repository.join("addon-pacer"))?.next().context("no release was built")??;
        let clusterctl = Clusterctl {
            management: self,
            namespace: target_namespace.unwrap_or("capi-pacer-system").to_owned(),
            version: built.file_name().to_string_lossy().into_owned(),
            config: repository.join("clusterctl.yaml"),
            webhook_port: free_port()?,
        };
        clusterctl.complete_repository(&repository, &built.path())?;
        for kind in [ISSUER, CERTIFICATE] {
            self.api().define(kind, "none")?;
        }
        let (core, addon) = (format!("cluster-api:{CORE}"), format!("pacer:{}", clusterctl.version));
        let mut init = vec!["init", "--core", &core, "--bootstrap", "-", "--control-plane", "-", "--addon", &addon];
        init.extend(target_namespace.into_iter().flat_map(|namespace| ["--target-namespace", namespace]));
        clusterctl.run(&init)?;
        self.collect_garbage()?;
        Ok(clusterctl)
    }
}

impl Clusterctl<'_> {
    fn complete_repository(&self, repository: &Path, built: &Path) -> Result<()> {
        let mut components = tools::documents(&fs::read_to_string(built.join("addon-components.yaml"))?)?;
        for manifest in &mut components {
            self.lead_to_loopback(manifest);
        }
        let components: Vec<_> = components.iter().map(Value::to_string).collect();
        let metadata = fs::read_to_string(built.join("metadata.yaml"))?;
        let publish = |provider: &str, version: &str, file: &str, components: &str, metadata: &str| {
            let folder = repository.join(provider).join(version);
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("metadata.yaml"), metadata)?;
            fs::write(folder.join(file), components)?;
            anyhow::Ok(folder.join(file))
        };
        let addon =
            |version| publish("addon-pacer", version, "addon-components.yaml", &components.join("\n---\n"), &metadata);
        addon(LATER)?;

        // Cluster API itself already runs, so its provider is only an entry in the inventory.
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "capi-system"}});
        let series = json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata",
            "releaseSeries": [{"major": 1, "minor": 14, "contract": "v1beta2"}],
        });
        let core = publish("cluster-api", CORE, "core-components.yaml", &namespace.to_string(), &series.to_string())?;
        let config = json!({
            "providers": [
                {"name": "cluster-api", "type": "CoreProvider", "url": core},
                {"name": "pacer", "type": "AddonProvider", "url": addon(&self.version)?},
            ],
            "cert-manager": {"url": repository.join("cert-manager/v1.0.0/none.yaml")},
            "CAPI_PACER_IMAGE": "registry.example/capi-pacer",
        });
        Ok(fs::write(&self.config, config.to_string())?)
    }

    /// The only change to the release: with no kube-proxy, the webhook's Service is a name for this machine.
    fn lead_to_loopback(&self, manifest: &mut Value) {
        if manifest["kind"] == "Service" && manifest["metadata"]["name"] == "capi-pacer-webhook" {
            manifest["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
        }
        for webhook in manifest.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            webhook["clientConfig"]["service"]["port"] = self.webhook_port.into();
        }
    }

    fn spawn(&self, args: &[&str]) -> Result<Process> {
        let config = format!("--config={}", self.config.display());
        let kubeconfig = format!("--kubeconfig={}", self.management.kubeconfig().display());
        let env = [("CLUSTERCTL_DISABLE_VERSIONCHECK", "true"), ("GOPROXY", "off")];
        let log = self.management.folder().join(format!("clusterctl-{}.log", args[0]));
        Process::spawn(&tools::installed("bin/clusterctl")?, &[args, &[&config, &kubeconfig]].concat(), &env, &log)
    }

    pub fn run(&self, args: &[&str]) -> Result<()> {
        let mut clusterctl = self.spawn(args)?;
        ensure!(clusterctl.wait_exit()?.success(), "clusterctl {}: {}", args.join(" "), clusterctl.output()?);
        Ok(())
    }

    pub fn start_upgrade(&self) -> Result<Process> {
        self.spawn(&["upgrade", "apply", "--addon", &format!("pacer:{LATER}")])
    }

    /// Runs one Pod of the installed Deployment, with its arguments, account and certificate, until it is ready.
    pub fn run_pod(&self) -> Result<Process> {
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
        let mut process = Process::spawn(tools::capi_pacer()?, &args, &env, &log)?;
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
        webhooks[0]["clientConfig"]["caBundle"] = json!(authority);
        management.api().patch(WEBHOOKS, configuration.name(), &json!({"webhooks": webhooks}))?;
        Ok(folder)
    }
}

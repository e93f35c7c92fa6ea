//! The real clusterctl, with a local repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::Management;
use super::addon::{Addon, CORE, Files, LATER};
use crate::{Process, tools};

pub struct Clusterctl<'m> {
    pub addon: Addon<'m>,
    config: PathBuf,
    /// The version to upgrade to.
    next: String,
}

impl Management {
    /// Runs `clusterctl init --addon pacer`. No Pod runs until [`Addon::run_pod`].
    pub fn clusterctl_init(&self, target_namespace: Option<&str>) -> Result<Clusterctl<'_>> {
        let addon = Addon::build(self, target_namespace.unwrap_or("capi-pacer-system"))?;
        self.init(addon, None, target_namespace)
    }

    /// The same for the release at `source`. [`Clusterctl::start_upgrade`] then leads to the present one.
    pub fn clusterctl_init_earlier(&self, source: &Path) -> Result<Clusterctl<'_>> {
        let present = Addon::build(self, "capi-pacer-system")?;
        self.init(present.other_release(source)?, Some(&present), None)
    }

    fn init<'m>(
        &self,
        addon: Addon<'m>,
        next: Option<&Addon>,
        target_namespace: Option<&str>,
    ) -> Result<Clusterctl<'m>> {
        let (next, files) = next.map_or((LATER, &addon.files), |next| (&next.version, &next.files));
        let (config, next) =
            (write_repository(&self.folder().join("repository"), &addon, (next, files))?, next.to_owned());
        let (core, pacer) = (format!("cluster-api:{CORE}"), format!("pacer:{}", addon.version));
        let mut init = vec!["init", "--core", &core, "--bootstrap", "-", "--control-plane", "-", "--addon", &pacer];
        init.extend(target_namespace.into_iter().flat_map(|namespace| ["--target-namespace", namespace]));
        let clusterctl = Clusterctl { addon, config, next };
        clusterctl.run(&init)?;
        self.collect_garbage()?;
        Ok(clusterctl)
    }
}

/// Returns the path of clusterctl's configuration.
fn write_repository(repository: &Path, addon: &Addon, next: (&str, &Files)) -> Result<PathBuf> {
    let publish = |provider: &str, version: &str, file: &str, files: &Files| {
        let folder = repository.join(provider).join(version);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("metadata.yaml"), &files.metadata)?;
        fs::write(folder.join(file), &files.components)?;
        anyhow::Ok(folder.join(file))
    };
    let pacer = |(version, files)| publish("addon-pacer", version, "addon-components.yaml", files);
    pacer(next)?;
    let core = publish("cluster-api", CORE, "core-components.yaml", &Files::of_core())?;
    let config = json!({
        "providers": [
            {"name": "cluster-api", "type": "CoreProvider", "url": core},
            {"name": "pacer", "type": "AddonProvider", "url": pacer((&addon.version, &addon.files))?},
        ],
        "cert-manager": {"url": repository.join("cert-manager/v1.0.0/none.yaml")},
        "CAPI_PACER_IMAGE": "registry.example/capi-pacer",
    });
    let path = repository.join("clusterctl.yaml");
    fs::write(&path, config.to_string())?;
    Ok(path)
}

impl Clusterctl<'_> {
    fn spawn(&self, args: &[&str]) -> Result<Process> {
        let config = format!("--config={}", self.config.display());
        let kubeconfig = format!("--kubeconfig={}", self.addon.management.kubeconfig().display());
        let env = [("CLUSTERCTL_DISABLE_VERSIONCHECK", "true"), ("GOPROXY", "off")];
        let log = self.addon.management.folder().join(format!("clusterctl-{}.log", args[0]));
        Process::spawn(&tools::installed("bin/clusterctl")?, &[args, &[&config, &kubeconfig]].concat(), &env, &log)
    }

    pub fn run(&self, args: &[&str]) -> Result<()> {
        let mut clusterctl = self.spawn(args)?;
        ensure!(clusterctl.wait_exit()?.success(), "clusterctl {}: {}", args.join(" "), clusterctl.output()?);
        Ok(())
    }

    pub fn start_upgrade(&self) -> Result<Process> {
        self.spawn(&["upgrade", "apply", "--addon", &format!("pacer:{}", self.next)])
    }
}

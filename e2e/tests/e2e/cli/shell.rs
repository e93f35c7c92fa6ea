//! A user's shell: our program under all its names, the real kubectl and clusterctl, and nothing else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::ensure;
use e2e::kinds::MACHINE;
use e2e::{Kind, Process, Result, Site, Value, eventually, json, tools};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub struct Shell<'s> {
    site: &'s Site<'s>,
    home: PathBuf,
    env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl<'s> Shell<'s> {
    /// The administrator's, whose context has the site's namespace.
    pub fn of(site: &'s Site) -> Result<Self> {
        Self::new(site, "alice", site.management.kubeconfig())
    }

    /// That of a user who has these verbs on Cluster API's own kinds in the site, and no other right.
    pub fn of_tenant(site: &'s Site, name: &str, verbs: &[&str]) -> Result<Self> {
        let (account, namespace) = (Kind::new("v1", "ServiceAccount", "serviceaccounts"), site.namespace());
        site.apply(account, name, json!({}))?;
        let rule = json!({"apiGroups": ["cluster.x-k8s.io"], "resources": ["*"], "verbs": verbs});
        site.apply(Kind::new(RBAC, "Role", "roles"), name, json!({"rules": [rule]}))?;
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": namespace}]);
        let binding = json!({"roleRef": {"kind": "Role", "name": name}, "subjects": subjects});
        site.apply(Kind::new(RBAC, "RoleBinding", "rolebindings"), name, binding)?;

        let path = format!("{}/{name}/token", site.api().path(account));
        let answer = site.api().json("POST", &path, "application/json", &json!({"spec": {}}))?;
        let (port, token) = (site.management.api_server_port(), answer.text("/status/token"));
        let shell =
            Self::new(site, name, &site.management.write_kubeconfig(&format!("{namespace}-{name}"), port, token)?)?;
        let allowed = format!("kubectl auth can-i {} machines.cluster.x-k8s.io", verbs[0]);
        eventually("the Role is in force", || shell.ok(&allowed))?;
        Ok(shell)
    }

    pub fn new(site: &'s Site, user: &str, kubeconfig: &Path) -> Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let number = OPENED.fetch_add(1, Ordering::Relaxed);
        let home = site.management.folder().join(format!("{}-{user}-{number}", site.namespace()));
        fs::create_dir(&home)?;
        for name in ["capi-pacer", "kubectl-pacer", "clusterctl-pacer", "kubectl_complete-pacer"] {
            symlink(tools::capi_pacer()?, home.join(name))?;
        }
        for name in ["kubectl", "clusterctl"] {
            symlink(tools::installed(&format!("bin/{name}"))?, home.join(name))?;
        }
        let mut config: Value = serde_json::from_str(&fs::read_to_string(kubeconfig)?)?;
        config["contexts"][0]["context"]["namespace"] = site.namespace().into();
        fs::write(home.join("kubeconfig"), config.to_string())?;
        let folder = home.display();
        let env = vec![
            ("HOME", folder.to_string()),
            ("PATH", folder.to_string()),
            ("KUBECONFIG", format!("{folder}/kubeconfig")),
            ("USER", user.to_owned()),
            ("CLUSTERCTL_DISABLE_VERSIONCHECK", "true".to_owned()),
        ];
        Ok(Self { site, home, env })
    }

    /// As after `. file`, where that sets the PATH and the kubeconfig.
    pub fn source(&mut self, file: &Path) -> Result<()> {
        let values = self.ok(&format!(r#"PATH=; . '{}'; printf '%s\n' "$PATH" "$KUBECONFIG""#, file.display()))?;
        self.env.extend(["PATH", "KUBECONFIG"].into_iter().zip(values.lines().map(str::to_owned)));
        Ok(())
    }

    pub fn run(&self, line: &str) -> Result<Ran> {
        let output = Command::new("/bin/sh").args(["-c", line]).env_clear().envs(self.env.clone()).output()?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Ran { code: output.status.code().unwrap_or(-1), stdout, stderr })
    }

    /// The standard output of a line that must exit with this code.
    pub fn exits(&self, code: i32, line: &str) -> Result<String> {
        let mut ran = self.run(line)?;
        // The API server may be starved by the other scenarios. A user would try again too.
        if ran.code != code && ran.stderr.contains("the API server did not answer within") {
            ran = self.run(line)?;
        }
        ensure!(ran.code == code, "{line} should exit with {code}: {ran:#?}");
        Ok(ran.stdout)
    }

    pub fn ok(&self, line: &str) -> Result<String> {
        self.exits(0, line)
    }

    /// Checks that it fails with one line, which names the cause.
    pub fn refuses(&self, line: &str, cause: &str) -> Result<()> {
        let ran = self.run(line)?;
        let told = ran.stdout.is_empty() && ran.stderr.lines().count() == 1 && ran.stderr.contains(cause);
        ensure!(ran.code == 1 && told, "{line} should fail with one line that has {cause:?}: {ran:#?}");
        Ok(())
    }

    /// Starts one command in the background.
    pub fn start(&self, command: &str) -> Result<Process> {
        let env: Vec<_> = self.env.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let log = self.home.join(format!("{:x}.log", fastrand::u64(..)));
        Process::spawn(Path::new("/bin/sh"), &["-c", &format!("exec {command}")], &env, &log)
    }

    /// Each line with what it prints, less all that differs between runs.
    pub fn transcript(&self, lines: &[&str]) -> Result<String> {
        let mut text = Vec::new();
        for line in lines {
            let Ran { code, stdout, stderr } = self.run(line)?;
            let ending = if code == 0 { String::new() } else { format!("[exit {code}]\n") };
            text.push(format!("> {line}\n{stderr}{stdout}{ending}"));
        }
        let mut text = text.join("\n");
        let state = self.site.now();
        for machine in state.all(MACHINE) {
            text = text.replace(machine.name(), &format!("{}-xxxxx-xxxxx", machine.pool().unwrap_or("cp")));
        }
        for host in state.all(self.site.hardware.provider.kinds().host) {
            text = text.replace(host.name(), "HOST");
        }
        Ok(text.lines().map(timeless).collect::<Vec<_>>().join("\n"))
    }
}

/// A line with AGE for each "4m 05s", and TIME for each time.
fn timeless(line: &str) -> String {
    let is_age = |word: &str| word.strip_suffix(['s', 'm', 'h']).is_some_and(|count| count.parse::<u8>().is_ok());
    let is_time = |word: &str| word.contains('Z') && word.matches(':').count() == 2;
    let mut kept = String::new();
    for word in line.split_inclusive(' ') {
        let (bare, gap) = word.split_at(word.trim_end_matches([' ', ':', ',']).len());
        kept = match bare {
            bare if is_age(bare) => format!("{} AGE{gap}", kept.trim_end().trim_end_matches(" AGE")),
            bare if is_time(bare) => format!("{kept}TIME{gap}"),
            _ => kept + word,
        };
    }
    kept
}

/// Waits until a background command has printed this.
pub fn wait_printed(process: &Process, text: &str) -> Result<()> {
    eventually(&format!("it prints {text:?}"), || {
        let output = process.output()?;
        ensure!(output.contains(text), "it has printed:\n{output}");
        Ok(())
    })
}

//! What we ship works where it lands: the image, `cargo install`, the plugin archive and the Pod's manifest.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use e2e::kinds::{DEPLOYMENT, POD};
use e2e::tools::{self, stdout};
use e2e::{ClusterSpec, Kind, Manager, Object, PoolSpec, Refused, Result, Scenario, Site, Value, json, scenario};

const NAMESPACE: &str = "capi-pacer-system";

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(each_build_paces_a_rollout).alone(), scenario!(the_pods_fit_any_management_cluster)]
}

fn each_build_paces_a_rollout(site: &Site) -> Result<()> {
    let outside = tempfile::tempdir()?;
    // Cargo would take earlier output for that of the git checkout, unseen. So that goes first, from clean, and the
    // other two reuse its output unless they differ.
    stdout(cargo("clean")?.args(["--release", "--package=capi-pacer", "--package=pacer-core"]))?;
    let by_git = cargo_install(&["--git", &git_url()?, "capi-pacer"], &outside.path().join("by-git"))?;
    let release = outside.path().join("release");
    stdout(tools::without_cargo_variables(&mut Command::new(tools::root().join("hack/release"))).arg(&release))?;
    stdout(Command::new("sha256sum").args(["--check", "--strict", "checksums.txt"]).current_dir(&release))?;
    kubectl_runs_the_plugin(&release, outside.path())?;
    let by_path = cargo_install(&["--path", "."], &outside.path().join("by-path"))?;

    site.management.install_pacer()?;
    let pools = [PoolSpec::new("workers", 1, (0, 1)), PoolSpec::new("held", 1, (0, 1))];
    let (cluster, [workers, held]) = site.start(ClusterSpec::default(), pools)?;
    let start = held.hold()?;
    held.set_image("b")?;
    let paces = |name: &str, mut manager: Manager| {
        manager.wait_serving()?;
        held.wait_held("HeldByOperator")?;
        let edit = cluster.control_plane.begin_roll()?;
        workers.set_image(name)?;
        workers.wait_held("ControlPlaneBusy")?;
        let rolled = cluster.control_plane.finish()?;
        workers.wait_whole()?;
        workers.during(edit..=rolled).untouched()
    };
    paces("image", run_image(site, &release.join("capi-pacer-image.tar"), outside.path())?)?;
    paces("by-path", site.management.spawn_manager(&by_path, &[])?)?;
    paces("by-git", site.management.spawn_manager(&by_git, &[])?)?;
    held.during(start..).untouched()
}

/// Cargo with the target, folder and flags of `hack/release`, so that the dependencies are compiled once.
fn cargo(command: &str) -> Result<Command> {
    let target = stdout(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let folder = tools::root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let mut cargo = Command::new(env!("CARGO"));
    tools::without_cargo_variables(&mut cargo).env("RUSTFLAGS", "-C target-feature=+crt-static");
    cargo.args([command, "--quiet", "--locked", "--target", target.trim(), "--target-dir"]).arg(folder);
    cargo.current_dir(tools::root());
    Ok(cargo)
}

/// Returns a script that runs the program from where it was installed.
fn cargo_install(source: &[&str], root: &Path) -> Result<PathBuf> {
    stdout(cargo("install")?.args(source).arg("--root").arg(root))?;
    script(&root.join("run"), r#"cd "${0%/*}" && exec bin/capi-pacer "$@""#)
}

/// A repository whose one commit is the working tree, which may have no history or uncommitted changes.
fn git_url() -> Result<String> {
    let repository = tools::root().join("target/e2e/source.git");
    let _ = fs::remove_dir_all(&repository);
    stdout(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository))?;
    for args in [["add", "--all"], ["commit", "--message=The working tree"]] {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(tools::root());
        stdout(git.args(["--work-tree=.", "-c", "user.name=e2e", "-c", "user.email=e2e@localhost"]).args(args))?;
    }
    Ok(format!("file://{}", repository.display()))
}

fn kubectl_runs_the_plugin(release: &Path, folder: &Path) -> Result<()> {
    let krew = Object(tools::documents(&fs::read_to_string(release.join("pacer.yaml"))?)?.remove(0));
    let archive = krew.text("/spec/platforms/0/uri").trim_start_matches("file://");
    assert!(stdout(Command::new("sha256sum").arg(archive))?.starts_with(krew.text("/spec/platforms/0/sha256")));
    stdout(Command::new("tar").args(["--extract", "--file", archive]).current_dir(folder))?;
    assert!(folder.join("LICENSE").exists());
    let mut kubectl = Command::new(tools::installed("bin/kubectl")?);
    let version = stdout(kubectl.env_clear().env("PATH", folder).args(["pacer", "--version"]))?;
    assert!(version.contains(krew.text("/spec/version").trim_start_matches('v')), "{version}");
    Ok(())
}

/// Unpacks the image, adds what the kubelet would mount, and runs its entry point as its user on a read-only root.
fn run_image(site: &Site, archive: &Path, folder: &Path) -> Result<Manager> {
    assert!(fs::metadata(archive)?.len() <= 15_000_000);
    let (source, blobs, root) =
        (format!("oci-archive:{}", archive.display()), folder.join("blobs"), folder.join("root"));
    let skopeo =
        |args: &[&str]| stdout(Command::new(tools::installed("bin/skopeo")?).arg("--insecure-policy").args(args));
    skopeo(&["copy", &source, &format!("dir:{}", blobs.display())])?;
    let config = Object(serde_json::from_str(&skopeo(&["inspect", "--config", &source])?)?);
    assert_eq!(config["config"]["User"], "65532:65532");
    let manifest = Object(serde_json::from_slice(&fs::read(blobs.join("manifest.json"))?)?);
    let layer = blobs.join(manifest.text("/layers/0/digest").trim_start_matches("sha256:"));
    fs::create_dir(&root)?;
    let files = stdout(Command::new("tar").args(["-xvpf"]).arg(layer).current_dir(&root))?;
    let files: Vec<_> = files.lines().filter(|name| !name.ends_with('/')).collect();
    assert_eq!(files, ["LICENSE", "capi-pacer", "etc/ssl/certs/ca-certificates.crt"]);
    assert_eq!(fs::metadata(root.join("capi-pacer"))?.permissions().mode() & 0o777, 0o755);

    let management = site.management;
    let certificates = "/tmp/k8s-webhook-server/serving-certs";
    management.issue_certificate(&root.join(&certificates[1..]), vec!["127.0.0.1".into()])?;
    let account = root.join("var/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&account)?;
    fs::write(account.join("token"), management.pacer_token()?)?;
    fs::write(account.join("namespace"), NAMESPACE)?;
    fs::copy(management.certificates().join("ca.crt"), account.join("ca.crt"))?;

    let (port, entry) = (management.api_server_port(), config.text("/config/Entrypoint/0"));
    let runtime = format!(
        r#"export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT={port}
        exec unshare --map-root-user --mount sh -ec 'mount --bind -o ro "$0" "$0"; test ! -w "$0"
            exec unshare --map-user=65532 --map-group=65532 --root="$0" {entry} "$@"' "${{0%/*}}/root" "$@""#
    );
    let flags = ["--kubeconfig=", &format!("--webhook-cert-dir={certificates}")];
    management.spawn_manager(&script(&folder.join("runtime"), &runtime)?, &flags)
}

fn script(path: &Path, text: &str) -> Result<PathBuf> {
    fs::write(path, format!("#!/bin/sh\n{text}\n"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    Ok(path.to_owned())
}

/// No scheduler or kubelet runs here, so placement is checked on the manifests. Pod security is the API server's own.
fn the_pods_fit_any_management_cluster(site: &Site) -> Result<()> {
    let api = site.api().within(NAMESPACE);
    let deployment = api.get(DEPLOYMENT, "capi-pacer-manager")?;
    let pod = Object(deployment["spec"]["template"]["spec"].clone());
    let admit = |spec: &Value| {
        let body = json!({"metadata": {"name": "trial"}, "spec": spec});
        api.json("POST", &format!("{}?dryRun=All", api.path(POD)), "application/json", &body)
    };
    admit(&pod)?;
    let mut lax = pod.0.clone();
    lax["securityContext"] = Value::Null;
    ensure!(Refused::with(403, &admit(&lax).err().context("the restricted profile is not enforced")?));

    // One node must hold both replicas and the surge of an update, even if it is a control-plane node.
    assert_eq!(deployment.replicas(), 2);
    assert!(pod["affinity"].is_null() && pod["nodeSelector"].is_null() && pod["hostNetwork"].is_null());
    assert!(pod.items("/containers/0/ports").iter().all(|port| port["hostPort"].is_null()));
    let spread: Vec<_> = pod.items("/topologySpreadConstraints").iter().map(|c| &c["whenUnsatisfiable"]).collect();
    assert_eq!(spread, ["ScheduleAnyway"]);
    assert!(pod.items("/tolerations").iter().any(|t| t["key"] == "node-role.kubernetes.io/control-plane"));

    // A drain that we permitted must be able to evict us, and an update must leave one replica serving.
    let budget =
        api.get(Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"), "capi-pacer-manager")?;
    assert_eq!(budget["spec"]["selector"], deployment["spec"]["selector"]);
    assert_eq!(budget["spec"]["maxUnavailable"], 1);
    assert_eq!(budget["spec"]["unhealthyPodEvictionPolicy"], "AlwaysAllow");
    assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    Ok(())
}

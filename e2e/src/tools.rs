//! Where the programs are: those that `hack/tools` installs, and our own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// The root of the repository.
pub fn root() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}

/// A file under `.tools`, such as `bin/kubectl`.
pub fn installed(path: &str) -> Result<PathBuf> {
    let file = root().join(".tools").join(path);
    ensure!(file.exists(), ".tools/{path} is missing: run hack/tools");
    Ok(file)
}

/// The `capi-pacer` binary, brought up to date on first use.
pub fn capi_pacer() -> Result<&'static Path> {
    static BUILT: LazyLock<Result<PathBuf>> = LazyLock::new(build);
    BUILT.as_deref().map_err(|error| anyhow!("{error:#}"))
}

fn build() -> Result<PathBuf> {
    if let Some(program) = std::env::var_os("E2E_PROGRAM") {
        return Ok(program.into());
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bin=capi-pacer"]);
    cargo.arg("--message-format=json-render-diagnostics");
    stdout(without_cargo_variables(&mut cargo).current_dir(root()))?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no executable")
}

/// Build scripts watch these, so inheriting them from `cargo test` would rebuild dependencies at every run.
pub fn without_cargo_variables(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// The objects of a kustomization in this repository, with each `${VARIABLE:=default}` at its default.
pub fn kustomize(folder: &str) -> Result<Vec<Value>> {
    let mut kustomize = Command::new(installed("bin/kustomize")?);
    let built = stdout(kustomize.arg("build").arg(root().join(folder)))?;
    let mut pieces = built.split("${");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (variable, rest) = piece.split_once('}').context("an unclosed variable")?;
        let (_, default) = variable.split_once(":=").with_context(|| format!("{variable} has no default"))?;
        text.extend([default, rest]);
    }
    documents(&text)
}

pub fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(yaml)?)
}

/// Runs a command to its end, and fails if it does.
pub fn stdout(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let program = command.get_program().display();
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}

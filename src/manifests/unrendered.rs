//! Charts, kustomizations and variables. What they would apply is not what their files say, so each is
//! refused with the command that renders it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use pacer_core::names;
use pacer_core::text::plain;
use serde_json::Value;

use super::documents::yaml;
use super::fields::{get, items};
use super::inputs::{Source, label};
use crate::capi::Kind;

/// What a forecast goes by. Elsewhere, as in a node's scripts, `${NAME}` may be meant as it stands.
const DECISIVE: [&str; 16] = [
    "clusterName",
    "replicas",
    "version",
    "controlPlaneRef.name",
    "infrastructureRef.name",
    "infrastructureTemplate.name",
    "machineTemplate.infrastructureRef.name",
    "machineTemplate.spec.infrastructureRef.name",
    "template.spec.version",
    "template.spec.failureDomain",
    "template.spec.infrastructureRef.name",
    "template.spec.bootstrap.configRef.name",
    "topology.version",
    "topology.class",
    "topology.classRef.name",
    "topology.controlPlane.replicas",
];

/// How to render a text that seems to need it.
pub fn advice(text: &str) -> Option<&'static str> {
    if text.contains("${") {
        Some(
            "fill in each ${VARIABLE} first, with `clusterctl generate yaml --from FILE`, `flux envsubst` or `envsubst`",
        )
    } else {
        text.contains("{{").then_some("if it is a template, render it first, as with `helm template`")
    }
}

pub fn check_fields(kind: &Kind, metadata: &Value, spec: &Value) -> Result<()> {
    // A `wait-for` is a query, in which braces are at home.
    let settings = metadata["annotations"].as_object().into_iter().flatten();
    let settings = settings.filter(|(key, _)| key.starts_with(names::PREFIX) && !key.ends_with("wait-for"));
    let workers = items(get(spec, "topology.workers.machineDeployments")).iter().map(|worker| &worker["replicas"]);
    let values = [&metadata["name"], &metadata["namespace"]].into_iter().chain(DECISIVE.map(|path| get(spec, path)));
    for text in values.chain(workers).chain(settings.map(|(_, value)| value)).filter_map(Value::as_str) {
        if let Some(advice) = advice(text) {
            bail!("the {kind} has {}; {advice}", plain(text));
        }
    }
    Ok(())
}

/// `suspects` are the files that may hold manifests, whether or not they are to be read.
pub fn check_charts(read: &[Source], suspects: &[&PathBuf]) -> Result<()> {
    for folder in read.iter().filter_map(|source| folder_of(source, &["Chart.yaml"])) {
        if suspects.is_empty() || suspects.iter().any(|file| file.starts_with(folder.join("templates"))) {
            bail!("{0} is a chart; give what `helm template NAME {0}` prints", shown(folder));
        }
    }
    Ok(())
}

/// `holders` are the files that have manifests.
pub fn check_kustomizations(read: &[Source], holders: &[&Path]) -> Result<()> {
    let holders: Vec<_> = holders.iter().filter_map(|holder| holder.canonicalize().ok()).collect();
    for source in read {
        let Some(folder) = folder_of(source, &["kustomization.yaml", "kustomization.yml"]) else { continue };
        let kustomization = yaml::<Value>(&source.text).unwrap_or_default().pop().unwrap_or_default();
        let resolve = |entry: &str| folder.join(entry).canonicalize().ok();
        let entries = ["resources", "bases"].into_iter().flat_map(|key| items(&kustomization[key]));
        let listed: Vec<_> = entries.map(|entry| resolve(entry.as_str()?)).collect();
        let home = resolve(".");

        let is_listed = |holder: &Path| listed.iter().flatten().any(|entry| holder.starts_with(entry));
        let is_within = |path: &Path| home.as_ref().is_some_and(|home| path.starts_with(home));
        let concerned: Vec<_> = holders.iter().filter(|holder| is_within(holder) || is_listed(holder)).collect();
        // One that only lists all the files beside it builds to what they say.
        let mut keys = kustomization.as_object().into_iter().flat_map(|map| map.keys());
        let is_plain = keys.all(|key| ["apiVersion", "kind", "resources"].contains(&key.as_str()))
            && listed.iter().all(|entry| entry.as_deref().is_some_and(is_within))
            && concerned.iter().all(|holder| is_listed(holder));
        if holders.is_empty() || (!is_plain && (!concerned.is_empty() || source.has_clues())) {
            bail!("{0} is a kustomization; give what `kustomize build {0}` prints", shown(folder));
        }
    }
    Ok(())
}

fn folder_of<'a>(source: &'a Source, names: &[&str]) -> Option<&'a Path> {
    source.path.parent().filter(|_| names.iter().any(|name| source.path.ends_with(name)))
}

fn shown(folder: &Path) -> String {
    if folder == "" { ".".to_owned() } else { label(folder) }
}

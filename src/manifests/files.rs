//! From files, folders and standard input to the manifests that bear on a rollout.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use pacer_core::text::plain;
use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::{Manifest, is_control_plane, is_host, is_template, to_current};
use crate::capi::{Kind, Object, kind, object_name};

const MOST_MEBIBYTES: usize = 128;
const MOST_BYTES: usize = MOST_MEBIBYTES << 20;
const MOST_DEPTH: usize = 64;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const CORE: [Kind; 5] = [kind::CLUSTER, kind::POOL, kind::SET, kind::MACHINE, kind::CLASS];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Document {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Value,
    spec: Value,
    status: Value,
    items: Option<Vec<Spanned<Document>>>,
}

/// In the order given, and by name within a folder. `-` is standard input.
pub fn read(paths: &[PathBuf], recursive: bool) -> Result<Vec<Manifest>> {
    let (mut manifests, mut room) = (Vec::new(), MOST_BYTES);
    for path in paths {
        let before = manifests.len();
        for file in files(path, recursive).with_context(|| format!("cannot read {}", label(path)))? {
            let bytes = contents(&file, room).with_context(|| format!("cannot read {}", label(&file)))?;
            room -= bytes.len();
            manifests.extend(parse(&label(&file), &bytes)?);
        }
        // A template that rendered nothing must not pass for a harmless change.
        ensure!(manifests.len() > before, "{} has no Cluster, pool, control plane, template or host", label(path));
    }
    Ok(manifests)
}

fn label(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { plain(&path.to_string_lossy()) }
}

fn files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let is_manifest = path.extension().is_some_and(|own| EXTENSIONS.iter().any(|e| own.eq_ignore_ascii_case(e)));
        // Editors and archivers leave hidden files.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // A link to a folder is not followed: it may loop.
        if recursive && entry.file_type()?.is_dir() {
            found.extend(files(&path, recursive)?);
        } else if is_manifest && !path.is_dir() {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

fn contents(path: &Path, room: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(room as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= room, "the input is larger than {MOST_MEBIBYTES} MiB");
    Ok(bytes)
}

pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Aliases count as what they stand for, so they can make little more of a file than its size allows.
    let allowance = 2 * text.len() + 100_000;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_documents: allowance,
            max_events: allowance,
            max_nodes: allowance,
            max_total_scalar_bytes: 10 * allowance,
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    let documents: Vec<Spanned<Document>> =
        serde_saphyr::from_str_multiple_with_options(&text, options).map_err(|error| {
            let why =
                error.render_with_formatter(&UserMessageFormatter).replace("mapping start", "a Kubernetes object");
            anyhow!("{file}: {}", plain(&why))
        })?;
    let mut manifests = Vec::new();
    documents.into_iter().try_for_each(|document| collect(file, document, &mut manifests))?;
    Ok(manifests)
}

fn collect(file: &str, document: Spanned<Document>, manifests: &mut Vec<Manifest>) -> Result<()> {
    let (origin, mut document) = (format!("{file}:{}", document.referenced.line()), document.value);
    if let Some(items) = document.items.take() {
        return items.into_iter().try_for_each(|item| collect(file, item, manifests));
    }
    if let Some(kind) = relevant_kind(&document).with_context(|| origin.clone())? {
        manifests.push(manifest(kind, document, &origin).context(origin)?);
    }
    Ok(())
}

fn relevant_kind(document: &Document) -> Result<Option<Kind>> {
    let (Some(api_version), Some(name)) = (&document.api_version, &document.kind) else {
        // Such as a chart's values, which are no object at all.
        ensure!(document.metadata.is_null() && document.spec.is_null(), "the object lacks apiVersion or kind");
        return Ok(None);
    };
    let (group, version) = api_version.trim().split_once('/').unwrap_or_default();
    let kind = Kind { group: group.to_owned().into(), name: name.trim().to_owned().into() };
    let is_like = |core: &&Kind| core.name.eq_ignore_ascii_case(&kind.name) && core.group.eq_ignore_ascii_case(group);
    match CORE.iter().find(is_like) {
        Some(core) if *core != kind => bail!("{kind} in {} is spelt {core} in {}", plain(group), core.group),
        Some(_) if !["v1beta1", kind::VERSION].contains(&version) => {
            bail!("{} is not supported; write {group}/{}", plain(api_version), kind::VERSION)
        }
        Some(_) => Ok(Some(kind)),
        None => {
            let is_relevant = is_control_plane(&kind) || is_template(&kind) || is_host(&kind);
            Ok(is_relevant.then_some(kind))
        }
    }
}

fn manifest(kind: Kind, mut document: Document, origin: &str) -> Result<Manifest> {
    let name = document.metadata["name"].as_str().filter(|name| !name.is_empty());
    let name = name.with_context(|| format!("the {kind} has no metadata.name"))?.to_owned();
    for name in document.metadata["namespace"].as_str().filter(|name| !name.is_empty()).into_iter().chain([&*name]) {
        ensure!(object_name(name)? == name, "\"{}\" is no name: one has no capitals and no spaces", plain(name));
    }
    ensure!(document.spec.is_null() || document.spec.is_object(), "the spec of {kind} {name} is no mapping");
    let mut removed = Vec::new();
    for map in ["annotations", "labels"] {
        let Some(entries) = document.metadata[map].as_object_mut() else { continue };
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
            bail!("{} on {kind} {name} must be a string: put its value in quotes", plain(key));
        }
        let nulls = entries.iter().filter(|(_, value)| map == "annotations" && value.is_null());
        removed.extend(nulls.map(|(key, _)| key.clone()));
        entries.retain(|_, value| value.is_string());
    }
    let mut object: Object = serde_json::from_value(json!({"metadata": document.metadata}))
        .with_context(|| format!("the metadata of {kind} {name} cannot be read"))?;
    (object.spec, object.status) = (document.spec, document.status);
    object.metadata.namespace.take_if(|namespace| namespace.is_empty());
    to_current(&kind, &mut object);
    Ok(Manifest { kind, object, removed, origin: origin.to_owned() })
}

//! From the text of one file to the manifests in it that bear on a rollout.

use anyhow::{Context, Result, anyhow, bail, ensure};
use pacer_core::text::plain;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::convert::drop_false_flags;
use super::{MACHINE_POOL, Manifest, is_control_plane, is_host, is_infrastructure_machine, is_template};
use super::{to_current, unrendered};
use crate::capi::{Kind, Object, host_kinds, kind, object_name};

const MOST_DEPTH: usize = 64;
const CORE: [Kind; 6] = [kind::CLUSTER, kind::POOL, kind::SET, kind::MACHINE, kind::CLASS, MACHINE_POOL];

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

pub fn parse(file: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let documents: Vec<Spanned<Document>> =
        yaml(&text).map_err(|error| anyhow!("{file}: {}", explain(&error, &text)))?;
    let mut manifests = Vec::new();
    documents.into_iter().try_for_each(|document| collect(file, document, &mut manifests))?;
    Ok(manifests)
}

/// The parser's message, and the cause where its line shows one that the eye would miss.
fn explain(error: &serde_saphyr::Error, text: &str) -> String {
    let why =
        plain(&error.render_with_formatter(&UserMessageFormatter)).replace("mapping start", "a Kubernetes object");
    let number = error.location().and_then(|at| usize::try_from(at.line()).ok()?.checked_sub(1));
    let line = number.and_then(|number| text.lines().nth(number)).unwrap_or_default();
    // The parser stumbles only some lines after a template's `{{ if }}`.
    let action = text.lines().find(|line| line.trim_start().starts_with("{{"));
    let space = line.contains('\u{a0}').then_some("that line has a no-break space");
    let cause = space.or_else(|| unrendered::advice(line)).or_else(|| unrendered::advice(action?));
    cause.map_or(why.clone(), |cause| format!("{why}; {cause}"))
}

/// The documents of a YAML or JSON text.
pub fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Box<serde_saphyr::Error>> {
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
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(Box::new)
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
        if document.metadata.is_null() && document.spec.is_null() {
            return Ok(None);
        }
        let kind = document.kind.as_deref().and_then(|name| kind_named(name.trim()));
        return kind.map(Some).context("the object lacks apiVersion or kind");
    };
    // Or a slip of the pen would pass for another kind, and so for the object's removal.
    let is_word = |text: &str, marks: &str| text.trim().chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    ensure!(is_word(name, "") && is_word(api_version, "./-"), "{} in {} is no kind", plain(name), plain(api_version));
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
            Ok((is_relevant || is_infrastructure_machine(&kind)).then_some(kind))
        }
    }
}

/// A fragment may leave out its `apiVersion`, where its kind tells the group.
fn kind_named(name: &str) -> Option<Kind> {
    let part = match name {
        _ if name.ends_with("ControlPlane") || name.ends_with("ControlPlaneTemplate") => "controlplane",
        _ if name.ends_with("MachineTemplate") => "infrastructure",
        _ if name.ends_with("ConfigTemplate") => "bootstrap",
        _ => return CORE.into_iter().chain(host_kinds()).find(|kind| kind.name == name),
    };
    Some(Kind { group: format!("{part}.{}", kind::GROUP).into(), name: name.to_owned().into() })
}

fn manifest(kind: Kind, mut document: Document, origin: &str) -> Result<Manifest> {
    unrendered::check_fields(&kind, &document.metadata, &document.spec)?;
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
    if kind.name.starts_with("Kubeadm") && document.api_version.is_some_and(|text| text.ends_with("/v1beta1")) {
        drop_false_flags(&mut document.spec);
    }
    let mut object: Object = serde_json::from_value(json!({"metadata": document.metadata}))
        .with_context(|| format!("the metadata of {kind} {name} cannot be read"))?;
    (object.spec, object.status) = (document.spec, document.status);
    object.metadata.namespace.take_if(|namespace| namespace.is_empty());
    object.metadata.managed_fields = Option::deserialize(&document.metadata["managedFields"])
        .with_context(|| format!("the managed fields of {kind} {name} cannot be read"))?;
    to_current(&kind, &mut object);
    Ok(Manifest { kind, object, removed, origin: origin.to_owned() })
}

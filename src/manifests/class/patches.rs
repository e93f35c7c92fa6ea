//! Runs a class's inline patches on one template. A patch that cannot be run is noted with all that it
//! could depend on.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Unknowns, gotemplate};
use crate::manifests::documents::yaml;
use crate::manifests::fields::{get, items};

/// What a template is used for.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    ControlPlane,
    /// With the name of their class.
    Workers(&'a str),
}

/// The patched spec. That of a template which we do not have holds just what the patches write.
pub fn apply(
    patches: &[Value],
    reference: &Value,
    spec: Option<&Value>,
    target: Target,
    variables: &Value,
    unknowns: &mut Unknowns,
) -> Value {
    let mut template = json!({"spec": spec});
    for patch in patches {
        let name = patch["name"].as_str().unwrap_or_default();
        let definitions = items(&patch["definitions"]).iter().filter(|d| selects(&d["selector"], reference, target));
        let steps: Vec<_> = definitions.flat_map(|definition| items(&definition["jsonPatches"])).collect();
        let is_external = !get(patch, "external.generatePatchesExtension").is_null()
            || !get(patch, "external.generateExtension").is_null();
        if steps.is_empty() && !is_external {
            continue;
        }
        let run = || {
            if !is_enabled(patch, variables)? {
                return Ok(None);
            }
            ensure!(!is_external, "it calls an extension");
            let mut draft = template.clone();
            steps.iter().try_for_each(|step| take_step(&mut draft, step, variables, spec.is_some()))?;
            Ok(Some(draft))
        };
        match run() {
            Ok(draft) => template = draft.unwrap_or(template),
            Err(why) => {
                let source = json!([patch["enabledIf"], patch["external"], steps]);
                let inputs = unknowns.entry(format!("the patch {name} is not run, as {why}")).or_default();
                inputs.extend(used_by(&source.to_string(), variables, is_external));
                inputs.insert(format!("patches.{name}.{}", reference["kind"].as_str().unwrap_or_default()), source);
            }
        }
    }
    template["spec"].take()
}

fn selects(selector: &Value, reference: &Value, target: Target) -> bool {
    let is_for_target = match target {
        Target::ControlPlane => get(selector, "matchResources.controlPlane") == true,
        Target::Workers(class) => {
            let names = items(get(selector, "matchResources.machineDeploymentClass.names"));
            names.iter().filter_map(Value::as_str).any(|name| {
                name == class
                    || name.strip_prefix('*').is_some_and(|ending| class.ends_with(ending))
                    || name.strip_suffix('*').is_some_and(|beginning| class.starts_with(beginning))
            })
        }
    };
    is_for_target && ["apiVersion", "kind"].iter().all(|key| selector[key] == reference[key])
}

fn is_enabled(patch: &Value, variables: &Value) -> Result<bool> {
    patch["enabledIf"].as_str().map_or(Ok(true), |condition| Ok(rendered(condition, variables)? == true))
}

fn take_step(template: &mut Value, step: &Value, variables: &Value, is_known: bool) -> Result<()> {
    let value = match (get(step, "valueFrom.variable").as_str(), get(step, "valueFrom.template").as_str()) {
        (Some(name), _) => {
            let pointer = format!("/{}", name.replace(['.', '['], "/").replace(']', ""));
            let value = variables.pointer(&pointer).filter(|value| !value.is_null());
            value.with_context(|| format!("the variable {name} is not set"))?.clone()
        }
        (None, Some(text)) => rendered(text, variables)?,
        (None, None) => step["value"].clone(),
    };
    let path = step["path"].as_str().filter(|path| path.starts_with("/spec/")).context("a path is outside the spec")?;
    if is_known {
        let operation = serde_json::from_value(json!({"op": step["op"], "path": path, "value": value}))?;
        return json_patch::patch(template, &[operation]).map_err(|_| anyhow!("the template has no place for {path}"));
    }
    let place = path[1..].split('/').fold(template, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        // Each item that is appended gets a key of its own.
        let key = if key == "-" { parent.as_object().map_or(0, serde_json::Map::len).to_string() } else { key.into() };
        &mut parent[key]
    });
    *place = value;
    Ok(())
}

fn rendered(text: &str, variables: &Value) -> Result<Value> {
    let documents = yaml(&gotemplate::render(text, variables)?).map_err(|_| anyhow!("it renders no YAML"))?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

/// The variables whose names a patch has. An extension gets them all.
fn used_by(source: &str, variables: &Value, is_external: bool) -> BTreeMap<String, Value> {
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let takes_all = is_external || [" . ", " .}", "(.)"].iter().any(|dot| source.contains(dot));
    let own = fields(variables).into_iter().filter(|(name, _)| name != "builtin");
    let own = own.filter(|(name, _)| takes_all || source.contains(name));
    let mut used: BTreeMap<_, _> =
        own.map(|(name, value)| (format!("spec.topology.variables.{name}"), value)).collect();
    for (owner, builtins) in fields(&variables["builtin"]).into_iter().filter(|_| source.contains("builtin")) {
        let named = fields(&builtins).into_iter().filter(|(name, _)| source.contains(&format!(".{name}")));
        used.extend(named.map(|(name, value)| (format!("builtin.{owner}.{name}"), value)));
    }
    used
}

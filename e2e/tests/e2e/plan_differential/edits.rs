//! The edits that are drawn. None says what it should lead to: that is for the controllers to show.

use e2e::kinds::{CLUSTER, CLUSTER_CLASS, KUBEADM_CONFIG_TEMPLATE, KUBEADM_CONTROL_PLANE as PLANE, POOL};
use e2e::{Kind, Value, json};
use fastrand::Rng;

use super::checkout::{Checkout, PLANE_TEMPLATE, machine_template};

const MOST_POOLS: usize = 3;
const WORKERS: &str = "/spec/topology/workers/machineDeployments";
const WORKER_CLASSES: &str = "/spec/workers/machineDeployments";

/// A branch in the making.
pub struct Draft<'a> {
    checkout: Checkout,
    dice: &'a mut Rng,
    /// Of the edit, so that each name and value is one that has not been used.
    number: u64,
}

/// Its title, and what it does. It may find that it has nothing to work on.
pub type Edit = (&'static str, fn(&mut Draft) -> Option<()>);

#[rustfmt::skip]
pub const PLAIN: &[Edit] = &[
    ("add a pool", |d| d.copy_pool(false)),
    ("rename a pool", |d| d.copy_pool(true)),
    ("remove a pool", |d| d.remove_pool()),
    ("rename a machine template", |d| d.rename(machine_template(), None)),
    ("rename the bootstrap template", |d| d.rename(KUBEADM_CONFIG_TEMPLATE, None)),
    ("edit a machine template", |d| d.toggle(machine_template(), "/spec/template/spec/image/checksum", d.word())),
    ("a pool's failure domain", |d| d.toggle(POOL, "/spec/template/spec/failureDomain", d.word())),
    ("a pool's labels", |d| d.toggle(POOL, "/spec/template/metadata", json!({"labels": {"tier": d.word()}}))),
    ("a pool's drain timeout", |d| d.toggle(POOL, "/spec/template/spec/deletion", json!({"nodeDrainTimeoutSeconds": 9}))),
    ("a pool's strategy", |d| d.toggle(POOL, "/spec/rollout", strategy(0, 1))),
    ("a pool's replicas", |d| d.toggle(POOL, "/spec/replicas", json!(2))),
    ("a pool's setting", |d| d.toggle(POOL, "/metadata/annotations", json!({"capi-pacer.io/soak": "1m"}))),
    ("a pool's version", |d| d.set(POOL, "/spec/template/spec/version", d.version(33))),
    ("a pool that cannot move", |d| d.set(POOL, "/spec/rollout", strategy(0, 0))),
    ("the control plane's version", |d| d.set(PLANE, "/spec/version", d.version(33))),
    ("a skipped minor", |d| d.set(PLANE, "/spec/version", d.version(35))),
    ("the control plane's commands", |d| d.toggle(PLANE, "/spec/kubeadmConfigSpec/preKubeadmCommands", json!([d.word()]))),
    ("a flag that is false", |d| d.toggle(PLANE, "/spec/kubeadmConfigSpec/ntp", json!({"enabled": false}))),
    ("a default spelt out", |d| d.toggle(PLANE, "/spec/kubeadmConfigSpec/format", json!("cloud-config"))),
    ("no taints", |d| {
        let none = json!({"nodeRegistration": {"taints": []}});
        d.toggle(PLANE, "/spec/kubeadmConfigSpec/initConfiguration", none.clone())?;
        d.toggle(PLANE, "/spec/kubeadmConfigSpec/joinConfiguration", none)
    }),
    ("the control plane's remediation", |d| d.toggle(PLANE, "/spec/remediation", json!({"maxRetry": 2}))),
    ("the control plane's drain timeout", |d| d.toggle(PLANE, "/spec/machineTemplate/spec/deletion", json!({"nodeDrainTimeoutSeconds": 9}))),
    ("an immutable field", |d| d.set(PLANE, "/spec/kubeadmConfigSpec/clusterConfiguration/certificatesDir", d.word())),
    ("deleting first with one replica", |d| d.set(PLANE, "/spec/rollout", json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}}))),
];

#[rustfmt::skip]
pub const WITH_CLASS: &[Edit] = &[
    ("add a pool", |d| d.copy_worker(false)),
    ("rename a pool", |d| d.copy_worker(true)),
    ("remove a pool", |d| d.remove_worker()),
    ("a pool's class", |d| {
        let worker = d.item(CLUSTER, WORKERS)?;
        worker["class"] = if worker["class"] == "big" { "small" } else { "big" }.into();
        Some(())
    }),
    ("a class that is not defined", |d| d.item(CLUSTER, WORKERS).map(|worker| worker["class"] = "huge".into())),
    ("a pool's failure domain", |d| d.toggle_in(CLUSTER, WORKERS, "failureDomain", d.word())),
    ("a pool's replicas", |d| d.toggle_in(CLUSTER, WORKERS, "replicas", json!(2))),
    ("a pool's override", |d| d.toggle_in(CLUSTER, WORKERS, "variables", json!({"overrides": [{"name": "image", "value": d.word()}]}))),
    ("a variable with a default", |d| d.toggle_variable("image", d.word())),
    ("a variable that enables a patch", |d| d.toggle_variable("banner", d.word())),
    ("a variable of the control plane", |d| d.toggle_variable("ntp", json!({"server": d.word()}))),
    ("a variable that no patch uses", |d| d.toggle_variable("unused", d.word())),
    ("a variable that is not defined", |d| d.toggle_variable("typo", d.word())),
    ("the version", |d| d.set(CLUSTER, "/spec/topology/version", d.version(33))),
    ("a skipped minor", |d| d.set(CLUSTER, "/spec/topology/version", d.version(35))),
    ("a downgrade", |d| d.set(CLUSTER, "/spec/topology/version", json!("v1.33.0"))),
    ("a default of the class", |d| d.set(CLUSTER_CLASS, "/spec/variables/0/schema/openAPIV3Schema/default", d.word())),
    ("a patch is switched", |d| d.toggle(CLUSTER_CLASS, "/spec/patches/0/enabledIf", json!("false"))),
    ("a worker class's failure domain", |d| d.toggle_in(CLUSTER_CLASS, WORKER_CLASSES, "failureDomain", d.word())),
    ("a worker class's strategy", |d| d.toggle_in(CLUSTER_CLASS, WORKER_CLASSES, "rollout", strategy(0, 1))),
    ("a worker class's labels", |d| d.toggle_in(CLUSTER_CLASS, WORKER_CLASSES, "metadata", json!({"labels": {"tier": d.word()}}))),
    ("rename a machine template", |d| d.rename(machine_template(), None)),
    ("replace a machine template", |d| d.rename(machine_template(), Some(json!({"image": {"url": d.word()}})))),
    ("edit the bootstrap template", |d| d.toggle(KUBEADM_CONFIG_TEMPLATE, "/spec/template/spec/postKubeadmCommands", json!([d.word()]))),
    ("replace the control plane's template", |d| d.rename(PLANE_TEMPLATE, Some(json!({"kubeadmConfigSpec": {"postKubeadmCommands": [d.word()]}})))),
    ("edit the control plane's template", |d| d.set(PLANE_TEMPLATE, "/spec/template/spec/kubeadmConfigSpec/bootCommands", json!([d.word()]))),
];

pub fn draw(edits: &[Edit], main: &Checkout, dice: &mut Rng, number: u64) -> (&'static str, Checkout) {
    loop {
        let (title, edit) = edits[dice.usize(..edits.len())];
        let mut draft = Draft { checkout: main.clone(), dice, number };
        if edit(&mut draft).is_some() {
            return (title, draft.checkout);
        }
    }
}

fn strategy(surge: u32, unavailable: u32) -> Value {
    json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

/// Removes a field that is there, and sets one that is not.
fn toggle(parent: &mut Value, key: &str, value: Value) -> Option<()> {
    let fields = parent.as_object_mut()?;
    if fields.remove(key).is_none() {
        fields.insert(key.to_owned(), value);
    }
    Some(())
}

impl Draft<'_> {
    fn word(&self) -> Value {
        format!("w{}", self.number).into()
    }

    fn version(&self, minor: u32) -> Value {
        format!("v1.{minor}.{}", self.number + 1).into()
    }

    fn positions(&self, kind: Kind) -> Vec<usize> {
        (0..self.checkout.0.len()).filter(|&position| self.checkout.0[position].0 == kind).collect()
    }

    /// A field of any one object of this kind.
    fn field(&mut self, kind: Kind, pointer: &str) -> Option<&mut Value> {
        let position = self.dice.choice(self.positions(kind))?;
        self.checkout.0[position].1.pointer_mut(pointer)
    }

    /// Any one item of a list.
    fn item(&mut self, kind: Kind, pointer: &str) -> Option<&mut Value> {
        let roll = self.dice.usize(..);
        let list = self.field(kind, pointer)?.as_array_mut()?;
        let position = roll % list.len();
        list.get_mut(position)
    }

    fn set(&mut self, kind: Kind, pointer: &str, value: Value) -> Option<()> {
        let (parent, key) = pointer.rsplit_once('/')?;
        self.field(kind, parent).map(|parent| parent[key] = value)
    }

    fn toggle(&mut self, kind: Kind, pointer: &str, value: Value) -> Option<()> {
        let (parent, key) = pointer.rsplit_once('/')?;
        toggle(self.field(kind, parent)?, key, value)
    }

    fn toggle_in(&mut self, kind: Kind, list: &str, key: &str, value: Value) -> Option<()> {
        toggle(self.item(kind, list)?, key, value)
    }

    fn toggle_variable(&mut self, name: &str, value: Value) -> Option<()> {
        let topology = self.field(CLUSTER, "/spec/topology")?.as_object_mut()?;
        let mut variables: Vec<Value> =
            serde_json::from_value(topology.remove("variables").unwrap_or(json!([]))).ok()?;
        if variables.extract_if(.., |variable| variable["name"] == name).count() == 0 {
            variables.push(Value::from_iter([("name", name.into()), ("value", value)]));
        }
        topology.extend((!variables.is_empty()).then(|| ("variables".to_owned(), variables.into())));
        Some(())
    }

    /// Gives a template another name, here and wherever it is referred to, and perhaps another spec.
    fn rename(&mut self, kind: Kind, spec: Option<Value>) -> Option<()> {
        let name = self.word();
        let template = self.field(kind, "")?;
        let old = std::mem::replace(&mut template["metadata"]["name"], name.clone());
        json_patch::merge(&mut template["spec"]["template"]["spec"], &spec.unwrap_or(json!({})));
        let [from, to] = [old, name].map(|name| format!(r#""kind":"{}","name":{name}"#, kind.name));
        for (_, manifest) in &mut self.checkout.0 {
            *manifest = serde_json::from_str(&manifest.to_string().replace(&from, &to)).ok()?;
        }
        Some(())
    }

    fn copy_pool(&mut self, drops_original: bool) -> Option<()> {
        let pools = self.positions(POOL);
        let position =
            self.dice.choice(pools.iter().copied()).filter(|_| drops_original || pools.len() < MOST_POOLS)?;
        let mut copy =
            if drops_original { self.checkout.0.remove(position) } else { self.checkout.0[position].clone() };
        copy.1["metadata"]["name"] = self.word();
        self.checkout.0.push(copy);
        Some(())
    }

    fn remove_pool(&mut self) -> Option<()> {
        let pools = Some(self.positions(POOL)).filter(|pools| pools.len() > 1)?;
        self.checkout.0.remove(self.dice.choice(pools)?);
        Some(())
    }

    fn copy_worker(&mut self, drops_original: bool) -> Option<()> {
        let (name, original) = (self.word(), self.item(CLUSTER, WORKERS)?.clone());
        let workers = self.field(CLUSTER, WORKERS)?.as_array_mut()?;
        workers.retain(|worker| !drops_original || *worker != original);
        workers.push(original);
        workers.last_mut()?["name"] = name;
        (workers.len() <= MOST_POOLS).then_some(())
    }

    fn remove_worker(&mut self) -> Option<()> {
        let chosen = self.item(CLUSTER, WORKERS)?.clone();
        let workers = self.field(CLUSTER, WORKERS)?.as_array_mut()?;
        workers.retain(|worker| *worker != chosen);
        (!workers.is_empty()).then_some(())
    }
}

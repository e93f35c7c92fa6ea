//! What a ClusterClass makes of a Cluster's topology: its control plane and its pools, with their
//! templates patched.

mod gotemplate;
mod patches;
mod variables;

use std::collections::BTreeMap;

use pacer_core::version::Version;
use serde_json::{Value, json};

use self::patches::Target;
pub use self::variables::store_defaults;
use super::fields::{get, items, set};
use super::{Id, Objects, convert};
use crate::capi::{Kind, Object, kind};

/// These stand for the kinds of a class that we do not have.
pub const SOME_PLANE: Kind = Kind::of("controlplane.cluster.x-k8s.io", "ControlPlane");
pub const SOME_TEMPLATE: Kind = Kind::of("infrastructure.cluster.x-k8s.io", "MachineTemplate");

/// A field of a worker entry, which overrides that of its class, and where the pool has it.
const POOL_FIELDS: [(&str, &str); 6] = [
    ("replicas", "replicas"),
    ("rollout", "rollout"),
    ("deletion.order", "deletion.order"),
    ("failureDomain", "template.spec.failureDomain"),
    ("minReadySeconds", "template.spec.minReadySeconds"),
    ("taints", "template.spec.taints"),
];

pub struct Topology<'a> {
    pub id: &'a Id,
    pub cluster: &'a Object,
    pub class: Option<&'a Object>,
    objects: &'a Objects,
}

/// A control plane or a pool, as the topology would write it but for its version and its references.
pub struct Member {
    pub kind: Kind,
    pub annotations: Value,
    pub spec: Value,
    pub infrastructure: Option<Template>,
    pub bootstrap: Option<Template>,
    pub unknowns: Unknowns,
}

pub struct Template {
    pub kind: Kind,
    pub spec: Value,
}

/// Each reason why a member may not be as we make it, with the fields on which that part of it depends.
/// While those stay the same, so does that part.
pub type Unknowns = BTreeMap<String, BTreeMap<String, Value>>;

impl<'a> Topology<'a> {
    /// `None` for any object but a Cluster with a topology.
    pub fn of(id: &Id, objects: &'a Objects) -> Option<Self> {
        let (id, cluster) = objects.get_key_value(id).filter(|(id, _)| id.kind == kind::CLUSTER)?;
        let class = class_of(id, cluster).and_then(|class| objects.get(&class));
        cluster.spec["topology"].is_object().then_some(Self { id, cluster, class, objects })
    }

    pub fn field(&self, path: &str) -> &'a Value {
        get(&self.cluster.spec["topology"], path)
    }

    pub fn class_field(&self, path: &str) -> &'a Value {
        self.class.map_or(&Value::Null, |class| get(&class.spec, path))
    }

    pub fn workers(&self) -> &'a [Value] {
        items(self.field("workers.machineDeployments"))
    }

    pub fn worker_class(&self, worker: &Value) -> &'a Value {
        let classes = items(self.class_field("workers.machineDeployments"));
        classes.iter().find(|class| class["class"] == worker["class"]).unwrap_or(&Value::Null)
    }

    /// The class's last version of each minor, which is the one that a chained upgrade goes through.
    pub fn versions(&self) -> BTreeMap<u64, String> {
        let listed = items(self.class_field("kubernetesVersions")).iter().filter_map(Value::as_str);
        listed.filter_map(|version| Some((Version::parse(version)?.minor(), version.to_owned()))).collect()
    }

    pub fn control_plane(&self, name: &str) -> Member {
        let (entry, class) = (self.field("controlPlane"), self.class_field("controlPlane"));
        let mut member = self.member(SOME_PLANE, entry, class);
        let builtin = json!({"controlPlane": self.builtin(name, entry, class)});
        let variables = self.variables(entry, &builtin);
        let mut render = |reference| self.render(reference, Target::ControlPlane, &variables, &mut member.unknowns);
        let (plane, machine) = (render(&class["templateRef"]), render(get(class, "machineInfrastructure.templateRef")));
        if let Some(Template { kind, spec }) = plane {
            member.kind = Kind { name: kind.name.trim_end_matches("Template").to_owned().into(), ..kind };
            json_patch::merge(
                &mut member.spec,
                &json!(get(&spec, "template.spec").as_object().cloned().unwrap_or_default()),
            );
            convert::control_plane(&member.kind, &mut member.spec);
            member.infrastructure = machine;
        }
        for path in ["replicas", "rollout.after"].into_iter().filter(|path| !get(entry, path).is_null()) {
            set(&mut member.spec, path, get(entry, path).clone());
        }
        member
    }

    pub fn pool(&self, worker: &Value, name: &str) -> Member {
        let class = self.worker_class(worker);
        let mut member = self.member(kind::POOL, worker, class);
        for (from, to) in POOL_FIELDS {
            if let Some(value) = [worker, class].into_iter().map(|root| get(root, from)).find(|v| !v.is_null()) {
                set(&mut member.spec, to, value.clone());
            }
        }
        let variables = self.variables(worker, &json!({"machineDeployment": self.builtin(name, worker, class)}));
        let target = Target::Workers(worker["class"].as_str().unwrap_or_default());
        let mut render = |path| self.render(get(class, path), target, &variables, &mut member.unknowns);
        let (machine, bootstrap) = (render("infrastructure.templateRef"), render("bootstrap.templateRef"));
        Member { infrastructure: machine.or(member.infrastructure), bootstrap, ..member }
    }

    /// As much of a member as can be told without templates.
    fn member(&self, kind: Kind, entry: &Value, class: &Value) -> Member {
        let mut unknowns = Unknowns::new();
        if self.class.is_none() {
            let class =
                json!(class_of(self.id, self.cluster).map(|id| json!({"namespace": id.namespace, "name": id.name})));
            let inputs = [
                ("spec.topology.classRef", &class),
                ("spec.topology.variables", self.field("variables")),
                ("class", &entry["class"]),
                ("variables.overrides", get(entry, "variables.overrides")),
            ];
            let inputs = inputs.map(|(path, value)| (path.to_owned(), value.clone()));
            unknowns.insert("its ClusterClass is not there to read".to_owned(), inputs.into());
        }
        let infrastructure = Some(Template { kind: SOME_TEMPLATE, spec: json!({}) });
        let annotations = metadata(entry, class)["annotations"].take();
        Member { kind, annotations, spec: json!({}), infrastructure, bootstrap: None, unknowns }
    }

    /// The names of its templates are made up: they change only when a template does.
    fn builtin(&self, name: &str, entry: &Value, class: &Value) -> Value {
        let named = json!({"name": name});
        json!({
            "name": name, "topologyName": entry["name"], "class": entry["class"], "replicas": entry["replicas"],
            "version": self.field("version"), "metadata": metadata(entry, class), "infrastructureRef": named,
            "bootstrap": {"configRef": named}, "machineTemplate": {"infrastructureRef": named},
        })
    }

    fn render(
        &self,
        reference: &Value,
        target: Target,
        variables: &Value,
        unknowns: &mut Unknowns,
    ) -> Option<Template> {
        let id = class_of(self.id, self.cluster)?.follow(reference)?;
        let found = self.objects.get(&id);
        if found.is_none() {
            let inputs = unknowns.entry(format!("the class's {} is not there to read", id.kind)).or_default();
            inputs.insert(format!("{}.metadata.name", id.kind), id.name.clone().into());
        }
        let spec = found.map(|template| &template.spec);
        let spec = patches::apply(items(self.class_field("patches")), reference, spec, target, variables, unknowns);
        Some(Template { spec: convert::template(&id.kind, &spec), kind: id.kind })
    }
}

pub fn class_of(id: &Id, cluster: &Object) -> Option<Id> {
    let reference = get(&cluster.spec, "topology.classRef");
    Some(Id::new(&kind::CLASS, reference["namespace"].as_str().unwrap_or(&id.namespace), reference["name"].as_str()?))
}

/// A class's references to the templates that Machines are made from.
pub fn template_references(class: &Object) -> impl Iterator<Item = &Value> {
    let (plane, workers) = (&class.spec["controlPlane"], items(get(&class.spec, "workers.machineDeployments")));
    let workers = workers.iter().flat_map(|worker| [&worker["bootstrap"], &worker["infrastructure"]]);
    [plane, &plane["machineInfrastructure"]].into_iter().chain(workers).map(|holder| &holder["templateRef"])
}

fn metadata(entry: &Value, class: &Value) -> Value {
    let mut metadata = json!({"labels": {}, "annotations": {}});
    for own in [&class["metadata"], &entry["metadata"]].into_iter().filter(|own| own.is_object()) {
        json_patch::merge(&mut metadata, own);
    }
    metadata
}

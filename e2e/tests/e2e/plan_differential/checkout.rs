//! The manifests of one Cluster, with a control plane and two pools of one Machine each.

use std::path::Path;

use anyhow::ensure;
use e2e::kinds::{CLUSTER, CLUSTER_CLASS, KUBEADM_CONFIG_TEMPLATE, KUBEADM_CONTROL_PLANE, POOL};
use e2e::stand_in::{Metal3, Provider};
use e2e::{Kind, Result, Site, VERSION, Value, eventually, json};

pub const NAME: &str = "prod";
pub const PLANE_TEMPLATE: Kind =
    Kind::new(KUBEADM_CONTROL_PLANE.api_version, "KubeadmControlPlaneTemplate", "kubeadmcontrolplanetemplates");

/// In the order in which they are applied, and without their types.
#[derive(Clone, Default, PartialEq)]
pub struct Checkout(pub Vec<(Kind, Value)>);

pub fn machine_template() -> Kind {
    Metal3.kinds().machine_template
}

impl Checkout {
    pub fn plain(site: &Site) -> Result<Self> {
        let (mut checkout, mut plane, endpoint) = Self::common(site)?;
        let infrastructure = Metal3.kinds().cluster;
        json_patch::merge(
            &mut plane,
            &json!({
                "version": VERSION,
                "machineTemplate": {"spec": {"infrastructureRef": machine_template().reference("control")}},
            }),
        );
        let references = json!({
            "infrastructureRef": infrastructure.reference(NAME), "controlPlaneRef": KUBEADM_CONTROL_PLANE.reference(NAME),
        });
        checkout.add(infrastructure, NAME, endpoint);
        checkout.add(CLUSTER, NAME, references);
        checkout.add(KUBEADM_CONTROL_PLANE, NAME, plane);
        for name in ["a", "b"] {
            checkout.add(
                POOL,
                name,
                json!({"clusterName": NAME, "selector": {}, "template": {"spec": {
                    "clusterName": NAME, "version": VERSION,
                    "bootstrap": {"configRef": KUBEADM_CONFIG_TEMPLATE.reference("join")},
                    "infrastructureRef": machine_template().reference("worker"),
                }}}),
            );
        }
        Ok(checkout)
    }

    pub fn with_class(site: &Site) -> Result<Self> {
        let (mut checkout, plane, endpoint) = Self::common(site)?;
        let infrastructure = Metal3.kinds().cluster_template;
        checkout.add(infrastructure, NAME, json!({"template": {"spec": endpoint}}));
        checkout.add(PLANE_TEMPLATE, NAME, json!({"template": {"spec": plane}}));
        let template = |kind: Kind, name| json!({"templateRef": {"apiVersion": kind.api_version, "kind": kind.name, "name": name}});
        let worker = |class| {
            json!({
                "class": class, "naming": {"template": "{{ .cluster.name }}-{{ .machineDeployment.topologyName }}"},
                "bootstrap": template(KUBEADM_CONFIG_TEMPLATE, "join"), "infrastructure": template(machine_template(), "worker"),
            })
        };
        let mut control_plane = template(PLANE_TEMPLATE, NAME);
        control_plane["machineInfrastructure"] = template(machine_template(), "control");
        let mut class: Value = serde_saphyr::from_str(include_str!("class.yaml"))?;
        json_patch::merge(
            &mut class,
            &json!({
                "infrastructure": template(infrastructure, NAME), "controlPlane": control_plane,
                "workers": {"machineDeployments": [worker("big"), worker("small")]},
            }),
        );
        checkout.add(CLUSTER_CLASS, NAME, class);
        checkout.add(
            CLUSTER,
            NAME,
            json!({"topology": {
                "classRef": {"name": NAME}, "version": VERSION, "controlPlane": {"replicas": 1},
                "workers": {"machineDeployments": [{"name": "a", "class": "big"}, {"name": "b", "class": "small"}]},
            }}),
        );
        Ok(checkout)
    }

    /// The templates, and the specs that the control plane and the infrastructure start from.
    fn common(site: &Site) -> Result<(Self, Value, Value)> {
        let (plane, endpoint) = site.prepare_kubeadm(NAME)?;
        let mut checkout = Self::default();
        for name in ["control", "worker"] {
            checkout.add(machine_template(), name, json!({"template": {"spec": {"image": {"url": "a"}}}}));
        }
        checkout.add(KUBEADM_CONFIG_TEMPLATE, "join", json!({"template": {"spec": {"preKubeadmCommands": ["true"]}}}));
        Ok((checkout, plane, endpoint))
    }

    pub fn add(&mut self, kind: Kind, name: &str, spec: Value) {
        let mut manifest = json!({"metadata": {"name": name}});
        manifest["spec"] = spec;
        self.0.push((kind, manifest));
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let typed = |(kind, manifest): &(Kind, Value)| {
            let mut typed = json!({"apiVersion": kind.api_version, "kind": kind.name});
            json_patch::merge(&mut typed, manifest);
            typed
        };
        std::fs::create_dir_all(folder)?;
        let manifests: Vec<_> = self.0.iter().map(typed).collect();
        Ok(std::fs::write(folder.join("site.yaml"), serde_saphyr::to_string_multiple(&manifests)?)?)
    }

    /// Applies on the server's side what differs from `main`, with Flux's label, and then prunes.
    pub fn apply(&self, site: &Site, main: &Self) -> Result<()> {
        let name = |manifest: &Value| manifest["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        for (kind, manifest) in self.0.iter().filter(|object| !main.0.contains(object)) {
            let mut labelled = manifest.clone();
            labelled["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "site".into();
            site.api().apply(*kind, &name(manifest), labelled)?;
            if *kind == CLUSTER_CLASS {
                eventually("the class is observed", || {
                    ensure!(site.api().get(CLUSTER_CLASS, NAME)?.is_observed());
                    Ok(())
                })?;
            }
        }
        for (kind, old) in &main.0 {
            if !self.0.iter().any(|(own, new)| own == kind && name(new) == name(old)) {
                site.api().delete(*kind, &name(old))?;
            }
        }
        // A new generation of the Cluster, by which to tell that its controller has seen all this.
        let gate = json!([{"conditionType": format!("Seen{}", fastrand::u32(..)), "polarity": "Negative"}]);
        site.api().patch(CLUSTER, NAME, &json!({"spec": {"availabilityGates": gate}})).map(drop)
    }
}

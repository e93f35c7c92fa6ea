//! What a scenario can do to a control plane, real or stood in for.

use std::ops::RangeBounds;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::spec::Runs;
use super::{ClusterSpec, FIRST_IMAGE, Site, kubeadm};
use crate::kinds::{CLUSTER, KUBEADM_CONTROL_PLANE, MACHINE};
use crate::stand_in::{ControlPlaneStandIn, Progress};
use crate::wait::lock;
use crate::{Kind, Mark, Object, Record, State, eventually};

pub struct ControlPlane<'s> {
    site: &'s Site<'s>,
    cluster: String,
    runs: Runs,
    has_machines: bool,
    progress: Arc<Mutex<Progress>>,
}

impl<'s> ControlPlane<'s> {
    /// A stand-in's CRD is installed only now, while the manager already runs.
    pub(super) fn new(site: &'s Site, spec: &ClusterSpec) -> Result<Self> {
        let progress = Arc::<Mutex<Progress>>::default();
        match spec.runs {
            Runs::Nothing => {}
            Runs::Kubeadm => site.watch(KUBEADM_CONTROL_PLANE)?,
            Runs::StandIn(dialect) => {
                site.api().define(dialect.kind, dialect.contract)?;
                site.watch(dialect.kind)?;
                let machines = spec.control_plane_machines.then_some(site.hardware.provider);
                let api = site.management.controller_api()?.within(site.namespace());
                let mut stand_in = ControlPlaneStandIn::new(api, &spec.name, dialect, machines, progress.clone());
                site.run(move |site, state| stand_in.reconcile(site, state))?;
            }
        }
        Ok(Self {
            site,
            cluster: spec.name.clone(),
            runs: spec.runs,
            has_machines: spec.control_plane_machines,
            progress,
        })
    }

    /// Creates the object, and returns a reference to it.
    pub(super) fn create(&self, cluster: &ClusterSpec) -> Result<Option<Value>> {
        let Ok(kind) = self.kind() else {
            return self.create_lone_machine().map(|()| None);
        };
        let mut spec = self.image_spec(FIRST_IMAGE)?;
        if matches!(self.runs, Runs::Kubeadm) {
            json_patch::merge(&mut spec, &kubeadm::prepare(self.site, &self.cluster)?);
        }
        json_patch::merge(&mut spec, &cluster.control_plane);
        let name = format!("{}-cp", self.cluster);
        self.site.apply(kind, &name, json!({"spec": spec}))?;
        Ok(Some(kind.reference(&name)))
    }

    /// With no control-plane object, it takes a Machine with a Node to initialize the Cluster.
    fn create_lone_machine(&self) -> Result<()> {
        let (provider, name) = (self.site.hardware.provider, format!("{}-cp", self.cluster));
        let kind = provider.kinds().machine;
        let server = provider.machine_spec(FIRST_IMAGE, &json!({}));
        self.site.apply(kind, &name, json!({"spec": server}))?;
        let machine = json!({
            "metadata": {"labels": {"cluster.x-k8s.io/control-plane": ""}},
            "spec": {
                "clusterName": self.cluster,
                "bootstrap": {"dataSecretName": "none"},
                "infrastructureRef": kind.reference(&name),
            },
        });
        self.site.apply(MACHINE, &name, machine).map(drop)
    }

    pub fn kind(&self) -> Result<Kind> {
        match self.runs {
            Runs::Nothing => anyhow::bail!("{} has no control plane", self.cluster),
            Runs::Kubeadm => Ok(KUBEADM_CONTROL_PLANE),
            Runs::StandIn(dialect) => Ok(dialect.kind),
        }
    }

    pub fn get<'a>(&self, state: &'a State) -> Option<&'a Object> {
        let name = state.get(CLUSTER, &self.cluster)?.text("/spec/controlPlaneRef/name");
        state.get(self.kind().ok()?, name)
    }

    /// A merge patch of its spec.
    pub fn patch_spec(&self, spec: &Value) -> Result<Mark> {
        let state = self.site.now();
        let name = self.get(&state).context("no control plane")?.name();
        self.site.edit(self.kind()?, name, &json!({"spec": spec}))
    }

    pub fn set_version(&self, version: &str) -> Result<Mark> {
        self.patch_spec(&json!({"version": version}))
    }

    pub fn set_image(&self, image: &str) -> Result<Mark> {
        self.patch_spec(&self.image_spec(image)?)
    }

    /// One with no Machines has no machine template either, like a hosted control plane.
    fn image_spec(&self, image: &str) -> Result<Value> {
        if !self.has_machines {
            return Ok(json!({"image": image}));
        }
        let template = self.site.template(&format!("{}-cp", self.cluster), image, &json!({}))?;
        Ok(json!({"machineTemplate": {"spec": {"infrastructureRef": template}}}))
    }

    /// The names of its Machines, deleting ones included, in order.
    pub fn machines(&self) -> Vec<String> {
        self.site.now().control_plane_machines(&self.cluster).map(|machine| machine.name().to_owned()).collect()
    }

    /// The Machines that came, and those whose deletion began, in a span.
    pub fn during(&self, span: impl RangeBounds<Mark>) -> Record {
        self.site.history().record_of(span, &[], |machine| {
            machine.is_control_plane() && machine["spec"]["clusterName"] == *self.cluster
        })
    }

    /// Waits until a paced control plane shows this reason. Returns its message.
    pub fn wait_held(&self, reason: &str) -> Result<String> {
        self.site.wait_for(&format!("the control plane of {} shows {reason}", self.cluster), |state| {
            let held = state.get(CLUSTER, &self.cluster)?.condition("ControlPlaneRolloutHeld");
            held["message"].as_str().filter(|_| held["status"] == "True" && held["reason"] == reason).map(str::to_owned)
        })
    }

    /// Waits until its controller has tried to create or delete a Machine, and been refused.
    pub fn wait_refused(&self) -> Result<()> {
        let refusals = || self.site.management.refused_steps(self.site.namespace());
        let before = refusals()?;
        eventually("its controller is refused", || {
            // That wakes it from its back-off.
            let nonce = json!({"metadata": {"annotations": {"e2e/wake": fastrand::u64(..).to_string()}}});
            self.site.patch(MACHINE, &self.machines()[0], &nonce)?;
            (refusals()? > before).then_some(()).context("it is not")
        })
    }

    /// Waits until it has this many Machines, and all serve and are Available.
    pub fn wait_serving(&self, count: usize) -> Result<()> {
        self.site.wait(&format!("the control plane has {count} Machines, all serving"), |state| {
            let machines = || state.control_plane_machines(&self.cluster);
            machines().count() == count
                && machines().all(|machine| state.is_serving(machine) && machine.is("Available"))
        })
    }

    /// The stand-in enters no further state. If it is edited now, its status goes stale.
    pub fn freeze(&self) {
        lock(&self.progress).allowed = Some(0);
    }

    /// Takes a frozen stand-in through this many states of its roll.
    pub fn advance(&self, states: usize) -> Result<()> {
        lock(&self.progress).allowed = Some(states);
        eventually("the control plane has advanced", || {
            (lock(&self.progress).allowed == Some(0)).then_some(()).context("it has not")
        })
    }

    /// Starts a roll at the same version, and freezes the stand-in with its first Machine on the way.
    pub fn begin_roll(&self) -> Result<Mark> {
        self.freeze();
        let mark = self.set_image(&format!("r{}", fastrand::u32(..)))?;
        self.advance(2)?;
        Ok(mark)
    }

    /// Lets a stand-in go on.
    pub fn thaw(&self) {
        lock(&self.progress).allowed = None;
    }

    /// Lets it go on, waits until it has rolled to its current spec, and returns the moment at which it had.
    pub fn finish(&self) -> Result<Mark> {
        self.thaw();
        self.wait_idle()?;
        let finished = match self.runs {
            Runs::Kubeadm => self.machines_replaced(),
            _ => lock(&self.progress).finished.map(|(_, mark)| mark),
        };
        finished.context("the control plane has not rolled")
    }

    pub(super) fn wait_initialized(&self) -> Result<()> {
        self.site.wait("the control plane is initialized", |state| {
            let cluster = state.get(CLUSTER, &self.cluster);
            cluster.is_some_and(|cluster| cluster.is("ControlPlaneInitialized"))
        })
    }

    pub(super) fn wait_idle(&self) -> Result<()> {
        let what = "the control plane is idle";
        match self.runs {
            Runs::Nothing => Ok(()),
            Runs::Kubeadm => self.site.wait(what, |state| {
                self.get(state).is_some_and(|object| {
                    let available = object.count("/status/availableReplicas");
                    self.has_rolled(state, object) && available == object.replicas()
                })
            }),
            Runs::StandIn(_) => eventually(what, || {
                let state = self.site.now();
                let generation = self.get(&state).map(|o| o.count("/metadata/generation"));
                let finished = lock(&self.progress).finished;
                finished.filter(|(rolled, _)| Some(*rolled) == generation).map(drop).context("it still rolls")
            }),
        }
    }

    /// The real controller's status says "done" early, so its Machines are the judge.
    fn has_rolled(&self, state: &State, target: &Object) -> bool {
        let infrastructure = self.site.hardware.provider.kinds().machine;
        let template = target.text("/spec/machineTemplate/spec/infrastructureRef/name");
        let machines: Vec<_> = state.control_plane_machines(&self.cluster).collect();
        machines.len() == target.replicas()
            && machines.iter().all(|machine| {
                let server = state.get(infrastructure, machine.name());
                state.is_serving(machine)
                    && machine["spec"]["version"] == target["spec"]["version"]
                    && server.and_then(|s| s.annotation("cluster.x-k8s.io/cloned-from-name")) == Some(template)
            })
    }

    fn machines_replaced(&self) -> Option<Mark> {
        let now = self.site.now();
        let target = self.get(&now)?;
        self.site.history().first(.., |state| self.has_rolled(state, target))
    }
}

//! A control-plane provider that rolls when its version or its image changes, as far as it is allowed to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::roll::{self, Cause, Step};
use super::{Dialect, Provider, ProviderKinds};
use crate::kinds::{CLUSTER, MACHINE};
use crate::wait::lock;
use crate::{Api, Mark, Mirror, Object, State};

/// How long each state lasts at least: time enough for a manager that misreads it to act.
const DWELL: Duration = Duration::from_millis(400);

/// What the scenario and the stand-in tell each other.
#[derive(Default)]
pub struct Progress {
    /// How many more states it may enter; `None` for any number.
    pub allowed: Option<usize>,
    /// The generation that it has finished rolling to, and when.
    pub finished: Option<(usize, Mark)>,
}

pub struct ControlPlaneStandIn {
    /// Its own account, with which it creates and deletes Machines.
    api: Api,
    cluster: String,
    dialect: Dialect,
    /// Its infrastructure provider, if it has Machines.
    machines: Option<&'static dyn Provider>,
    progress: Arc<Mutex<Progress>>,
    /// The control plane as it was when its latest roll began.
    target: Option<Object>,
    version: String,
    ahead: VecDeque<Step>,
    entered: Instant,
    created: usize,
}

impl ControlPlaneStandIn {
    pub fn new(
        api: Api,
        cluster: &str,
        dialect: Dialect,
        machines: Option<&'static dyn Provider>,
        progress: Arc<Mutex<Progress>>,
    ) -> Self {
        Self {
            api,
            cluster: cluster.to_owned(),
            dialect,
            machines,
            progress,
            target: None,
            version: String::new(),
            ahead: VecDeque::new(),
            entered: Instant::now(),
            created: 0,
        }
    }

    pub fn reconcile(&mut self, site: &Mirror, state: &State) -> Result<()> {
        let cluster = state.get(CLUSTER, &self.cluster).filter(|cluster| cluster["spec"]["paused"] != true);
        let name = cluster.map(|cluster| cluster.text("/spec/controlPlaneRef/name"));
        let Some(object) = name.and_then(|name| state.get(self.dialect.kind, name)) else {
            return Ok(());
        };
        // The lock is kept to the end, so that no state is entered once `freeze` has returned.
        let progress = self.progress.clone();
        let mut progress = lock(&progress);
        if progress.allowed == Some(0) || self.entered.elapsed() < DWELL {
            return Ok(());
        }
        if self.ahead.is_empty() {
            self.plan(object);
        }
        let (Some(&step), Some(target)) = (self.ahead.front(), self.target.clone()) else {
            return Ok(());
        };
        if !self.bring_about(site, state, step, &target)? {
            return Ok(());
        }
        if !step.outdated {
            target.text("/spec/version").clone_into(&mut self.version);
        }
        let mut status = self.dialect.status(step, &target, &self.version);
        status["externalManagedControlPlane"] = self.machines.is_none().into();
        let written = site.patch_status(self.dialect.kind, target.name(), &status)?;
        self.ahead.pop_front();
        self.entered = Instant::now();
        progress.allowed = progress.allowed.map(|allowed| allowed - 1);
        if self.ahead.is_empty() {
            progress.finished = Some((target.count("/metadata/generation"), Mark::of(&written)));
        }
        Ok(())
    }

    fn plan(&mut self, object: &Object) {
        let replicas = object.replicas();
        let rolls = |old: &Object| {
            let mut fields = ["version", "image", "machineTemplate"].into_iter();
            fields.any(|field| old["spec"][field] != object["spec"][field])
        };
        self.ahead = match &self.target {
            Some(old) if old["spec"] == object["spec"] => return,
            Some(old) if rolls(old) => {
                let surge = object["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"] != 0;
                roll::steps(replicas, surge).into()
            }
            _ => [Step { cause: Cause::Joined, ..Step::idle(replicas) }].into(),
        };
        self.target = Some(object.clone());
    }

    /// Does to the Machines what leads to `step`, and says whether it has come about.
    fn bring_about(&mut self, site: &Mirror, state: &State, step: Step, target: &Object) -> Result<bool> {
        let Some(provider) = self.machines else {
            return Ok(true);
        };
        let cluster = self.cluster.clone();
        let machines: Vec<_> = state.control_plane_machines(&cluster).collect();
        if machines.len() < step.total && matches!(step.cause, Cause::Created | Cause::Joined) {
            self.create_machine(site, &provider.kinds(), target)?;
            return Ok(false);
        }
        Ok(match (step.cause, machines.first()) {
            (Cause::Joined, _) => machines.iter().all(|machine| state.is_serving(machine)),
            (Cause::Deleted, Some(oldest)) => self.api.delete(MACHINE, oldest.name()).map(|()| true)?,
            (Cause::Gone, _) => machines.len() <= step.total,
            _ => true,
        })
    }

    fn create_machine(&mut self, site: &Mirror, kinds: &ProviderKinds, target: &Object) -> Result<()> {
        let name = format!("{}-{:02}", target.name(), self.created);
        let labels = json!({
            "cluster.x-k8s.io/cluster-name": self.cluster,
            "cluster.x-k8s.io/control-plane": "",
            "cluster.x-k8s.io/control-plane-name": target.name(),
        });
        let template = target.text("/spec/machineTemplate/spec/infrastructureRef/name");
        let template = site.api().get(kinds.machine_template, template)?;
        let spec = &template["spec"]["template"]["spec"];
        site.apply(kinds.machine, &name, json!({"metadata": {"labels": labels}, "spec": spec}))?;
        let owner = json!({
            "apiVersion": self.dialect.kind.api_version, "kind": self.dialect.kind.name,
            "name": target.name(), "uid": target["metadata"]["uid"], "controller": true,
        });
        let machine = json!({
            "metadata": {"labels": labels, "ownerReferences": [owner]},
            "spec": {
                "clusterName": self.cluster,
                "version": target["spec"]["version"],
                "bootstrap": {"dataSecretName": "none"},
                "infrastructureRef": kinds.machine.reference(&name),
            },
        });
        self.api.apply(MACHINE, &name, machine)?;
        site.wait("the new Machine is seen", |state| state.get(MACHINE, &name).is_some())?;
        self.created += 1;
        Ok(())
    }
}

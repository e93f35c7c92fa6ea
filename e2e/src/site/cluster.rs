//! Building a Cluster, and what a scenario can do to it.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use super::spec::Runs;
use super::{ClusterSpec, ControlPlane, FIRST_IMAGE, Pool, PoolSpec, Site, kubeadm, topology};
use crate::Mark;
use crate::kinds::{CLUSTER, HEALTH_CHECK, POOL, SECRET};

pub struct Cluster<'s> {
    pub name: String,
    pub control_plane: ControlPlane<'s>,
    site: &'s Site<'s>,
}

impl Site<'_> {
    /// Racks hosts, creates a Cluster with its pools, and waits until all its Machines serve.
    pub fn start<const N: usize>(
        &self,
        spec: ClusterSpec,
        pools: [PoolSpec; N],
    ) -> Result<(Cluster<'_>, [Pool<'_>; N])> {
        let workers: usize = pools.iter().map(|pool| pool.manifest.replicas()).sum();
        let plenty = workers + N + 2 + if spec.control_plane_machines { 4 } else { 0 };
        self.hardware.rack(spec.hosts.unwrap_or(plenty), &json!({}))?;

        // This comes first, or Cluster API waits 30 s before it tries to connect again.
        let direct = self.management.api_server_port();
        let [direct, used] = [direct, spec.link.unwrap_or(direct)].map(|port| format!("127.0.0.1:{port}"));
        let kubeconfig = fs::read_to_string(self.management.kubeconfig())?.replace(&direct, &used);
        self.secret(&spec.name, "kubeconfig", &json!({"value": kubeconfig}))?;
        let control_plane = ControlPlane::new(self, &spec)?;
        if spec.topology {
            topology::create(self, &spec, &pools)?;
        } else {
            self.create_cluster(&spec, control_plane.create(&spec)?)?;
        }
        // Pools wait for this. Cluster API would otherwise make them wait, 15 s at a time.
        control_plane.wait_initialized()?;
        if !spec.topology {
            pools.iter().try_for_each(|pool| self.create_pool(&spec, pool))?;
        }
        let pools = pools.map(|pool| Pool::new(self, pool));
        pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
        control_plane.wait_idle()?;
        self.mark(&format!("{} is up", spec.name))?;
        let cluster = Cluster { name: spec.name, control_plane, site: self };
        Ok((cluster, pools))
    }

    pub(super) fn secret(&self, cluster: &str, purpose: &str, data: &Value) -> Result<()> {
        let labels = json!({"cluster.x-k8s.io/cluster-name": cluster});
        let secret = json!({"metadata": {"labels": labels}, "stringData": data});
        self.apply(SECRET, &format!("{cluster}-{purpose}"), secret).map(drop)
    }

    pub(super) fn endpoint(&self) -> Value {
        json!({"host": "127.0.0.1", "port": self.management.api_server_port()})
    }

    fn create_cluster(&self, spec: &ClusterSpec, control_plane: Option<Value>) -> Result<()> {
        let kind = self.hardware.provider.kinds().cluster;
        let infrastructure = json!({"spec": {"controlPlaneEndpoint": self.endpoint()}});
        self.apply(kind, &spec.name, infrastructure)?;
        let mut cluster = json!({
            "metadata": {"annotations": spec.annotations},
            "spec": {"infrastructureRef": kind.reference(&spec.name)},
        });
        if let Some(reference) = control_plane {
            cluster["spec"]["controlPlaneRef"] = reference;
        }
        self.apply(CLUSTER, &spec.name, cluster).map(drop)
    }

    fn create_pool(&self, cluster: &ClusterSpec, pool: &PoolSpec) -> Result<()> {
        let bootstrap = match cluster.runs {
            Runs::Kubeadm => json!({"configRef": kubeadm::config_template(self, &pool.name)?}),
            _ => json!({"dataSecretName": "none"}),
        };
        let labels = json!({"cluster.x-k8s.io/deployment-name": pool.name});
        let mut manifest = json!({"spec": {
            "clusterName": cluster.name,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {
                "clusterName": cluster.name,
                "bootstrap": bootstrap,
                "infrastructureRef": self.template(&pool.name, FIRST_IMAGE, &pool.host_labels)?,
            }},
        }});
        json_patch::merge(&mut manifest, &pool.manifest);
        self.apply(POOL, &pool.name, manifest).map(drop)
    }
}

impl<'s> Cluster<'s> {
    /// Creates more pools, and waits until all their Machines serve.
    pub fn add_pools(&self, pools: impl IntoIterator<Item = PoolSpec>) -> Result<Vec<Pool<'s>>> {
        let create =
            |pool| self.site.create_pool(&ClusterSpec::named(&self.name), &pool).map(|()| Pool::new(self.site, pool));
        let pools: Vec<_> = pools.into_iter().map(create).collect::<Result<_>>()?;
        pools.iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
        Ok(pools)
    }

    /// A merge patch of the Cluster.
    pub fn patch(&self, patch: &Value) -> Result<Mark> {
        self.site.edit(CLUSTER, &self.name, patch)
    }

    /// Sets one of our settings, named without its prefix.
    pub fn set(&self, setting: &str, value: &str) -> Result<Mark> {
        self.annotate(&format!("capi-pacer.io/{setting}"), Some(value))
    }

    pub fn annotate(&self, key: &str, value: Option<&str>) -> Result<Mark> {
        self.site.annotate(CLUSTER, &self.name, key, value)
    }

    pub fn set_paused(&self, paused: bool) -> Result<Mark> {
        self.patch(&json!({"spec": {"paused": paused}}))
    }

    /// Adds a MachineHealthCheck that condemns any worker whose Node has not been Ready for `seconds`, and waits until
    /// it has seen them. With `at_most`, it condemns none while more than that many are unhealthy.
    pub fn check_health(&self, seconds: u32, at_most: Option<usize>) -> Result<()> {
        self.check_health_of("cluster.x-k8s.io/deployment-name", seconds, at_most)
    }

    /// The same, for the Machines that have this label.
    pub fn check_health_of(&self, label: &str, seconds: u32, at_most: Option<usize>) -> Result<()> {
        let unhealthy = |status| json!({"type": "Ready", "status": status, "timeoutSeconds": seconds});
        let machines = json!({"key": label, "operator": "Exists"});
        let mut check = json!({"spec": {
            "clusterName": self.name,
            "selector": {"matchExpressions": [machines]},
            "checks": {"unhealthyNodeConditions": [unhealthy("False"), unhealthy("Unknown")]},
        }});
        if let Some(limit) = at_most {
            check["spec"]["remediation"] = json!({"triggerIf": {"unhealthyLessThanOrEqualTo": limit}});
        }
        self.site.watch(HEALTH_CHECK)?;
        self.site.apply(HEALTH_CHECK, &self.name, check)?;
        self.site.wait("the health check has begun", |state| {
            let check = state.get(HEALTH_CHECK, &self.name);
            check.is_some_and(crate::Object::is_observed)
        })
    }
}

//! Stands in for Cluster API and for the hardware in one pool's rollout, one Machine at a time with no surge.
//!
//! Each wait is timed from the write that makes the step possible, which is the earliest that Cluster API could ask.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::kinds::{MACHINE, POOL, SET};
use e2e::stand_in::{Metal3, Provider};
use e2e::{Object, Value, eventually, json};

use crate::fleet::Cluster;
use crate::permits::Permits;

const AS_CLUSTER_API: &str = "fieldManager=capi-machinedeployment";
const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";
const HOLD: &str = "hold.capi-pacer.io/bench";

pub struct Rollout<'a> {
    cluster: Cluster<'a>,
    permits: &'a Permits,
    pool: String,
    old: Object,
    new: Object,
}

impl<'a> Rollout<'a> {
    /// Creates the pool's new set, under a hold.
    pub fn begin(cluster: Cluster<'a>, pool: &str, permits: &'a Permits) -> Result<Self> {
        let old = cluster.set_of(pool)?;
        let pool = old.pool().unwrap_or_default().to_owned();
        cluster.api.patch(POOL, &pool, &hold(Some("until it is measured")))?;
        let second = json!({"metadata": {"annotations": {REVISION: "2"}}});
        let mut new = successor(&old, &json!({"spec": {"replicas": 0}}));
        json_patch::merge(&mut new, &second);
        let new = cluster.api.json("POST", &format!("{}?{AS_CLUSTER_API}", cluster.api.path(SET)), JSON, &new)?;
        cluster.api.patch(POOL, &pool, &second)?;
        Ok(Self { cluster, permits, pool, old, new })
    }

    /// Asks for the first step in vain.
    pub fn wait_held(&self) -> Result<()> {
        self.ask(&self.old, self.old.replicas() - 1)?;
        eventually("the pool is held", || {
            self.cluster.api.get(POOL, &self.pool)?.is("RolloutHeld").then_some(()).context("it is not")
        })
    }

    /// Lets the pool go, replaces every Machine, and returns how long each step waited.
    pub fn finish(&self, rebuild: Duration) -> Result<Vec<Duration>> {
        let (api, host_kind) = (&self.cluster.api, Metal3.kinds().host);
        let mut machines = self.cluster.objects(MACHINE)?;
        machines.retain(|machine| machine.pool() == Some(&self.pool));
        let hosts = self.cluster.objects(host_kind)?;
        let mut waits = Vec::new();
        api.patch(POOL, &self.pool, &hold(None))?;
        for (done, old) in machines.iter().enumerate() {
            let holds =
                |host: &&Object| host["spec"]["consumerRef"]["name"] == old["spec"]["infrastructureRef"]["name"];
            let host = hosts.iter().find(holds).context("a Machine has no host")?.name();
            let enter = |state| api.patch_status(host_kind, host, &json!({"provisioning": {"state": state}}));
            let consume = |by: Value| api.patch(host_kind, host, &json!({"spec": {"consumerRef": by}}));

            waits.push(self.step(&self.old, machines.len() - done - 1)?);
            api.delete(MACHINE, old.name())?;
            enter("deprovisioning")?;
            sleep(about(rebuild / 2));
            enter("available")?;
            consume(Value::Null)?;
            api.patch(MACHINE, old.name(), &json!({"metadata": {"finalizers": null}}))?;

            waits.push(self.step(&self.new, done + 1)?);
            let mut new = successor(old, &json!({}));
            new["metadata"]["ownerReferences"][0]["name"] = self.new.name().into();
            new["metadata"]["ownerReferences"][0]["uid"] = self.new.text("/metadata/uid").into();
            let new = api.json("POST", &api.path(MACHINE), JSON, &new)?;
            consume(json!({"name": new["spec"]["infrastructureRef"]["name"]}))?;
            enter("provisioning")?;
            sleep(about(rebuild / 2));
            enter("provisioned")?;
            api.patch_status(MACHINE, new.name(), &old["status"])?;
        }
        Ok(waits)
    }

    /// Writes to both sets, as another controller might, in a way that changes no decision.
    pub fn disturb(&self) -> Result<()> {
        let noise = json!({"metadata": {"annotations": {"example.com/noise": fastrand::u64(..).to_string()}}});
        [&self.old, &self.new].into_iter().try_for_each(|set| self.cluster.api.patch(SET, set.name(), &noise).map(drop))
    }

    /// Waits until the step is granted, and takes it.
    fn step(&self, set: &Object, replicas: usize) -> Result<Duration> {
        let possible = Instant::now();
        let waited = self.permits.wait(set.name(), replicas)?.saturating_duration_since(possible);
        ensure!(self.ask(set, replicas)?.replicas() == replicas, "{} was refused what it was permitted", set.name());
        Ok(waited)
    }

    fn ask(&self, set: &Object, replicas: usize) -> Result<Object> {
        let url = format!("{}/{}?{AS_CLUSTER_API}", self.cluster.api.path(SET), set.name());
        self.cluster.api.json("PATCH", &url, "application/merge-patch+json", &json!({"spec": {"replicas": replicas}}))
    }
}

fn hold(reason: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {HOLD: reason}}})
}

const JSON: &str = "application/json";

/// An object to create, like this one but for its name and a patch.
fn successor(object: &Object, patch: &Value) -> Value {
    let mut new = object.0.clone();
    json_patch::merge(&mut new, &json!({"metadata": {"name": format!("{}-2", object.name()), "uid": null}}));
    json_patch::merge(&mut new, patch);
    new
}

/// From half of a time to one and a half, so that pools do not move in step.
fn about(time: Duration) -> Duration {
    time.mul_f64(0.5 + fastrand::f64())
}

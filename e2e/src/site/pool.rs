//! What a scenario can do to a MachineDeployment, wait for, and learn of it afterwards.

use std::ops::RangeBounds;

use anyhow::Result;
use serde_json::{Value, json};

use super::{PoolSpec, Site};
use crate::kinds::{MACHINE, POOL};
use crate::{Mark, Object, Record, State};

/// The hold that scenarios put on a pool or a Cluster.
pub const HOLD: &str = "hold.capi-pacer.io/e2e";

pub struct Pool<'s> {
    pub name: String,
    pub(super) site: &'s Site<'s>,
    host_labels: Value,
}

impl<'s> Pool<'s> {
    pub(super) fn new(site: &'s Site, spec: PoolSpec) -> Self {
        Self { name: spec.name, site, host_labels: spec.host_labels }
    }

    /// A merge patch of the MachineDeployment.
    pub fn patch(&self, patch: &Value) -> Result<Mark> {
        self.site.edit(POOL, &self.name, patch)
    }

    /// Creates the template `POOL-IMAGE`, and returns the patch that moves the pool to it. Pools start on `a`.
    pub fn image_patch(&self, image: &str) -> Result<Value> {
        let template = self.site.template(&self.name, image, &self.host_labels)?;
        Ok(json!({"spec": {"template": {"spec": {"infrastructureRef": template}}}}))
    }

    pub fn set_image(&self, image: &str) -> Result<Mark> {
        self.patch(&self.image_patch(image)?)
    }

    pub fn set_version(&self, version: &str) -> Result<Mark> {
        self.patch(&json!({"spec": {"template": {"spec": {"version": version}}}}))
    }

    pub fn scale(&self, replicas: usize) -> Result<Mark> {
        self.patch(&json!({"spec": {"replicas": replicas}}))
    }

    pub fn set_paused(&self, paused: bool) -> Result<Mark> {
        self.patch(&json!({"spec": {"paused": paused}}))
    }

    /// Sets one of our settings, named without its prefix.
    pub fn set(&self, setting: &str, value: &str) -> Result<Mark> {
        self.annotate(&format!("capi-pacer.io/{setting}"), Some(value))
    }

    pub fn unset(&self, setting: &str) -> Result<Mark> {
        self.annotate(&format!("capi-pacer.io/{setting}"), None)
    }

    pub fn annotate(&self, key: &str, value: Option<&str>) -> Result<Mark> {
        self.site.annotate(POOL, &self.name, key, value)
    }

    pub fn hold(&self) -> Result<Mark> {
        self.annotate(HOLD, Some("a scenario holds it"))
    }

    pub fn release(&self) -> Result<Mark> {
        self.annotate(HOLD, None)
    }

    /// The names of its Machines, deleting ones included, in order.
    pub fn machines(&self) -> Vec<String> {
        let state = self.site.now();
        state.machines(&self.name).map(|m| m.name().to_owned()).collect()
    }

    /// Those of its Machines that were made with this image.
    pub fn machines_on(&self, image: &str) -> Vec<String> {
        let (state, provider) = (self.site.now(), self.site.hardware.provider);
        let mut machines = self.machines();
        machines.retain(|name| {
            let server = state.get(provider.kinds().machine, name);
            server.is_some_and(|server| provider.image(server) == image)
        });
        machines
    }

    /// What happened to it in a span, such as `edit..released` or `edit..`.
    pub fn during(&self, span: impl RangeBounds<Mark>) -> Record {
        self.site.history().record(span, &[&self.name])
    }

    /// Waits until Cluster API has seen the latest spec and `holds` does, of the state and the MachineDeployment.
    pub fn wait(&self, what: &str, mut holds: impl FnMut(&State, &Object) -> bool) -> Result<Mark> {
        let what = format!("{} {what}", self.name);
        self.site.wait(&what, |state| {
            let pool = state.get(POOL, &self.name);
            pool.is_some_and(|pool| pool.is_observed() && holds(state, pool))
        })?;
        self.site.mark(&what)
    }

    /// Waits until it has exactly this many Machines, of any age, and all are serving and Available.
    pub fn wait_serving(&self, count: usize) -> Result<Mark> {
        self.wait(&format!("has {count} Machines, all serving"), |state, _| self.serves(state, count))
    }

    fn serves(&self, state: &State, count: usize) -> bool {
        let machines = || state.machines(&self.name);
        machines().count() == count && machines().all(|m| state.is_serving(m) && m.is("Available"))
    }

    /// Waits until it has its replicas, all serving and all from its current template, and no other set wants any.
    pub fn wait_whole(&self) -> Result<Mark> {
        self.wait("is whole", |state, pool| {
            let (template, replicas) = ("/spec/template/spec", pool.replicas());
            let is_current = |set: &Object| {
                let mut fields = ["version", "infrastructureRef"].into_iter().map(|f| format!("{template}/{f}"));
                fields.all(|field| set.pointer(&field) == pool.pointer(&field))
            };
            let fits = |set: &Object| {
                let owned = |m: &&Object| m["metadata"]["ownerReferences"][0]["name"] == set.name();
                let machines = state.machines(&self.name).filter(owned).count();
                machines == set.replicas() && (machines == 0 || is_current(set))
            };
            self.serves(state, replicas) && state.sets(&self.name).all(fits)
        })
    }

    /// Waits for an Available Machine with this image. `UpToDate` cannot tell: it stays True on the old ones for a while.
    pub fn wait_available_on(&self, image: &str) -> Result<String> {
        self.site.wait_for(&format!("{} has an Available Machine on {image}", self.name), |state| {
            let is_available = |name: &String| state.get(MACHINE, name).is_some_and(|m| m.is("Available"));
            self.machines_on(image).into_iter().find(is_available)
        })
    }

    /// Waits until just so many of its Machines are not Available. Its counter alone may still be on its way up.
    pub fn wait_unavailable(&self, count: usize) -> Result<Mark> {
        self.wait(&format!("has {count} unavailable"), |state, pool| {
            state.machines(&self.name).filter(|machine| !machine.is("Available")).count() == count
                && pool.count("/status/availableReplicas") + count == pool.replicas()
        })
    }

    /// Waits until this many of its Machines are being deleted, and returns their names.
    pub fn wait_deleting(&self, count: usize) -> Result<Vec<String>> {
        self.site.wait_for(&format!("{} is deleting {count}", self.name), |state| {
            let deleting = state.machines(&self.name).filter(|m| m.is_deleting());
            let names: Vec<_> = deleting.map(|m| m.name().to_owned()).collect();
            (names.len() == count).then_some(names)
        })
    }

    /// Waits until it has this many Machines, in whatever state.
    pub fn wait_machines(&self, count: usize) -> Result<Mark> {
        self.wait(&format!("has {count} Machines"), |state, _| state.machines(&self.name).count() == count)
    }

    /// Waits until a step has been refused and `RolloutHeld` gives this reason. Returns its message.
    pub fn wait_held(&self, reason: &str) -> Result<String> {
        self.wait("has asked for a step", |state, _| self.has_note(state, "wanted"))?;
        self.wait_condition("RolloutHeld", reason)
    }

    /// The same, until the message has these words too. The first message may come from a cache that lags.
    pub fn wait_held_saying(&self, reason: &str, words: &str) -> Result<Mark> {
        self.wait_held(reason)?;
        self.wait_saying(reason, words)
    }

    /// Waits until `RolloutHeld` has this reason and these words, whether or not a step has been asked for.
    pub fn wait_saying(&self, reason: &str, words: &str) -> Result<Mark> {
        self.wait(&format!("says {words}"), |_, pool| {
            let held = pool.condition("RolloutHeld");
            held["reason"] == reason && held["message"].as_str().is_some_and(|message| message.contains(words))
        })
    }

    /// Waits until we have marked a set of it as guarded, so that a shrink must ask too.
    pub fn wait_guarded(&self) -> Result<Mark> {
        self.wait("is guarded", |state, _| self.has_note(state, "guarded"))
    }

    /// Waits until a condition is True with this reason. Returns its message.
    pub fn wait_condition(&self, condition: &str, reason: &str) -> Result<String> {
        let mut message = String::new();
        self.wait(&format!("shows {condition} {reason}"), |_, pool| {
            let shown = pool.condition(condition);
            shown["message"].as_str().unwrap_or_default().clone_into(&mut message);
            pool.is(condition) && shown["reason"] == reason
        })?;
        Ok(message)
    }

    /// Waits until it is not held, and none of its sets has a note of ours.
    pub fn wait_unmarked(&self) -> Result<Mark> {
        self.wait("has none of our marks", |state, pool| {
            let mut notes = ["wanted", "permit", "rollout"].into_iter();
            !pool.is("RolloutHeld") && !notes.any(|note| self.has_note(state, note))
        })
    }

    fn has_note(&self, state: &State, note: &str) -> bool {
        let key = format!("capi-pacer.io/{note}");
        state.sets(&self.name).any(|set| set.annotation(&key).is_some())
    }
}

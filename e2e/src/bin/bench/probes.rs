//! The yardsticks, taken in turn with a call to the webhook so that all three meet the same load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::kinds::{NAMESPACE, SET};
use e2e::{Api, Object, json};

const PAUSE: Duration = Duration::from_millis(100);

pub struct Probes {
    api: Api,
    /// A set that is not paced, so that no webhook hears of its patches.
    bare_set: String,
    review: Vec<u8>,
}

#[derive(Default)]
pub struct Timings {
    pub patch: Vec<Duration>,
    pub read_and_patch: Vec<Duration>,
    pub admission: Vec<Duration>,
}

impl Probes {
    pub fn new(api: &Api, set: &Object) -> Result<Self> {
        let mut asked = set.0.clone();
        asked["spec"]["replicas"] = (set.replicas() - 1).into();
        let review = json!({"request": {
            "uid": "bench", "namespace": set.namespace(), "options": {"fieldManager": "capi-machinedeployment"},
            "object": asked, "oldObject": set.0,
        }});
        let mut bare = set.0.clone();
        let unpaced = json!({"namespace": "bare", "uid": null, "annotations": {"capi-pacer.io/enabled": null}});
        json_patch::merge(&mut bare["metadata"], &unpaced);
        api.apply(NAMESPACE, "bare", json!({}))?;
        let (api, sets) = (api.clone(), api.within("bare").path(SET));
        api.json("POST", &sets, "application/json", &bare)?;
        Ok(Self { api, bare_set: format!("{sets}/{}", set.name()), review: review.to_string().into() })
    }

    pub fn run_until(&self, webhook: &Api, done: &AtomicBool, timings: &mut Timings) -> Result<()> {
        let admit = || webhook.send("POST", "/mutate-machineset", "application/json", self.review.clone());
        ensure!(admit()?.contains("JSONPatch"), "the webhook took the probe for no step");
        while !done.load(Ordering::Relaxed) {
            let change = json!({"metadata": {"annotations": {"example.com/probe": fastrand::u64(..).to_string()}}});
            let read = timed(|| self.api.text(&self.bare_set))?;
            let media = "application/merge-patch+json";
            let patch = timed(|| self.api.send("PATCH", &self.bare_set, media, change.to_string().into()))?;
            timings.patch.push(patch);
            timings.read_and_patch.push(read + patch);
            std::thread::sleep(PAUSE / 2);
            timings.admission.push(timed(admit)?);
            std::thread::sleep(PAUSE / 2);
        }
        Ok(())
    }
}

fn timed(call: impl FnOnce() -> Result<String>) -> Result<Duration> {
    let began = Instant::now();
    call().map(|_| began.elapsed())
}

//! What the scheduler and the kubelets would do for a site's Pods.

use anyhow::Result;
use serde_json::json;

use crate::kinds::{MACHINE, POD};
use crate::{Mirror, Object, State};

/// Binds each Pod to the serving worker that has fewest, runs it, and ends it once it is evicted.
pub fn run_pods(site: &Mirror, state: &State) -> Result<()> {
    let api = site.api();
    for pod in state.all(POD) {
        let path = format!("{}/{}", api.path(POD), pod.name());
        if pod.is_deleting() {
            api.json("DELETE", &path, "application/json", &json!({"gracePeriodSeconds": 0}))?;
        } else if pod.text("/spec/nodeName").is_empty() {
            let Some(node) = emptiest_node(state) else { continue };
            let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": node.name()}});
            api.json("POST", &format!("{path}/binding"), "application/json", &binding)?;
            // The next choice must count this Pod.
            return site.wait("the Pod is bound", |now| now.get(POD, pod.name()) != Some(pod));
        } else if !pod.is("Ready") {
            let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            site.patch_status(POD, pod.name(), &running)?;
        }
    }
    Ok(())
}

fn emptiest_node(state: &State) -> Option<&Object> {
    let workers = state.all(MACHINE).filter(|machine| machine.pool().is_some() && state.is_serving(machine));
    let open = workers.filter_map(|machine| state.node(machine)).filter(|node| node["spec"]["unschedulable"] != true);
    open.min_by_key(|node| state.all(POD).filter(|pod| pod["spec"]["nodeName"] == node.name()).count())
}

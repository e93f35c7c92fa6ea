//! What cannot be real on one machine: servers, their kubelets, and control planes that a scenario can freeze.

mod control_plane;
mod dialect;
mod hardware;
mod hetzner;
mod kubelet;
mod metal3;
mod pods;
mod roll;
mod tinkerbell;
mod updater;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

pub(crate) use control_plane::{ControlPlaneStandIn, Progress};
pub use dialect::Dialect;
pub use hardware::{Hardware, Provider, ProviderKinds, Stage};
pub use hetzner::Hetzner;
pub(crate) use kubelet::node_name;
pub use metal3::Metal3;
pub use pods::run_pods;
pub use tinkerbell::Tinkerbell;
pub use updater::Updater;

use crate::{Api, Kind, Mirror, Object, State};

// A ClusterClass needs templates for its control plane and its bootstrap data.
pub(crate) const CONTROL_PLANE_TEMPLATE: Kind =
    Kind::new(Dialect::STAND_IN.kind.api_version, "StandInControlPlaneTemplate", "standincontrolplanetemplates");
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1beta2";
pub const CONFIG: Kind = Kind::new(BOOTSTRAP, "StandInConfig", "standinconfigs");
pub const CONFIG_TEMPLATE: Kind = Kind::new(BOOTSTRAP, "StandInConfigTemplate", "standinconfigtemplates");

pub(crate) fn define_kinds(api: &Api) -> Result<()> {
    [CONTROL_PLANE_TEMPLATE, CONFIG, CONFIG_TEMPLATE].into_iter().try_for_each(|kind| api.define(kind, "v1beta2"))
}

/// A bootstrap provider whose data is ready at once.
pub fn bootstrap(site: &Mirror, state: &State) -> Result<()> {
    let ready = json!({"initialization": {"dataSecretCreated": true}, "dataSecretName": "none"});
    for config in state.all(CONFIG).filter(|c| c["status"].is_null()) {
        site.patch_status(CONFIG, config.name(), &ready)?;
    }
    Ok(())
}

/// A controller on a thread of its own. Dropping it stops it.
pub(crate) struct Controller {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Controller {
    /// Runs `reconcile` on the mirror's state at each change, and at each tick for the sake of timers. It makes no
    /// request unless it has something to write. An error is logged and tried again.
    pub fn start(
        mirror: Arc<Mirror>,
        log: &Path,
        mut reconcile: impl FnMut(&Mirror, &State) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        const TICK: Duration = Duration::from_millis(200);
        let mut log = File::options().create(true).append(true).open(log)?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = std::thread::spawn(move || {
            let mut changes = 0;
            while !stopped.load(Ordering::Relaxed) {
                let state;
                (state, changes) = mirror.next(changes, TICK);
                if let Err(error) = reconcile(&mirror, &state) {
                    let _ = writeln!(log, "{} {error:#}", jiff::Timestamp::now());
                    std::thread::sleep(TICK);
                }
            }
        });
        let thread = Some(thread);
        Ok(Self { stop, thread })
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// Metal3 and Hetzner label a host with its Cluster for as long as it is in use.
fn cluster_label(stage: Stage, machine: &Object) -> Value {
    const CLUSTER: &str = "cluster.x-k8s.io/cluster-name";
    json!({CLUSTER: machine.label(CLUSTER).filter(|_| stage != Stage::Free)})
}

/// Whether the host has the selector's `matchLabels`.
fn has_labels(host: &Object, selector: &Value) -> bool {
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| host.label(key) == value.as_str())
}

//! One scenario's namespace: its hosts, its Clusters and their pools.

mod arrival;
mod cluster;
mod control_plane;
mod kubeadm;
mod link;
mod midway;
mod pool;
mod spec;
mod topology;

use std::ops::{Deref, RangeBounds};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub use cluster::Cluster;
pub use control_plane::ControlPlane;
pub use link::Link;
pub use pool::{HOLD, Pool};
pub use spec::{ClusterSpec, PoolSpec};

use crate::kinds::{CLUSTER, MACHINE, NAMESPACE, NODE, POOL, SET};
use crate::recorder::SITE_LABEL;
use crate::stand_in::{Controller, Hardware, Provider};
use crate::wait::lock;
use crate::{Management, Mark, Mirror, Record, State, eventually};

/// The Kubernetes version at which everything starts, and the minor after it.
pub const VERSION: &str = "v1.33.1";
pub const NEXT_VERSION: &str = "v1.34.1";

/// The image with which everything starts.
const FIRST_IMAGE: &str = "a";

/// It is also the [`Mirror`] of its namespace, through which a scenario reads, writes and waits.
pub struct Site<'m> {
    pub management: &'m Management,
    pub hardware: Hardware,
    controllers: Mutex<Vec<Controller>>,
    mirror: Arc<Mirror>,
}

impl Deref for Site<'_> {
    type Target = Mirror;

    fn deref(&self) -> &Mirror {
        &self.mirror
    }
}

impl<'m> Site<'m> {
    pub fn new(management: &'m Management, namespace: &str, provider: &'static dyn Provider) -> Result<Self> {
        let labels = json!({"metadata": {"labels": {SITE_LABEL: namespace}}});
        management.api().apply(NAMESPACE, namespace, labels)?;
        let kinds = provider.kinds();
        kinds.define(management.api())?;
        let mirror = Arc::new(Mirror::new(management.api(), namespace));
        let watched = [NAMESPACE, CLUSTER, POOL, SET, MACHINE, NODE];
        for kind in watched.into_iter().chain([kinds.cluster, kinds.machine, kinds.host]) {
            mirror.watch(kind)?;
        }
        let site = Self {
            management,
            hardware: Hardware::new(mirror.clone(), provider),
            controllers: Mutex::default(),
            mirror,
        };
        site.run(site.hardware.clone().controller())?;
        Ok(site)
    }

    /// Runs a stand-in controller for as long as the site lasts.
    pub fn run(&self, reconcile: impl FnMut(&Mirror, &State) -> Result<()> + Send + 'static) -> Result<()> {
        let log = format!("{}.stand-ins.log", self.namespace());
        let log = self.management.folder().join(log);
        let controller = Controller::start(self.mirror.clone(), &log, reconcile)?;
        lock(&self.controllers).push(controller);
        Ok(())
    }

    /// What happened to all the site's pools together.
    pub fn during(&self, span: impl RangeBounds<Mark>) -> Record {
        let state = self.now();
        let pools: Vec<_> = state.all(POOL).map(crate::Object::name).collect();
        self.history().record(span, &pools)
    }

    pub fn wait_gone(&self, machine: &str) -> Result<()> {
        self.wait(&format!("{machine} is gone"), |state| state.get(MACHINE, machine).is_none())
    }

    /// Waits for a stretch in which we write nothing here, and nobody writes a MachineSet, so that the webhook is
    /// not called.
    pub fn wait_quiet(&self, seconds: u64) -> Result<()> {
        let audit = || self.management.audit(self.namespace());
        eventually(&format!("nothing is written for {seconds} s"), || {
            let earlier = audit()?.len();
            std::thread::sleep(Duration::from_secs(seconds));
            let writes = audit()?;
            ensure!(writes.len() == earlier, "{:#?}", &writes[earlier..]);
            Ok(())
        })
    }

    /// Creates the machine template `OWNER-IMAGE`, and returns a reference to it.
    fn template(&self, owner: &str, image: &str, host_labels: &Value) -> Result<Value> {
        let (provider, name) = (self.hardware.provider, format!("{owner}-{image}"));
        let kind = provider.kinds().machine_template;
        let spec = provider.machine_spec(image, host_labels);
        self.apply(kind, &name, json!({"spec": {"template": {"spec": spec}}}))?;
        Ok(kind.reference(&name))
    }
}

//! An infrastructure provider and its servers: claim a host, provision it, join; on deletion clean it and give it back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::kubelet;
use crate::kinds::{MACHINE, NODE};
use crate::wait::lock;
use crate::{Api, Kind, Mark, Mirror, Object, State};

const FINALIZER: &str = "e2e/host";

/// All that differs between infrastructure providers. `machine` is always the provider's own object.
pub trait Provider: Sync {
    fn kinds(&self) -> ProviderKinds;

    /// Adds a free host.
    fn rack(&self, site: &Mirror, name: &str, labels: &Value) -> Result<()>;

    /// The spec of a machine that runs `image` on a host with `labels`.
    fn machine_spec(&self, image: &str, labels: &Value) -> Value;

    fn image<'a>(&self, machine: &'a Object) -> &'a str;

    fn has_claimed(&self, machine: &Object, host: &Object) -> bool;

    /// Whether the host is free, and the machine may have it.
    fn may_claim(&self, machine: &Object, host: &Object) -> bool;

    /// Which of the hosts that it may claim the machine takes, if it takes any yet.
    fn choose<'a>(&self, machine: &Object, hosts: Vec<&'a Object>) -> Option<&'a Object>;

    /// Whether provisioning ever ends on a host that has been claimed.
    fn provisions(&self, host: &Object) -> bool;

    /// Writes that the host has reached a stage. After an error it is called again.
    fn enter(&self, site: &Mirror, stage: Stage, machine: &Object, host: &str) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct ProviderKinds {
    pub cluster: Kind,
    pub cluster_template: Kind,
    pub machine: Kind,
    pub machine_template: Kind,
    pub host: Kind,
}

impl ProviderKinds {
    pub fn define(self, api: &Api) -> Result<()> {
        let templates = [self.cluster_template, self.machine_template];
        let mut kinds = templates.into_iter().chain([self.cluster, self.machine, self.host]);
        kinds.try_for_each(|kind| api.define(kind, "v1beta2"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Provisioning,
    Provisioned,
    Cleaning,
    Free,
}

/// A site's servers, and the faults that a scenario can give them.
#[derive(Clone)]
pub struct Hardware {
    pub provider: &'static dyn Provider,
    site: Arc<Mirror>,
    knobs: Arc<Mutex<Knobs>>,
}

#[derive(Clone)]
struct Knobs {
    provisioning: Duration,
    cleaning: Duration,
    /// Each stage takes up to this much longer.
    spread: Duration,
    /// The dice for each kind of stage, so that the third cleaning takes as long in every site.
    dice: [fastrand::Rng; 2],
    provisioning_held: bool,
    broken_images: BTreeSet<String>,
    broken_hosts: BTreeSet<String>,
    cleaning_held: BTreeSet<String>,
}

/// The stage that each machine's host is in, and from when its time counts.
type Stages = BTreeMap<String, (Stage, Instant)>;

impl Hardware {
    pub(crate) fn new(site: Arc<Mirror>, provider: &'static dyn Provider) -> Self {
        let knobs = Arc::new(Mutex::new(Knobs {
            provisioning: Duration::from_secs(1),
            cleaning: Duration::from_secs(1),
            spread: Duration::ZERO,
            dice: [1, 2].map(fastrand::Rng::with_seed),
            provisioning_held: false,
            broken_images: BTreeSet::new(),
            broken_hosts: BTreeSet::new(),
            cleaning_held: BTreeSet::new(),
        }));
        Self { provider, site, knobs }
    }

    /// Adds free hosts with these labels, a JSON object, and returns their names.
    pub fn rack(&self, count: usize, labels: &Value) -> Result<Vec<String>> {
        let racked = self.site.now().all(self.provider.kinds().host).count();
        let names = (racked..racked + count).map(|n| format!("host-{n:02}"));
        names.map(|name| self.provider.rack(&self.site, &name, labels).map(|()| name)).collect()
    }

    /// Each takes 1 s unless set.
    pub fn set_times(&self, provisioning: Duration, cleaning: Duration) {
        let mut knobs = lock(&self.knobs);
        (knobs.provisioning, knobs.cleaning) = (provisioning, cleaning);
    }

    /// Each provisioning and each cleaning takes some time in this range.
    pub fn set_uneven_times(&self, times: Range<Duration>) {
        self.set_times(times.start, times.start);
        let mut knobs = lock(&self.knobs);
        (knobs.spread, knobs.dice) = (times.end.saturating_sub(times.start), [1, 2].map(fastrand::Rng::with_seed));
    }

    /// Hosts are provisioned with this image, but no Node ever joins.
    pub fn never_boot(&self, image: &str) {
        lock(&self.knobs).broken_images.insert(image.to_owned());
    }

    /// This host is provisioned and cleaned with no error, but no Node ever joins from it.
    pub fn never_boot_on(&self, host: &str) {
        lock(&self.knobs).broken_hosts.insert(host.to_owned());
    }

    /// While this is set, Machines claim hosts but none finishes provisioning.
    pub fn hold_provisioning(&self, held: bool) {
        lock(&self.knobs).provisioning_held = held;
    }

    /// Once this Machine is deleted, its host stays in cleaning until [`Self::finish_cleaning`].
    pub fn hold_cleaning(&self, machine: &str) {
        lock(&self.knobs).cleaning_held.insert(machine.to_owned());
    }

    pub fn finish_cleaning(&self, machine: &str) -> Result<Mark> {
        let mark = self.site.mark(&format!("{machine} may finish cleaning"))?;
        lock(&self.knobs).cleaning_held.remove(machine);
        Ok(mark)
    }

    /// Sets the Ready condition of a Machine's Node: `True`, `False`, or `Unknown` for one that is powered off.
    pub fn set_ready(&self, machine: &str, ready: &str) -> Result<Mark> {
        let mark = self.site.mark(&format!("{machine} goes Ready={ready}"))?;
        let node = kubelet::node_name(self.site.namespace(), machine);
        self.site.patch_status(NODE, &node, &kubelet::status(ready))?;
        Ok(mark)
    }

    /// The host that a Machine has claimed.
    pub fn host_of<'a>(&self, state: &'a State, machine: &str) -> Option<&'a Object> {
        let kinds = self.provider.kinds();
        let machine = state.get(kinds.machine, machine)?;
        state.all(kinds.host).find(|host| self.provider.has_claimed(machine, host))
    }

    pub(crate) fn controller(self) -> impl FnMut(&Mirror, &State) -> Result<()> {
        let mut stages = Stages::new();
        move |site, state| {
            let kinds = self.provider.kinds();
            let ready = json!({"initialization": {"provisioned": true}, "ready": true});
            for cluster in state.all(kinds.cluster).filter(|c| c["status"].is_null()) {
                site.patch_status(kinds.cluster, cluster.name(), &ready)?;
            }
            // Machines race for hosts, in no order.
            let mut machines: Vec<_> = state.all(kinds.machine).collect();
            fastrand::shuffle(&mut machines);
            machines.into_iter().try_for_each(|m| self.advance(state, m, &mut stages))
        }
    }

    /// Cluster API gives a Machine and its infrastructure machine the same name.
    fn advance(&self, state: &State, machine: &Object, stages: &mut Stages) -> Result<()> {
        let name = machine.name();
        let knobs = lock(&self.knobs).clone();
        let current = stages.get(name).map(|(stage, since)| (*stage, since.elapsed()));
        let provisions =
            || !knobs.provisioning_held && self.host_of(state, name).is_none_or(|host| self.provider.provisions(host));
        let next = match (current, machine.is_deleting()) {
            (None, false) => self.claim(state, machine)?.then_some(Stage::Provisioning),
            (Some((Stage::Provisioning, took)), false) if took >= knobs.provisioning && provisions() => {
                self.boot(state, machine, &knobs)?;
                Some(Stage::Provisioned)
            }
            (None | Some((Stage::Provisioning | Stage::Provisioned, _)), true) => {
                self.enter(state, Stage::Cleaning, machine)?;
                let node = kubelet::node_name(self.site.namespace(), name);
                self.site.delete(NODE, &node)?;
                Some(Stage::Cleaning)
            }
            (Some((Stage::Cleaning, took)), _) if took >= knobs.cleaning && !knobs.cleaning_held.contains(name) => {
                self.enter(state, Stage::Free, machine)?;
                self.set_finalizers(name, &[])?;
                Some(Stage::Free)
            }
            _ => None,
        };
        if let Some(stage) = next {
            let is_timed = matches!(stage, Stage::Provisioning | Stage::Cleaning);
            let share =
                if is_timed { lock(&self.knobs).dice[usize::from(stage == Stage::Cleaning)].f64() } else { 0.0 };
            stages.insert(name.to_owned(), (stage, Instant::now() + knobs.spread.mul_f64(share)));
        }
        Ok(())
    }

    fn claim(&self, state: &State, machine: &Object) -> Result<bool> {
        let owner = state.get(MACHINE, machine.name());
        if owner.is_none_or(|owner| owner.text("/spec/bootstrap/dataSecretName").is_empty()) {
            return Ok(false);
        }
        // Unlike `state`, this shows the claims made earlier in the same pass.
        let fresh = self.site.now();
        let hosts = fresh.all(self.provider.kinds().host);
        let free: Vec<_> = hosts.filter(|host| self.provider.may_claim(machine, host)).collect();
        let Some(host) = self.host_of(&fresh, machine.name()).or(self.provider.choose(machine, free)) else {
            return Ok(false);
        };
        self.set_finalizers(machine.name(), &[FINALIZER])?;
        self.provider.enter(&self.site, Stage::Provisioning, machine, host.name())?;
        Ok(true)
    }

    fn boot(&self, state: &State, machine: &Object, knobs: &Knobs) -> Result<()> {
        let (site, kind, name) = (&self.site, self.provider.kinds().machine, machine.name());
        let id = format!("e2e://{}/{name}", site.namespace());
        self.enter(state, Stage::Provisioned, machine)?;
        if let Some(owner) = state.get(MACHINE, name)
            && !knobs.broken_images.contains(self.provider.image(machine))
            && self.host_of(state, name).is_none_or(|host| !knobs.broken_hosts.contains(host.name()))
        {
            kubelet::join(site, owner, &id)?;
        }
        site.patch(kind, name, &json!({"spec": {"providerID": id}}))?;
        let ready = json!({"initialization": {"provisioned": true}, "ready": true});
        site.patch_status(kind, name, &ready).map(drop)
    }

    fn enter(&self, state: &State, next: Stage, machine: &Object) -> Result<()> {
        self.host_of(state, machine.name())
            .map_or(Ok(()), |host| self.provider.enter(&self.site, next, machine, host.name()))
    }

    fn set_finalizers(&self, machine: &str, finalizers: &[&str]) -> Result<()> {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.site.patch(self.provider.kinds().machine, machine, &patch).map(drop)
    }
}

//! Annotations into typed settings. What cannot be read is reported, and never taken as a default.

mod catalogue;
mod duration;
mod freeze;
mod mistake;
mod moment;
mod values;
mod window;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

pub use catalogue::{Place, SETTINGS, Setting};
pub use duration::parse_duration;
pub use freeze::Freeze;
pub use mistake::Mistake;
pub use moment::parse_end;
pub use values::{Budget, DomainKey, Forgive, MaxFailures, Replace, Skip};
pub use window::Window;

use crate::failures::HaltNumber;
use crate::model::{Annotations, Cluster, FleetName, Host, Machine, Pool, Wave};
use crate::names::{self, HOLD_PREFIX, PREFIX};
use crate::text::{plain, some_of};

/// What applies to one pool: its own settings over its Cluster's over the defaults.
#[derive(Clone, Debug)]
pub struct Settings {
    pub settle: SignedDuration,
    pub max_unavailable: Option<Budget>,
    pub order: i32,
    pub group: String,
    pub replace: Replace,
    pub window: Option<Window>,
    pub freeze: Option<Freeze>,
    pub wave: Option<i32>,
    pub fleet: Option<String>,
    pub bake: SignedDuration,
    pub canary: Option<u32>,
    pub approved: Option<u64>,
    pub max_failures: MaxFailures,
    pub resumed: Option<HaltNumber>,
    pub soak: Option<SignedDuration>,
    pub wait_for: Option<String>,
    pub domain: Option<DomainKey>,
    /// This and `keep` are a server's own: see [`Self::of_server`].
    pub rank: i32,
    /// When it ends; `Timestamp::MAX` if it never does.
    pub keep: Option<Timestamp>,
    pub deadline: SignedDuration,
    pub forgive: Option<Forgive>,
    pub skip: Skip,
    pub mistakes: Vec<Mistake>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            settle: SignedDuration::from_secs(30),
            max_unavailable: None,
            order: 0,
            group: String::new(),
            replace: Replace::AsConfigured,
            window: None,
            freeze: None,
            wave: None,
            fleet: None,
            bake: SignedDuration::ZERO,
            canary: None,
            approved: None,
            max_failures: MaxFailures::Usual,
            resumed: None,
            soak: None,
            wait_for: None,
            domain: None,
            rank: 0,
            keep: None,
            deadline: SignedDuration::from_hours(2),
            forgive: None,
            skip: Skip::default(),
            mistakes: Vec::new(),
        }
    }
}

impl Settings {
    pub fn of_cluster(cluster: &Cluster) -> Self {
        let mut settings = Self::default();
        settings.read(Place::Cluster, &cluster.name, &cluster.annotations);
        settings
    }

    /// These, a Cluster's settings, with the pool's own laid over them.
    pub fn for_pool(&self, pool: &Pool) -> Self {
        // On a Cluster, `resumed` is its control plane's.
        let mut settings = Self { resumed: None, ..self.clone() };
        settings.read(Place::Pool, &pool.name, &pool.annotations);
        let annotated = pool.machines().filter(|machine| !machine.annotations.is_empty());
        settings.mistakes.extend(annotated.flat_map(|machine| Self::of_machine(machine).mistakes));
        settings
    }

    pub fn wave_in(&self, namespace: &str) -> Option<Wave> {
        Some(Wave { number: self.wave?, fleet: self.fleet_in(namespace) })
    }

    pub fn fleet_in(&self, namespace: &str) -> FleetName {
        self.fleet.clone().map_or_else(|| FleetName::Namespace(namespace.to_owned()), FleetName::Named)
    }

    /// The forgiveness that applies to one of the pool's Machines.
    pub fn forgive_for(&self, machine: &Machine) -> Option<Forgive> {
        if machine.annotations.contains_key(names::FORGIVE) { Self::of_machine(machine).forgive } else { self.forgive }
    }

    /// A Machine's own settings, laid over its host's.
    pub fn of_server(machine: &Machine, host: Option<&Host>) -> Self {
        let mut settings = host.map(Self::of_host).unwrap_or_default();
        settings.read(Place::Machine, &machine.name, &machine.annotations);
        settings
    }

    pub fn of_host(host: &Host) -> Self {
        let mut settings = Self::default();
        settings.read(Place::Host, &host.name, &host.annotations);
        // Ignored, it would protect nothing.
        for (key, value) in host.annotations.iter().filter(|(key, _)| key.starts_with(HOLD_PREFIX)) {
            let (key, value) = (key.as_str().into(), value.as_str().into());
            let fault = format!("belongs on the Machine; a host takes {}", names::KEEP);
            settings.mistakes.push(Mistake { place: Place::Host, object: host.name.clone(), key, value, fault });
        }
        settings
    }

    fn of_machine(machine: &Machine) -> Self {
        let mut settings = Self::default();
        settings.read(Place::Machine, &machine.name, &machine.annotations);
        settings
    }

    fn read(&mut self, place: Place, object: &str, annotations: &Annotations) {
        for (key, value) in annotations {
            let applied = match key.strip_prefix(PREFIX) {
                Some(name) => catalogue::apply(self, place, name, value),
                None if key.starts_with(HOLD_PREFIX) => Ok(()),
                None => Err(format!("has a wrong prefix: a hold is {HOLD_PREFIX}WHO, and a setting {PREFIX}NAME")),
            };
            if let Err(fault) = applied {
                let (key, value) = (key.as_str().into(), value.as_str().into());
                self.mistakes.push(Mistake { place, object: object.to_owned(), key, value, fault });
            }
        }
    }
}

/// The holds among the annotations, as holder and reason.
pub fn holds(annotations: &Annotations) -> impl Iterator<Item = (&str, &str)> {
    annotations.iter().filter_map(|(key, why)| Some((key.strip_prefix(HOLD_PREFIX)?, why.trim())))
}

/// A Machine's holds, but for the copies of its pool's that ClusterClass puts on it.
pub fn own_holds<'a>(pool: &'a Pool, of_machine: &'a Annotations) -> impl Iterator<Item = (&'a str, &'a str)> {
    let is_copy = |hold: &_| pool.from_topology && holds(&pool.annotations).any(|of_pool| of_pool == *hold);
    holds(of_machine).filter(move |hold| !is_copy(hold))
}

/// A warning if the pool or its Machines have settings but it is not paced. `enabled: "false"` is a choice, not a slip.
pub fn idle_on_pool(pool: &Pool) -> Option<String> {
    let on_machines = pool.machines().flat_map(|machine| machine.annotations.keys());
    let keys: BTreeSet<_> = pool.annotations.keys().chain(on_machines).collect();
    (!keys.is_empty() && !pool.annotations.contains_key(names::ENABLED)).then(|| {
        let keys = some_of(keys.into_iter().map(|key| plain(key)));
        format!("{keys} protects nothing: pool {} lacks {}=\"true\"", pool.name, names::ENABLED)
    })
}

/// A warning for each setting of the Cluster that protects nothing.
pub fn idle_on_cluster(cluster: &Cluster) -> impl Iterator<Item = String> {
    let has = |key: &str| cluster.annotations.contains_key(key);
    let replaces_none = match &cluster.control_plane {
        // One that is being created has yet to get its first.
        Some(plane) => {
            plane.updates_in_place
                || plane.replicas.is_none()
                || (plane.machines.is_empty() && !plane.running_versions.is_empty())
        }
        None => cluster.problems.is_empty(),
    };
    let idle = [
        (names::ENABLED, has(names::ENABLED), "set it on each MachineDeployment"),
        (
            names::CONTROL_PLANE,
            cluster.wants_control_plane_paced() && replaces_none && !cluster.paused,
            "its control plane does not roll by replacing Machines",
        ),
        (names::FLEET, has(names::FLEET) && !has(names::WAVE), "the Cluster has no wave"),
        (names::BAKE, has(names::BAKE) && !has(names::WAVE), "the Cluster has no wave"),
    ];
    let idle = idle.into_iter().filter(|(_, applies, _)| *applies);
    idle.map(|(key, _, why)| format!("{key} on Cluster {} protects nothing: {why}", cluster.name))
}

/// The warning for a Cluster whose fleet has no other wave.
pub fn lone_wave(cluster: &str, wave: &Wave) -> String {
    format!("{} on Cluster {cluster} protects nothing: {} has no other wave", names::WAVE, wave.fleet)
}

#[cfg(test)]
mod tests;

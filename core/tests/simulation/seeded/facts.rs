//! The truth about a pool, read from the model with none of the planner's code.

use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::world::World;
use pacer_core::forecast::{Group, PoolId};
use pacer_core::model::{Claim, Cluster, Machine, MachineSet, Pool, State, count};
use pacer_core::names::{KEEP, PREFIX};

use super::incident::HOLD;
use super::servers::Servers;
use crate::sites::{RACK, START};

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub world: &'a World,
    pub id: PoolId,
    pub cluster: &'a Cluster,
    pub pool: &'a Pool,
    pub new: &'a MachineSet,
}

impl<'a> Facts<'a> {
    pub fn of(world: &'a World, id: PoolId) -> Self {
        let pool = world.pool(id);
        Self { world, id, cluster: &world.site.clusters[id.0], pool, new: pool.sets.last().unwrap() }
    }

    pub fn siblings(self) -> impl Iterator<Item = Self> {
        (0..self.cluster.pools.len()).map(move |pool| Self::of(self.world, (self.id.0, pool)))
    }

    pub fn setting(self, name: &str) -> Option<&'a str> {
        let key = format!("{PREFIX}{name}");
        self.pool.annotations.get(&key).or(self.cluster.annotations.get(&key)).map(String::as_str)
    }

    pub fn number(self, name: &str) -> Option<u32> {
        self.setting(name).map(|value| value.parse().unwrap())
    }

    pub fn duration(self, name: &str) -> Option<SignedDuration> {
        self.setting(name).map(|value| value.parse().unwrap())
    }

    pub fn is_paced(self) -> bool {
        self.setting("enabled") == Some("true")
    }

    pub fn machines(self, which: impl Fn(&Machine) -> bool) -> u32 {
        count(self.pool.machines().filter(|machine| which(machine)))
    }

    pub fn old_machines(self) -> impl Iterator<Item = &'a Machine> {
        self.pool.old_sets().iter().flat_map(|set| &set.machines)
    }

    pub fn missing(self) -> u32 {
        self.pool.replicas.saturating_sub(self.machines(Machine::is_available))
    }

    pub fn is_finished(self) -> bool {
        !self.pool.has_old() && self.missing() == 0 && self.machines(|_| true) == self.pool.replicas
    }

    /// Whether every old Machine that is left is kept.
    pub fn has_only_kept_left(self) -> bool {
        self.old_machines().all(|machine| self.is_kept(machine))
    }

    pub fn is_held(self) -> bool {
        [&self.pool.annotations, &self.cluster.annotations].iter().any(|annotations| annotations.contains_key(HOLD))
            || self.pool.machines().any(has_hold)
    }

    pub fn is_kept(self, machine: &Machine) -> bool {
        let on_host = machine.host.is_some_and(|host| self.world.site.hosts[host].annotations.contains_key(KEEP));
        machine.is_live() && (on_host || machine.annotations.contains_key(KEEP))
    }

    pub fn kept(self) -> u32 {
        count(self.old_machines().filter(|machine| self.is_kept(machine)))
    }

    pub fn rank(self, machine: &Machine) -> i32 {
        let rank = machine.host.and_then(|host| self.world.site.hosts[host].annotations.get("capi-pacer.io/rank"));
        rank.map_or(0, |rank| rank.parse().unwrap())
    }

    /// `None` unless the pool goes rack by rack.
    pub fn rack(self, machine: &Machine) -> Option<&'a str> {
        self.setting("domain").filter(|key| *key == RACK)?;
        Some(&self.world.site.hosts[machine.host?].labels[RACK])
    }

    /// It has lost a Machine, and can build none until an earlier pool or a paced control plane has finished.
    pub fn cannot_mend_its_rack(self) -> bool {
        let is_stranded = super::control_plane::paced(self.world, self.id.0).is_some() && self.fails_preflight();
        self.setting("domain") == Some(RACK) && (self.awaits_version() || is_stranded) && !self.is_mended()
    }

    /// Whether all that it lost is gone and replaced.
    pub fn is_mended(self) -> bool {
        let staying: u32 = self.pool.sets.iter().map(|set| set.replicas).sum();
        self.unreplaced() == 0
            && self.machines(|m| !m.is_live() || m.updating_in_place) == 0
            && self.machines(|_| true) <= staying
    }

    /// Whether the Machine has a hold of its own, is kept, or is down and still forgiven.
    pub fn protects(self, machine: &Machine, servers: &Servers) -> bool {
        // A Node that fails out of sight is taken to be well until Cluster API says otherwise.
        let down = servers.down.get(&machine.name).filter(|_| !machine.is_available());
        let now = self.world.now + self.world.clock_skew.abs();
        let is_forgiven = down
            .zip(self.setting("forgive"))
            .is_some_and(|(since, time)| time == "forever" || now < *since + time.parse::<SignedDuration>().unwrap());
        has_hold(machine) || self.is_kept(machine) || is_forgiven
    }

    /// The workers that were removed, and have yet to be replaced.
    pub fn unreplaced(self) -> u32 {
        let has_been_up =
            |machine: &Machine| machine.is_live() && machine.available_since.or(machine.unavailable_since).is_some();
        self.pool.replicas.saturating_sub(self.machines(has_been_up))
    }

    pub fn control_plane_may_need_host(self, cluster: usize) -> bool {
        let plane = self.world.site.clusters[cluster].control_plane.as_ref().unwrap();
        self.world.control_plane_has_work(cluster) || !plane.machines.iter().all(Machine::is_available)
    }

    pub fn control_plane_is_changing(self) -> bool {
        self.control_plane_may_need_host(self.id.0)
    }

    /// Whether Cluster API would refuse to create a Machine of the new set.
    pub fn fails_preflight(self) -> bool {
        let plane = self.cluster.control_plane.as_ref().unwrap();
        let (ours, theirs) = (self.new.template.version.as_ref(), plane.version.as_ref());
        let must_match = self.new.template.kubeadm || self.cluster.topology.is_some();
        let awaited = self.cluster.topology.as_ref().is_some_and(|topology| Some(&topology.version) != theirs);
        ours > theirs || (must_match && ours != theirs) || plane.running_versions.first() != theirs || awaited
    }

    pub fn awaits_version(self) -> bool {
        self.cluster.topology.as_ref().is_some_and(|topology| Some(&topology.version) != self.pool.version.as_ref())
    }

    pub fn earlier_pools(self) -> impl Iterator<Item = Self> {
        self.siblings().filter(move |other| {
            other.is_paced()
                && !other.awaits_version()
                && other.setting("group") == self.setting("group")
                && other.number("order") < self.number("order")
        })
    }

    /// Or inside a freeze.
    pub fn is_outside_window(self, at: Timestamp) -> bool {
        (self.setting("window").is_some() && at.duration_since(START).as_mins().rem_euclid(24 * 60) >= 10)
            || super::fleet::is_frozen(self.cluster, at)
    }

    /// The replacements that may start, while this revision is not approved.
    pub fn canary(self) -> Option<u32> {
        self.number("canary").filter(|_| self.number("approved").map(u64::from) != Some(self.new.revision))
    }

    /// The Cluster's `max-unavailable`, as a count.
    pub fn budget(self) -> Option<u32> {
        let workers: u32 = self.siblings().filter(|pool| !pool.awaits_version()).map(|other| other.pool.replicas).sum();
        let text = self.setting("max-unavailable")?;
        let percent = text.strip_suffix('%').map(|percent| (workers * percent.parse::<u32>().unwrap() / 100).max(1));
        percent.or_else(|| self.number("max-unavailable"))
    }

    pub fn budget_is_spent(self) -> bool {
        // A paused set deletes the Machines beyond its replicas once it is unpaused.
        let beyond = |set: &MachineSet| count(&set.machines).saturating_sub(set.replicas);
        let short =
            |pool: Self| pool.missing() + pool.pool.sets.iter().filter(|set| set.paused).map(beyond).sum::<u32>();
        let missing = self.siblings().filter(|pool| !pool.awaits_version()).map(short).sum::<u32>();
        let of_plane = super::control_plane::paced(self.world, self.id.0).map_or(0, |plane| {
            plane.replicas.unwrap().saturating_sub(count(plane.machines.iter().filter(|m| m.is_available())))
        });
        self.budget().is_some_and(|budget| budget <= missing + of_plane)
    }

    pub fn claim(self) -> &'a Claim {
        self.new.template.claim.as_ref().unwrap()
    }

    /// The free hosts that a new Machine could take.
    pub fn free_hosts(self) -> u32 {
        let free = self.world.site.hosts.iter().filter(|host| host.is_free());
        count(free.filter(|host| self.claim().fits(host, host.reserved_for.as_deref())))
    }

    pub fn in_flight(self) -> u32 {
        in_flight(self.world, Group::Pool(self.id))
    }
}

/// The Machines that are on their way up or down.
pub fn in_flight(world: &World, group: Group) -> u32 {
    count(world.machines(group).iter().filter(|id| world.state_of(id).is_some_and(State::is_in_flight)))
}

pub fn has_hold(machine: &Machine) -> bool {
    machine.annotations.contains_key(HOLD)
}

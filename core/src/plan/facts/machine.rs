//! A live Machine: its state, where it stands, and whether an operator protects it.

use jiff::Timestamp;

use super::domain;
use crate::model::{Cluster, Host, Machine, MachineSet, Node, Pool, SetBy, State};
use crate::plan::clock::Clock;
use crate::settings::{Forgive, Settings, own_holds};

#[derive(Clone, Copy)]
pub struct MachineFacts<'a> {
    pub machine: &'a Machine,
    pub state: State,
    /// See [`MachineSet::is_building`].
    pub building: bool,
    pub protection: Option<Protection>,
    /// Even where a hold is the stronger protection. `Timestamp::MAX` if it is kept for good.
    pub kept_until: Option<Timestamp>,
    pub rank: i32,
    /// `None` if its pool has no `domain`, or it cannot be read.
    pub domain: Option<&'a str>,
    /// Its host has a fault, such as a dead BMC, and would not come back.
    pub loses_host: bool,
}

/// Why not even its health check may have a Machine wiped. A shrink takes these last, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// It is not serving, and is given until then; `Timestamp::MAX` if there is no end in sight.
    Forgiven(Timestamp),
    Kept,
    /// It has a hold of its own, and not just a copy of its pool's.
    Held,
}

impl<'a> MachineFacts<'a> {
    pub fn of(
        cluster: &Cluster,
        pool: &Pool,
        settings: &Settings,
        set: &MachineSet,
        machine: &'a Machine,
        host: Option<&'a Host>,
        clock: &Clock,
    ) -> Self {
        let state = machine.state(cluster, set.template.claim.as_ref());
        let Settings { rank, keep, .. } = Settings::of_server(machine, host);
        let kept_until = keep.filter(|end| clock.is_before(*end));
        let protection = if own_holds(pool, &machine.annotations).next().is_some() {
            Some(Protection::Held)
        } else if kept_until.is_some() {
            Some(Protection::Kept)
        } else if state == State::Serving {
            None
        } else {
            let ends = settings.forgive_for(machine).and_then(|forgive| forgiveness_ends(cluster, machine, forgive));
            ends.filter(|end| clock.is_before(*end)).map(Protection::Forgiven)
        };
        Self {
            machine,
            state,
            building: set.is_building(machine),
            protection,
            kept_until,
            rank,
            domain: settings.domain.as_ref().and_then(|key| domain::of(key, machine, host)),
            loses_host: host.is_some_and(|host| host.fault.is_some()),
        }
    }

    pub fn is_serving(&self) -> bool {
        self.state == State::Serving
    }

    pub fn may_have_served(&self) -> bool {
        self.machine.may_have_served(self.state)
    }

    pub fn is_marked(&self) -> bool {
        self.machine.delete_mark == Some(SetBy::Another)
    }

    pub fn is_kept(&self) -> bool {
        self.kept_until.is_some()
    }

    /// Whether it is held or kept, and so stays whatever its health.
    pub fn is_guarded(&self) -> bool {
        self.protection >= Some(Protection::Kept)
    }

    /// Whether its set would give it up before a Machine that was created a moment ago.
    pub fn is_preferred_victim(&self) -> bool {
        self.machine.ranks_unhealthy || self.is_marked()
    }

    /// Whether its health check has condemned it, and nobody has said to keep it.
    pub fn is_remediable(&self) -> bool {
        self.machine.is_condemned() && self.protection.is_none()
    }

    /// Since when it has been down or unseen, if it is.
    pub fn down_since(&self) -> Option<Timestamp> {
        let is_down = matches!(self.state, State::Down | State::Unseen);
        is_down.then(|| self.machine.since(self.state).unwrap_or(Timestamp::MAX))
    }
}

/// When the forgiveness of a Machine ends, or ended; `Timestamp::MAX` if no end is in sight. `None` if
/// there is nothing to forgive: its Node is healthy, or never joined.
pub fn forgiveness_ends(cluster: &Cluster, machine: &Machine, forgive: Forgive) -> Option<Timestamp> {
    // A move loses the Node's name.
    let has_joined = machine.node_name.is_some() || machine.unavailable_since.is_some();
    match forgive {
        _ if !has_joined || machine.node == Node::NotFound => None,
        Forgive::Forever => Some(Timestamp::MAX),
        // No time is spent while we cannot see the Node.
        Forgive::For(_) if cluster.disconnected || machine.node == Node::Unknown => Some(Timestamp::MAX),
        Forgive::For(period) => {
            // A lost link and a silent Node are both Unknown, so the Machine's condition keeps the
            // time of the first when it turns into the second.
            let since = machine.node.unhealthy_since()?.max(cluster.connected_since.unwrap_or(Timestamp::MIN));
            Some(since.checked_add(period).unwrap_or(Timestamp::MAX))
        }
    }
}

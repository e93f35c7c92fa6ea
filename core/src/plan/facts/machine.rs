//! A live Machine: its state, whether an operator protects it, and how soon it should go.

use jiff::Timestamp;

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
}

/// Why not even its health check may have a Machine wiped. A shrink takes these last, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// It is not serving, and is given until then; `Timestamp::MAX` if there is no end in sight.
    Forgiven(Timestamp),
    /// It has a hold of its own, and not just a copy of its pool's.
    Held,
}

/// The order in which an operator would give Machines up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Someone else has marked it `delete-machine`.
    Marked,
    Condemned,
    NeverServed,
    NotYetAvailable,
    /// The longest down first: the latest may only be rebooting.
    Down(Timestamp),
    Serving,
    /// Its host has a fault, so its replacement needs another.
    LosesHost,
    Protected(Protection),
}

impl<'a> MachineFacts<'a> {
    pub fn of(
        cluster: &Cluster,
        pool: &Pool,
        settings: &Settings,
        set: &MachineSet,
        machine: &'a Machine,
        clock: &Clock,
    ) -> Self {
        let state = machine.state(cluster, set.template.claim.as_ref());
        let protection = if own_holds(pool, &machine.annotations).next().is_some() {
            Some(Protection::Held)
        } else if state == State::Serving {
            None
        } else {
            let ends = settings.forgive_for(machine).and_then(|forgive| forgiveness_ends(cluster, machine, forgive));
            ends.filter(|end| clock.is_before(*end)).map(Protection::Forgiven)
        };
        Self { machine, state, building: set.is_building(machine), protection }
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

    /// Whether its health check has condemned it, and nobody has said to keep it.
    pub fn is_remediable(&self) -> bool {
        self.machine.is_condemned() && self.protection.is_none()
    }

    /// Since when it has been down or unseen, if it is.
    pub fn down_since(&self) -> Option<Timestamp> {
        let is_down = matches!(self.state, State::Down | State::Unseen);
        is_down.then(|| self.machine.since(self.state).unwrap_or(Timestamp::MAX))
    }

    pub fn priority(&self, hosts: &[Host]) -> Priority {
        let loses_host = self.machine.host.and_then(|host| hosts.get(host)).is_some_and(|host| host.fault.is_some());
        match (self.protection, self.down_since()) {
            _ if self.is_marked() => Priority::Marked,
            (Some(protection), _) => Priority::Protected(protection),
            _ if self.is_remediable() => Priority::Condemned,
            _ if !self.may_have_served() => Priority::NeverServed,
            _ if self.state.is_in_flight() => Priority::NotYetAvailable,
            (_, Some(since)) => Priority::Down(since),
            _ if loses_host => Priority::LosesHost,
            _ => Priority::Serving,
        }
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

//! What a plan for some Clusters knows of all the others: only what they take of what is shared.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Claim, HostKey, Inventory, Standing};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Others {
    /// Their rebuilds under way, permits included.
    pub rebuilds: u32,
    /// Of those that draw on the same hosts.
    pub demands: Vec<Arc<Demand>>,
    /// How many hosts each inventory has. Those that the site does not list are in use.
    pub hosts: BTreeMap<Inventory, u32>,
    /// Of those in earlier waves.
    pub standings: Vec<Arc<Standing>>,
}

/// The hosts that one Cluster is owed, and those that it is giving back. It is empty at rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    pub needs: Vec<(Claim, Need)>,
    /// Its control plane's claim, while that is owed a host.
    pub control_plane: Option<Claim>,
    pub returning: Vec<Returning>,
}

/// Hosts needed, or hosts to be had: at once, and after the deletions under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Need {
    pub now: u32,
    pub in_all: u32,
}

/// A host on its way back. It counts only while it has this consumer: by now it may be free, and
/// counted as that, or be taken again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Returning {
    pub host: HostKey,
    pub consumer: Option<String>,
    /// The owner for whose reuse it will be kept.
    pub kept_for: Option<String>,
}

impl Demand {
    pub fn is_empty(&self) -> bool {
        self.needs.is_empty() && self.returning.is_empty()
    }

    pub fn touches(&self, inventory: &Inventory) -> bool {
        self.needs
            .iter()
            .any(|(claim, _)| claim.provider == inventory.provider && claim.namespace == inventory.namespace)
            || self.returning.iter().any(|back| inventory.has(back.host.provider, &back.host.namespace))
    }
}

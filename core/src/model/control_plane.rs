//! A control plane of any provider. A field that the provider lacks is `None`: no information.

use serde::{Deserialize, Serialize};

use super::{Claim, Machine};
use crate::version::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ControlPlane {
    pub kind: String,
    pub name: String,
    /// Its observed generation is not current.
    pub behind: bool,
    pub replicas: Option<u32>,
    /// Its `maxSurge` is 0.
    pub deletes_first: bool,
    /// A new version alone reaches its Machines as they run.
    pub updates_in_place: bool,
    pub counters: Counters,
    pub version: Option<String>,
    /// `status.versions`, else `status.version`.
    pub running_versions: Vec<String>,
    /// The condition that says that it is rolling, such as `RollingOut=True`.
    pub rolling: Option<String>,
    pub claim: Option<Claim>,
    pub machines: Vec<Machine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counters {
    pub total: Option<u32>,
    pub up_to_date: Option<u32>,
    pub available: Option<u32>,
}

impl ControlPlane {
    /// A running version by which upstream takes it to be upgrading.
    pub fn upgrading_from(&self) -> Option<&str> {
        let wanted = Version::parse(self.version.as_ref()?)?;
        let is_older = |running: &&str| Version::parse(running).is_some_and(|running| wanted.is_upgrade_from(&running));
        self.running_versions.iter().map(String::as_str).find(is_older)
    }
}

//! A real management cluster on loopback, and the means to play scenarios on it. See `docs/testing.md`.
//!
//! A [`Management`] runs the real programs. A [`Site`] is one namespace of it, with stand-ins for its hardware and a
//! recorder of all that happens there. Everything blocks, so a scenario reads from top to bottom.

mod api;
pub mod kinds;
mod management;
mod object;
mod process;
mod prometheus;
mod recorder;
mod runner;
mod site;
pub mod stand_in;
pub mod tools;
mod wait;

pub use anyhow::Result;
pub use api::{Api, Refused};
pub use kinds::Kind;
pub use management::{Addon, Audited, Clusterctl, Management, Manager, Network, Operator, Proxy, Release, Setup};
pub use object::Object;
pub use process::{Process, free_port};
pub use prometheus::Prometheus;
pub use recorder::{History, Mark, Mirror, Record, State};
pub use runner::{Scenario, run};
pub use serde_json::{Value, json};
pub use site::{Cluster, ClusterSpec, ControlPlane, HOLD, NEXT_VERSION, Pool, PoolSpec, Site, VERSION};
pub use wait::{block_on, eventually};

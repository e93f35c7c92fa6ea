//! What a snapshot amounts to, before anything is decided.

mod claims;
mod cluster;
mod control_plane;
mod domain;
mod failures;
mod lineage;
mod machine;
mod pool;
pub mod preflight;

pub use claims::{ClaimId, Claimants, Claims, RuledOut};
pub use cluster::ClusterFacts;
pub use control_plane::{ControlPlaneFacts, ControlPlaneStep};
pub use domain::of as domain_of;
pub use machine::{MachineFacts, Protection, forgiveness_ends};
pub use pool::{PoolFacts, Role, SetFacts, settings_of};

//! The few fields that we read of each kind: a piece of the model, and its links to other objects.

pub mod class;
pub mod cluster;
pub mod control_plane;
pub mod crd;
pub mod health_check;
pub mod machine;
pub mod pool;
pub mod set;
pub mod template;

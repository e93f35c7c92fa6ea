//! The planner's cases, each a snapshot and what comes of it.

pub(super) mod build;
mod choice;
mod control_plane;
mod doubt;
mod hosts;
mod in_place;
mod limits;
mod marks;
mod promises;
mod turns;
mod waves;

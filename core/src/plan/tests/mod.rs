//! The planner's cases, each a snapshot and what comes of it.

mod build;
mod hosts;
mod limits;
mod marks;
mod promises;
mod turns;

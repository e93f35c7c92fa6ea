//! The decisions of capi-pacer. This crate has no client, no clock and no async: every answer is a
//! function of a snapshot and a time.

pub mod admission;
pub mod control_plane_marks;
pub mod failures;
pub mod fleet;
pub mod forecast;
pub mod history;
pub mod lineage;
pub mod marks;
pub mod model;
pub mod names;
pub mod plan;
pub mod removed;
pub mod settings;
pub mod text;
pub mod version;

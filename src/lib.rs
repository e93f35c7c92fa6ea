//! Everything of capi-pacer that touches the world. The decisions are in `pacer_core`.
//!
//! Data flows one way: `capi` reads objects into a snapshot, the core plans, and `manager` writes.

pub mod capi;
pub mod cli;
pub mod connect;
pub mod manager;
pub mod manifests;
pub mod scope;
pub mod webhook;

//! Watches one namespace and keeps every change, so that a scenario is judged on all that happened, not on samples.

mod history;
mod mirror;
mod state;
mod timeline;

pub use history::{History, Mark, Record};
pub use mirror::Mirror;
pub(crate) use mirror::SITE_LABEL;
pub use state::State;

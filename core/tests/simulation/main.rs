//! The real planner and admission rule against the model of Cluster API, in virtual time.
#![allow(clippy::unwrap_used, clippy::panic, reason = "all of this is test code")]

mod bound;
mod forecasts;
mod halting;
mod manager;
mod model_check;
mod seeded;
mod sites;
mod uneven;

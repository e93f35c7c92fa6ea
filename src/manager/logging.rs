//! Structured logs on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::LogFormat;

pub fn start(verbosity: u8, format: LogFormat) {
    let ours = if verbosity >= 4 { Level::DEBUG } else { Level::INFO };
    // We report each failure ourselves, once; the libraries would report it again.
    let mut targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), ours);
    if verbosity >= 6 {
        targets = targets.with_default(Level::DEBUG);
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
}

//! The command line: one command to a file.

mod cleanup;
pub mod connection;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::manager;

/// Paces Cluster API worker rollouts on bare metal.
#[derive(Parser)]
#[command(name = "capi-pacer", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the webhook and the planner, as the add-on's Deployment does
    Manager(Box<manager::Flags>),
    /// Remove every annotation, condition and policy of ours, and let the held rollouts go
    Cleanup(cleanup::Args),
}

#[tokio::main]
pub async fn main() -> ExitCode {
    let outcome = match Cli::parse_from(std::env::args_os().map(manager::with_known_name)).command {
        Command::Manager(flags) => manager::run(*flags).await,
        Command::Cleanup(args) => cleanup::run(args).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", one_line(&error));
            ExitCode::FAILURE
        }
    }
}

/// The error and its causes, without those that the one before has already quoted.
fn one_line(error: &anyhow::Error) -> String {
    let mut line = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.replace(char::is_control, " ")
}

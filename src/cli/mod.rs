//! The command line: one command to a file.

mod approve;
mod axis;
mod cleanup;
mod complete;
mod connection;
mod doctor;
mod exit;
mod history;
mod hold;
mod invocation;
mod keep;
mod lease;
mod markdown;
mod output;
mod own_times;
mod page;
mod picture;
mod plan;
#[cfg(test)]
mod reference;
mod resume;
mod selector;
mod sight;
mod signature;
mod status;
mod target;
mod times;
mod wait;
mod working;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser};

pub use self::exit::Exit;
use crate::manager;

/// Paces Cluster API rollouts on bare metal.
#[derive(Parser)]
#[command(name = "capi-pacer", version, args_override_self = true, max_term_width = page::WIDTH)]
#[command(after_help = "Examples:
  capi-pacer status -n prod --watch
  capi-pacer hold workers -n prod --reason \"disk errors on the new image\"
  capi-pacer wait -n prod --timeout 6h")]
pub enum Command {
    /// Show each rollout, what it waits for, and what would let it go on
    Status(status::Status),
    /// Forecast what an edit rolls, how long it takes, and whether it can finish
    Plan(plan::Plan),
    /// Stop the rollout of a pool, of a Machine's pool, or of a whole Cluster
    Hold(hold::Hold),
    /// Lift a hold
    Release(hold::Release),
    /// Leave one server alone while the rest of its pool rolls, or let it go
    Keep(keep::Keep),
    /// Let a rollout go on past its canaries
    Approve(approve::Approve),
    /// Let a rollout go on that has halted, or the later waves after a rollback
    Resume(resume::Resume),
    /// Wait until rollouts finish, stall or need approval
    Wait(wait::Wait),
    /// Show past and present rollouts: which servers, when, how long, and who approved
    History(history::History),
    /// Check that the add-on works, which pools it paces, and whether they could roll
    Doctor(doctor::Doctor),
    /// Remove every annotation, condition and policy of ours, and let the held rollouts go
    Cleanup(cleanup::Cleanup),
    /// Run the webhook and the planner, as the add-on's Deployment does
    Manager(Box<manager::Flags>),
    /// Print a completion script for a shell
    Completion(complete::Completion),
}

// One thread may be busy with a plan while the other answers the webhook. More would only cost memory.
#[tokio::main(worker_threads = 2)]
pub async fn main() -> ExitCode {
    let exit = run().await.unwrap_or_else(|error| {
        // The reader has seen all that it wants, as `head` does.
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            output::remark(&format!("error: {}", output::one_line(&error)));
        }
        Exit::Failure
    });
    exit.into()
}

async fn run() -> Result<Exit> {
    let words: Vec<_> = std::env::args_os().map(manager::with_known_name).collect();
    if invocation::file_name() == complete::HELPER {
        let words: Vec<_> = words.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        return complete::answer(&words).await.map(|()| Exit::Success);
    }
    match parse(words).unwrap_or_else(|error| error.exit()) {
        Command::Wait(wait) => return wait.run().await,
        Command::Plan(plan) => return plan.run().await,
        Command::Doctor(doctor) => return Box::pin(doctor.run()).await,
        Command::Status(status) => status.run().await?,
        Command::Hold(hold) => hold.run().await?,
        Command::Release(release) => release.run().await?,
        Command::Keep(keep) => keep.run().await?,
        Command::Approve(approve) => approve.run().await?,
        Command::Resume(resume) => resume.run().await?,
        Command::History(history) => history.run().await?,
        Command::Cleanup(cleanup) => cleanup.run().await?,
        Command::Manager(flags) => manager::run(*flags).await?,
        Command::Completion(completion) => completion.run()?,
    }
    Ok(Exit::Success)
}

/// Reads the words, of which the first is the program's name, and does nothing else.
pub fn parse(mut words: Vec<OsString>) -> Result<Command, clap::Error> {
    put_command_first(&mut words);
    Command::from_arg_matches(&command(invocation::program()).try_get_matches_from(words)?)
}

/// The command line, with its usage and examples spelt as the user runs it.
fn command(program: &str) -> clap::Command {
    let respell = |command: clap::Command| match command.get_after_help().map(ToString::to_string) {
        Some(examples) => command.after_help(examples.replace(" capi-pacer ", &format!(" {program} "))),
        None => command,
    };
    respell(Command::command().bin_name(program)).mut_subcommands(respell)
}

/// kubectl takes `-n prod` before a command too. Ours cannot be global flags: `manager` has its own.
fn put_command_first(words: &mut [OsString]) {
    let shared = connection::Flags::augment_args(clap::Command::new(""));
    let mut position = 1;
    while let Some(flag) = words.get(position).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        position += if complete::flag_with_value(&shared, flag).is_some() { 2 } else { 1 };
    }
    if let Some(leading) = words.get_mut(1..=position) {
        leading.rotate_right(1);
    }
}

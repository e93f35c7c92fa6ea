//! `status`: a sight of the cluster is surveyed into a document, which is printed or rendered.

pub mod document;
pub mod estimate;
mod fleet;
pub mod progress;
mod render;
mod state;
mod survey;

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use terminal_size::{Height, terminal_size};

use self::estimate::Estimates;
use self::render::render;
pub use self::survey::Question;
use super::connection::{self, Connection};
use super::output::{self, Format, Output};
use super::page::DIM;
use super::selector::Selector;
use super::sight::{Follower, Sight};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  capi-pacer status -A
  capi-pacer status -A -l env=prod
  capi-pacer status cluster/paris -n prod --watch
  capi-pacer status workers -n prod -o json")]
pub struct Status {
    /// Show only this pool, a MachineDeployment; or cluster/NAME
    #[arg(value_name = "TARGET")]
    pool: Option<String>,
    #[command(flatten)]
    selector: Selector,
    /// Keep the view current; in a pipe, print it again at each change
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let connection = self.connection.connect().await?;
        connection.require_namespace().await?;
        let question = Question::of(&connection, self.pool.as_deref(), &self.selector).await?;
        if self.watch {
            return self.follow(&connection, &question).await;
        }
        let (sight, now) = (Sight::read(&connection).await?, Timestamp::now());
        let mut status = document::Status::of(&sight, &question, now)?;
        Estimates::of(&connection, &sight.site, false).await.add_to(&mut status, &sight.site, now, false);
        self.output.print(&status, || render(&status, &question.place(), now).join("\n"))
    }

    async fn follow(&self, connection: &Connection, question: &Question<'_>) -> Result<()> {
        let can_redraw = std::io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let (mut follower, mut shown) = (Follower::start(connection).await?, None);
        let mut estimates = Estimates::of(connection, &follower.sight.site, true).await;
        loop {
            let now = Timestamp::now();
            let mut status = document::Status::of(&follower.sight, question, now)?;
            estimates.add_to(&mut status, &follower.sight.site, now, true);
            let lines = || render(&status, &question.place(), now);
            match self.output.format {
                Format::Text if can_redraw => redraw(lines(), shown.is_none(), now)?,
                _ if shown.as_ref() == Some(&status) => {}
                Format::Text => output::print(&format!("--- {now:.0}\n{}", lines().join("\n")))?,
                Format::Json => output::print(&serde_json::to_string(&status)?)?,
                Format::Yaml => output::print(&format!("---\n{}", serde_saphyr::to_string(&status)?))?,
            }
            shown = Some(status);
            follower.advance().await?;
        }
    }
}

/// Paints over the last frame. No mode of the terminal outlasts a frame, so Ctrl-C needs no handler.
fn redraw(mut lines: Vec<String>, is_first: bool, now: Timestamp) -> Result<()> {
    const HOME: &str = "\x1b[H";
    const ERASE_LINE: &str = "\x1b[2K";
    const ERASE_BELOW: &str = "\x1b[J";
    const WRAP_OFF: &str = "\x1b[?7l";
    const WRAP_ON: &str = "\x1b[?7h";

    let rows = terminal_size().map_or(24, |(_, Height(rows))| usize::from(rows));
    // The cursor rests on the row below the footer.
    let room = rows.saturating_sub(3);
    let cut = match lines.len().saturating_sub(room) {
        0 => "Ctrl-C stops watching.".to_owned(),
        more => format!("{more} more lines do not fit: name a pool, or enlarge the window."),
    };
    lines.truncate(room);
    lines.extend([String::new(), format!("{DIM}{}  {cut}{DIM:#}", now.strftime("%H:%M:%SZ"))]);

    let mut frame = Vec::new();
    let colour = anstream::AutoStream::choice(&std::io::stdout());
    // Scrolling keeps what was on the screen in the terminal's history.
    write!(frame, "{}{WRAP_OFF}{HOME}", "\n".repeat(if is_first { rows } else { 0 }))?;
    for line in lines {
        write!(frame, "{ERASE_LINE}")?;
        writeln!(anstream::AutoStream::new(&mut frame, colour), "{line}")?;
    }
    write!(frame, "{ERASE_BELOW}{WRAP_ON}")?;
    let mut stdout = std::io::stdout().lock();
    Ok(stdout.write_all(&frame).and_then(|()| stdout.flush())?)
}

#[cfg(test)]
mod tests;

//! Standard output and standard error. Colour is dropped in a pipe and under `NO_COLOR`.

use std::io::Write;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

/// Of the documents that the commands print.
pub const API_VERSION: &str = "capi-pacer.io/v1";

#[derive(Args, Clone, Copy, Debug)]
#[group(id = "output-flags")]
pub struct Output {
    /// The form of the output
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Output {
    pub fn print(self, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&match self.format {
            Format::Text => text(),
            Format::Json => serde_json::to_string_pretty(document)?,
            Format::Yaml => serde_saphyr::to_string(document)?,
        })
    }
}

/// Ends the text with one newline. Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(anstream::stdout().lock(), "{}", text.strip_suffix('\n').unwrap_or(text))?)
}

/// A line on standard error, which is not worth failing for.
pub fn remark(line: &str) {
    let _ = writeln!(anstream::stderr().lock(), "{line}");
}

/// The error and its causes, without those that the one before has already quoted.
pub fn one_line(error: &anyhow::Error) -> String {
    let mut line = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.replace(char::is_control, " ")
}

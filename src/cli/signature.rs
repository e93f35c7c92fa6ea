//! Who does something, and why. Both are labels, and no proof.

use anyhow::{Result, ensure};
use clap::Args;
use pacer_core::history::signature;
use pacer_core::text::plain;

/// Kubernetes' limit for the part of a key after its prefix.
const LONGEST_HOLDER: usize = 63;
/// As much as a condition shows.
const LONGEST_REASON: usize = 200;

#[derive(Args, Debug)]
pub struct Signature {
    /// Who decides, for the history; by default your login name
    #[arg(long, value_name = "WHO")]
    by: Option<String>,
    /// Why, for the history; up to 200 characters
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,
}

impl Signature {
    /// The value of the annotation that signs this revision or halt.
    pub fn of(&self, what: &str) -> Result<String> {
        Ok(signature(what, &holder(self.by.as_deref())?, &reason(&self.reason)?))
    }
}

pub fn reason(typed: &str) -> Result<String> {
    let reason = typed.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(reason.chars().count() <= LONGEST_REASON, "--reason is longer than {LONGEST_REASON} characters");
    Ok(reason)
}

/// For a hold, this is the last part of the annotation's key.
pub fn holder(given: Option<&str>) -> Result<String> {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let is_foreign = |c: char| !is_edge(c) && !"-_.".contains(c);
    let login = || {
        let name = std::env::var("USER").unwrap_or_default().replace(is_foreign, "-");
        Some(name.trim_matches(|c| !is_edge(c)).to_owned()).filter(|name| !name.is_empty())
    };
    let who = given.map(|who| who.trim().to_owned()).or_else(login).unwrap_or_else(|| "operator".to_owned());
    ensure!(
        who.len() <= LONGEST_HOLDER && who.starts_with(is_edge) && who.ends_with(is_edge) && !who.contains(is_foreign),
        "\"{}\" cannot name a holder: give --by up to {LONGEST_HOLDER} letters and digits, with '-', '_' or '.' between",
        plain(&who)
    );
    Ok(who.to_ascii_lowercase())
}

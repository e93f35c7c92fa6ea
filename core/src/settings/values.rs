//! The small value types of settings. Each error is the cause, or empty if the forms say it all.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

use super::{parse_duration, parse_end};
use crate::text::plain;

/// How many of a Cluster's workers may be missing at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Count(u32),
    Percent(u8),
}

/// How many Machines of a rollout may fail before it halts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxFailures {
    Usual,
    Chosen(Budget),
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replace {
    AsConfigured,
    DeleteFirst,
    DeleteFirstIfNoSpare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forgive {
    For(SignedDuration),
    Forever,
}

/// What says in which domain a Machine stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DomainKey {
    /// Its `spec.failureDomain`.
    FailureDomain,
    /// This label of its host, or else its own.
    Label(String),
}

/// The gates that an operator has switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Skip {
    pub control_plane: bool,
    pub preflight: bool,
    pub hosts: bool,
}

impl Budget {
    pub fn of(self, workers: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (workers.saturating_mul(percent.into()) / 100).max(1),
        }
    }
}

impl MaxFailures {
    /// By default 3 tell a bad image from bad luck, and the odd dead disk in a pool of 500 halts nothing.
    pub fn of(self, replicas: u32) -> Option<u32> {
        match self {
            Self::Usual => Some(Budget::Percent(10).of(replicas).max(3)),
            Self::Chosen(limit) => Some(limit.of(replicas)),
            Self::Unlimited => None,
        }
    }
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('%') {
            Some(percent) => match integer(percent.trim_end()) {
                Ok(percent @ 1..=100) => Ok(Self::Percent(percent)),
                _ => Err("it is not from 1% to 100%".to_owned()),
            },
            None => match integer(text)? {
                0 => Err("0 could mean no limit or no rollout".to_owned()),
                count => Ok(Self::Count(count)),
            },
        }
    }
}

impl FromStr for Replace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match letters(text).as_str() {
            "asconfigured" => Ok(Self::AsConfigured),
            "deletefirst" => Ok(Self::DeleteFirst),
            "deletefirstifnospare" => Ok(Self::DeleteFirstIfNoSpare),
            _ => Err(String::new()),
        }
    }
}

impl FromStr for Forgive {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        // Here a time that is read too short wipes a server.
        if text.strip_suffix('M').is_some_and(|number| number.trim_end().parse::<f64>().is_ok()) {
            return Err("M could mean minutes or months".to_owned());
        }
        match parse_duration(text)? {
            SignedDuration::ZERO => Err("0 could mean off or at once".to_owned()),
            period => Ok(Self::For(period)),
        }
    }
}

impl FromStr for DomainKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(letters(text).as_str(), "failuredomain" | "spec.failuredomain") {
            Ok(Self::FailureDomain)
        } else if text.contains('=') {
            Err("it has a value, and only the key is wanted".to_owned())
        } else if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
            Ok(Self::Label(text.to_owned()))
        } else {
            Err(String::new())
        }
    }
}

impl FromStr for Skip {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut skip = Self::default();
        for gate in text.split([',', '\n']) {
            match letters(gate).as_str() {
                "controlplanebusy" => skip.control_plane = true,
                "preflightfailing" => skip.preflight = true,
                "nosparehost" => skip.hosts = true,
                "" | "none" => {}
                _ => return Err(format!("\"{}\" cannot be skipped", plain(gate.trim()))),
            }
        }
        Ok(skip)
    }
}

/// Reads a value, unless it is the word by which a pool turns off what its Cluster sets.
pub(super) fn unless<T>(off: &str, text: &str, read: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    if text.eq_ignore_ascii_case(off) { Ok(None) } else { read(text).map(Some) }
}

/// When a `keep` ends.
pub(super) fn keep(text: &str) -> Result<Timestamp, String> {
    match text.split_once(char::is_whitespace) {
        None if text.eq_ignore_ascii_case("forever") => Ok(Timestamp::MAX),
        Some((word, end)) if word.eq_ignore_ascii_case("until") => parse_end(end.trim()),
        _ => Err(String::new()),
    }
}

pub(super) fn integer<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| String::new())
}

/// A name in lower case, so that `DB` and `db` are one group.
pub(super) fn name(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || " -_.".contains(c));
    if is_plain { Ok(text.to_lowercase()) } else { Err(String::new()) }
}

/// A keyword without its case, spaces or dashes.
fn letters(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || c == '-' || c == '_', "").to_ascii_lowercase()
}

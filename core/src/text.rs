//! Wording for messages: other people's text made harmless, and lists kept short.

use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};

const MAX_SHOWN_CHARS: usize = 200;
pub const MAX_REPORT_CHARS: usize = 600;
const MAX_NAMED: usize = 3;

/// Text that someone else wrote. It can be shown only through [`plain`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untrusted(String);

impl From<&str> for Untrusted {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Untrusted {
    pub fn is(&self, text: &str) -> bool {
        self.0 == text
    }
}

impl Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(&self.0))
    }
}

/// One line of bounded length, with nothing in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    plain_up_to(text, MAX_SHOWN_CHARS)
}

/// The same for a controller's own report, which may have several lines and name several Pods.
pub fn quoted_report(text: &str) -> String {
    let line = text.replace(":\n* ", ": ").replace("\n* ", "; ").split_whitespace().collect::<Vec<_>>().join(" ");
    plain_up_to(line.trim_end_matches(['.', ':']), MAX_REPORT_CHARS)
}

fn plain_up_to(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for (position, c) in text.chars().enumerate() {
        match c {
            _ if position == most => return shown + "...",
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// "a, b, c and 2 more".
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MAX_NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// "1 Machine", "2 Machines".
pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "1h 30m".
pub fn duration(duration: SignedDuration) -> String {
    format!("{duration:#}")
}

/// "2026-03-01T22:00:00Z".
pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// A time as it is reported.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_and_direction_overrides_are_spelt_out() {
        assert_eq!(plain("a\u{1b}[2J\r\n\u{202e}é \"b\""), "a\\u{1b}[2J\\r\\n\\u{202e}é \"b\"");
    }

    #[test]
    fn long_text_and_long_lists_are_cut() {
        assert_eq!(plain(&"é".repeat(300)), "é".repeat(200) + "...");
        assert_eq!(some_of(1..=5), "1, 2, 3 and 2 more");
    }
}

//! Lays text out for a terminal. All of it passes through here, so none can hold a control code.

use anstyle::{AnsiColor, Style};
use pacer_core::text::plain;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const WIDTH: usize = 80;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const MOVING: Style = AnsiColor::Cyan.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Lines of at most [`WIDTH`] columns.
#[derive(Default)]
pub struct Page {
    pub lines: Vec<String>,
    /// The width of the last line.
    column: usize,
}

impl Page {
    pub fn line(&mut self, indent: usize) -> &mut Self {
        self.lines.push(" ".repeat(indent));
        self.column = indent;
        self
    }

    /// Goes to a column, on the next line if this one has reached it.
    pub fn tab(&mut self, column: usize) -> &mut Self {
        if self.column >= column { self.line(column) } else { self.put(PLAIN, &" ".repeat(column - self.column)) }
    }

    /// Text that is wrapped to the column at which it starts.
    pub fn text(&mut self, style: Style, text: &str) -> &mut Self {
        let (indent, mut run) = (self.column.min(WIDTH / 2 + WIDTH / 4), String::new());
        for word in text.split_whitespace().flat_map(|word| pieces(&plain(word), WIDTH - indent)) {
            if !run.is_empty() {
                run.push(' ');
            }
            if self.column + run.width() + word.width() > WIDTH {
                self.put(style, run.trim_end()).line(indent);
                run.clear();
            }
            run.push_str(&word);
        }
        self.put(style, &run)
    }

    /// A shell command. It is continued with backslashes, so that it can still be pasted.
    pub fn command(&mut self, command: &str) -> &mut Self {
        let indent = self.column;
        self.put(DIM, "$");
        // Within quotes, a backslash and a newline would be part of the word.
        let (bare, quoted) = command.split_at(command.find('\'').unwrap_or(command.len()));
        let bare = bare.replace(" -n ", " -n\0").replace(" --by ", " --by\0");
        for word in bare.split_whitespace().chain(Some(quoted).filter(|rest| !rest.is_empty())) {
            let word = harmless(&word.replace('\0', " "));
            if self.column + word.width() + 3 > WIDTH {
                self.put(BOLD, " \\").line(indent + 3);
            }
            self.put(BOLD, &format!(" {word}"));
        }
        self
    }

    fn put(&mut self, style: Style, text: &str) -> &mut Self {
        if let Some(line) = self.lines.last_mut() {
            *line = format!("{line}{style}{text}{style:#}");
        }
        self.column += text.width();
        self
    }
}

/// [`plain`], for a text that may be longer than that allows.
pub fn harmless(text: &str) -> String {
    text.split(' ').map(plain).collect::<Vec<_>>().join(" ")
}

/// A word, cut up if no line has room for it.
fn pieces(word: &str, room: usize) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    for c in word.chars() {
        if piece.width() + c.width().unwrap_or(0) > room {
            pieces.push(std::mem::take(&mut piece));
        }
        piece.push(c);
    }
    pieces.push(piece);
    pieces
}

/// The two largest units of a number of seconds: "45s", "4m 05s", "3h 20m", "2d 04h".
pub fn age(seconds: i64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{}s", seconds.max(0)),
        60..3600 => format!("{minutes}m {:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h {:02}m", minutes % 60),
        _ => format!("{days}d {:02}h", hours % 24),
    }
}

#[cfg(test)]
mod tests {
    use anstream::adapter::strip_str;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_text_fits_and_holds_no_control_code(text in "(?s)(.|[ \x1b\u{9b}\u{202e}漢a]){0,300}", column in 0..WIDTH) {
            let mut page = Page::default();
            page.line(column).text(PLAIN, &text);
            for line in page.lines {
                prop_assert!(line.width() <= WIDTH, "{line}");
                prop_assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
            }
        }
    }

    #[test]
    fn a_long_command_is_continued_only_where_a_shell_allows() {
        let (mut page, name) = (Page::default(), "w".repeat(50));
        page.line(4).command(&format!("capi-pacer approve {name} -n prod '--context=a b'"));
        assert_eq!(
            strip_str(&page.lines.join("\n")).to_string(),
            format!("    $ capi-pacer approve {name} \\\n        -n prod '--context=a b'")
        );
    }

    #[test]
    fn ages_have_two_units_and_are_never_negative() {
        assert_eq!([-3, 59, 245, 12_000, 187_200].map(age), ["0s", "59s", "4m 05s", "3h 20m", "2d 04h"]);
    }
}

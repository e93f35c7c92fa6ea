//! Other people's text in Markdown.

/// Text that formats nothing, links nowhere and mentions nobody.
pub fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        shown.extend("\\`*_[]<>&|~#$".contains(c).then_some('\\'));
        shown.push(c);
    }
    // An empty comment parts the text, and is not shown.
    ["@", "#", ":/", "www"].iter().fold(shown, |text, start| text.replace(start, &format!("{start}<!---->")))
}

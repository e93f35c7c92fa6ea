//! How the user called us, so that a command that we suggest can be pasted and reaches the same cluster.

use std::path::Path;

#[derive(Clone, Debug)]
pub struct Invocation {
    pub program: &'static str,
    /// The flags that chose the management cluster.
    pub flags: Vec<String>,
}

impl Invocation {
    pub fn command(&self, words: &[&str], namespace: &str) -> String {
        let words = words.iter().copied().chain(["-n", namespace]).chain(self.flags.iter().map(String::as_str));
        words.fold(self.program.to_owned(), |line, word| format!("{line} {}", quoted(word)))
    }
}

/// The name of the file that was run, which may be a link to ours.
pub fn file_name() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// What the user types to run us.
pub fn program() -> &'static str {
    match file_name().as_str() {
        "kubectl-pacer" => "kubectl pacer",
        "clusterctl-pacer" => "clusterctl pacer",
        _ => "capi-pacer",
    }
}

fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@".contains(c)) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_gives_the_shell_nothing_to_expand() {
        let invocation = Invocation { program: "kubectl pacer", flags: vec!["--context=it's $(here)".to_owned()] };
        assert_eq!(
            invocation.command(&["approve", "workers"], "prod"),
            r"kubectl pacer approve workers -n prod '--context=it'\''s $(here)'"
        );
    }
}

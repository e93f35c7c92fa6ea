//! Completion: a script for the shell, and the answers that kubectl asks of `kubectl_complete-pacer`.

use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Args, Command, FromArgMatches};
use clap_complete::Shell;
use pacer_core::settings::Place;
use pacer_core::text::plain;

use super::sight::Sight;
use super::target::Target;
use super::{connection, output};

/// The name under which kubectl runs us for completions.
pub const HELPER: &str = "kubectl_complete-pacer";
/// A shell is frozen while it waits for us.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Args, Debug)]
#[command(after_help = "As a kubectl plugin, link this program as kubectl_complete-pacer on your PATH instead.

Examples:
  source <(capi-pacer completion bash)
  capi-pacer completion fish > ~/.config/fish/completions/capi-pacer.fish")]
pub struct Completion {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completion {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command("capi-pacer"), "capi-pacer", &mut script);
        output::print(&String::from_utf8(script)?)
    }
}

/// Prints the candidates for the last word, and then Cobra's directive: 0 lets the shell offer files, 4 does not.
pub async fn answer(words: &[String]) -> Result<()> {
    let (last, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let mut root = super::command("kubectl pacer");
    root.build();
    let (mut candidates, mut wants_file) = (Vec::new(), false);
    match before.iter().find_map(|word| root.find_subcommand(word)) {
        None => candidates.extend(root.get_subcommands().map(|sub| described(sub.get_name(), sub.get_about()))),
        Some(command) => match before.last().and_then(|word| flag_with_value(command, word)) {
            Some(flag) => {
                candidates.extend(values(flag));
                wants_file =
                    flag.get_value_names().is_some_and(|names| names.iter().any(|n| n == "FILE" || n == "PATH"));
            }
            None if last.starts_with('-') => {
                let flag = |arg: &Arg| Some(described(&format!("--{}", arg.get_long()?), arg.get_help()));
                candidates.extend(command.get_arguments().filter_map(flag));
            }
            None => {
                candidates.extend(command.get_positionals().flat_map(values));
                let objects = tokio::time::timeout(PATIENCE, objects(command, before, last)).await;
                candidates.extend(objects.into_iter().flatten().flatten());
            }
        },
    }
    candidates.retain(|candidate| candidate.starts_with(last));
    candidates.push(if wants_file { ":0" } else { ":4" }.to_owned());
    output::print(&candidates.join("\n"))
}

fn described(word: &str, help: Option<&clap::builder::StyledStr>) -> String {
    format!("{word}\t{}", help.map(ToString::to_string).unwrap_or_default())
}

fn values(arg: &Arg) -> impl Iterator<Item = String> {
    arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned())
}

/// The flag that `word` is, if the next word is its value.
pub fn flag_with_value<'c>(command: &'c Command, word: &str) -> Option<&'c Arg> {
    command.get_arguments().filter(|arg| arg.get_action().takes_values()).find(|arg| {
        let longs = arg.get_long_and_visible_aliases().unwrap_or_default();
        word.strip_prefix("--").is_some_and(|long| longs.contains(&long))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

/// The objects that the command could be about, in the cluster that the words so far point at.
async fn objects(command: &Command, words: &[String], last: &str) -> Option<Vec<String>> {
    let argument =
        command.get_positionals().find(|arg| ["pool", "target", "server"].contains(&arg.get_id().as_str()))?;
    let words = words.iter().filter(|word| *word != command.get_name()).map(String::as_str);
    let lenient = command.clone().ignore_errors(true);
    let matches = lenient.try_get_matches_from(std::iter::once(command.get_name()).chain(words)).ok()?;
    if matches.contains_id(argument.get_id().as_str()) {
        return None;
    }
    let connection = connection::Flags::from_arg_matches(&matches).ok()?.connect().await.ok()?;
    let sight = Sight::read(&connection).await.ok()?;
    let is_offered = |target: &Target| match target.place {
        _ if argument.get_id() == "server" => target.place == Place::Machine && target.pool.is_some(),
        Place::Pool | Place::Host => true,
        Place::Cluster => argument.get_id() == "target" || (last.starts_with('c') && command.get_name() != "approve"),
        // They would bury the rest.
        Place::Machine => argument.get_id() == "target" && target.pool.is_some() && last.starts_with('m'),
    };
    Some(sight.site.clusters.iter().flat_map(Target::all_in).filter(is_offered).map(|t| plain(&t.argument())).collect())
}

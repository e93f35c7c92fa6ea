//! Follows a runbook: makes the edits in its YAML blocks, runs the commands in its console blocks,
//! and compares what they print.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use e2e::{Result, Site, Value, tools};

use crate::cli::shell::Shell;
use crate::plan::{Manifests, home};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

pub struct Page<'s> {
    pub shell: Shell<'s>,
    /// With the file that they are kept in.
    manifests: Option<(Manifests, PathBuf)>,
    steps: VecDeque<Step>,
    /// The page's words, and what they are here.
    names: Vec<(String, String)>,
    /// A wrong output does not stop the page, so that one run shows them all.
    wrong: Vec<String>,
}

enum Step {
    Edit(String),
    Command { line: String, prints: String, exit: i32 },
}

impl<'s> Page<'s> {
    /// The manifests of the site as it is now go into `file`.
    pub fn open(site: &'s Site, page: &str, manifests: Manifests, file: &str) -> Result<Self> {
        let shell = Shell::of(site)?;
        let file = home(&shell)?.join(file);
        fs::create_dir_all(file.parent().context("no folder")?)?;
        manifests.save(&file)?;
        let mut page = Self { manifests: Some((manifests, file)), ..Self::of(shell, &format!("runbooks/{page}"))? };
        let namespace = site.namespace();
        page.read("-n prod", &format!("-n {namespace}")).read("prod/", &format!("{namespace}/"));
        page.read("namespace prod", &format!("namespace {namespace}")).read("-v1", "-a");
        Ok(page)
    }

    /// A page of `docs` that has only commands.
    pub fn of(shell: Shell<'s>, page: &str) -> Result<Self> {
        let steps = steps(&fs::read_to_string(tools::root().join("docs").join(page))?)?;
        Ok(Self { shell, manifests: None, steps, names: Vec::new(), wrong: Vec::new() })
    }

    /// From now on, reads these words of the page as others.
    pub fn read(&mut self, words: &str, here: &str) -> &mut Self {
        self.names.push((words.to_owned(), here.to_owned()));
        self
    }

    /// Follows the page up to and including the next command that has these words.
    pub fn through(&mut self, words: &str) -> Result<()> {
        loop {
            let step = self.steps.pop_front().with_context(|| format!("no further command has {words:?}"))?;
            self.take(&step)?;
            if matches!(&step, Step::Command { line, .. } if line.contains(words)) {
                return Ok(());
            }
        }
    }

    /// Passes over the next steps, which the page offers only for another case.
    pub fn skip(&mut self, steps: usize) {
        self.steps.drain(..steps);
    }

    pub fn finish(mut self) -> Result<()> {
        while let Some(step) = self.steps.pop_front() {
            self.take(&step)?;
        }
        ensure!(self.wrong.is_empty(), "{}", self.wrong.join("\n"));
        Ok(())
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let here =
            |text: &str| self.names.iter().fold(text.to_owned(), |text, (words, here)| text.replace(words, here));
        match step {
            Step::Edit(yaml) => {
                let edits: Vec<Value> = tools::documents(&here(yaml))?;
                let (manifests, file) = self.manifests.as_mut().context("this page has no manifests")?;
                edits.iter().try_for_each(|edit| manifests.edit(edit))?;
                manifests.save(file)
            }
            Step::Command { line, prints, exit } => {
                // A wait that the page gives hours must not hang the suite.
                let patience = if line.starts_with("capi-pacer wait") { " --timeout 10m" } else { "" };
                let ran = self.shell.run(&format!("cd; exec 2>&1; {}{patience}", here(line)))?;
                let report =
                    format!("$ {line}\nshould print\n{prints}\nand exit with {exit}, but printed\n{}", ran.stdout);
                ensure!(ran.code == *exit, "{}\n{report}and exited with {}", self.wrong.join("\n"), ran.code);
                self.wrong.extend((!matches(&here(prints), &ran.stdout)).then_some(report));
                Ok(())
            }
        }
    }
}

fn steps(page: &str) -> Result<VecDeque<Step>> {
    let mut steps = VecDeque::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n') {
            Some(("yaml", yaml)) => steps.push_back(Step::Edit(yaml.to_owned())),
            Some(("console", session)) => {
                for entry in format!("\n{}", session.replace("\\\n", "")).split("\n$ ").skip(1) {
                    let (line, prints) = entry.split_once('\n').unwrap_or((entry, ""));
                    match steps.back_mut() {
                        Some(Step::Command { exit, .. }) if line == "echo $?" => *exit = prints.trim().parse()?,
                        _ => steps.push_back(Step::Command { line: line.into(), prints: prints.into(), exit: 0 }),
                    }
                }
            }
            // `plan::the_job_of_the_runbook` runs the one, and `tutorial` the other.
            Some(("yaml workflow" | "sh playground", _)) => {}
            _ => bail!("a block is neither yaml nor console, and so would go untested: {block}"),
        }
    }
    Ok(steps)
}

/// Whether the output is the expected text, in which a line `...` stands for anything.
fn matches(expected: &str, output: &str) -> bool {
    let (expected, output) = (format!("\n{expected}\n"), essence(output));
    let pieces: Vec<_> = expected.split("\n...").map(essence).collect();
    let mut rest = output.strip_prefix(&pieces[0]);
    let Some((last, middle)) = pieces[1..].split_last() else { return rest == Some("") };
    for piece in middle {
        rest = rest.and_then(|rest| Some(rest.split_once(piece)?.1));
    }
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// The words, without layout, bars, dates or durations.
fn essence(text: &str) -> String {
    let (mut kept, mut words) = (Vec::new(), text.split_whitespace());
    while let Some(word) = words.next() {
        let bare = word.trim_end_matches(['.', ',', ':', ';']);
        let is_duration = bare.strip_suffix(['s', 'm', 'h', 'd']).is_some_and(|count| count.parse::<u8>().is_ok());
        if DAYS.contains(&bare) {
            // "Mon 1 Mar 22:00 UTC".
            words.nth(3);
        } else if !is_duration && bare.parse::<jiff::Timestamp>().is_err() && !bare.chars().all(|c| "█▒·\\".contains(c))
        {
            kept.extend([word, " "]);
        }
    }
    kept.concat()
}

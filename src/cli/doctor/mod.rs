//! `doctor`: a line for each check, and for each failure its fix. It changes nothing.

mod add_on;
mod probe;
mod rights;
mod rollouts;

use anyhow::Result;
use clap::Args;
use pacer_core::model::count;
use pacer_core::text::counted;
use serde::Serialize;

use self::add_on::AddOn;
use super::connection;
use super::exit::Exit;
use super::output::{API_VERSION, Output};
use super::page::{BAD, BOLD, DIM, GOOD, PLAIN, Page, WAITING, harmless};
use super::selector::Selector;
use super::sight::Sight;

#[derive(Args, Debug)]
#[command(after_help = "Exit codes: 0 no check has failed, 1 error, 7 a check has failed.

Examples:
  capi-pacer doctor -A
  capi-pacer doctor -n prod -o json")]
pub struct Doctor {
    #[command(flatten)]
    selector: Selector,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: connection::Flags,
}

/// Its `-o json` and `-o yaml`: add to it, but never rename.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Diagnosis {
    api_version: &'static str,
    kind: &'static str,
    checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
struct Check {
    /// "Add-on", or "Cluster NAMESPACE/NAME".
    of: String,
    name: &'static str,
    result: Verdict,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    settings: Vec<InForce>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
enum Verdict {
    Pass,
    /// It may be as you meant it, or you may not look.
    Warn,
    Fail,
}

#[derive(Clone, Debug, Serialize)]
struct InForce {
    name: &'static str,
    value: String,
    /// The kind of the object that it stands on, or "default".
    from: String,
}

impl Doctor {
    pub async fn run(self) -> Result<Exit> {
        let connection = self.connection.connect().await?;
        connection.require_namespace().await?;
        let mut checks = add_on::platform(&connection.client).await?;
        // Without Cluster API's own kinds there is nothing more to look at.
        if checks.iter().all(|check| check.result != Verdict::Fail) {
            let (sight, selected) = tokio::try_join!(Sight::read(&connection), self.selector.clusters(&connection))?;
            let add_on = AddOn::find(&connection).await;
            checks.extend(add_on.checks(&sight).await);
            checks.extend(rollouts::checks(&add_on, &sight, selected.as_ref()).await);
        }
        let diagnosis = Diagnosis { api_version: API_VERSION, kind: "Diagnosis", checks };
        self.output.print(&diagnosis, || diagnosis.render().join("\n"))?;
        Ok(if diagnosis.count(Verdict::Fail) == 0 { Exit::Success } else { Exit::Unwell })
    }
}

impl Check {
    fn pass(name: &'static str, message: &str) -> Self {
        let (of, message) = ("Add-on".to_owned(), harmless(message));
        Self { of, name, result: Verdict::Pass, message, fix: None, settings: Vec::new() }
    }

    fn warn(name: &'static str, message: &str, fix: &str) -> Self {
        Self { result: Verdict::Warn, fix: Some(harmless(fix)), ..Self::pass(name, message) }
    }

    fn fail(name: &'static str, message: &str, fix: &str) -> Self {
        Self { result: Verdict::Fail, ..Self::warn(name, message, fix) }
    }

    fn unseen(name: &'static str, error: &dyn std::fmt::Display) -> Self {
        Self::warn(name, &format!("not checked: {error}"), "Run doctor as an administrator.")
    }
}

impl Diagnosis {
    fn count(&self, result: Verdict) -> u32 {
        count(self.checks.iter().filter(|check| check.result == result))
    }

    fn render(&self) -> Vec<String> {
        const MESSAGE: usize = 18;
        let mut page = Page::default();
        for checks in self.checks.chunk_by(|a, b| a.of == b.of) {
            page.line(0).text(BOLD, &checks[0].of);
            for check in checks {
                let (style, sign) = match check.result {
                    Verdict::Pass => (GOOD, "✓"),
                    Verdict::Warn => (WAITING, "!"),
                    Verdict::Fail => (BAD, "✗"),
                };
                page.line(2).text(style, &format!("{sign} {}", check.name)).tab(MESSAGE).text(PLAIN, &check.message);
                for InForce { name, value, from } in &check.settings {
                    page.line(MESSAGE + 2).text(DIM, &format!("{name}: {value} ({from})"));
                }
                check.fix.iter().for_each(|fix| _ = page.line(MESSAGE).text(style, fix));
            }
            page.line(0);
        }
        match (self.count(Verdict::Fail), self.count(Verdict::Warn)) {
            (0, 0) => page.line(0).text(GOOD, "Every check passes."),
            (0, warnings) => page.line(0).text(WAITING, &format!("No check fails; {}.", counted(warnings, "warning"))),
            (failures, _) => page.line(0).text(BAD, &format!("{}.", counted(failures, "failure"))),
        };
        page.lines
    }
}

//! Writes `docs/reference.md` from the code, and fails when the page is out of date.

use std::path::Path;

use clap::{Arg, Command};
use jiff::{SignedDuration, Timestamp};
use pacer_core::model::Stage;
use pacer_core::names::{HELD_CONDITION, HOLD_PREFIX, PERMIT, PREFIX, ROLLOUT, STALLED_CONDITION, WANTED};
use pacer_core::plan::{Reason, Stall};
use pacer_core::settings::SETTINGS;

use super::{Exit, connection};
use crate::manager::metrics;

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --workspace --lib reference";

#[test]
fn the_reference_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    let intro = format!("# Reference\n\nThis page is generated from the code by `{UPDATE}`.\n");
    let page = [intro, settings(), conditions(), commands(), exit_codes(), metrics()].join("\n");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    let missing = page.lines().find(|line| !stored.contains(line));
    assert!(stored == page, "docs/reference.md is out of date; run {UPDATE}\nIt lacks: {missing:?}");
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let rows: String = rows.into_iter().map(line).collect();
    format!("{}|{}\n{rows}", line(heads.map(str::to_owned)), "---|".repeat(N))
}

fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

fn settings() -> String {
    let rows = SETTINGS.iter().map(|setting| {
        let places: Vec<_> = setting.places.iter().map(ToString::to_string).collect();
        let (meaning, limit) = (meaning_of_setting(setting.name).to_owned(), setting.max_length.to_string());
        [code(setting.name), meaning, places.join(", "), setting.forms.to_owned(), setting.default.to_owned(), limit]
    });
    let settings = table(["Setting", "Meaning", "On", "Value", "Default", "Most bytes"], rows);
    format!(
        "## Settings

Each is an annotation under `{PREFIX}`. A pool is a MachineDeployment. Where a setting may stand on both, the
Cluster's is the default for its pools. One that is unknown or cannot be read holds the pool.

{settings}
`{HOLD_PREFIX}WHO`, on a pool, a Machine or a Cluster, is a hold by WHO. Its value says why.

`{ROLLOUT}`, `{WANTED}` and `{PERMIT}` are the manager's notes on a MachineSet.
Do not set them.
"
    )
}

fn meaning_of_setting(name: &str) -> &'static str {
    match name {
        "enabled" => "Pace this pool",
        "settle" => "How long a new rollout waits, in case an edit of the control plane follows",
        "max-unavailable" => "The budget: how many of the Cluster's workers may be missing or not Available at once",
        "order" => "The pool's turn within its group",
        "group" => "The pools among which `order` counts; groups roll side by side",
        "replace" => "Whether to remove an old Machine first, though the pool's strategy would surge",
        "window" => "When a replacement may start",
        "canary" => "How many Machines a revision may replace before it is approved",
        "approved" => "The approved revision, which `approve` writes",
        "soak" => "The rest after each rebuild in the Cluster",
        "wait-for" => "Go on only while this query returns samples, none of them 0 or NaN",
        "deadline" => "How long a Machine or a hold may take before the rollout counts as stalled",
        "forgive" => "How long a Node may be unhealthy before it is remediated",
        "skip" => "Gates to switch off",
        _ => panic!("say here what the setting {name} means"),
    }
}

fn conditions() -> String {
    let held = Reason::ALL.map(|reason| [code(reason), meaning_of_reason(reason).to_owned()]);
    let (since, deadline) = (Timestamp::UNIX_EPOCH, SignedDuration::ZERO);
    let stalls = [
        Stall::Machine { name: String::new(), host: None, stage: Stage::Drain, since, deadline },
        Stall::Held { reason: Reason::NoSpareHost, since, deadline },
    ];
    let stalls = stalls.map(|stall| {
        let meaning = match stall {
            Stall::Machine { .. } => "a Machine has been deleting, or not yet Available, for longer than `deadline`",
            Stall::Held { .. } => {
                "the pool has been held that long, by no person's choice, while its Cluster stood still"
            }
        };
        [code(stall.reason()), meaning.to_owned()]
    });
    let (held, stalls) = (table(["Reason", "The pool waits while"], held), table(["Reason", "Meaning"], stalls));
    format!(
        "## Reasons

A paced pool's condition `{HELD_CONDITION}` is True with the first of these that applies. Otherwise it is False, with
`Progressing` or `NotRolling`.

{held}
`{STALLED_CONDITION}` is True with one of these, and otherwise False with `NotStalled`. It forces nothing.

{stalls}
A pool gets an Event at each change of `{HELD_CONDITION}`'s reason, and the Warning `{STALLED_CONDITION}` when it stalls. The
Warning `SettingProtectsNothing` marks `enabled` on a Cluster, or a setting on a pool that is not paced.
"
    )
}

fn meaning_of_reason(reason: Reason) -> &'static str {
    match reason {
        Reason::InvalidSetting => "a setting is unknown, cannot be read, or stands on the wrong object",
        Reason::CannotRead => "an object that the decision needs is forbidden, missing or undecodable",
        Reason::HeldByOperator => "it, one of its Machines or its Cluster has a hold, or a forgiven Machine is next",
        Reason::ControlPlaneBusy => "the control plane is changing, or is short of a Machine",
        Reason::PreflightFailing => {
            "Cluster API's preflight checks would refuse a new Machine, or a template is missing"
        }
        Reason::Settling => "the rollout is younger than `settle`",
        Reason::WaitingForPool => "a pool of its `group` with a lower `order` has a rollout pending or under way",
        Reason::OutsideWindow => "its `window` is closed",
        Reason::AwaitingApproval => "`canary` replacements have started, and the revision is not approved",
        Reason::Soaking => "a rebuild in the Cluster is under way, or ended less than `soak` ago",
        Reason::GateClosed => "`wait-for` is not met",
        Reason::BudgetSpent => "the step would pass the Cluster's `max-unavailable`, or the pool's own maxUnavailable",
        Reason::SiteBusy => "the step would pass the manager's `--max-rebuilds`",
        Reason::NoSpareHost => "the new Machine might find no host",
        Reason::SurgeFull => "it has replicas + maxSurge Machines, deleting ones counted",
    }
}

fn commands() -> String {
    let shared = <connection::Flags as clap::Args>::augment_args(Command::new(""));
    let is_shared = |arg: &Arg| shared.get_arguments().any(|other| other.get_help() == arg.get_help());
    let section = |command: &Command| {
        let (name, about) = (command.get_name(), command.get_about().unwrap());
        let also = if command.get_arguments().any(is_shared) { " It also takes the cluster options." } else { "" };
        format!("\n### {name}\n\n{about}.{also}\n\n{}", flags(command.get_arguments().filter(|arg| !is_shared(arg))))
    };
    let sections: String = super::command("capi-pacer").get_subcommands().map(section).collect();
    let shared = flags(shared.get_arguments());
    format!(
        "## Commands\n\n[The command line](cli.md) shows them at work.\n\n### Cluster options\n\n{shared}{sections}"
    )
}

fn flags<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let row = |arg: &Arg| {
        let longs = arg.get_long_and_visible_aliases().unwrap_or_default().into_iter().map(|long| format!("--{long}"));
        let names: Vec<_> = arg.get_short().map(|short| format!("-{short}")).into_iter().chain(longs).collect();
        let takes_value = arg.get_action().takes_values();
        let value = arg.get_value_names().filter(|_| takes_value).map_or("", |names| &names[0]);
        let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        let choices: Vec<_> = arg.get_possible_values().iter().map(|value| code(value.get_name())).collect();
        if takes_value && value != "BOOL" && !choices.is_empty() {
            help = format!("{help}: {}", choices.join(", "));
        }
        let default = arg.get_default_values().iter().find(|default| !default.is_empty());
        let default = default.map(|default| code(default.to_string_lossy())).unwrap_or_default();
        let joint = if arg.is_require_equals_set() { "=" } else { " " };
        [code(format!("{}{joint}{value}", names.join(", ")).trim()), help, default]
    };
    let (hidden, shown): (Vec<_>, Vec<_>) = args.partition(|arg| arg.is_hide_set());
    let hidden: Vec<_> = hidden.iter().filter_map(|arg| Some(code(format!("--{}", arg.get_long()?)))).collect();
    let ignored = if hidden.is_empty() {
        String::new()
    } else {
        format!("\nAccepted from the Cluster API Operator, and ignored: {}.\n", hidden.join(", "))
    };
    table(["Argument", "Meaning", "Default"], shown.into_iter().map(row)) + &ignored
}

fn exit_codes() -> String {
    let rows = Exit::MEANINGS.iter().map(|&(exit, meaning)| [(exit as u8).to_string(), meaning.to_owned()]);
    format!("## Exit codes\n\n{}", table(["Code", "Meaning"], rows))
}

fn metrics() -> String {
    let scrape = metrics::catalogue();
    let comments = |marker| scrape.lines().filter_map(move |line| line.strip_prefix(marker)?.split_once(' '));
    let rows = comments("# HELP ").zip(comments("# TYPE ")).map(|((name, help), (_, kind))| {
        let suffix = match kind {
            "counter" => "_total",
            "info" => "_info",
            _ => "",
        };
        [code(format!("{name}{suffix}")), kind.to_owned(), help.trim_end_matches('.').to_owned()]
    });
    format!(
        "## Metrics

The manager serves them at `/metrics` on `--diagnostics-address`. Only the leader shows those of pools and Clusters:
`capi_pacer_cluster_*` has the labels `namespace` and `cluster`, and `capi_pacer_pool_*` also has `pool`.

{}",
        table(["Metric", "Type", "Meaning"], rows)
    )
}

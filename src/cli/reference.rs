//! Writes `docs/reference.md` and one table of `docs/guarantees.md` from the code, and fails when either is out of date.

use std::path::{Path, PathBuf};

use clap::{Arg, Command};
use jiff::{SignedDuration, Timestamp};
use pacer_core::model::State;
use pacer_core::names::{
    CONTROL_PLANE_CONDITIONS, CONTROL_PLANE_POOL, FAILURES, GUARDED, HELD_CONDITION, HOLD_PREFIX, LINEAGE, NOTES,
    PERMIT, PREFIX, REMOVED, ROLLOUT, SIZE, STALLED_CONDITION, WANTED,
};
use pacer_core::plan::{Reason, Stall, StepKind};
use pacer_core::settings::SETTINGS;

use super::{Exit, connection};
use crate::manager::metrics;

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --workspace --lib reference";

#[test]
fn the_reference_page_is_current() {
    let intro = format!("# Reference\n\nThis page is generated from the code by `{UPDATE}`.\n");
    let page = [intro, settings(), conditions(), commands(), exit_codes(), metrics()].join("\n");
    keep_current("reference.md", &page);
}

#[test]
fn the_table_of_what_passes_which_gate_is_current() {
    const BOUNDS: [&str; 2] =
        ["<!-- generated from core/src/plan/table.rs -->\n", "<!-- end of the generated table -->"];
    let listed = |kind: StepKind, waits| {
        let gates =
            Reason::ALL.into_iter().filter(|gate| *gate != Reason::CannotWrite && kind.waits_for(*gate) == waits);
        gates.map(code).collect::<Vec<_>>()
    };
    let rows = StepKind::ALL.map(|kind| {
        let gates = match (listed(kind, true), listed(kind, false)) {
            (_, passes) if passes.is_empty() => "every gate".to_owned(),
            (waits, _) if waits.is_empty() => "nothing".to_owned(),
            (waits, passes) if waits.len() > 2 * passes.len() && !kind.is_of_control_plane() => {
                format!("every gate but {}", passes.join(", "))
            }
            (waits, _) => waits.join(", "),
        };
        [kind.meaning().to_owned(), gates]
    });
    let page = std::fs::read_to_string(docs("guarantees.md")).unwrap();
    let (before, after) = (page.split_once(BOUNDS[0]).unwrap().0, page.split_once(BOUNDS[1]).unwrap().1);
    keep_current("guarantees.md", &[before, BOUNDS[0], &table(["Step", "Waits for"], rows), BOUNDS[1], after].concat());
}

fn docs(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)
}

fn keep_current(name: &str, page: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(docs(name), page).unwrap();
    }
    let stored = std::fs::read_to_string(docs(name)).unwrap();
    let missing = page.lines().find(|line| !stored.contains(line));
    assert!(stored == page, "docs/{name} is out of date; run {UPDATE}\nIt lacks: {missing:?}");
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
Cluster's is the default for its pools, and a host's for its Machine. One that is unknown or cannot be read holds the pool.

{settings}
`{HOLD_PREFIX}WHO`, on a pool, a Machine or a Cluster, is a hold by WHO. Its value says why.

`{ROLLOUT}`, `{WANTED}`, `{PERMIT}`, `{SIZE}`, `{GUARDED}`,
`{REMOVED}`, `{FAILURES}`, `{LINEAGE}` and `{NOTES}` are the manager's notes on a
MachineSet, or on a paced control plane's Machines. Do not set them.
"
    )
}

fn meaning_of_setting(name: &str) -> &'static str {
    match name {
        "enabled" => "Pace this pool",
        "settle" => "How long a new rollout waits, in case an edit of the control plane follows",
        "max-unavailable" => {
            "The budget: how many of the Cluster's workers may be missing or not Available at once, with a paced control plane's Machines"
        }
        "order" => "The pool's turn within its group",
        "group" => "The pools among which `order` counts; groups roll side by side",
        "replace" => "Whether to remove an old Machine first, though the pool's strategy would surge",
        "window" => "When a replacement may start",
        "freeze" => "Days on which no replacement starts",
        "control-plane" => "Whether the control plane waits for the Cluster's gates too",
        "wave" => "The Cluster's turn within its fleet",
        "fleet" => "The Clusters, in any namespace, among which `wave` counts",
        "bake" => {
            "How long an earlier wave must have served since its rollout; the longer of its own and the later one's counts"
        }
        "canary" => "How many Machines a revision may replace before it is approved",
        "approved" => "The approved revision, which `approve` writes",
        "approved-by" => "Who approved it and why, which `approve` writes",
        "max-failures" => "How many Machines of a rollout may fail before it halts",
        "resumed" => "The halt or rollback that `resume` has passed; on a Cluster, that of its control plane",
        "resumed-by" => "Who resumed it and why, which `resume` writes",
        "soak" => "The rest after each rebuild in the Cluster",
        "wait-for" => "Go on only while this query returns samples, none of them 0 or NaN",
        "domain" => "What says which rack a Machine is in; nothing is removed from one while another is out",
        "rank" => "The server's turn within its pool",
        "keep" => "Leave this server alone, while the rest of its pool rolls",
        "deadline" => "How long a Machine or a hold may take before the rollout counts as stalled",
        "forgive" => "How long a Node may be unhealthy before it is remediated",
        "skip" => "Gates to switch off",
        _ => panic!("say here what the setting {name} means"),
    }
}

fn conditions() -> String {
    let held = Reason::ALL.map(|reason| [code(reason), reason.meaning().to_owned()]);
    let (since, deadline) = (Timestamp::UNIX_EPOCH, SignedDuration::ZERO);
    let stalls = [
        Stall::Halted,
        Stall::Machine { name: String::new(), host: None, state: State::Draining, since, deadline, cause: None },
        Stall::Held { reason: Reason::NoSpareHost, since, deadline },
        Stall::PermitUnused { object: String::new(), since, deadline },
        Stall::Certificates { reason: Reason::HeldByOperator, expire: since },
    ];
    let stalls = stalls.map(|stall| {
        let meaning = match stall {
            Stall::Halted => "`max-failures` Machines of the rollout have failed",
            Stall::Machine { .. } | Stall::Failing { .. } => {
                "a Machine has been deleting, or not Available since this rollout built it, for longer than `deadline`; or new ones have only failed for that long"
            }
            Stall::Certificates { .. } => "a paced control plane is held with less than 7 days left on its certificates",
            Stall::PermitUnused { .. } => "Cluster API has left a permit unused for that long",
            Stall::Held { .. } => {
                "the pool has been held that long, by no person's choice, while its Cluster stood still"
            }
        };
        [code(stall.reason()), meaning.to_owned()]
    });
    let [plane_held, plane_stalled] = CONTROL_PLANE_CONDITIONS;
    let (held, stalls) = (table(["Reason", "The pool waits while"], held), table(["Reason", "Meaning"], stalls));
    format!(
        "## Reasons

A paced pool's condition `{HELD_CONDITION}` is True while any of these gates is closed for it. The reason is the first that
stops its next step, and the message has a line `* REASON: why` for each of the others. Otherwise it is False, with
`Progressing` or `NotRolling`. [Guarantees](guarantees.md#what-passes-which-gate) says which step waits for which gate.

{held}
`{STALLED_CONDITION}` is True with one of these, and otherwise False with `NotStalled`. It forces nothing.

{stalls}
A pool gets an Event at each change of `{HELD_CONDITION}`'s reason, and the Warning `{STALLED_CONDITION}` when it stalls.
`RebuildStarted`, `RebuildFinished` and the Warning `RebuildFailed` name a Machine and its host. `GatePassed`
marks each surge or removal that passes a closed gate, and says why. The Warning `SettingProtectsNothing` marks `enabled` on a Cluster, a setting on a pool that is not paced,
a `wave` that is alone in its fleet, or `control-plane: paced` where no Machine is replaced.

A [paced control plane](control-plane.md) has the same two conditions on its Cluster, as `{plane_held}` and
`{plane_stalled}`. Its Events are there too, with the Warning `StaleKubeadmConfig`.
"
    )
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
`capi_pacer_cluster_*` has the labels `namespace` and `cluster`, and `capi_pacer_pool_*` also has `pool`. A paced
control plane counts as the pool `{CONTROL_PLANE_POOL}`.

{}",
        table(["Metric", "Type", "Meaning"], rows)
    )
}

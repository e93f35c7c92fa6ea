//! Every setting: where it may stand, what it accepts, and how it is read.

use std::fmt;

use jiff::Timestamp;

use super::values::{integer, keep, name, unless};
use super::{Forgive, MaxFailures, Settings, parse_duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Cluster,
    Pool,
    Machine,
    Host,
}

pub struct Setting {
    /// The annotation's name after `capi-pacer.io/`.
    pub name: &'static str,
    pub places: &'static [Place],
    pub forms: &'static str,
    pub default: &'static str,
    /// The most bytes that a value may have.
    pub max_length: usize,
    read: Read,
}

/// Stores a trimmed value, or gives the cause of its refusal, which may be empty.
type Read = fn(&mut Settings, &str) -> Result<(), String>;

const CLUSTER: &[Place] = &[Place::Cluster];
const POOL: &[Place] = &[Place::Pool];
const INHERITED: &[Place] = &[Place::Pool, Place::Cluster];
const ANYWHERE: &[Place] = &[Place::Pool, Place::Cluster, Place::Machine];
const SERVER: &[Place] = &[Place::Machine, Place::Host];
const SIGNED: &str = "for the history: what it is for, who and why, such as 2 by ops: canary is well";
const NAME: &str = "a name of letters, digits, spaces, '-', '_' and '.'";
const DURATION: &str = "a duration such as 30s, 90 min, 1h 30m or 1d";

pub const SETTINGS: &[Setting] = &[
    setting("enabled", POOL, "true or false", "off", |_, text| {
        text.to_ascii_lowercase().parse::<bool>().map(drop).map_err(|_| String::new())
    }),
    setting("settle", CLUSTER, DURATION, "30s", |s, text| parse_duration(text).map(|v| s.settle = v)),
    setting("max-unavailable", CLUSTER, "a count from 1, or a percentage such as 25%", "no limit", |s, text| {
        text.parse().map(|v| s.max_unavailable = Some(v))
    }),
    setting("order", POOL, "an integer; lower goes first", "0", |s, text| integer(text).map(|v| s.order = v)),
    setting("group", POOL, NAME, "one group", |s, text| {
        name(text).map(|v| s.group = v)
    }),
    setting(
        "replace",
        INHERITED,
        "as-configured, delete-first or delete-first-if-no-spare",
        "as-configured",
        |s, text| text.parse().map(|v| s.replace = v),
    ),
    setting(
        "window",
        INHERITED,
        "days, times and a zone, such as Mon-Fri 22:00-05:00 Europe/Paris; several with ';'; or always",
        "always",
        |s, text| unless("always", text, str::parse).map(|v| s.window = v),
    )
    .up_to(1024),
    setting(
        "freeze",
        INHERITED,
        "two dates and a zone, such as 2027-12-20..2028-01-04 Europe/Paris, both days included; several with ';'; or none",
        "none",
        |s, text| unless("none", text, str::parse).map(|v| s.freeze = v),
    )
    .up_to(1024),
    setting("control-plane", CLUSTER, "paced or unpaced", "unpaced", |_, text| {
        ["paced", "unpaced"].iter().any(|word| text.eq_ignore_ascii_case(word)).then_some(()).ok_or_else(String::new)
    }),
    setting("wave", CLUSTER, "an integer, where lower goes first; or none", "none", |s, text| {
        unless("none", text, integer).map(|v| s.wave = v)
    }),
    setting("fleet", CLUSTER, NAME, "its namespace", |s, text| name(text).map(|v| s.fleet = Some(v))),
    setting("bake", CLUSTER, DURATION, "none", |s, text| {
        unless("none", text, parse_duration).map(|v| s.bake = v.unwrap_or_default())
    }),
    setting("canary", INHERITED, "a count of Machines, where 0 asks before any; or none", "none", |s, text| {
        unless("none", text, integer).map(|v| s.canary = v)
    }),
    setting("approved", POOL, "the number of a revision", "none", |s, text| {
        integer(text).map(|v| s.approved = Some(v))
    }),
    setting("approved-by", POOL, SIGNED, "none", |_, _| Ok(())).up_to(1024),
    setting(
        "max-failures",
        INHERITED,
        "a count from 1, a percentage of replicas such as 10%, or none",
        "3, or 10% if that is more",
        |s, text| unless("none", text, str::parse).map(|v| s.max_failures = v.map_or(MaxFailures::Unlimited, MaxFailures::Chosen)),
    ),
    setting("resumed", INHERITED, "a revision and the number of its halt, such as 2.1, or 2.0 for a rollback", "none", |s, text| {
        text.parse().map(|v| s.resumed = Some(v))
    }),
    setting("resumed-by", INHERITED, SIGNED, "none", |_, _| Ok(())).up_to(1024),
    setting("soak", INHERITED, DURATION, "none", |s, text| {
        unless("none", text, parse_duration).map(|v| s.soak = v.filter(|soak| !soak.is_zero()))
    }),
    setting("wait-for", INHERITED, "a PromQL query, or none", "none", |s, text| {
        unless("none", text, |query| Ok(query.to_owned())).map(|v| s.wait_for = v)
    })
    .up_to(4096),
    setting("domain", INHERITED, "the key of a label on hosts or Machines, failure-domain, or none", "none", |s, text| {
        unless("none", text, str::parse).map(|v| s.domain = v)
    })
    .up_to(317),
    setting("rank", SERVER, "an integer; lower goes first", "0", |s, text| integer(text).map(|v| s.rank = v)),
    setting(
        "keep",
        SERVER,
        "forever; until and a date with a zone, such as until 2027-01-08 Europe/Paris or until 2027-01-08 18:00 UTC; or none",
        "none",
        |s, text| unless("none", text, keep).map(|v| s.keep = v),
    )
    .up_to(128),
    setting("deadline", INHERITED, DURATION, "2h", |s, text| parse_duration(text).map(|v| s.deadline = v)),
    setting(
        "forgive",
        ANYWHERE,
        "forever, or a duration such as 20m or 6h",
        "the health check's own time",
        |s, text| text.parse().map(|v| s.forgive = Some(v)),
    ),
    setting(
        "skip",
        INHERITED,
        "any of ControlPlaneBusy, PreflightFailing and NoSpareHost, with commas between",
        "none",
        |s, text| text.parse().map(|v| s.skip = v),
    )
    .up_to(128),
];

const fn setting(
    name: &'static str,
    places: &'static [Place],
    forms: &'static str,
    default: &'static str,
    read: Read,
) -> Setting {
    Setting { name, places, forms, default, max_length: 64, read }
}

impl Setting {
    const fn up_to(self, max_length: usize) -> Self {
        Self { max_length, ..self }
    }
}

/// Reads one annotation into `settings`, or ends the sentence that says what is wrong with it.
pub(super) fn apply(settings: &mut Settings, place: Place, name: &str, value: &str) -> Result<(), String> {
    let Some(setting) = SETTINGS.iter().find(|setting| setting.name == name) else {
        let known: Vec<_> = SETTINGS.iter().filter(|s| s.places.contains(&place)).map(|s| s.name).collect();
        return Err(format!("is not a setting; a {place} takes {}", known.join(", ")));
    };
    if !setting.places.contains(&place) {
        return match place {
            // ClusterClass copies a pool's annotations onto its Machines.
            Place::Machine => Ok(()),
            // This one only earns a warning: see `idle_on_cluster`.
            Place::Cluster if name == "enabled" => Ok(()),
            Place::Cluster | Place::Pool | Place::Host => Err(format!("belongs on the {}", setting.places[0])),
        };
    }
    // A value that was taken from a file may begin with its byte-order mark.
    let value = value.trim_start_matches('\u{feff}').trim();
    let outcome = if value.len() > setting.max_length {
        Err(format!("it is longer than {} bytes", setting.max_length))
    } else if value.is_empty() && name != "skip" {
        Err("it is empty".to_owned())
    } else {
        (setting.read)(settings, value)
    };
    // What cannot be read must not cost a Machine.
    match name {
        "forgive" if outcome.is_err() => settings.forgive = Some(Forgive::Forever),
        "keep" if outcome.is_err() => settings.keep = Some(Timestamp::MAX),
        _ => {}
    }
    outcome.map_err(|cause| {
        let cause = if cause.is_empty() { cause } else { format!(" ({cause})") };
        format!("cannot be read{cause}; write {}", setting.forms)
    })
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cluster => "Cluster",
            Self::Pool => "MachineDeployment",
            Self::Machine => "Machine",
            Self::Host => "host",
        })
    }
}

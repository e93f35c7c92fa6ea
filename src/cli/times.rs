//! How long a rebuild takes here: from a flag, else from the site's history, else a default.

use clap::Args;
use jiff::SignedDuration;
use pacer_core::forecast;
use pacer_core::model::{Cluster, LONGEST_BUILD, Machine, OwnTimes, Site};
use pacer_core::settings::parse_duration;
pub use pacer_core::text::whole_second;
use serde::Serialize;

/// What the forecast itself allows for a Machine to claim its host.
const CLAIM: SignedDuration = SignedDuration::from_secs(1);

#[derive(Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Time options")]
#[group(id = "time-flags")]
pub struct Flags {
    /// To drain a node; by default 2m
    #[arg(long = "drain-time", value_name = "DURATION", value_parser = duration)]
    drain: Option<SignedDuration>,
    /// To clean a host; by default as the hosts' history has it, else 5m
    #[arg(long = "clean-time", value_name = "DURATION", value_parser = duration)]
    clean: Option<SignedDuration>,
    /// To provision a host; by default as the hosts' or Machines' history has it, else 10m
    #[arg(long = "provision-time", value_name = "DURATION", value_parser = duration)]
    provision: Option<SignedDuration>,
    /// From provisioned to Available; by default as the Machines' history has it, else 3m
    #[arg(long = "join-time", value_name = "DURATION", value_parser = duration)]
    join: Option<SignedDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Times {
    pub drain: Time,
    pub clean: Time,
    pub provision: Time,
    pub join: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Time {
    pub seconds: i64,
    pub source: Source,
    /// How many hosts or Machines it is the median of.
    pub samples: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Source {
    Flag,
    Hosts,
    Machines,
    Default,
}

impl Flags {
    /// Those of a pool's own times that no flag overrides.
    pub fn leave_of(self, own: OwnTimes) -> OwnTimes {
        let unless = |flag: Option<_>, own: Option<_>| own.filter(|_| flag.is_none());
        OwnTimes {
            drain: unless(self.drain, own.drain),
            clean: unless(self.clean, own.clean),
            provision: unless(self.provision, own.provision),
            join: unless(self.join, own.join),
        }
    }
}

impl Times {
    pub fn of(site: &Site, flags: Flags) -> Self {
        let machines = || site.clusters.iter().flat_map(Cluster::machines);
        let built = |machine: &Machine| {
            let taken = machine.available_since?.duration_since(machine.created);
            (taken.is_positive() && taken <= LONGEST_BUILD).then(|| taken - CLAIM)
        };
        let choose = |flag: Option<SignedDuration>, history: Option<Time>, minutes: i64| {
            let fixed = |seconds, source| Time { seconds, source, samples: 0 };
            flag.map(|flag| fixed(flag.as_secs(), Source::Flag))
                .or(history)
                .unwrap_or(fixed(minutes * 60, Source::Default))
        };
        let by_hosts = median(site.hosts.iter().filter_map(|host| host.provision_time), Source::Hosts);
        // With no word from the hosts, a Machine's whole build counts as provisioning.
        let builds = median(machines().filter_map(built), Source::Machines);
        let joined = |machine: &Machine| Some(built(machine)? - site.hosts.get(machine.host?)?.provision_time?);
        let join = match by_hosts {
            Some(_) => median(machines().filter_map(joined), Source::Machines),
            None => builds.filter(|_| flags.provision.is_none()).map(|builds| Time { seconds: 0, ..builds }),
        };
        Self {
            drain: choose(flags.drain, None, 2),
            clean: choose(flags.clean, median(site.hosts.iter().filter_map(|host| host.clean_time), Source::Hosts), 5),
            provision: choose(flags.provision, by_hosts.or(builds), 10),
            join: choose(flags.join, join, 3),
        }
    }

    pub fn for_forecast(self) -> forecast::Times {
        let [drain, clean, provision, join] =
            [self.drain, self.clean, self.provision, self.join].map(|time| SignedDuration::from_secs(time.seconds));
        forecast::Times { drain, clean, provision, join }
    }
}

fn median(samples: impl Iterator<Item = SignedDuration>, source: Source) -> Option<Time> {
    let mut samples: Vec<_> = samples.map(|sample| sample.as_secs().clamp(0, 86_400)).collect();
    samples.sort_unstable();
    let seconds = *samples.get(samples.len().checked_sub(1)? / 2)?;
    Some(Time { seconds, source, samples: samples.len() })
}

fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = parse_duration(text).ok().filter(|duration| *duration <= SignedDuration::from_hours(24));
    duration.ok_or_else(|| "write a duration of up to a day, such as 90s or 12m".to_owned())
}

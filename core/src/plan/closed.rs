//! A closed gate, with its numbers. The condition, the Event, the metric label and `status` all come from this.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::facts::RuledOut;
use super::reason::Reason;
use crate::model::{ClusterKey, Problem, Provider, Wave, count};
use crate::settings::{Mistake, Place};
use crate::text::{Untrusted, counted, duration, some_of, time};

/// Its message has no countdown, so it needs no rewriting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClosedGate {
    NotEnforced(Vec<Problem>),
    CannotWrite(String),
    InvalidSetting(Vec<Mistake>),
    CannotRead(Vec<Problem>),
    Halted(Halt),
    ClusterUnreachable,
    HeldByOperator(Vec<Holder>),
    /// The step would take a Machine that is forgiven, or take another beside it.
    Forgiven {
        machine: String,
        until: Timestamp,
    },
    Kept(Kept),
    ControlPlaneBusy(String),
    /// A paced control plane's own Machines that are not serving.
    ControlPlaneDown(Vec<String>),
    PreflightFailing {
        set: String,
        failures: Vec<String>,
    },
    SetPaused(String),
    Settling {
        settle: SignedDuration,
        until: Timestamp,
    },
    WaitingForPool {
        pools: Vec<String>,
        order: i32,
    },
    WaitingForWave(Wave, WaveCause),
    Frozen {
        freeze: String,
        until: Timestamp,
        ends: String,
    },
    OutsideWindow {
        window: String,
        opens: String,
    },
    AwaitingApproval {
        canary: u32,
        revision: u64,
        command: String,
    },
    /// `next` is `None` for a control plane, which waits for any.
    OtherDomainDown {
        out: DomainOut,
        next: Option<Untrusted>,
    },
    /// `first` is of a lower rank, and has yet to go. Without one, such a Machine has gone and is not yet replaced.
    WaitingForRank {
        machine: String,
        rank: i32,
        first: Option<String>,
    },
    /// `until` is unknown while a rebuild is under way.
    Soaking {
        soak: SignedDuration,
        until: Option<Timestamp>,
    },
    GateClosed {
        query: Untrusted,
        why: String,
    },
    BudgetSpent {
        missing: u32,
        workers: u32,
        budget: u32,
        pools: Vec<String>,
    },
    /// The pool's own `maxUnavailable` is used up.
    PoolShort {
        serving: u32,
        replicas: u32,
    },
    /// It gives no count, or every rebuild in the fleet would rewrite the message of every pool that waits.
    SiteBusy {
        limit: u32,
    },
    NoSpareHost {
        hosts: RuledOut,
        for_surge: bool,
        /// The Machine that is next, and its host, if that has a fault and would not come back.
        faulty: Option<(String, String)>,
    },
    /// `replace: delete-first` forbids the surge that Cluster API asks for, and it rolls no further by itself.
    NoSurge,
    SurgeFull {
        size: u32,
        replicas: u32,
        max_surge: u32,
        deleting: Vec<String>,
    },
    SetFull {
        set: String,
        replicas: u32,
    },
}

/// A Cluster is named only where it needs a person. Else the end of each rollout in a wave would rewrite the
/// message of every pool in all the later ones.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaveCause {
    Unreadable(ClusterKey),
    Halted(ClusterKey),
    RolledBack(ClusterKey),
    Rolling,
    Down(ClusterKey),
    LacksVersion(ClusterKey, String),
    Baking(std::cmp::Reverse<Timestamp>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub who: Untrusted,
    pub why: Untrusted,
    pub place: Place,
    pub object: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Halt {
    pub revision: u64,
    pub machines: Vec<Untrusted>,
    /// Each once.
    pub hosts: Vec<Untrusted>,
    pub provider: Option<Provider>,
    /// Another Machine of this rollout is well.
    pub any_serves: bool,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    /// Each with the end of its `keep`, the soonest first.
    pub machines: Vec<(String, Timestamp)>,
    /// Someone has marked the first `delete-machine`, so its set can give up no other.
    pub is_marked: bool,
    pub is_all_that_is_left: bool,
    /// The replacements that were built before a `keep` was set.
    pub surplus: u32,
    pub from_topology: bool,
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainOut {
    pub domain: Untrusted,
    pub pool: String,
    /// `None` once it is gone.
    pub machine: Option<String>,
    /// The pool can build nothing until its topology gives it the version, which may wait for this one.
    pub awaits_version: bool,
}

impl ClosedGate {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NotEnforced(_) => Reason::NotEnforced,
            Self::CannotWrite(_) => Reason::CannotWrite,
            Self::Halted(_) => Reason::Halted,
            Self::ClusterUnreachable => Reason::ClusterUnreachable,
            Self::InvalidSetting(_) => Reason::InvalidSetting,
            Self::CannotRead(_) => Reason::CannotRead,
            Self::HeldByOperator(_) | Self::Forgiven { .. } => Reason::HeldByOperator,
            Self::Kept(_) => Reason::Kept,
            Self::ControlPlaneBusy(_) | Self::ControlPlaneDown(_) => Reason::ControlPlaneBusy,
            Self::PreflightFailing { .. } | Self::SetPaused(_) => Reason::PreflightFailing,
            Self::Settling { .. } => Reason::Settling,
            Self::WaitingForPool { .. } => Reason::WaitingForPool,
            Self::WaitingForWave(..) => Reason::WaitingForWave,
            Self::Frozen { .. } => Reason::Frozen,
            Self::OutsideWindow { .. } => Reason::OutsideWindow,
            Self::AwaitingApproval { .. } => Reason::AwaitingApproval,
            Self::OtherDomainDown { .. } => Reason::OtherDomainDown,
            Self::WaitingForRank { .. } => Reason::WaitingForRank,
            Self::Soaking { .. } => Reason::Soaking,
            Self::GateClosed { .. } => Reason::GateClosed,
            Self::BudgetSpent { .. } | Self::PoolShort { .. } => Reason::BudgetSpent,
            Self::SiteBusy { .. } => Reason::SiteBusy,
            Self::NoSpareHost { .. } => Reason::NoSpareHost,
            Self::SurgeFull { .. } | Self::SetFull { .. } | Self::NoSurge => Reason::SurgeFull,
        }
    }
}

impl fmt::Display for ClosedGate {
    #[expect(clippy::too_many_lines, reason = "one message for each gate")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotEnforced(problems) | Self::CannotRead(problems) => write!(f, "{}.", sentences(problems)),
            Self::CannotWrite(why) => write!(f, "{why}."),
            Self::InvalidSetting(mistakes) => write!(f, "{}.", sentences(mistakes)),
            Self::ClusterUnreachable => f.write_str(
                "Cluster API cannot reach the workload cluster, so nobody can tell which Nodes are well. No Machine is removed until it can.",
            ),
            Self::SetPaused(set) => {
                write!(f, "MachineSet {set} creates and deletes nothing until its cluster.x-k8s.io/paused is removed.")
            }
            Self::HeldByOperator(holders) => {
                write!(f, "Held by {}. The rollout goes on when every hold is released.", some_of(holders))
            }
            Self::Forgiven { machine, until } => {
                let until = ending(*until);
                write!(
                    f,
                    "Machine {machine} is not serving, and is forgiven{until}. Fix it, delete it, or shorten capi-pacer.io/forgive."
                )
            }
            Self::Halted(halt) => halt.fmt(f),
            Self::Kept(kept) => kept.fmt(f),
            Self::ControlPlaneDown(machines) => write!(
                f,
                "The control plane takes no step while it is short of {}. Fix such a Machine, or delete it.",
                some_of(machines)
            ),
            Self::ControlPlaneBusy(why) => write!(f, "{why}. Workers go on when it is idle."),
            Self::PreflightFailing { set, failures } => {
                write!(
                    f,
                    "MachineSet {set} could not create a replacement: {}. Fix that, or revert the change.",
                    failures.join("; ")
                )
            }
            Self::Settling { settle, until } => {
                write!(
                    f,
                    "The change is less than {} old, and another that must go first may follow. The rollout starts at {}.",
                    duration(*settle),
                    time(*until)
                )
            }
            Self::WaitingForPool { pools, order } => {
                write!(f, "This pool has order {order}, and goes on after the rollout of {}.", some_of(pools))
            }
            Self::WaitingForWave(Wave { fleet, .. }, cause @ WaveCause::Unreadable(_)) => {
                write!(f, "An earlier wave of {fleet} may exist: {cause}.")
            }
            Self::WaitingForWave(Wave { fleet, number }, cause) => {
                // A full stop would be pasted with the command.
                let stop = if matches!(cause, WaveCause::RolledBack(_)) { "" } else { "." };
                write!(f, "Wave {number} of {fleet} goes first: {cause}{stop}")
            }
            Self::Frozen { freeze, ends, .. } => write!(f, "The freeze \"{freeze}\" lasts until {ends}."),
            Self::OutsideWindow { window, opens } => {
                write!(f, "The window \"{window}\" is closed. It opens {opens}.")
            }
            Self::AwaitingApproval { canary, revision, command } => {
                write!(
                    f,
                    "Revision {revision} may replace {} without approval. To go on, run: {command}",
                    counted(*canary, "Machine")
                )
            }
            Self::OtherDomainDown { out: DomainOut { domain, pool, machine, awaits_version }, next } => {
                match next {
                    Some(next) => write!(f, "The next Machine is in domain \"{next}\", and domain \"{domain}\" is out: ")?,
                    None => write!(f, "Domain \"{domain}\" is out: ")?,
                }
                match machine {
                    Some(machine) => write!(f, "Machine {machine} of pool {pool} is down, or being replaced.")?,
                    None => write!(f, "pool {pool} has yet to replace what it lost there.")?,
                }
                f.write_str(" The rollout goes on when that domain has all its workers again.")?;
                if *awaits_version {
                    write!(f, " But {pool} can build nothing until it is upgraded: to go on without, give it capi-pacer.io/domain: none.")?;
                }
                Ok(())
            }
            Self::WaitingForRank { machine, rank, first } => {
                write!(f, "Machine {machine} has rank {rank}, and goes once those of a lower rank are replaced")?;
                first.iter().try_for_each(|first| write!(f, ", such as {first}"))?;
                f.write_str(".")
            }
            Self::Soaking { soak, until: Some(until) } => {
                write!(f, "Soaking for {} after the Cluster's last rebuild, until {}.", duration(*soak), time(*until))
            }
            Self::Soaking { soak, until: None } => {
                write!(f, "A rebuild is under way in the Cluster. The next starts {} after it ends.", duration(*soak))
            }
            Self::GateClosed { query, why } => {
                write!(f, "wait-for \"{query}\" is not met: {why}.")
            }
            Self::BudgetSpent { missing, workers, budget, pools } => {
                write!(
                    f,
                    "{missing} of the Cluster's {workers} workers are missing, not Available or about to go, and max-unavailable allows {budget}"
                )?;
                if !pools.is_empty() {
                    write!(f, ": {}", some_of(pools))?;
                }
                f.write_str(". The rollout goes on when one is back.")
            }
            Self::PoolShort { serving, replicas } => {
                write!(
                    f,
                    "The pool wants {replicas} Machines and has {serving} Available, and its strategy allows no fewer. The rollout goes on when one is back."
                )
            }
            Self::SiteBusy { limit } => {
                write!(
                    f,
                    "--max-rebuilds allows the site {} at once, and no more may start. The rollout goes on when one ends.",
                    counted(*limit, "rebuild")
                )
            }
            Self::NoSpareHost { hosts, for_surge, faulty } => {
                if let Some((machine, host)) = faulty {
                    write!(f, "Machine {machine} is next, and its host {host} has a fault. ")?;
                }
                f.write_str("A new Machine might find no host")?;
                if !hosts.selector.matches_everything() {
                    write!(f, " with {}", hosts.selector)?;
                }
                let or_else = if *for_surge { ", or set capi-pacer.io/replace: delete-first-if-no-spare" } else { "" };
                write!(f, ". {hosts}. Add or free a host{or_else}.")
            }
            Self::NoSurge => f.write_str(
                "The pool has capi-pacer.io/replace: delete-first, so it does not surge. It deletes nothing while it is paused.",
            ),
            Self::SetFull { set, replicas } => {
                write!(f, "MachineSet {set} has as many replicas as the pool, {replicas}, and gets no more.")
            }
            Self::SurgeFull { size, replicas, max_surge, deleting } => {
                write!(
                    f,
                    "The pool has {}, all that {replicas} replicas and maxSurge {max_surge} allow.",
                    counted(*size, "Machine")
                )?;
                if deleting.is_empty() {
                    Ok(())
                } else {
                    write!(f, " The next is created when the deletion of {} ends.", some_of(deleting))
                }
            }
        }
    }
}

impl fmt::Display for WaveCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(cluster) => write!(f, "the wave, fleet or bake of Cluster {cluster} cannot be read"),
            Self::Halted(cluster) => write!(f, "the rollout of Cluster {cluster} has halted"),
            Self::RolledBack(cluster @ ClusterKey { namespace, name }) => write!(
                f,
                "Cluster {cluster} was rolled back. Take the change back here too, finish a later rollout there, or run: capi-pacer resume cluster/{name} -n {namespace}"
            ),
            Self::Rolling => f.write_str("it has a rollout pending or under way"),
            Self::Down(cluster) => write!(f, "a Machine of Cluster {cluster} went down before its bake had ended"),
            Self::LacksVersion(cluster, version) => write!(f, "Cluster {cluster} has yet to reach {version}"),
            Self::Baking(until) => write!(f, "it bakes until {}", time(until.0)),
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (failed, names) = (counted(count(&self.machines), "Machine"), some_of(&self.machines));
        write!(f, "{failed} of revision {} failed: {names}. ", self.revision)?;
        match &self.hosts[..] {
            [] => f.write_str("If the image or the template is at fault, roll it back.")?,
            [host] => {
                let how = match self.provider {
                    Some(Provider::Metal3) => "give it the annotation capm3.metal3.io/unhealthy",
                    Some(Provider::Hetzner) => "set its spec.maintenanceMode",
                    Some(Provider::Tinkerbell) | None => "take off a label that the template selects",
                };
                write!(f, "Each was on host {host}, so suspect that host: to set it aside, {how}.")?;
                if !self.any_serves {
                    f.write_str(" No other Machine of this revision serves, so it may also be the image.")?;
                }
            }
            hosts => {
                write!(f, "They were on {} hosts, so suspect the image or the template: roll it back.", hosts.len())?;
            }
        }
        write!(f, " Nothing more is removed or remediated. To go on, run: {}", self.command)
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines = some_of(self.machines.iter().map(|(name, until)| format!("{name}{}", ending(*until))));
        let start =
            if self.is_all_that_is_left { "All is replaced but what is kept" } else { "Kept, and so not replaced" };
        write!(f, "{start}: {machines}.")?;
        let Some((first, _)) = self.machines.first() else { return Ok(()) };
        if self.is_marked {
            write!(f, " No other Machine of its set can go while {first} has cluster.x-k8s.io/delete-machine.")?;
        }
        if self.surplus > 0 {
            write!(f, " The pool has {} more than its replicas until then.", counted(self.surplus, "Machine"))?;
        }
        if self.from_topology {
            f.write_str(" ClusterClass counts a pool with a Machine of an old version as upgrading, which stops later pools and the next version.")?;
        }
        write!(f, " To let one go, run: capi-pacer keep machine/{first} --let-go -n {}", self.namespace)
    }
}

fn ending(until: Timestamp) -> String {
    if until == Timestamp::MAX { String::new() } else { format!(" until {}", time(until)) }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} {}", self.who, self.place, self.object)?;
        if self.why.is("") { Ok(()) } else { write!(f, " (\"{}\")", self.why) }
    }
}

fn sentences(all: &[impl ToString]) -> String {
    const MOST: usize = 3;
    let all: Vec<_> = all.iter().map(ToString::to_string).collect();
    match all.split_at_checked(MOST) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{}. And {} more", shown.join(". "), rest.len())
        }
        _ => all.join(". "),
    }
}

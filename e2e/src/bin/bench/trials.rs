//! What is done to the manager, and what is measured meanwhile.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use e2e::{Management, json};

use crate::Options;
use crate::commands::Commands;
use crate::fleet::Fleet;
use crate::managers::{self, Pacer};
use crate::model::{INGRESS, WORKERS};
use crate::permits::Permits;
use crate::probes::{Probes, Timings};
use crate::profile::Profile;
use crate::rollout::Rollout;

const STARTS: usize = 3;
/// Ten pools have too few asks for a p99, so this many tens roll in turn.
const ROUNDS: usize = 4;
/// In the metrics, a paced control plane is one too.
const POOLS_PER_CLUSTER: usize = 3;
/// The Clusters of the small fleet: 100 hosts.
const SMALL: usize = 10;
/// A rebuild takes this long for each pool that rolls, so that asks come as often in any fleet.
const REBUILD_PER_POOL: Duration = Duration::from_millis(200);
/// Those that roll are in the third, so that each of their steps looks at the earlier waves, and wakes the later.
const FIVE_WAVES: &[&str] = &["3", "3", "3", "3", "1", "2", "4", "4", "5", "5"];
const ONE_WAVE: &[&str] = &["1"];
const HOST_CHANGES_A_SECOND: u32 = 20;
/// Long enough to cover the last wake-up of a new leader.
pub const AT_REST: Duration = Duration::from_secs(45);

pub struct Trials<'a> {
    management: &'a Management,
    options: &'a Options,
    fleet: &'a Fleet<'a>,
    permits: &'a Permits,
    /// No Cluster's number is used twice.
    used: usize,
    probes: Probes,
}

/// What one fleet costs. Memory is in MiB.
#[derive(Default)]
pub struct Carried {
    pub clusters: usize,
    pub starts: Starts,
    pub rolled: Rolled,
    /// The share of a core that changes of hosts take.
    pub cpu_for_hosts: f64,
}

#[derive(Default)]
pub struct Rolled {
    pub waits: Vec<Duration>,
    pub probes: Timings,
    pub profile: Profile,
}

/// A figure for each start.
#[derive(Debug, Default)]
pub struct Starts {
    pub ready: Vec<Duration>,
    pub planned: Vec<Duration>,
    pub peak: Vec<f64>,
    pub cluster_api_filled: Vec<Duration>,
    pub cluster_api_peak: Vec<f64>,
}

/// What is left after each wave of pools.
#[derive(Debug, Default)]
pub struct Churn {
    pub pools: usize,
    pub memory: Vec<f64>,
    pub series: Vec<usize>,
}

pub struct OnlyLarge {
    pub calls_at_rest: Vec<String>,
    /// Ten pools, without and with a write to each set every second.
    pub quiet: Rolled,
    pub disturbed: Rolled,
    pub peak_with_max_rebuilds: f64,
    /// On a tenth of the fleet, and on all of it.
    pub commands: [Commands; 2],
}

impl<'a> Trials<'a> {
    pub fn new(
        management: &'a Management,
        options: &'a Options,
        fleet: &'a Fleet<'a>,
        permits: &'a Permits,
    ) -> Result<Self> {
        let probes = Probes::new(management.api(), &fleet.copy(0).set_of(WORKERS.0)?)?;
        Ok(Self { management, options, fleet, permits, used: 0, probes })
    }

    pub fn small(&mut self) -> Result<(Carried, Churn)> {
        let (mut numbers, mut small) = (self.add(SMALL, ONE_WAVE)?, Carried { clusters: SMALL, ..Carried::default() });
        let pacer = self.start(SMALL, &mut small.starts)?;
        small.cpu_for_hosts = self.change_hosts(&pacer, &numbers)?;
        for _ in 0..ROUNDS {
            self.roll(&pacer, &self.hold(numbers.clone())?, false, &mut small.rolled)?;
            self.fleet.remove(numbers)?;
            numbers = self.add(SMALL, ONE_WAVE)?;
        }
        small.starts.peak.push(managers::peak_memory(pacer.manager.id())?);
        let churn = self.churn(&pacer)?;
        pacer.stop()?;
        self.fleet.remove(numbers)?;
        Ok((small, churn))
    }

    pub fn large(&mut self) -> Result<(Carried, OnlyLarge)> {
        let clusters = usize::from(self.options.clusters);
        let tenth = self.add(clusters / 10, FIVE_WAVES)?;
        let on_tenth = Commands::time(self.management, &self.options.manager, self.fleet, tenth.clone())?;
        let numbers = tenth.start..self.add(clusters - tenth.len(), FIVE_WAVES)?.end;
        let commands = [on_tenth, Commands::time(self.management, &self.options.manager, self.fleet, numbers.clone())?];

        let flags = [self.options.flags.clone(), vec!["--max-rebuilds=1000".to_owned()]].concat();
        let limited = Pacer::start(self.management, &self.options.manager, &flags, clusters * POOLS_PER_CLUSTER)?;
        let every_tenth = |first: usize| (numbers.start + first..numbers.end).step_by(10);
        self.roll(&limited, &self.hold(every_tenth(1).take(SMALL))?, false, &mut Rolled::default())?;
        let peak_with_max_rebuilds = managers::peak_memory(limited.manager.id())?;
        limited.stop()?;

        let mut large = Carried { clusters, ..Carried::default() };
        let pacer = self.start(clusters, &mut large.starts)?;
        let rollouts = self.hold(every_tenth(0))?;
        let calls_at_rest = self.calls_at_rest()?;
        self.roll(&pacer, &rollouts, false, &mut large.rolled)?;
        large.cpu_for_hosts = self.change_hosts(&pacer, &numbers)?;
        let (mut quiet, mut disturbed) = (Rolled::default(), Rolled::default());
        // In turns, so that both meet the API server's garbage collections alike.
        for round in 0..ROUNDS.min(clusters / 10 / SMALL) {
            let pools = |first| self.hold(every_tenth(first).skip(round * SMALL).take(SMALL));
            self.roll(&pacer, &pools(2)?, false, &mut quiet)?;
            self.roll(&pacer, &pools(3)?, true, &mut disturbed)?;
        }
        pacer.wait_planned(clusters * POOLS_PER_CLUSTER)?;
        large.starts.peak.push(managers::peak_memory(pacer.manager.id())?);
        pacer.stop()?;
        self.fleet.remove(numbers)?;
        Ok((large, OnlyLarge { calls_at_rest, quiet, disturbed, peak_with_max_rebuilds, commands }))
    }

    /// Starts both managers on a large fleet of another kind.
    pub fn starts_on(mut self, fleet: &'a Fleet<'a>) -> Result<Starts> {
        self.fleet = fleet;
        let (clusters, mut starts) = (self.add(self.options.clusters.into(), FIVE_WAVES)?.len(), Starts::default());
        self.start_both(clusters, &mut starts)?.stop()?;
        Ok(starts)
    }

    fn add(&mut self, clusters: usize, waves: &[&str]) -> Result<Range<usize>> {
        eprintln!("Adding {clusters} Clusters");
        self.used += clusters;
        self.fleet.add(self.used - clusters..self.used, waves)?;
        Ok(self.used - clusters..self.used)
    }

    /// Adds Clusters in waves, rolls one pool in each, and deletes them.
    fn churn(&mut self, pacer: &Pacer) -> Result<Churn> {
        let mut churn = Churn::default();
        for _ in 0..5 {
            let wave = self.add(usize::from(self.options.clusters) / 10, ONE_WAVE)?;
            in_parallel(&wave.clone().collect::<Vec<_>>(), |number| {
                Rollout::begin(self.fleet.copy(*number), INGRESS.0, self.permits)?.finish(Duration::ZERO)
            })?;
            churn.pools += wave.len();
            self.fleet.remove(wave)?;
            pacer.wait_planned(SMALL * POOLS_PER_CLUSTER)?;
            churn.memory.push(managers::memory(pacer.manager.id())?);
            churn.series.push(pacer.series("capi_pacer")?);
        }
        Ok(churn)
    }

    fn start(&self, clusters: usize, starts: &mut Starts) -> Result<Pacer> {
        eprintln!("Starting each manager {STARTS} times");
        for _ in 1..STARTS {
            self.start_both(clusters, starts)?.stop()?;
        }
        self.start_both(clusters, starts)
    }

    /// One after the other, so that neither takes CPU from the other.
    fn start_both(&self, clusters: usize, starts: &mut Starts) -> Result<Pacer> {
        let (filled, peak) = managers::run_cluster_api(self.management)?;
        starts.cluster_api_filled.push(filled);
        starts.cluster_api_peak.push(peak);
        let Options { manager, flags, .. } = self.options;
        let pacer = Pacer::start(self.management, manager, flags, clusters * POOLS_PER_CLUSTER)?;
        starts.ready.push(pacer.ready);
        starts.planned.push(pacer.planned);
        starts.peak.push(managers::peak_memory(pacer.manager.id())?);
        Ok(pacer)
    }

    fn hold(&self, numbers: impl Iterator<Item = usize>) -> Result<Vec<Rollout<'a>>> {
        let begin = |number| Rollout::begin(self.fleet.copy(number), WORKERS.0, self.permits);
        let rollouts = numbers.map(begin).collect::<Result<Vec<_>>>()?;
        in_parallel(&rollouts, Rollout::wait_held).map(|_| rollouts)
    }

    /// The calls other than for watches, the Lease and our own registration, from a moment after the last pool was held.
    fn calls_at_rest(&self) -> Result<Vec<String>> {
        sleep(AT_REST / 3);
        let before = self.management.whole_audit()?.len();
        sleep(AT_REST);
        let calls = self.management.whole_audit()?.into_iter().skip(before).map(|call| call.uri);
        Ok(calls
            .filter(|uri| {
                !["watch=true", "/leases/", "/admissionregistration."].iter().any(|routine| uri.contains(routine))
            })
            .collect())
    }

    /// Releases the pools at random times within one rebuild, and probes until the last is whole.
    fn roll(&self, pacer: &Pacer, rollouts: &[Rollout], disturbs: bool, rolled: &mut Rolled) -> Result<()> {
        eprintln!("Rolling {} pools", rollouts.len());
        let webhook = self.management.https(pacer.manager.webhook_port, None)?;
        let (rebuild, done) = (REBUILD_PER_POOL * u32::try_from(rollouts.len())?, AtomicBool::new(false));
        let work = || {
            thread::scope(|scope| {
                let probing = scope.spawn(|| self.probes.run_until(&webhook, &done, &mut rolled.probes));
                let disturbing = scope.spawn(|| {
                    let turns = rollouts.iter().cycle().take_while(|_| disturbs && !done.load(Ordering::Relaxed));
                    steadily(u32::try_from(rollouts.len())?, turns, Rollout::disturb)
                });
                let waits = in_parallel(rollouts, |rollout| {
                    sleep(rebuild.mul_f64(fastrand::f64()));
                    rollout.finish(rebuild)
                });
                done.store(true, Ordering::Relaxed);
                joined(probing).and(joined(disturbing)).and(waits)
            })
        };
        let waits = rolled.profile.add(self.management, pacer, work)?;
        rolled.waits.extend(waits.concat());
        Ok(())
    }

    /// Moves hosts to other racks for 15 s, and returns the share of a core that the manager takes meanwhile.
    fn change_hosts(&self, pacer: &Pacer, numbers: &Range<usize>) -> Result<f64> {
        let (began, before, kind) =
            (Instant::now(), managers::cpu_time(pacer.manager.id())?, self.fleet.model.kinds[0]);
        steadily(HOST_CHANGES_A_SECOND, 0..15 * HOST_CHANGES_A_SECOND, |change| {
            let cluster = self.fleet.copy(fastrand::usize(numbers.clone()));
            let host = fastrand::choice(cluster.objects(kind)?).context("a Cluster has no host")?;
            let rack = json!({"metadata": {"labels": {"example.com/rack": format!("moved-{change}")}}});
            cluster.api.patch(kind, host.name(), &rack).map(drop)
        })?;
        Ok(managers::cpu_time(pacer.manager.id())?.saturating_sub(before).div_duration_f64(began.elapsed()))
    }
}

fn steadily<T>(a_second: u32, items: impl Iterator<Item = T>, work: impl Fn(T) -> Result<()>) -> Result<()> {
    let began = Instant::now();
    (1..).zip(items).try_for_each(|(turn, item)| {
        work(item).map(|()| sleep((Duration::from_secs(turn) / a_second).saturating_sub(began.elapsed())))
    })
}

pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(joined).collect()
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}

//! What is done to the manager, and what is measured meanwhile.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Result, anyhow};
use e2e::Management;

use crate::Options;
use crate::fleet::Fleet;
use crate::managers::{self, Pacer};
use crate::model::{INGRESS, WORKERS};
use crate::permits::Permits;
use crate::probes::{Probes, Timings};
use crate::rollout::Rollout;

const STARTS: usize = 3;
const POOLS_PER_CLUSTER: usize = 2;
/// Long enough to cover the last wake-up of a new leader.
pub const AT_REST: Duration = Duration::from_secs(45);

pub struct Trials<'a> {
    pub management: &'a Management,
    pub options: &'a Options,
    pub fleet: &'a Fleet<'a>,
    pub permits: &'a Permits,
}

/// What one fleet costs. Memory is in MiB.
pub struct Carried {
    pub clusters: usize,
    pub starts: Starts,
    pub peak: f64,
    pub calls_at_rest: Vec<String>,
    pub waits: Vec<Duration>,
    pub cpu: Duration,
    pub permits: u32,
    pub probes: Timings,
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

impl Trials<'_> {
    /// Adds these Clusters, starts the managers on them, and holds and then rolls a pool in some.
    pub fn carry(&self, numbers: Range<usize>) -> Result<(Carried, Pacer)> {
        let clusters = numbers.len();
        eprintln!("Adding {clusters} Clusters");
        self.fleet.add(numbers.clone())?;
        eprintln!("Starting each manager {STARTS} times");
        let mut starts = Starts::default();
        for _ in 1..STARTS {
            self.start_both(clusters, &mut starts)?.stop()?;
        }
        let pacer = self.start_both(clusters, &mut starts)?;

        eprintln!("Holding {} pools", self.options.clusters);
        let begin = |number| Rollout::begin(self.fleet.copy(number), WORKERS.0, self.permits);
        let rolling = numbers.clone().step_by(clusters / usize::from(self.options.clusters));
        let rollouts = rolling.map(begin).collect::<Result<Vec<_>>>()?;
        in_parallel(&rollouts, Rollout::hold)?;
        let calls_at_rest = self.calls_at_rest()?;

        eprintln!("Rolling them");
        let webhook = self.management.https(pacer.manager.webhook_port, None)?;
        let probes = Probes::new(self.management.api(), webhook, &self.fleet.copy(numbers.start).set_of(WORKERS.0)?)?;
        let cpu_before = managers::cpu_time(&pacer.manager)?;
        let (waits, probes) = self.roll(&rollouts, &probes)?;
        let cpu = managers::cpu_time(&pacer.manager)?.saturating_sub(cpu_before);
        pacer.wait_planned(clusters * POOLS_PER_CLUSTER)?;
        let peak = managers::peak_memory(&pacer.manager)?;
        // Each rollout's first permit answers an ask that was held, so it is not among the waits.
        let permits = u32::try_from(waits.len() + rollouts.len())?;
        Ok((Carried { clusters, starts, peak, calls_at_rest, waits, cpu, permits, probes }, pacer))
    }

    /// Adds these Clusters in waves, rolls one pool in each, and deletes them.
    pub fn churn(&self, pacer: &Pacer, numbers: Range<usize>) -> Result<Churn> {
        eprintln!("Rolling and deleting {} pools", numbers.len());
        let size = usize::from(self.options.clusters);
        let mut churn = Churn { pools: numbers.len(), ..Churn::default() };
        for wave in numbers.step_by(size).map(|first| first..first + size) {
            self.fleet.add(wave.clone())?;
            in_parallel(&wave.clone().collect::<Vec<_>>(), |number| {
                Rollout::begin(self.fleet.copy(*number), INGRESS.0, self.permits)?.finish(Duration::ZERO)
            })?;
            self.fleet.remove(wave)?;
            pacer.wait_planned(size * POOLS_PER_CLUSTER)?;
            churn.memory.push(managers::memory(&pacer.manager)?);
            churn.series.push(pacer.series("capi_pacer")?);
        }
        Ok(churn)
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
        starts.peak.push(managers::peak_memory(&pacer.manager)?);
        Ok(pacer)
    }

    /// The calls other than for watches and the Lease, from a moment after the last pool was held.
    fn calls_at_rest(&self) -> Result<Vec<String>> {
        sleep(AT_REST / 3);
        let before = self.management.whole_audit()?.len();
        sleep(AT_REST);
        let calls = self.management.whole_audit()?.into_iter().skip(before).map(|call| call.uri);
        Ok(calls.filter(|uri| !uri.contains("watch=true") && !uri.contains("/leases/")).collect())
    }

    /// Releases the pools at random times within one rebuild, and probes until the last is whole.
    fn roll(&self, rollouts: &[Rollout], probes: &Probes) -> Result<(Vec<Duration>, Timings)> {
        let (rebuild, done) = (Duration::from_secs(self.options.rebuild_seconds), AtomicBool::new(false));
        thread::scope(|scope| {
            let probing = scope.spawn(|| probes.run_until(&done));
            let waits = in_parallel(rollouts, |rollout| {
                sleep(rebuild.mul_f64(fastrand::f64()));
                rollout.release()?;
                rollout.finish(rebuild)
            });
            done.store(true, Ordering::Relaxed);
            Ok((waits?.concat(), joined(probing)?))
        })
    }
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(joined).collect()
    })
}

fn joined<T>(thread: thread::ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}

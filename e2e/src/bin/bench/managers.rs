//! Starts the two managers, and reads from Linux what they use.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{Api, Management, Manager, eventually, free_port};

pub struct Pacer {
    pub manager: Manager,
    /// From its start until `/readyz` said so, and until it had planned every pool with its hosts.
    pub ready: Duration,
    pub planned: Duration,
    metrics: Api,
}

impl Pacer {
    pub fn start(management: &Management, program: &Path, flags: &[String], pools: usize) -> Result<Self> {
        let port = free_port()?;
        let address = format!("--diagnostics-address=127.0.0.1:{port}");
        let mut all_flags = vec!["--leader-elect", "--insecure-diagnostics", &address];
        all_flags.extend(flags.iter().map(String::as_str));
        let mut manager = management.spawn_manager(program, &all_flags)?;
        let (began, health) = (Instant::now(), Api::on_port(manager.health_port)?);
        let ready = time_until(began, || health.text("/readyz").is_ok())?;
        manager.wait_serving()?;
        let mut pacer = Self { manager, ready, planned: ready, metrics: Api::on_port(port)? };
        pacer.wait_planned(pools)?;
        pacer.planned = began.elapsed();
        Ok(pacer)
    }

    /// Waits until its metrics count the spare hosts of just this many pools.
    pub fn wait_planned(&self, pools: usize) -> Result<()> {
        eventually("every pool has been planned", || {
            let planned = self.series("capi_pacer_pool_spare_hosts")?;
            ensure!(planned == pools, "it shows {planned} of {pools}");
            Ok(())
        })
    }

    pub fn series(&self, prefix: &str) -> Result<usize> {
        Ok(self.metrics.text("/metrics")?.lines().filter(|line| line.starts_with(prefix)).count())
    }

    /// Lets it give up the Lease.
    pub fn stop(mut self) -> Result<()> {
        self.manager.signal("TERM")?;
        self.manager.wait_exit().map(drop)
    }
}

/// Runs Cluster API's core manager until its caches are full. Returns how long that took, and its peak in MiB.
///
/// A watch filter that matches nothing leaves it the least that it can do: it reconciles no object, so it neither
/// caches providers' objects nor connects to a workload cluster.
pub fn run_cluster_api(management: &Management) -> Result<(Duration, f64)> {
    let process = management.spawn_cluster_api(&["--watch-filter=nothing"])?;
    let filled = time_until(Instant::now(), || {
        let log = process.output().unwrap_or_default();
        ["cluster", "machinedeployment", "machineset", "machine"]
            .iter()
            .all(|controller| log.contains(&format!(r#""Starting workers" controller="{controller}""#)))
    })?;
    Ok((filled, peak_memory(process.id())?))
}

fn time_until(began: Instant, holds: impl Fn() -> bool) -> Result<Duration> {
    while !holds() {
        ensure!(began.elapsed() < Duration::from_mins(5), "a manager did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(began.elapsed())
}

pub fn peak_memory(process: u32) -> Result<f64> {
    mebibytes(process, "VmHWM:")
}

pub fn memory(process: u32) -> Result<f64> {
    mebibytes(process, "VmRSS:")
}

fn mebibytes(process: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kibibytes = status.split_whitespace().skip_while(|word| *word != field).nth(1);
    Ok(kibibytes.context("the process has ended")?.parse::<f64>()? / 1024.0)
}

/// The sum over its threads, which Linux counts in nanoseconds.
pub fn cpu_time(process: u32) -> Result<Duration> {
    let of_thread = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Ok(Duration::from_nanos(fs::read_dir(format!("/proc/{process}/task"))?.flatten().filter_map(of_thread).sum()))
}

//! Where the time goes while pools roll: whose CPU it is, and which calls the API server spends it on.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use e2e::Management;

use crate::managers::{Pacer, cpu_time};

const PACER: &str = "capi-pacer";
const SHOWN: usize = 6;
/// The buckets of the API server's histogram from which a call counts as slow, in seconds.
const SLOW: [&str; 2] = ["0.1", "0.2"];

/// Running totals, or what some stretches have added to them.
#[derive(Default)]
pub struct Profile {
    seconds: f64,
    /// Seconds, by program.
    cpu: BTreeMap<&'static str, f64>,
    /// By verb and resource: the seconds, the calls, and those that were not slow.
    calls: BTreeMap<String, [f64; 4]>,
    /// All that the API server has sent for gets and lists of the fleet's kinds, but for the probes' own gets.
    pub bytes_read: f64,
}

impl Profile {
    /// Adds what is used while `work` runs.
    pub fn add<T>(&mut self, management: &Management, pacer: &Pacer, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.add_totals(management, pacer, -1.0)?;
        let (began, outcome) = (Instant::now(), work()?);
        self.seconds += began.elapsed().as_secs_f64();
        self.add_totals(management, pacer, 1.0).map(|()| outcome)
    }

    fn add_totals(&mut self, management: &Management, pacer: &Pacer, sign: f64) -> Result<()> {
        let (of_server, of_etcd) = (management.api().text("/metrics")?, management.etcd()?.text("/metrics")?);
        let total = |page, name| samples(page, name).map(|(_, seconds)| seconds).sum();
        for (program, seconds) in [
            ("kube-apiserver", total(&of_server, "process_cpu_seconds_total")),
            ("kube-apiserver's garbage collector", total(&of_server, "go_cpu_classes_gc_total_cpu_seconds_total")),
            ("etcd", total(&of_etcd, "process_cpu_seconds_total")),
            (PACER, cpu_time(pacer.manager.id())?.as_secs_f64()),
            ("the load", cpu_time(std::process::id())?.as_secs_f64()),
        ] {
            *self.cpu.entry(program).or_default() += sign * seconds;
        }
        let responses = samples(&of_server, "apiserver_response_sizes_sum");
        self.bytes_read += sign * responses.filter(|(labels, _)| is_read(labels)).map(|(_, bytes)| bytes).sum::<f64>();
        let columns = [("sum", ""), ("count", ""), ("bucket", SLOW[0]), ("bucket", SLOW[1])];
        for (column, (suffix, bound)) in columns.into_iter().enumerate() {
            for (labels, value) in samples(&of_server, &format!("apiserver_request_duration_seconds_{suffix}")) {
                if label(labels, "verb") != "WATCH" && label(labels, "le") == bound {
                    let call = ["verb", "resource", "subresource"].map(|name| label(labels, name)).join(" ");
                    self.calls.entry(call).or_default()[column] += sign * value;
                }
            }
        }
        Ok(())
    }

    /// In seconds.
    pub fn cpu_of_pacer(&self) -> f64 {
        self.cpu.get(PACER).copied().unwrap_or(f64::NAN)
    }

    pub fn print(&self, title: &str) {
        let shares: Vec<_> =
            self.cpu.iter().map(|(program, used)| format!("{program} {:.2}", used / self.seconds)).collect();
        println!("\n{title}, {:.0} s. Cores in use: {}.\n", self.seconds, shares.join(", "));
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
        println!(
            "| In the API server | Calls | Mean | Over {} s | Over {} s |\n|---|---|---|---|---|",
            SLOW[0], SLOW[1]
        );
        for (call, [time, count, quick, fair]) in calls.into_iter().take(SHOWN) {
            let (call, mean) = (call.trim(), 1000.0 * time / count);
            println!("| {call} | {count:.0} | {mean:.0} ms | {:.0} | {:.0} |", count - quick, count - fair);
        }
    }
}

fn is_read(labels: &str) -> bool {
    let [group, verb, resource] = ["group", "verb", "resource"].map(|name| label(labels, name));
    (group.ends_with("cluster.x-k8s.io") || group == "metal3.io")
        && (verb == "LIST" || (verb == "GET" && resource != "machinesets"))
}

/// Each with its labels, as text.
fn samples<'a>(page: &'a str, name: &str) -> impl Iterator<Item = (&'a str, f64)> {
    page.lines().filter_map(move |line| {
        let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
        Some((labels, value.parse().ok()?))
    })
}

fn label<'a>(labels: &'a str, name: &str) -> &'a str {
    let mut pairs = labels.trim_matches(['{', '}']).split(',').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value.trim_matches('"'))
}

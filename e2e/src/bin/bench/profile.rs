//! Where the time goes while pools roll: whose CPU it is, and which calls the API server spends it on.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use e2e::Management;

use crate::managers::{Pacer, cpu_time};

const SHOWN: usize = 8;

pub struct Profile {
    at: Instant,
    /// Seconds, by program.
    cpu: [(&'static str, f64); 4],
    /// By verb and resource: the seconds, the calls, and those that took at most a second.
    calls: BTreeMap<String, [f64; 3]>,
}

impl Profile {
    pub fn take(management: &Management, pacer: &Pacer) -> Result<Self> {
        let (of_server, of_etcd) = (management.api().text("/metrics")?, management.etcd()?.text("/metrics")?);
        let used = |page| samples(page, "process_cpu_seconds_total").map(|(_, seconds)| seconds).sum();
        let cpu = [
            ("kube-apiserver", used(&of_server)),
            ("etcd", used(&of_etcd)),
            ("capi-pacer", cpu_time(pacer.manager.id())?.as_secs_f64()),
            ("the load", cpu_time(std::process::id())?.as_secs_f64()),
        ];
        let mut calls = BTreeMap::<_, [f64; 3]>::new();
        for (column, suffix) in ["sum", "count", "bucket"].into_iter().enumerate() {
            for (labels, value) in samples(&of_server, &format!("apiserver_request_duration_seconds_{suffix}")) {
                if label(labels, "verb") != "WATCH" && ["", "1"].contains(&label(labels, "le")) {
                    let call = ["verb", "resource", "subresource"].map(|name| label(labels, name)).join(" ");
                    calls.entry(call).or_default()[column] += value;
                }
            }
        }
        Ok(Self { at: Instant::now(), cpu, calls })
    }

    pub fn print_since(&self, before: &Self) {
        let seconds = (self.at - before.at).as_secs_f64();
        let share = |(now, then): (&(&str, f64), &(&str, f64))| format!("{} {:.2}", now.0, (now.1 - then.1) / seconds);
        let shares: Vec<_> = self.cpu.iter().zip(&before.cpu).map(share).collect();
        println!("Cores in use over the {seconds:.0} s of the large rollout: {}.\n", shares.join(", "));
        let since = |(call, now): (&String, &[f64; 3])| {
            let then = before.calls.get(call).copied().unwrap_or_default();
            (call.clone(), [0, 1, 2].map(|column| now[column] - then[column]))
        };
        let mut calls: Vec<_> = self.calls.iter().map(since).collect();
        calls.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
        println!("| In the API server | Calls | Mean | Over 1 s |\n|---|---|---|---|");
        for (call, [time, count, quick]) in calls.into_iter().take(SHOWN) {
            println!("| {} | {count:.0} | {:.0} ms | {:.0} |", call.trim(), 1000.0 * time / count, count - quick);
        }
        println!();
    }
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

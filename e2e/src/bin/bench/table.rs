//! The figures and their targets, as Markdown.

use std::time::Duration;

use crate::model::MACHINES;
use crate::trials::{AT_REST, Carried, Churn};

/// The allocator settles over the first waves, and from then on memory may wander by this much.
const NO_GROWTH: f64 = 1.05;

pub fn print(fleets: &[Carried; 2], churn: &Churn) {
    print_figures(fleets);
    let memory: Vec<_> = churn.memory.iter().map(|mebibytes| format!("{mebibytes:.1}")).collect();
    println!(
        "\nAfter each wave of {} pools in all: {} MiB; series {:?}.\n",
        churn.pools,
        memory.join(", "),
        churn.series
    );
    print_targets(fleets, churn);
    fleets.iter().flat_map(|fleet| &fleet.calls_at_rest).for_each(|call| println!("Called at rest: {call}"));
}

fn print_figures(fleets: &[Carried; 2]) {
    let row = |what: &str, figure: &dyn Fn(&Carried) -> String| {
        println!("| {what} | {} |", fleets.each_ref().map(figure).join(" | "));
    };
    let seconds = |times: &[Duration]| format!("{:.1} s", percentile(times, 50));
    let spread =
        |times: &[Duration]| format!("{:.1}, {:.1} ms", percentile(times, 50) * 1e3, percentile(times, 99) * 1e3);
    row("Machines", &|fleet| (fleet.clusters * MACHINES).to_string());
    println!("|---|---|---|");
    row("Peak memory", &|fleet| format!("{:.1} MiB", fleet.our_peak()));
    row("The same for Cluster API", &|fleet| format!("{:.0} MiB", fleet.their_peak()));
    row("Time to ready", &|fleet| seconds(&fleet.starts.ready));
    row("Time to a plan for every pool, hosts included", &|fleet| seconds(&fleet.starts.planned));
    row("Time for Cluster API to fill its caches", &|fleet| seconds(&fleet.starts.cluster_api_filled));
    row("Ask to permit: median, p99", &|fleet| spread(&fleet.waits));
    row("A bare read and patch", &|fleet| spread(&fleet.probes.read_and_patch));
    row("Admission, called directly", &|fleet| spread(&fleet.probes.admission));
    row("A bare patch", &|fleet| spread(&fleet.probes.patch));
    row("Asks, and probes of each kind", &|fleet| format!("{}, {}", fleet.waits.len(), fleet.probes.patch.len()));
    row("CPU for one decision", &|fleet| format!("{:.1} ms", fleet.cpu_per_decision() * 1e3));
}

fn print_targets([small, large]: &[Carried; 2], churn: &Churn) {
    let verdict = |is_met| if is_met { "met" } else { "**missed**" };
    let ratio = |what: &str, ratio: f64, most: f64| {
        println!("| {what} | {ratio:.3} | {most} | {} |", verdict(ratio <= most));
    };
    let count = |what: &str, count: usize| println!("| {what} | {count} | 0 | {} |", verdict(count == 0));
    let p99 = |times: &[Duration]| percentile(times, 99);
    let (starts, probes) = (&large.starts, &large.probes);
    println!("| Target, on the larger fleet | Measured | At most | |\n|---|---|---|---|");
    ratio("Peak memory, to Cluster API's", large.our_peak() / large.their_peak(), 0.1);
    ratio(
        "Time to ready, to Cluster API's",
        percentile(&starts.ready, 50) / percentile(&starts.cluster_api_filled, 50),
        1.0,
    );
    ratio("Ask to permit, to a bare read and patch, p99", p99(&large.waits) / p99(&probes.read_and_patch), 5.0);
    ratio("Admission, to a bare patch, p99", p99(&probes.admission) / p99(&probes.patch), 0.2);
    ratio("Peak memory, to the smaller fleet's", large.our_peak() / small.our_peak(), 10.0);
    ratio("CPU for one decision, to the smaller fleet's", large.cpu_per_decision() / small.cpu_per_decision(), 1.5);
    let calls = small.calls_at_rest.len() + large.calls_at_rest.len();
    count(&format!("Calls in {} s at rest and held, but for watches and the Lease", AT_REST.as_secs()), calls);
    if let ([_, second, .., last], [first_series, .., last_series]) = (&churn.memory[..], &churn.series[..]) {
        ratio("Memory after the last wave, to that after the second", last / second, NO_GROWTH);
        count("Series gained from the first wave to the last", last_series.saturating_sub(*first_series));
    }
}

impl Carried {
    fn our_peak(&self) -> f64 {
        self.starts.peak.iter().copied().fold(self.peak, f64::max)
    }

    /// The lowest of its starts, where ours is the highest.
    fn their_peak(&self) -> f64 {
        self.starts.cluster_api_peak.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// All that the manager did during the rollouts, shared among its permits.
    fn cpu_per_decision(&self) -> f64 {
        self.cpu.as_secs_f64() / f64::from(self.permits)
    }
}

/// In seconds, by the nearest rank.
fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).map_or(f64::NAN, Duration::as_secs_f64)
}

//! The figures and their targets, as Markdown.

use std::time::Duration;

use crate::commands::Cost;
use crate::model::MACHINES;
use crate::trials::{AT_REST, Carried, Churn, OnlyLarge, Rolled, Starts};

/// The allocator settles over the first waves, and from then on memory may wander by this much.
const NO_GROWTH: f64 = 1.05;

pub fn print(small: &Carried, large: &Carried, churn: &Churn, only: &OnlyLarge) {
    print_figures([small, large]);
    println!(
        "\nTen pools in the large fleet: {} when quiet, {} when their sets are written to.",
        spread(&only.quiet.waits),
        spread(&only.disturbed.waits)
    );
    let memory: Vec<_> = churn.memory.iter().map(|mebibytes| format!("{mebibytes:.1}")).collect();
    println!("After each wave of {} pools in all: {} MiB; series {:?}.", churn.pools, memory.join(", "), churn.series);
    println!("\n| Command | A tenth of the large fleet | All of it |\n|---|---|---|");
    let cost = |Cost { time, memory }: Cost| format!("{:.2} s, {memory:.0} MiB", time.as_secs_f64());
    let [tenth, all] =
        only.commands.each_ref().map(|commands| [commands.status, commands.plan, commands.kubectl].map(cost));
    for (name, (tenth, all)) in ["status", "plan", "kubectl get"].into_iter().zip(tenth.into_iter().zip(all)) {
        println!("| `{name}` | {tenth} | {all} |");
    }
    only.calls_at_rest.iter().take(10).for_each(|call| println!("Called at rest: {call}"));
    for (title, rolled) in [
        ("The small fleet's rollouts", &small.rolled),
        ("The large fleet's", &large.rolled),
        ("Ten pools at a time in the large fleet", &only.quiet),
        ("The same with their sets written to", &only.disturbed),
    ] {
        rolled.profile.print(title);
    }
    print_targets(small, large, churn, only);
}

/// One more row of the targets.
pub fn print_tinkerbell(starts: &Starts) {
    ratio("Peak memory with Tinkerbell, to Cluster API's", starts.our_peak() / starts.their_peak(), 0.1);
}

fn print_figures(fleets: [&Carried; 2]) {
    let row = |what: &str, figure: &dyn Fn(&Carried) -> String| {
        println!("| {what} | {} |", fleets.map(figure).join(" | "));
    };
    let seconds = |times: &[Duration]| format!("{:.1} s", percentile(times, 50));
    row("Hosts and Machines", &|fleet| (fleet.clusters * MACHINES).to_string());
    println!("|---|---|---|");
    row("Peak memory", &|fleet| format!("{:.1} MiB", fleet.starts.our_peak()));
    row("The same for Cluster API", &|fleet| format!("{:.0} MiB", fleet.starts.their_peak()));
    row("Time to ready", &|fleet| seconds(&fleet.starts.ready));
    row("Time to a plan for every pool, hosts included", &|fleet| seconds(&fleet.starts.planned));
    row("Time for Cluster API to fill its caches", &|fleet| seconds(&fleet.starts.cluster_api_filled));
    row("Ask to permit: median, p99", &|fleet| spread(&fleet.rolled.waits));
    row("A bare read and patch", &|fleet| spread(&fleet.rolled.probes.read_and_patch));
    row("Admission, called directly", &|fleet| spread(&fleet.rolled.probes.admission));
    row("A bare patch", &|fleet| spread(&fleet.rolled.probes.patch));
    row("Asks, and probes of each kind", &|Carried { rolled, .. }| {
        format!("{}, {}", rolled.waits.len(), rolled.probes.patch.len())
    });
    row("CPU for one permit", &|fleet| format!("{:.1} ms", fleet.rolled.cpu_per_permit() * 1e3));
    row("Read for one permit", &|fleet| format!("{:.0} kB", fleet.rolled.bytes_per_permit() / 1e3));
    row("CPU with 20 changes of hosts a second", &|fleet| format!("{:.2}% of a core", fleet.cpu_for_hosts * 1e2));
}

fn print_targets(small: &Carried, large: &Carried, churn: &Churn, only: &OnlyLarge) {
    let count = |what: &str, count: usize| println!("| {what} | {count} | 0 | {} |", verdict(count == 0));
    let compare =
        |ours: &[Duration], theirs: &[Duration], percent| percentile(ours, percent) / percentile(theirs, percent);
    let (starts, rolled, probes) = (&large.starts, &large.rolled, &large.rolled.probes);
    println!("\n| Target, on the large fleet | Measured | At most | |\n|---|---|---|---|");
    for (name, percent) in [("median", 50), ("p99", 99)] {
        ratio(
            &format!("Ask to permit, to the small fleet's, {name}"),
            compare(&rolled.waits, &small.rolled.waits, percent),
            1.5,
        );
        let disturbed = compare(&only.disturbed.waits, &only.quiet.waits, percent);
        ratio(&format!("The same with the sets written to every second, to the quiet figure, {name}"), disturbed, 2.0);
    }
    ratio("Ask to permit, to a bare read and patch, p99", compare(&rolled.waits, &probes.read_and_patch, 99), 5.0);
    ratio("Admission, to a bare patch, p99", compare(&probes.admission, &probes.patch, 99), 0.2);
    ratio(
        "Bytes read for one permit, to the small fleet's",
        rolled.bytes_per_permit() / small.rolled.bytes_per_permit(),
        2.0,
    );
    ratio("CPU for one permit, to the small fleet's", rolled.cpu_per_permit() / small.rolled.cpu_per_permit(), 1.5);
    ratio(
        "CPU with 20 changes of hosts a second, to the small fleet's",
        large.cpu_for_hosts / small.cpu_for_hosts,
        3.0,
    );
    ratio("Time to ready, to Cluster API's", compare(&starts.ready, &starts.cluster_api_filled, 50), 1.0);
    count(
        &format!("Calls in {} s at rest and held, but for the routine ones", AT_REST.as_secs()),
        only.calls_at_rest.len(),
    );
    if let ([_, second, .., last], [first_series, .., last_series]) = (&churn.memory[..], &churn.series[..]) {
        ratio("Memory after the last wave, to that after the second", last / second, NO_GROWTH);
        count("Series gained from the first wave to the last", last_series.saturating_sub(*first_series));
    }
    let [tenth, all] = &only.commands;
    for (name, tenth, all) in [("status", tenth.status, all.status), ("plan", tenth.plan, all.plan)] {
        ratio(&format!("Time of `{name}`, to that on a tenth"), all.time.div_duration_f64(tenth.time), 15.0);
        ratio(&format!("Memory of `{name}`, to that on a tenth"), all.memory / tenth.memory, 10.0);
    }
    ratio("Time of `status`, to `kubectl get`", all.status.time.div_duration_f64(all.kubectl.time), 2.0);
    ratio("Peak memory, to Cluster API's", starts.our_peak() / starts.their_peak(), 0.1);
    ratio(
        "Peak memory with `--max-rebuilds`, to Cluster API's",
        only.peak_with_max_rebuilds / starts.their_peak(),
        0.1,
    );
}

fn ratio(what: &str, ratio: f64, most: f64) {
    println!("| {what} | {ratio:.3} | {most} | {} |", verdict(ratio <= most));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

fn spread(times: &[Duration]) -> String {
    format!("{:.1}, {:.1} ms", percentile(times, 50) * 1e3, percentile(times, 99) * 1e3)
}

impl Starts {
    fn our_peak(&self) -> f64 {
        self.peak.iter().copied().fold(0.0, f64::max)
    }

    /// The lowest of its starts, where ours is the highest.
    fn their_peak(&self) -> f64 {
        self.cluster_api_peak.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

impl Rolled {
    fn permits(&self) -> f64 {
        u32::try_from(self.waits.len()).map_or(f64::NAN, f64::from)
    }

    /// All that the manager did during the rollouts, shared among its permits.
    fn cpu_per_permit(&self) -> f64 {
        self.profile.cpu_of_pacer() / self.permits()
    }

    fn bytes_per_permit(&self) -> f64 {
        self.profile.bytes_read / self.permits()
    }
}

/// In seconds, by the nearest rank.
fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).map_or(f64::NAN, Duration::as_secs_f64)
}

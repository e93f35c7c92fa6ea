//! Times a forecast for 2,000 hosts and for 20,000, which is its limit: `cargo run --release -p pacer-core --example forecast_speed`.
//! An argument picks the shapes that have it in their name.
#![allow(clippy::unwrap_used, reason = "a benchmark")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/simulation/sites.rs"]
mod sites;

use std::time::{Duration, Instant};

use pacer_core::forecast::{Pacing, forecast};
use pacer_core::model::Site;

use self::sites::{Builder, NEW, OLD, START, TIMES, control_plane_roll, images};

fn main() {
    println!("| Site | 2,000 hosts | 20,000 hosts | Ratio |\n|---|---|---|---|");
    compare("More Clusters of 100 hosts", |hundreds| {
        (0..hundreds).fold(Builder::default(), |site, _| cluster(site, 1, 1))
    });
    compare("One Cluster, its limits in proportion", |hundreds| cluster(Builder::default(), hundreds, hundreds));
    compare("One Cluster, its limits fixed", |hundreds| cluster(Builder::default(), hundreds, 5));
    compare("One pool, one Machine at a time", |hundreds| Builder::new().pool(100 * hundreds, 0, 1));
    compare("The same by surge, with a tenth spare", |hundreds| {
        Builder::new().pool(90 * hundreds, 1, 0).spares(10 * hundreds)
    });
    let small = |hundreds: u32, surge| {
        (0..10 * hundreds).fold(Builder::default(), |site, _| site.cluster().pool(10, surge, 1 - surge))
    };
    compare("Clusters of 10 that share 5 spares", |hundreds| small(hundreds, 1).spares(5));
    compare("Clusters of 10 under --max-rebuilds=5", |hundreds| {
        let mut site = small(hundreds, 0);
        site.site.max_rebuilds = Some(5);
        site
    });
}

/// A Cluster of this many hundred hosts, which rebuilds about `pace` tens of them at once.
fn cluster(site: Builder, hundreds: u32, pace: u32) -> Builder {
    let site = site.cluster().on_cluster("max-unavailable", 6 * pace).control_plane(3).spares(2 * pace);
    let site = site.pool(45 * hundreds, 0, 4 * pace).pool(20 * hundreds, 0, 2 * pace).pool(8 * hundreds, 0, pace);
    site.pool(16 * hundreds, 2 * pace, 0).pool(11 * hundreds - 2 * pace - 3, pace, 0)
}

fn compare(name: &str, site: impl Fn(u32) -> Builder) {
    if std::env::args().nth(1).is_some_and(|part| !name.contains(&part)) {
        return;
    }
    let [small, large] = [20, 200].map(|hundreds| fastest(&site(hundreds).site));
    println!("| {name} | {small:.0?} | {large:.0?} | {:.1} |", large.div_duration_f64(small));
}

fn fastest(site: &Site) -> Duration {
    let mut edits = images(site, if site.clusters[0].control_plane.is_some() { NEW } else { OLD });
    edits.extend((0..site.clusters.len()).map(|cluster| control_plane_roll(cluster, NEW, true)));
    let time = |_| {
        let began = Instant::now();
        assert!(forecast(site, &edits, TIMES, Pacing::Paced, START).finish().is_some());
        began.elapsed()
    };
    (0..2).map(time).min().unwrap()
}

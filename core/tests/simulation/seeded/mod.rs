//! Seeded upgrades with faults, each judged after every step and at rest.
//!
//! `SEEDS=0..100000` runs more of them, and `SEEDS=17..18` replays one. It stops at the first
//! failure, or after `MOST_FAILURES`.

mod choice;
mod control_plane;
mod ending;
mod facts;
mod fleet;
mod health_check;
mod incident;
mod oracle;
mod queue;
mod run;
mod scenario;
mod servers;
mod sighting;
mod story;

use self::run::{Family, Run};
use self::story::Story;

#[test]
fn seeded_upgrades_keep_every_promise() {
    play(Family::Pools, "0..2000");
}

#[test]
fn seeded_fleets_keep_every_promise() {
    play(Family::Fleets, "0..1000");
}

fn play(family: Family, seeds: &str) {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| seeds.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let failures = seeds.clone().filter_map(|seed| Some((seed, Run::new(family, seed, None).play().err()?)));
    let most = std::env::var("MOST_FAILURES").map_or(1, |most| most.parse().unwrap());
    let failures: Vec<_> = failures.take(most).collect();
    let Some((seed, _)) = failures.first() else { return println!("seeds {seeds:?}: no violation") };

    let mut replay = Run::new(family, *seed, Some(Story::default()));
    let violation = replay.play().unwrap_err();
    println!("{}VIOLATION: {violation}\n", replay.story.unwrap().text);
    for (seed, violation) in &failures {
        println!("seed {seed}: {violation}");
    }
    panic!("replay with SEEDS={seed}..{}", seed + 1);
}

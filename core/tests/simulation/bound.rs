//! How close an upgrade comes to the fastest that its limits allow. `docs/scheduling.md` derives the bound.

use fastrand::Rng;
use jiff::SignedDuration;
use pacer_core::forecast::{Forecast, Pacing, forecast};
use pacer_core::model::{Site, State};

use crate::sites::{Builder, OLD, RACK, START, TIMES, images, set};

#[derive(Debug)]
pub struct Shape {
    /// Replicas, maxSurge and maxUnavailable.
    pub pools: Vec<(u32, u32, u32)>,
    pub budget: u32,
    pub spares: u32,
}

impl Shape {
    /// Uneven pools on about this many hosts. Each either surges or deletes first.
    pub fn random(dice: &mut Rng, hosts: u32) -> Self {
        let surging_in_four = [0, 4, 1, 2, 3][dice.usize(..5)];
        let (mut pools, mut left) = (Vec::new(), hosts);
        while left > 0 {
            let largest = (hosts / dice.u32(1..=8)).max(1);
            let replicas = dice.u32(1..=largest).min(left);
            let at_once = dice.u32(1..=(replicas / 8).max(2));
            pools.push(if dice.u32(..4) < surging_in_four { (replicas, at_once, 0) } else { (replicas, 0, at_once) });
            left -= replicas;
        }
        let mut limit = || dice.u32(1..=(hosts / 12).max(3)).max(hosts / 50);
        Self { pools, budget: limit(), spares: limit() }
    }

    pub fn site(&self) -> Site {
        let empty = Builder::new().on_cluster("max-unavailable", self.budget).spares(self.spares);
        self.pools
            .iter()
            .fold(empty, |site, &(replicas, surge, unavailable)| site.pool(replicas, surge, unavailable))
            .site
    }

    /// No schedule within these limits ends sooner.
    fn bound(&self) -> SignedDuration {
        let rounds = |surges: bool, slots: u32| {
            let pools = self.pools.iter().filter(|pool| (pool.1 > 0) == surges);
            let longest = pools.clone().map(|(replicas, surge, unavailable)| replicas.div_ceil(surge + unavailable));
            longest.fold(pools.map(|pool| pool.0).sum::<u32>().div_ceil(slots), u32::max)
        };
        TIMES.rebuild() * rounds(true, self.spares).max(rounds(false, self.budget)).cast_signed()
    }
}

fn upgrade(site: &Site, pacing: Pacing) -> Forecast {
    forecast(site, &images(site, OLD), TIMES, pacing, START)
}

fn hours(forecast: &Forecast) -> f64 {
    forecast.finish().unwrap().duration_since(START).as_secs_f64() / 3600.0
}

/// `SITES=7` tries other sites.
#[test]
fn every_upgrade_takes_at_most_five_percent_longer_than_the_bound() {
    let mut dice = dice();
    let mut ratios = Vec::new();
    for (hosts, sites) in [(3, 160), (8, 320), (20, 320), (60, 160), (200, 48), (500, 32)] {
        for _ in 0..sites {
            let shape = Shape::random(&mut dice, hosts);
            let ratio = hours(&upgrade(&shape.site(), Pacing::Paced)) * 3600.0 / shape.bound().as_secs_f64();
            assert!((1.0..=1.05).contains(&ratio), "{ratio:.3} times the bound for {shape:?}");
            ratios.push(ratio);
        }
    }
    ratios.sort_by(f64::total_cmp);
    let sites = ratios.len();
    println!("{sites} sites: median {:.3}, at worst {:.3}", ratios[sites / 2], ratios[sites - 1]);
}

pub fn dice() -> Rng {
    Rng::with_seed(std::env::var("SITES").map_or(1, |seed| seed.parse().unwrap()))
}

/// The closest peer offers only one node at a time.
#[test]
fn three_racks_of_five_take_three_rounds() {
    let storage = || Builder::new().pool(15, 0, 5).on_pool("wait-for", "healthy").racks(3);
    let (by_rack, by_node) = (storage().on_pool("domain", RACK).site, storage().on_cluster("max-unavailable", 1).site);
    let [racks, nodes] = [&by_rack, &by_node].map(|site| upgrade(site, Pacing::Paced));
    println!(
        "rack by rack {:.2} h, node by node {:.2} h: {:.2} times",
        hours(&racks),
        hours(&nodes),
        hours(&nodes) / hours(&racks)
    );
    assert!(hours(&nodes) >= 4.0 * hours(&racks));

    let old = &by_rack.clusters[0].pools[0].sets[0].machines;
    let rack = |name: &str| Some(&old.iter().find(|m| m.name == name)?.host(&by_rack.hosts)?.labels[RACK]);
    let lane = &racks.lanes[0];
    let removals: Vec<_> = lane.machines.iter().filter(|span| span.what.state == State::Draining).collect();
    for pair in removals.windows(2).filter(|pair| rack(&pair[0].what.name) != rack(&pair[1].what.name)) {
        let is_whole = |(at, down): &(_, u32)| *down == 0 && (pair[0].from..=pair[1].from).contains(at);
        assert!(lane.down.iter().any(is_whole), "{pair:?}");
    }
}

/// Such a pool can run the halves of one rebuild side by side, so the bound has no whole rounds.
#[test]
fn pools_that_both_surge_and_delete_first_use_the_spares_and_the_budget_together() {
    let shape = Shape { pools: vec![(90, 2, 2), (60, 2, 1), (40, 1, 2), (20, 1, 1), (6, 1, 1)], budget: 3, spares: 3 };
    let bound = TIMES.rebuild() * 216 / 6;
    let ratio = hours(&upgrade(&shape.site(), Pacing::Paced)) * 3600.0 / bound.as_secs_f64();
    println!("{ratio:.3} times the bound");
    assert!((1.0..=1.05).contains(&ratio), "{ratio:.3} times the bound");
}

#[test]
fn a_shared_budget_is_faster_than_one_node_or_one_pool_at_a_time() {
    let pools = [40, 24, 16, 12, 8, 8, 6, 3, 3].map(|replicas| (replicas, 0, if replicas > 20 { 2 } else { 1 }));
    let shape = Shape { pools: pools.into(), budget: 6, spares: 0 };
    let (mut one_node, mut one_pool) = (shape.site(), shape.site());
    set(&mut one_node.clusters[0].annotations, "max-unavailable", 1);
    for (order, pool) in one_pool.clusters[0].pools.iter_mut().enumerate() {
        set(&mut pool.annotations, "order", order);
    }
    let rows = [
        ("A budget of 6", upgrade(&shape.site(), Pacing::Paced)),
        ("Cluster API alone", upgrade(&shape.site(), Pacing::ClusterApiAlone)),
        ("One pool at a time", upgrade(&one_pool, Pacing::Paced)),
        ("One node at a time", upgrade(&one_node, Pacing::Paced)),
    ];
    for (name, row) in &rows {
        let lost = row.node_time_lost.as_secs_f64() / 3600.0;
        println!("| {name} | {:.1} | {} | {lost:.1} |", hours(row), row.most_down);
    }
    assert_eq!(rows.each_ref().map(|(_, row)| row.most_down), [6, 11, 2, 1]);
    let [paced, alone, one_pool, one_node] = rows.map(|(_, row)| hours(&row));
    assert!(paced < alone * 1.1 && paced * 4.0 < one_pool && one_pool < one_node);
}

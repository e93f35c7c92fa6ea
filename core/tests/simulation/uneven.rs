//! Upgrades whose rebuilds take from half to one and a half times as long as usual.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use jiff::SignedDuration;
use pacer_core::fleet::Ledger;
use pacer_core::forecast::agenda::Agenda;
use pacer_core::forecast::world::{Change, Webhook, World};
use pacer_core::forecast::{Group, delay};
use pacer_core::model::State;

use crate::bound::{Shape, dice};
use crate::manager::Manager;
use crate::sites::{OLD, START, TIMES, images};

/// For each pool, the seconds that its first, second and further rebuilds take. Every schedule meets the same.
type Rebuilds = Vec<Vec<f64>>;

fn rebuilds(shape: &Shape, dice: &mut Rng) -> Rebuilds {
    let mut one = || TIMES.rebuild().as_secs_f64() * (0.5 + dice.f64());
    shape.pools.iter().map(|pool| (0..pool.0).map(|_| one()).collect()).collect()
}

/// Starts a rebuild the moment that the limits allow, in the pool with the most rounds left, and loses no time to controllers.
fn ideal(shape: &Shape, rebuilds: &Rebuilds) -> f64 {
    let (mut started, mut busy) = (vec![0; shape.pools.len()], vec![0; shape.pools.len()]);
    let (mut free, mut ends, mut now) = ([shape.budget, shape.spares], BinaryHeap::new(), 0.0_f64);
    let resource = |pool: usize| usize::from(shape.pools[pool].1 > 0);
    let at_once = |pool: usize| shape.pools[pool].1 + shape.pools[pool].2;
    loop {
        let left = |pool: usize| shape.pools[pool].0 - started[pool];
        let ready = (0..shape.pools.len())
            .filter(|&pool| left(pool) > 0 && busy[pool] < at_once(pool) && free[resource(pool)] > 0);
        if let Some(pool) = ready.max_by_key(|&pool| (left(pool) * 1000 / at_once(pool), Reverse(pool))) {
            // The bits of positive numbers sort as the numbers do.
            ends.push(Reverse(((now + rebuilds[pool][started[pool] as usize]).to_bits(), pool)));
            (started[pool], busy[pool], free[resource(pool)]) =
                (started[pool] + 1, busy[pool] + 1, free[resource(pool)] - 1);
        } else if let Some(Reverse((end, pool))) = ends.pop() {
            (now, busy[pool], free[resource(pool)]) = (f64::from_bits(end), busy[pool] - 1, free[resource(pool)] + 1);
        } else {
            return now;
        }
    }
}

/// The real planner on the forecast's model, with its delays. Each stage takes its share of its rebuild.
fn paced(shape: &Shape, rebuilds: &Rebuilds) -> f64 {
    let mut world = World::new(shape.site(), START, Webhook::Up);
    for edit in images(&world.site, OLD) {
        world.edit(edit);
    }
    let (mut agenda, mut manager, mut next_plan, mut end) = (Agenda::default(), Manager::default(), None, START);
    // For each pool, the Machines that have left and that have come, in order.
    let mut seen = vec![[Vec::new(), Vec::new()]; shape.pools.len()];
    loop {
        for change in std::mem::take(&mut world.changes) {
            let mut scale = 1.0;
            if let Change::Machine(id, state) = &change {
                let Group::Pool((_, pool)) = id.group else { continue };
                end = world.now;
                if let Some(state) = state.filter(|state| state.is_in_flight()) {
                    let seen = &mut seen[pool][usize::from(state.is_coming())];
                    seen.extend((!seen.contains(&id.name)).then(|| id.name.clone()));
                    scale = rebuilds[pool][seen.iter().position(|name| *name == id.name).unwrap()]
                        / TIMES.rebuild().as_secs_f64();
                }
            }
            agenda.follow(&world, &change, &mut |state| match state {
                None if matches!(change, Change::Machine(..)) => SignedDuration::from_secs(1),
                None | Some(State::WaitingForHost | State::Released) => delay(&TIMES, state),
                Some(_) => delay(&TIMES, state).mul_f64(scale),
            });
            next_plan = if change.concerns_planner() { Some(world.now + delay(&TIMES, None)) } else { next_plan };
        }
        let Some(due) = agenda.next_due().into_iter().chain(next_plan).min() else { break };
        world.now = due;
        if let Some(actor) = agenda.pop(due) {
            world.act(&actor, 0);
        } else {
            let only = [world.site.clusters[0].key()].into();
            next_plan = manager.pass(&world, &mut Ledger::default(), only)[&0].wake_at();
            while manager.write(&mut world).is_some() {}
        }
    }
    assert!(world.site.clusters[0].pools.iter().all(|pool| !pool.is_rolling()), "{shape:?} does not finish");
    end.duration_since(START).as_secs_f64()
}

#[test]
fn the_median_upgrade_is_within_three_percent_of_the_ideal() {
    let (mut dice, mut ratios) = (dice(), Vec::new());
    for (hosts, sites) in [(8, 100), (20, 100), (60, 60), (200, 10)] {
        for _ in 0..sites {
            let shape = Shape::random(&mut dice, hosts);
            let rebuilds = rebuilds(&shape, &mut dice);
            ratios.push(paced(&shape, &rebuilds) / ideal(&shape, &rebuilds));
        }
    }
    ratios.sort_by(f64::total_cmp);
    let [median, most, worst] = [50, 95, 100].map(|percent| ratios[(ratios.len() - 1) * percent / 100]);
    println!("{} uneven sites: median {median:.3}, 95% within {most:.3}, at worst {worst:.3}", ratios.len());
    assert!(median <= 1.03);
}

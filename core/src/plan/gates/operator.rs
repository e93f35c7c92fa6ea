//! `HeldByOperator`: holds, and Machines that are forgiven.

use super::budget;
use crate::plan::closed::{ClosedGate, Holder};
use crate::plan::facts::{MachineFacts, PoolFacts, Protection};
use crate::plan::planned::{Planned, PoolIndex};
use crate::plan::step::Step;
use crate::settings::{self, Place};

pub fn holds(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let PoolFacts { cluster, pool, .. } = planned.intent(pool).facts;
    let mut all: Vec<_> = holders(Place::Cluster, &cluster.name, settings::holds(&cluster.annotations)).collect();
    all.extend(holders(Place::Pool, &pool.name, settings::holds(&pool.annotations)));
    for machine in pool.machines() {
        all.extend(holders(Place::Machine, &machine.name, settings::own_holds(pool, &machine.annotations)));
    }
    (!all.is_empty()).then_some(ClosedGate::HeldByOperator(all))
}

pub fn forgiven(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let closed_by = |machine: &MachineFacts| match machine.protection? {
        Protection::Forgiven(until) => Some(ClosedGate::Forgiven { machine: machine.machine.name.clone(), until }),
        Protection::Kept | Protection::Held => None,
    };
    // In `"SSO"` (0/1), Cluster API asks in order to be rid of the forgiven `O`, not to lose an `S` too.
    let in_its_place = || budget::pool_floor(planned, step).and_then(|_| step.after.facts.live().find_map(closed_by));
    closed_by(step.change.victim()?).or_else(in_its_place)
}

pub fn holders<'a>(
    place: Place,
    object: &str,
    holds: impl Iterator<Item = (&'a str, &'a str)>,
) -> impl Iterator<Item = Holder> {
    holds.map(move |(who, why)| Holder { who: who.into(), why: why.into(), place, object: object.to_owned() })
}

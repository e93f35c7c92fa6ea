//! `HeldByOperator`: holds, and Machines that an operator has asked us to keep.

use super::{Trial, budget};
use crate::model::{Machine, Pool};
use crate::plan::member::Member;
use crate::plan::steps::Kind;
use crate::plan::{Hold, Holder, forgive};
use crate::settings::{self, Place};

pub fn holds(member: &Member) -> Option<Hold> {
    let Member { cluster, pool, .. } = member;
    let mut all: Vec<_> = holders(Place::Cluster, &cluster.name, settings::holds(&cluster.annotations)).collect();
    all.extend(holders(Place::Pool, &pool.name, settings::holds(&pool.annotations)));
    all.extend(pool.machines().flat_map(|machine| own_holders(pool, machine)));
    (!all.is_empty()).then_some(Hold::HeldByOperator(all))
}

/// Even a repair, which no hold on the pool stops, spares a Machine that is itself held or forgiven.
pub fn protects_victim(trial: &Trial) -> Option<Hold> {
    let Trial { member, step, clock, .. } = trial;
    let victim = step.victim.filter(|_| step.kind != Kind::Resize)?;
    let own: Vec<_> = own_holders(member.pool, victim).collect();
    if !own.is_empty() {
        return Some(Hold::HeldByOperator(own));
    }
    // Cluster API asked in order to be rid of the forgiven Machine, not to lose a second one.
    let in_its_place = budget::pool_floor(trial).is_some();
    let dearest = trial.before.sets.iter().filter_map(|set| set.remaining().last().copied());
    std::iter::once(victim).chain(dearest.filter(|_| in_its_place)).find_map(|machine| {
        let until = forgive::until(member, machine).filter(|until| clock.is_before(*until))?;
        Some(Hold::Forgiven { machine: machine.name.clone(), until })
    })
}

fn own_holders<'a>(pool: &'a Pool, machine: &'a Machine) -> impl Iterator<Item = Holder> {
    holders(Place::Machine, &machine.name, settings::own_holds(pool, &machine.annotations))
}

fn holders<'a>(
    place: Place,
    object: &str,
    holds: impl Iterator<Item = (&'a str, &'a str)>,
) -> impl Iterator<Item = Holder> {
    holds.map(move |(who, why)| Holder { who: who.to_owned(), why: why.to_owned(), place, object: object.to_owned() })
}

//! `HeldByOperator`: holds, and Machines that an operator has asked us to keep.

use super::{Trial, budget};
use crate::model::Annotations;
use crate::plan::member::Member;
use crate::plan::steps::Kind;
use crate::plan::{Hold, Holder};
use crate::settings::{self, Place};

pub fn holds(member: &Member) -> Option<Hold> {
    let Member { cluster, pool, .. } = member;
    // ClusterClass copies a pool's annotations onto its Machines; such a copy says nothing new.
    let on_machines = pool.machines().flat_map(|machine| holders(Place::Machine, &machine.name, &machine.annotations));
    let mut all: Vec<_> = holders(Place::Cluster, &cluster.name, &cluster.annotations).collect();
    all.extend(holders(Place::Pool, &pool.name, &pool.annotations));
    all.extend(on_machines.filter(|holder| !is_copy(member, holder)));
    (!all.is_empty()).then_some(Hold::HeldByOperator(all))
}

/// Even a repair, which no hold on the pool stops, spares a Machine that is itself held or forgiven.
pub fn protects_victim(trial: &Trial) -> Option<Hold> {
    let Trial { member, step, clock, .. } = trial;
    let victim = step.victim.filter(|_| step.kind != Kind::Resize)?;
    let own = holders(Place::Machine, &victim.name, &victim.annotations);
    let own: Vec<_> = own.filter(|holder| !is_copy(member, holder)).collect();
    if !own.is_empty() {
        return Some(Hold::HeldByOperator(own));
    }
    // Cluster API asked in order to be rid of the forgiven Machine, not to lose a second one.
    let in_its_place = budget::pool_floor(trial).is_some();
    let dearest = trial.before.sets.iter().filter_map(|set| set.remaining().last().copied());
    std::iter::once(victim).chain(dearest.filter(|_| in_its_place)).find_map(|machine| {
        let until = member.forgiven_until(machine).filter(|until| clock.is_before(*until))?;
        Some(Hold::Forgiven { machine: machine.name.clone(), until })
    })
}

fn is_copy(member: &Member, holder: &Holder) -> bool {
    member.pool.from_topology
        && settings::holds(&member.pool.annotations).any(|(who, why)| who == holder.who && why == holder.why)
}

fn holders(place: Place, object: &str, annotations: &Annotations) -> impl Iterator<Item = Holder> {
    settings::holds(annotations).map(move |(who, why)| Holder {
        who: who.to_owned(),
        why: why.to_owned(),
        place,
        object: object.to_owned(),
    })
}

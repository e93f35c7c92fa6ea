//! A pool as it will be once its permits are used. It is cheap to copy, so a step is tried on a copy.

use std::rc::Rc;

use super::member::Member;
use super::spares::{Classes, Freed, Need};
use super::{preflight, victims};
use crate::model::{Machine, MachineSet, count};

#[derive(Clone)]
pub struct Draft<'a> {
    /// The pool's replicas.
    pub replicas: u32,
    /// As the pool's: the last is the new set.
    pub sets: Vec<SetDraft<'a>>,
    /// Hosts on their way back from this pool that its new Machines could take.
    returning: u32,
    /// Cluster API would create a Machine of the new set now.
    can_build: bool,
}

#[derive(Clone)]
pub struct SetDraft<'a> {
    pub set: &'a MachineSet,
    /// The set's replicas after its permit.
    pub to: u32,
    /// Counts of the live Machines that stay.
    pub staying: Tally,
    queue: Rc<[&'a Machine]>,
    /// Its Machines that have yet to claim a host, whether they stay or not.
    hostless: u32,
    /// Its Machines that have given their hosts back, and will be gone in a moment.
    pub released: u32,
    /// An old set cannot fill a replica once its templates are gone, or its version is too old.
    can_fill: bool,
    pub class: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub all: u32,
    pub serving: u32,
    pub building: u32,
    pub hostless: u32,
    pub condemned: u32,
}

impl<'a> Draft<'a> {
    /// The pool with no permit, and the hosts that are already on their way back from it.
    pub fn of(member: &Member<'a>, classes: &Classes<'a>) -> (Self, Vec<Freed>) {
        let pool = member.pool;
        let sets = pool.sets.iter().enumerate().map(|(index, set)| {
            let queue: Rc<[_]> = victims::queue(member, set).into();
            let mut staying = Tally::default();
            for machine in queue.iter().rev().take(set.replicas as usize) {
                staying.count(set, machine, u32::saturating_add);
            }
            let can_fill = index + 1 == pool.sets.len()
                || (!pool.on_delete && preflight::failures(member.cluster, &set.template).is_empty());
            let class = set.template.claim.as_ref().map(|claim| classes.index(claim));
            let hostless = count(queue.iter().filter(|machine| machine.lacks_host()));
            let is_released =
                |machine: &&Machine| class.is_some() && !machine.is_live() && machine.drained && machine.host.is_none();
            let released = count(set.machines.iter().filter(is_released));
            SetDraft { set, to: set.replicas, staying, queue, hostless, released, can_fill, class }
        });
        let passes = |new: &MachineSet| {
            member.settings.skip.preflight || preflight::failures(member.cluster, &new.template).is_empty()
        };
        let can_build = !member.cluster.freezes(pool) && pool.new_set().is_some_and(passes);
        let mut draft = Self { replicas: pool.replicas, sets: sets.collect(), returning: 0, can_build };
        let freed: Vec<_> = draft
            .sets
            .iter()
            .flat_map(|set| {
                let deleting = set.set.machines.iter().filter(|machine| !machine.is_live());
                let going = deleting.chain(set.leaving().iter().copied());
                going.filter_map(|machine| classes.freed_by(machine, set.set.template.claim.as_ref()))
            })
            .collect();
        draft.returning = count(freed.iter().filter(|freed| draft.could_take(freed)));
        (draft, freed)
    }

    pub fn raise(&mut self, set: usize) {
        self.sets[set].to += 1;
    }

    /// Lowers a set by one, and returns the host that this frees.
    pub fn lower(&mut self, set: usize, classes: &Classes) -> Option<Freed> {
        let set = &mut self.sets[set];
        let victim = set.next_victim();
        set.to -= 1;
        set.staying.count(set.set, victim?, u32::saturating_sub);
        let freed = classes.freed_by(victim?, set.set.template.claim.as_ref())?;
        self.returning += u32::from(self.could_take(&freed));
        Some(freed)
    }

    pub fn sum(&self, of: impl Fn(&SetDraft) -> u32) -> u32 {
        self.sets.iter().map(of).fold(0, u32::saturating_add)
    }

    pub fn new_set(&self) -> Option<&SetDraft<'a>> {
        self.sets.last()
    }

    pub fn sum_of_old(&self, of: impl Fn(&SetDraft) -> u32) -> u32 {
        self.sum(&of) - self.new_set().map_or(0, of)
    }

    pub fn new_class(&self) -> Option<usize> {
        self.new_set()?.class
    }

    /// The most Machines that can exist at once, deleting ones included.
    pub fn size(&self) -> u32 {
        self.sum(|set| set.to.max(set.set.replicas).max(set.machines()))
    }

    /// The size without the replicas that nothing will fill.
    pub fn real_size(&self) -> u32 {
        self.sum(|set| set.planned().max(set.machines()))
    }

    /// The Machines that there will be when the sets have done as they are told.
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the method's path fixes a lifetime")]
    pub fn planned(&self) -> u32 {
        self.sum(|set| set.planned())
    }

    pub fn serving(&self) -> u32 {
        self.sum(|set| set.staying.serving)
    }

    pub fn missing(&self) -> u32 {
        self.replicas.saturating_sub(self.serving())
    }

    /// The replacements that have begun with neither a surge nor a removal.
    pub fn unstarted(&self) -> u32 {
        let to_create = self.replicas.saturating_sub(self.new_set().map_or(0, |new| new.to));
        self.sum_of_old(|set| set.to).min(to_create)
    }

    /// Machines that are deleting, or about to be.
    pub fn going(&self) -> u32 {
        self.sum(|set| set.machines() - set.staying.all)
    }

    /// Machines on their way up, with those that can be created now. The refill that waits for a
    /// deletion is part of that deletion's rebuild. An old set's Machine may never come up, and what
    /// replaces it must not wait for it.
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the method's path fixes a lifetime")]
    pub fn coming(&self) -> u32 {
        let holes = self.sum(|set| set.creatable()).saturating_add(self.replicas.saturating_sub(self.real_size()));
        self.new_set().map_or(0, |new| new.staying.building).saturating_add(if self.can_build { holes } else { 0 })
    }

    pub fn rebuilds(&self) -> u32 {
        self.going().saturating_add(self.coming())
    }

    /// The hosts that this pool is owed, by class.
    pub fn needs(&self) -> impl Iterator<Item = (usize, Need)> {
        let holes = self.replicas.saturating_sub(self.planned());
        self.sets.iter().enumerate().filter_map(move |(index, set)| {
            let is_new = index + 1 == self.sets.len();
            let (holes, returning) = if is_new { (holes, self.returning) } else { (0, 0) };
            let in_all = set.staying.hostless + (set.planned() - set.staying.all) + holes;
            // Until it is deleted, a Machine that is to go claims a host like any other.
            let at_once = set.hostless.saturating_add(set.creatable());
            Some((set.class?, Need { now: at_once.max(in_all.saturating_sub(returning)), in_all }))
        })
    }

    fn could_take(&self, freed: &Freed) -> bool {
        self.new_class().is_some_and(|class| freed.contains(&class))
    }
}

impl<'a> SetDraft<'a> {
    /// The live Machines that will go.
    pub fn leaving(&self) -> &[&'a Machine] {
        &self.queue[..self.queue.len() - self.staying.all as usize]
    }

    /// Who would go next. Nobody, while the set has a replica with no live Machine.
    pub fn next_victim(&self) -> Option<&'a Machine> {
        self.remaining().first().copied().filter(|_| self.staying.all == self.to)
    }

    pub fn remaining(&self) -> &[&'a Machine] {
        &self.queue[self.leaving().len()..]
    }

    fn machines(&self) -> u32 {
        count(&self.set.machines)
    }

    pub fn planned(&self) -> u32 {
        if self.can_fill { self.to } else { self.staying.all }
    }

    /// The Machines that the set may create at any moment, even for a replica that is to be dropped.
    fn creatable(&self) -> u32 {
        if self.can_fill { self.to.max(self.set.replicas).saturating_sub(self.machines() - self.released) } else { 0 }
    }
}

impl Tally {
    fn count(&mut self, set: &MachineSet, machine: &Machine, change: fn(u32, u32) -> u32) {
        for (counter, applies) in [
            (&mut self.all, true),
            (&mut self.serving, machine.is_serving()),
            (&mut self.building, set.is_building(machine)),
            (&mut self.hostless, machine.lacks_host()),
            (&mut self.condemned, machine.condemned),
        ] {
            *counter = change(*counter, applies.into());
        }
    }
}

//! A pool as it will be once its permits are used. It is only counts, so a step is tried on a copy.
//!
//! A pool of 3 whose old set `"SSS"` has a permit for 2, beside an empty new set, has a `size` of 3,
//! since the Machine is still there. It has 2 `planned` and so 1 `holes`; 1 `missing`; and 1 `going`.

use jiff::Timestamp;

use super::facts::{ClaimId, Claimants, Claims, MachineFacts, PoolFacts, SetFacts};
use crate::model::{Need, State, count};

#[derive(Clone)]
pub struct Intent<'a> {
    pub facts: &'a PoolFacts<'a>,
    /// As the pool's: the last is the new set.
    pub sets: Vec<SetIntent<'a>>,
    /// Hosts on their way back from this pool that its new Machines could take.
    returning: u32,
    /// Machines that leave their set to be updated in place, and so stay in the pool.
    moving: u32,
    /// Since when each Machine that stays has been down.
    down: Vec<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct SetIntent<'a> {
    pub facts: &'a SetFacts<'a>,
    /// After its permit.
    pub replicas: u32,
    /// The live Machines that stay.
    pub staying: Census,
}

#[derive(Clone, Copy, Default)]
pub struct Census {
    pub all: u32,
    pub serving: u32,
    pub building: u32,
    pub updating: u32,
    pub hostless: u32,
    pub remediable: u32,
    pub marked: u32,
    pub protected: u32,
    /// Held or kept.
    pub guarded: u32,
    pub kept: u32,
    /// Not yet Available, or being updated.
    pub in_flight: u32,
}

impl<'a> Intent<'a> {
    /// The pool with no permit, and the hosts that are already on their way back from it.
    pub fn of(facts: &'a PoolFacts<'a>, claims: &Claims) -> (Self, Vec<Claimants>) {
        let sets = facts.sets.iter().map(|facts| {
            let mut staying = Census::default();
            facts.live.iter().for_each(|machine| staying.count(machine, u32::saturating_add));
            SetIntent { facts, replicas: facts.replicas, staying }
        });
        let down = facts.live().filter_map(MachineFacts::down_since).collect();
        let mut intent = Self { facts, sets: sets.collect(), returning: 0, moving: 0, down };
        let mut freed = Vec::new();
        for (index, set) in facts.sets.iter().enumerate() {
            let deleting = set.set.machines.iter().filter(|machine| !machine.is_live());
            let hosts = deleting.filter_map(|machine| claims.freed_by(machine, set.set.template.claim.as_ref()));
            freed.extend(hosts.inspect(|host| intent.expect_back(host)));
            freed.extend(set.live[..set.surplus()].iter().filter_map(|machine| intent.give_up(index, machine, claims)));
        }
        (intent, freed)
    }

    pub fn raise(&mut self, set: usize) {
        self.sets[set].replicas += 1;
    }

    /// Lowers a set by one, and returns the host that this frees.
    pub fn lower(&mut self, set: usize, victim: Option<&MachineFacts>, claims: &Claims) -> Option<Claimants> {
        self.sets[set].replicas -= 1;
        self.give_up(set, victim?, claims)
    }

    pub fn sum(&self, of: impl Fn(&SetIntent<'a>) -> u32) -> u32 {
        self.sets.iter().map(of).fold(0, u32::saturating_add)
    }

    pub fn sum_of_old(&self, of: impl Fn(&SetIntent<'a>) -> u32) -> u32 {
        self.sum(&of) - self.new_set().map_or(0, of)
    }

    pub fn new_set(&self) -> Option<&SetIntent<'a>> {
        self.sets.last()
    }

    pub fn new_claim(&self) -> Option<ClaimId> {
        self.new_set()?.facts.claim
    }

    /// The pool's own `spec.replicas`.
    pub fn desired(&self) -> u32 {
        self.facts.pool.replicas
    }

    /// The same, with those that a forecast has set aside.
    pub fn workers(&self) -> u32 {
        self.desired().saturating_add(self.sum(|set| set.facts.set.shelved))
    }

    /// The most Machines that can exist at once, deleting ones included.
    pub fn size(&self) -> u32 {
        self.sum(|set| set.replicas.max(set.facts.replicas).max(set.facts.machines()))
    }

    /// The Machines that there will be when the sets have done as they are told.
    pub fn planned(&self) -> u32 {
        self.sum(SetIntent::planned).saturating_add(self.moving)
    }

    /// The replicas that no set has been told to fill, or can.
    pub fn holes(&self) -> u32 {
        self.desired().saturating_sub(self.planned())
    }

    /// The holes that no deleting Machine still stands in, and that no replica which is to be dropped may yet fill.
    pub fn open_holes(&self) -> u32 {
        let may_fill = |set: &SetIntent| if set.facts.can_fill { set.facts.replicas } else { 0 };
        self.desired().saturating_sub(self.sum(|set| set.planned().max(set.facts.machines()).max(may_fill(set))))
    }

    /// The planned Machines beyond the pool's replicas.
    pub fn surplus(&self) -> u32 {
        self.planned().saturating_sub(self.desired())
    }

    pub fn serving(&self) -> u32 {
        self.sum(|set| set.staying.serving)
    }

    pub fn missing(&self) -> u32 {
        self.desired().saturating_sub(self.serving())
    }

    /// The same, but for the Machines that were still serving until that time.
    pub fn missing_before(&self, time: Timestamp) -> u32 {
        self.missing().saturating_sub(count(self.down.iter().filter(|since| **since >= time)))
    }

    /// The replacements whose old Machine has been given up.
    pub fn removed(&self) -> u32 {
        self.desired().saturating_sub(self.sum_of_old(|set| set.replicas))
    }

    /// The replacements that have begun, with their surge or with their removal.
    pub fn started(&self) -> u32 {
        self.new_set().map_or(0, |new| new.replicas).saturating_add(self.moving).max(self.removed())
    }

    pub fn unstarted(&self) -> u32 {
        self.desired().saturating_sub(self.started()).saturating_sub(self.sum_of_old(|set| set.staying.kept))
    }

    /// The replicas for which no Machine has come up. Unlike `missing`, it leaves out those that went down later.
    pub fn unreplaced(&self) -> u32 {
        self.desired().saturating_sub(self.sum(|set| set.staying.all - set.staying.in_flight))
    }

    /// Machines that are deleting, or about to be.
    pub fn going(&self) -> u32 {
        self.sum(|set| set.facts.machines() - set.staying.all)
    }

    /// Machines on their way up, with those that can be created now. The refill that waits for a
    /// deletion is part of that deletion's rebuild. An old set's Machine may never come up, and what
    /// replaces it must not wait for it.
    pub fn coming(&self) -> u32 {
        let creatable = self.sum(SetIntent::creatable).saturating_add(self.open_holes());
        let building =
            self.new_set().map_or(0, |new| new.staying.building) + self.sum_of_old(|set| set.staying.updating);
        // One that is condemned waits for a paced control plane, which must not wait for its slot.
        let is_stranded = self.facts.awaits_control_plane && self.facts.cluster.paced_control_plane().is_some();
        let stranded = self.new_set().filter(|_| is_stranded).map_or(0, |new| {
            count(new.facts.live.iter().filter(|machine| machine.building && machine.is_remediable()))
        });
        building.saturating_sub(stranded).saturating_add(if self.facts.can_build { creatable } else { 0 })
    }

    pub fn rebuilds(&self) -> u32 {
        self.going().saturating_add(self.coming())
    }

    /// Whether a shrink of the pool is still owed a Machine.
    ///
    /// A pool of 3 (1/0) with the sets `"SS"` and `"S"` is scaled to 2. That leaves what a surge would, so
    /// no Machine goes unless someone has marked one. With `"SS"` and `"SS"`, one goes.
    pub fn owes_shrink(&self, is_marked: bool) -> bool {
        let sizes = || self.sets.iter().filter_map(|set| Some((set, set.facts.set.marks.size?)));
        let shrunk_by = sizes().map(|(_, size)| size.pool).min().unwrap_or(0).saturating_sub(self.desired());
        let lowered = sizes().map(|(set, size)| size.set.max(set.facts.replicas).saturating_sub(set.replicas));
        // Whatever is newer than the oldest Machines may be surge, even if its template has been left since.
        let newer = self.sets.iter().skip_while(|set| set.replicas == 0).skip(1).map(|set| set.replicas);
        let surge = if is_marked { 0 } else { newer.fold(0, u32::saturating_add).min(self.facts.pool.max_surge) };
        shrunk_by > lowered.fold(0, u32::saturating_add) && self.surplus() > surge
    }

    /// Whether that Machine may go now. A replica that has none may never get one, so it is not counted on to take over.
    pub fn shrink_due(&self, is_marked: bool) -> bool {
        self.owes_shrink(is_marked) && (is_marked || self.sum(|set| set.staying.all) > self.desired())
    }

    /// The same, for whichever Machine would go.
    pub fn is_shrinking(&self) -> bool {
        self.shrink_due(self.sum(|set| set.staying.marked) > 0)
    }

    /// The hosts that this pool is owed.
    pub fn needs(&self) -> impl Iterator<Item = (ClaimId, Need)> {
        self.sets.iter().enumerate().filter_map(|(index, set)| Some((set.facts.claim?, self.need_of(index))))
    }

    pub fn need_of(&self, index: usize) -> Need {
        let set = &self.sets[index];
        let (holes, returning) = if self.facts.is_new(index) { (self.holes(), self.returning) } else { (0, 0) };
        let in_all = set.staying.hostless + (set.planned() - set.staying.all) + holes;
        // Until it is deleted, a Machine that is to go claims a host like any other.
        let at_once = set.facts.hostless.saturating_add(set.creatable());
        Need { now: at_once.max(in_all.saturating_sub(returning)), in_all }
    }

    fn give_up(&mut self, set: usize, machine: &MachineFacts, claims: &Claims) -> Option<Claimants> {
        if let Some(position) = self.down.iter().position(|since| Some(*since) == machine.down_since()) {
            self.down.swap_remove(position);
        }
        let set = &mut self.sets[set];
        set.staying.count(machine, u32::saturating_sub);
        if set.moves(machine) {
            self.moving += 1;
            return None;
        }
        claims.freed_by(machine.machine, set.facts.set.template.claim.as_ref()).inspect(|host| self.expect_back(host))
    }

    fn expect_back(&mut self, host: &Claimants) {
        self.returning += u32::from(self.new_claim().is_some_and(|claim| host.contains(claim)));
    }
}

impl SetIntent<'_> {
    /// Whether it has a replica with no live Machine, which is then what a decrease takes.
    pub fn has_empty_replica(&self) -> bool {
        self.replicas > self.staying.all
    }

    pub fn planned(&self) -> u32 {
        if self.facts.can_fill { self.replicas } else { self.staying.all }
    }

    /// Whether giving this Machine up updates it in place.
    pub fn moves(&self, machine: &MachineFacts) -> bool {
        self.facts.set.moves_machines && !machine.machine.is_condemned()
    }

    /// The Machines that the set may create at any moment, even for a replica that is to be dropped.
    fn creatable(&self) -> u32 {
        let SetFacts { replicas, released, can_fill, .. } = *self.facts;
        if can_fill { self.replicas.max(replicas).saturating_sub(self.facts.machines() - released) } else { 0 }
    }
}

impl Census {
    fn count(&mut self, machine: &MachineFacts, change: fn(u32, u32) -> u32) {
        for (counter, applies) in [
            (&mut self.all, true),
            (&mut self.serving, machine.is_serving()),
            (&mut self.building, machine.building),
            (&mut self.updating, machine.state == State::UpdatingInPlace),
            (&mut self.hostless, machine.machine.lacks_host()),
            (&mut self.remediable, machine.is_remediable()),
            (&mut self.marked, machine.is_marked()),
            (&mut self.protected, machine.protection.is_some()),
            (&mut self.guarded, machine.is_guarded()),
            (&mut self.kept, machine.is_kept()),
            (&mut self.in_flight, machine.state.is_in_flight()),
        ] {
            *counter = change(*counter, applies.into());
        }
    }
}

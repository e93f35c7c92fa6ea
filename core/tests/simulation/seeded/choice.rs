//! Which server may go, as the operator was told: one rack at a time, and the lower ranks first.

use std::collections::{BTreeMap, BTreeSet};

use pacer_core::forecast::PoolId;
use pacer_core::forecast::world::World;
use pacer_core::model::{Machine, SetBy};

use super::facts::Facts;
use super::oracle::{Verdict, none_of};
use super::servers::Servers;

/// The servers that the pacer has had wiped, by pool, until all that the pool lost is replaced.
#[derive(Default)]
pub struct Wiped(BTreeMap<PoolId, Vec<Server>>);

struct Server {
    rack: Option<String>,
    rank: i32,
}

/// How one pool stands at one moment.
pub struct Choice {
    /// The rack and rank of each of its Machines that has been Available. Nothing outranks a person's mark.
    machines: BTreeMap<String, (Option<String>, Option<i32>)>,
    racks_out: BTreeSet<String>,
    /// Those of them from which the pacer took a server, or is about to.
    racks_begun: BTreeSet<String>,
    /// Among its servers that have yet to be replaced, and have no fault of their own.
    lowest_rank: Option<i32>,
}

impl Wiped {
    pub fn note(&mut self, facts: Facts, machine: &Machine) {
        let server = Server { rack: facts.rack(machine).map(str::to_owned), rank: facts.rank(machine) };
        self.0.entry(facts.id).or_default().push(server);
    }

    pub fn forget_replaced(&mut self, world: &World) {
        self.0.retain(|id, _| Facts::of(world, *id).is_paced() && !Facts::of(world, *id).is_mended());
    }

    /// The racks that the pacer has left short, among the pools that go rack by rack.
    pub fn racks(&self, facts: Facts) -> BTreeSet<String> {
        facts.siblings().flat_map(|pool| self.of(pool)).filter_map(|server| server.rack.clone()).collect()
    }

    fn of(&self, facts: Facts) -> &[Server] {
        self.0.get(&facts.id).map_or(&[], Vec::as_slice)
    }
}

impl Choice {
    pub fn of(facts: Facts, servers: &Servers, wiped: &Wiped) -> Self {
        let has_been_up = |machine: &&Machine| machine.available_since.or(machine.unavailable_since).is_some();
        let racks_of = |which: &dyn Fn(&Machine) -> bool| -> Vec<String> {
            let machines = facts.siblings().flat_map(|pool| pool.pool.machines().map(move |machine| (pool, machine)));
            machines.filter(|(_, m)| which(m)).filter_map(|(pool, m)| pool.rack(m).map(str::to_owned)).collect()
        };
        let (mut racks_out, mut racks_begun) = (wiped.racks(facts), wiped.racks(facts));
        racks_out.extend(racks_of(&|machine| machine.is_live() && has_been_up(&machine) && !machine.is_available()));
        racks_begun.extend(racks_of(&|machine| machine.delete_mark == Some(SetBy::Us)));
        // A pool with a surge to give back may be about to open a rack, as its own rebuild needs no soak.
        for pool in
            facts.siblings().filter(|pool| pool.id != facts.id && pool.machines(Machine::is_live) > pool.pool.replicas)
        {
            racks_begun.extend(pool.old_machines().filter_map(|machine| pool.rack(machine)).map(str::to_owned));
        }

        let has_fault = |m: &Machine| m.host.is_some_and(|host| facts.world.site.hosts[host].fault.is_some());
        let is_sound = |m: &&Machine| {
            let may_be_forgiven = facts.setting("forgive").is_some() && !m.is_available();
            m.is_live() && has_been_up(m) && !has_fault(m) && !facts.protects(m, servers) && !may_be_forgiven
        };
        let waiting = facts.old_machines().filter(is_sound).map(|machine| facts.rank(machine));
        let is_stuck = facts.pool.machines().any(|machine| !machine.is_live() && has_fault(machine));
        // A pool that has updated in place may have all its replacements before it deletes anything.
        let is_replaced = servers.may_stay_large.contains(&facts.id) && facts.unreplaced() == 0;
        let unreplaced = wiped.of(facts).iter().filter(|_| !is_stuck && !is_replaced).map(|server| server.rank);
        let is_ours_to_order =
            !facts.pool.updates_in_place() && !facts.pool.paused && facts.pool.sets.iter().all(|set| !set.paused);
        let place = |m: &Machine| {
            let rank = (m.delete_mark != Some(SetBy::Another)).then(|| facts.rank(m));
            (m.name.clone(), (facts.rack(m).map(str::to_owned), rank))
        };
        Self {
            machines: facts.pool.machines().filter(has_been_up).map(place).collect(),
            racks_out,
            racks_begun,
            lowest_rank: waiting.chain(unreplaced).min().filter(|_| is_ours_to_order),
        }
    }

    pub fn has_begun_rack_of(&self, machine: &str) -> bool {
        self.machines
            .get(machine)
            .and_then(|(rack, _)| rack.as_ref())
            .is_some_and(|rack| self.racks_begun.contains(rack))
    }

    pub fn lets_go(&self, machine: &str) -> Verdict {
        let Some((rack, own)) = self.machines.get(machine) else { return Ok(()) };
        none_of(&[
            (rack.as_ref().is_some_and(|rack| self.racks_out.iter().any(|out| out != rack)), "another rack is out"),
            (
                self.lowest_rank.zip(*own).is_some_and(|(lowest, own)| lowest < own),
                "a lower rank is yet to be replaced",
            ),
        ])
    }
}

//! Rollouts whose Machines fail, played step by step with the planner's writes stored as they would be.

use jiff::SignedDuration;
use pacer_core::forecast::world::{Actor, Webhook, World};
use pacer_core::forecast::{Edit, Group, Obstacle, Pacing, Revision, forecast, remedy};
use pacer_core::model::{Check, Site, State};
use pacer_core::plan::{Plan, Reason, Report, plan};

use crate::sites::{Builder, OLD, START, TIMES, images, set};

const POOL: (usize, usize) = (0, 0);

struct Rollout {
    world: World,
    built: u32,
}

impl Rollout {
    fn of(builder: Builder) -> Self {
        let mut world = World::new(builder.on_cluster("settle", "0s").site, START, Webhook::Up);
        for edit in images(&world.site, OLD) {
            world.edit(edit);
        }
        Self { world, built: 0 }
    }

    /// For so many minutes, in each of which everything moves on once. `fails` says, by its number,
    /// whether a Machine never joins. A health check then condemns it, unless it is skipped.
    fn run(&mut self, minutes: u32, fails: impl Fn(u32) -> bool) -> &mut Self {
        for _ in 0..minutes {
            let world = &mut self.world;
            world.controllers().iter().for_each(|actor| world.act(actor, 0));
            world.now += SignedDuration::from_mins(1);
            for write in &plan(&world.site, world.now).clusters[0].pools[0].writes {
                world.write(0, write).unwrap();
            }
            for id in world.machines(Group::Pool(POOL)) {
                let number = id.name.split_once("-new").map_or(0, |(_, number)| number.parse().unwrap());
                self.built = self.built.max(number);
                if world.state_of(&id) != Some(State::Joining) || !fails(number) {
                    world.act(&Actor::Machine(id), 0);
                } else if world.machine(&id).unwrap().skip_mark.is_none() {
                    world.change_machine(&id, |machine| machine.check = Check::Condemned);
                }
            }
        }
        self
    }

    fn plan(&self) -> Plan {
        plan(&self.world.site, self.world.now)
    }

    fn halt(&self) -> Option<String> {
        self.plan().clusters[0].pools[0].held().filter(|held| held.reason() == Reason::Halted).map(ToString::to_string)
    }

    fn stall(&self) -> Option<&'static str> {
        let Report::Paced { stalled, .. } = &self.plan().clusters[0].pools[0].report else { return None };
        stalled.as_ref().map(pacer_core::plan::Stall::reason)
    }

    fn is_done(&self) -> bool {
        let pool = self.world.pool(POOL);
        !pool.is_rolling() && pool.sets.iter().all(|set| set.failures.annotation().is_none())
    }
}

#[test]
fn a_loop_ends_at_the_third_failure_and_a_resume_covers_only_that_halt() {
    let mut rollout = Rollout::of(Builder::new().pool(4, 0, 1));
    let halt = rollout.run(100, |_| true).halt().unwrap();
    assert!(halt.starts_with("3 Machines of revision 2 failed") && halt.contains("Each was on host h0"), "{halt}");
    assert_eq!((rollout.built, rollout.stall(), rollout.world.pool(POOL).sets[0].replicas), (4, Some("Halted"), 3));

    set(&mut rollout.world.pool_mut(POOL).annotations, "resumed", "2.1");
    assert!(rollout.run(100, |_| true).halt().is_some());
    assert_eq!(rollout.built, 8, "the one that was kept as evidence is not counted");
    set(&mut rollout.world.pool_mut(POOL).annotations, "resumed", "2.2");
    assert!(rollout.run(100, |_| false).is_done());
}

#[test]
fn failures_on_several_hosts_blame_the_image_and_a_rollback_passes() {
    let mut rollout = Rollout::of(Builder::new().pool(6, 0, 3));
    assert!(rollout.run(60, |_| true).halt().unwrap().contains("on 3 hosts, so suspect the image"));
    let built = rollout.built;
    rollout.world.edit(Edit::Pool { pool: POOL, to: Revision::Existing("c0-p0-r1".into()) });
    assert!(rollout.run(60, |number| number <= built).is_done());
}

#[test]
fn the_odd_dead_disk_does_not_halt_a_large_pool() {
    assert!(Rollout::of(Builder::new().pool(500, 0, 50)).run(300, |number| number % 40 == 0).is_done());
}

#[test]
fn with_no_limit_a_loop_is_still_a_stall() {
    let mut rollout = Rollout::of(Builder::new().pool(2, 0, 1).on_pool("max-failures", "none"));
    assert_eq!(rollout.run(100, |_| true).stall(), None);
    assert_eq!((rollout.run(40, |_| true).stall(), rollout.halt()), (Some("MachineStuck"), None));
}

#[test]
fn a_forecast_stops_at_a_halt_and_knows_the_way_on() {
    let mut rollout = Rollout::of(Builder::new().pool(4, 0, 1));
    let (site, now): (Site, _) = (rollout.run(60, |_| true).world.site.clone(), rollout.world.now);
    let blocked = forecast(&site, &[], TIMES, Pacing::Paced, now);
    assert!(matches!(&blocked.lanes[0].obstacle, Some(Obstacle::Held(gate)) if gate.reason() == Reason::Halted));
    assert_eq!(
        remedy::find(&site, &[], TIMES, &blocked)[0].steps.keys().collect::<Vec<_>>(),
        [&remedy::Step::Resume(POOL)]
    );
}

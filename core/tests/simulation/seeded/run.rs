//! One seed's run: the upgrade with its incidents, then the operator's two rounds of mending.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::Edit;
use pacer_core::forecast::agenda::Agenda;
use pacer_core::forecast::world::{Actor, Change, Phase, Webhook, World};
use pacer_core::model::{MachineSet, Stage, count};
use pacer_core::plan::plan;

use super::ending;
use super::incident::{self, Incident};
use super::oracle::{Oracle, Verdict, ensure};
use super::scenario::{self, one_in, pick};
use super::story::Story;
use crate::manager::{Lag, Manager};
use crate::sites::START;

/// More writes than this with no Machine moving are a loop.
const MOST_IDLE_WRITES: u32 = 100;
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub struct Run {
    pub story: Option<Story>,
    dice: Rng,
    world: World,
    agenda: Agenda,
    manager: Manager,
    oracle: Oracle,
    /// The last comes first.
    incidents: Vec<(Timestamp, Incident)>,
    /// When the manager next plans or writes.
    manager_due: Option<Timestamp>,
    /// Something has changed since its last pass.
    is_dirty: bool,
    is_down: bool,
    /// The odds against a crash before a write, and against a lag at a change.
    crash_odds: u32,
    lag_odds: u32,
    last_move: Timestamp,
    idle_writes: u32,
}

impl Run {
    pub fn new(seed: u64, story: Option<Story>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let world = World::new(scenario::site(&mut dice), START, Webhook::Up);
        let incident = |dice: &mut Rng| (START + seconds(dice, 0..1200), pick(dice, &Incident::ALL));
        let mut incidents: Vec<_> = (0..pick(&mut dice, &[0, 1, 2, 4, 8])).map(|_| incident(&mut dice)).collect();
        incidents.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        Self {
            story,
            agenda: Agenda::default(),
            manager: Manager::default(),
            oracle: Oracle::new(&world),
            incidents,
            manager_due: None,
            is_dirty: false,
            is_down: false,
            crash_odds: pick(&mut dice, &[8, 40, u32::MAX]),
            lag_odds: pick(&mut dice, &[4, 20, u32::MAX]),
            last_move: START,
            idle_writes: 0,
            world,
            dice,
        }
    }

    pub fn play(&mut self) -> Verdict {
        self.narrate(Story::describe);
        for edit in scenario::upgrade(&self.world.site, &mut self.dice) {
            self.say(|world| match &edit {
                Edit::Pool { pool, .. } => format!("EDIT: a new template for {}", world.pool(*pool).name),
                other => format!("EDIT: {other:?}"),
            });
            self.world.edit(edit);
        }
        self.come_to_rest()?;

        self.intervene("The operator lifts every hold, and mends every host.", incident::lift_holds)?;
        ending::does_no_harm(&self.world)?;

        // Under ClusterClass each round may bring one more OnDelete pool its version.
        self.oracle.answers_for_hosts = false;
        for _ in 0..5 {
            if ending::all_is_done(&self.world).is_err() {
                self.intervene("The operator racks hosts, and deletes dead Machines.", incident::remove_obstacles)?;
            }
        }
        ending::all_is_done(&self.world)
    }

    fn intervene(&mut self, what: &str, act: fn(&mut World)) -> Verdict {
        self.say(|_| what.into());
        act(&mut self.world);
        self.oracle.excuse(self.world.now);
        self.come_to_rest()
    }

    /// Runs until a whole window has passed with no move, and stops inside the next one.
    fn come_to_rest(&mut self) -> Verdict {
        self.wake_everyone();
        loop {
            self.spread_changes()?;
            let days = self.last_move.duration_since(START).as_secs() / DAY.as_secs() + 2;
            let end = START + DAY * i32::try_from(days).unwrap() + SignedDuration::from_mins(1);
            ensure(days < 200, || "the site never comes to rest".into())?;
            let incident = self.incidents.last().map(|(at, _)| *at);
            let due = [incident, self.manager_due, self.agenda.next_due()].into_iter().flatten().fold(end, Ord::min);
            self.world.now = due;
            if incident == Some(due) {
                self.strike();
            } else if self.manager_due == Some(due) {
                self.manage()?;
            } else if let Some(actor) = self.agenda.pop(due) {
                let looks_for_host =
                    matches!(&actor, Actor::Machine(id) if self.world.phase(id) == Phase::In(Stage::WaitingForHost));
                self.world.act(&actor, self.dice.usize(..));
                if let (Actor::Machine(id), true) = (&actor, looks_for_host) {
                    self.oracle.judge_claim(&self.world, id)?;
                }
            } else {
                self.narrate(Story::describe);
                return ending::reasons_are_true(&self.world, &plan(&self.world.site, due));
            }
        }
    }

    fn strike(&mut self) {
        let (_, incident) = self.incidents.pop().unwrap();
        let Some(struck) = incident.strike(&mut self.world, &mut self.dice) else { return };
        self.say(|_| format!("INCIDENT: {incident:?}, at {struck}"));
        self.oracle.sets_may_be_too_large |= incident.lowers_limit();
        self.oracle.answers_for_hosts &= !incident.upsets_hosts();
        if incident.moves_machines() || self.has_step_under_way() {
            self.oracle.excuse(self.world.now);
        }
        if incident == Incident::ToggleClusterPause {
            self.wake_everyone();
        }
        self.notify_manager();
    }

    /// Whether something has been decided, and has yet to reach a Machine.
    fn has_step_under_way(&self) -> bool {
        let mut sets = self.world.site.clusters.iter().flat_map(|cluster| &cluster.pools).flat_map(|pool| &pool.sets);
        let is_to_move = |set: &MachineSet| {
            count(set.machines.iter().filter(|m| m.is_live())) > set.replicas || count(&set.machines) < set.replicas
        };
        !self.manager.writes.is_empty() || sets.any(|set| set.marks.permit.is_some() || is_to_move(set))
    }

    fn spread_changes(&mut self) -> Verdict {
        for change in std::mem::take(&mut self.world.changes) {
            self.narrate(|story, world| story.tell(world, &change));
            match change {
                // A ClusterClass edits as a person does.
                Change::Edited(_) if self.has_step_under_way() => self.oracle.excuse(self.world.now),
                Change::Machine(_, Phase::In(_) | Phase::Gone) => {
                    (self.last_move, self.idle_writes) = (self.world.now, 0);
                }
                _ => {}
            }
            self.oracle.judge(&self.world, &change)?;
            self.agenda.follow(&self.world, &change, &mut |phase| delay(&mut self.dice, phase));
            if change.concerns_planner() {
                self.notify_manager();
            }
        }
        Ok(())
    }

    fn notify_manager(&mut self) {
        let now = self.world.now;
        if self.manager.lag.is_none() && self.manager.writes.is_empty() && one_in(&mut self.dice, self.lag_odds) {
            let index = self.dice.usize(..self.world.site.clusters.len());
            let (of_sets, of_machines) = pick(&mut self.dice, &[(true, true), (true, false), (false, true)]);
            let (cluster, until) = (self.world.site.clusters[index].clone(), now + seconds(&mut self.dice, 0..8));
            self.say(|_| format!("the cache of {} lags (sets: {of_sets}, Machines: {of_machines})", cluster.name));
            self.manager.lag = Some(Lag { index, cluster, of_sets, of_machines, until });
        }
        if !std::mem::replace(&mut self.is_dirty, true) && !self.is_down {
            let soon = now + delay(&mut self.dice, None);
            self.manager_due = Some(self.manager_due.map_or(soon, |due| due.min(soon)));
        }
    }

    fn manage(&mut self) -> Verdict {
        let now = self.world.now;
        if std::mem::take(&mut self.is_down) {
            self.say(|_| "a new leader takes over".into());
            if std::mem::replace(&mut self.world.webhook, Webhook::Up) == Webhook::Down {
                self.wake_controllers();
            }
        } else if self.manager.writes.is_empty() {
            self.is_dirty = false;
            let plan = self.manager.pass(&mut self.world);
            self.narrate(|story, world| story.tell_holds(world, &plan));
            let write = (!self.manager.writes.is_empty()).then(|| now + seconds(&mut self.dice, 0..1) / 10);
            let lag = self.manager.lag.as_ref().map(|lag| lag.until);
            self.manager_due = [write, lag, plan.wake_at].into_iter().flatten().min();
        } else if one_in(&mut self.dice, self.crash_odds) {
            self.world.webhook = pick(&mut self.dice, &[Webhook::Up, Webhook::Down]);
            self.say(|world| format!("the leader crashes before a write; the webhook is {:?}", world.webhook));
            (self.manager, self.is_down) = (Manager::default(), true);
            self.manager_due = Some(now + seconds(&mut self.dice, 1..60));
        } else {
            if self.manager.write(&mut self.world).is_some_and(|outcome| outcome.is_err()) {
                self.say(|_| "a write meets a conflict".into());
            }
            self.idle_writes += 1;
            self.manager_due = Some(now + seconds(&mut self.dice, 0..1) / 10);
        }
        ensure(self.idle_writes <= MOST_IDLE_WRITES, || "the manager keeps writing, and no Machine moves".into())
    }

    fn wake_everyone(&mut self) {
        self.last_move = self.world.now;
        self.agenda.wake_all(&self.world, &mut |phase| delay(&mut self.dice, phase));
        self.notify_manager();
    }

    fn wake_controllers(&mut self) {
        self.world.changes.extend(self.world.groups().map(Change::Observed).collect::<Vec<_>>());
    }

    fn say(&mut self, line: impl FnOnce(&World) -> String) {
        self.narrate(|story, world| story.line(world.now, &line(world)));
    }

    fn narrate(&mut self, tell: impl FnOnce(&mut Story, &World)) {
        if let Some(story) = &mut self.story {
            tell(story, &self.world);
        }
    }
}

fn delay(dice: &mut Rng, phase: Option<Phase>) -> SignedDuration {
    let longest = match phase {
        Some(Phase::In(Stage::WaitingForHost) | Phase::Released) => pick(dice, &[1, 1, 20]),
        Some(_) => pick(dice, &[2, 60, 120]),
        None if one_in(dice, 20) => 3,
        None => return seconds(dice, 0..1) / 4,
    };
    seconds(dice, 0..longest)
}

fn seconds(dice: &mut Rng, range: std::ops::Range<i64>) -> SignedDuration {
    SignedDuration::from_millis(dice.i64(range.start * 1000..range.end * 1000))
}

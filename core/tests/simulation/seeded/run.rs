//! One seed's run: the upgrade with its incidents, then the operator's two rounds of mending.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use pacer_core::forecast::agenda::Agenda;
use pacer_core::forecast::world::{Actor, Change, Webhook, World};
use pacer_core::forecast::{Edit, Group};
use pacer_core::model::{Node, State};
use pacer_core::plan::{Plan, plan};

use super::incident::{self, Incident};
use super::oracle::{Oracle, Verdict, ensure};
use super::queue::Queue;
use super::scenario::{self, one_in, pick};
use super::servers::{NEVER_BOOTS, Servers, Timer};
use super::story::Story;
use super::{control_plane, ending, fleet, health_check};
use crate::manager::{Lag, Lagging, Manager};
use crate::sites::START;

/// More writes than this in quick succession, with no Machine moving, are a loop.
const MOST_IDLE_WRITES: u32 = 300;
/// The least that a pass takes.
const PASS: SignedDuration = SignedDuration::from_millis(20);
const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Pools,
    /// The same sites, with paced control planes, waves and freezes, and more incidents.
    Fleets,
}

pub struct Run {
    pub story: Option<Story>,
    dice: Rng,
    world: World,
    agenda: Agenda,
    manager: Manager,
    queue: Queue,
    oracle: Oracle,
    servers: Servers,
    /// When each Cluster's health check next runs.
    checks_due: BTreeMap<usize, Timestamp>,
    /// The most seconds that Cluster API's controllers take to notice a change, where they have a backlog.
    backlog: Option<i64>,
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
    last_change: Timestamp,
    last_write: Timestamp,
    idle_writes: u32,
    idle_passes: u32,
}

impl Run {
    pub fn new(family: Family, seed: u64, story: Option<Story>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let mut world = World::new(scenario::site(&mut dice), START, Webhook::Up);
        let mut kinds = Incident::ALL.to_vec();
        if family == Family::Fleets {
            fleet::govern(&mut world.site, &mut dice);
            kinds.extend(Incident::OF_FLEETS);
        }
        world.clock_skew = SignedDuration::from_secs(pick(&mut dice, &[0, 0, 0, 0, 0, 0, 60, -60]));
        let incident = |dice: &mut Rng| (START + seconds(dice, 0..1200), pick(dice, &kinds));
        let mut incidents: Vec<_> = (0..pick(&mut dice, &[0, 1, 2, 4, 8, 12])).map(|_| incident(&mut dice)).collect();
        incidents.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        Self {
            story,
            agenda: Agenda::default(),
            manager: Manager::default(),
            queue: Queue::default(),
            oracle: Oracle::new(&world),
            servers: Servers::of(&world),
            checks_due: BTreeMap::new(),
            backlog: one_in(&mut dice, 8).then(|| dice.i64(20..240)),
            incidents,
            manager_due: None,
            is_dirty: false,
            is_down: false,
            crash_odds: pick(&mut dice, &[8, 40, u32::MAX]),
            lag_odds: pick(&mut dice, &[4, 20, u32::MAX]),
            last_move: START,
            last_change: START,
            last_write: START,
            idle_writes: 0,
            idle_passes: 0,
            world,
            dice,
        }
    }

    pub fn play(&mut self) -> Verdict {
        let (skew, backlog) = (self.world.clock_skew, self.backlog);
        self.say(|_| format!("our clock is {skew:#} ahead; Cluster API's backlog is {backlog:?}"));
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
        if fleet::has_rollback(&self.world) {
            self.intervene("The operator resumes the waves.", |world, _, _| fleet::resume(world))?;
        }
        ending::does_no_harm(&self.world, &self.servers)?;

        // Under ClusterClass each round may bring one more OnDelete pool its version.
        self.oracle.hosts_are_upset = true;
        for _ in 0..5 {
            if ending::all_is_done(&self.world).is_err() {
                self.intervene("The operator racks hosts, and deletes dead Machines.", incident::remove_obstacles)?;
            }
        }
        ending::all_is_done(&self.world)
    }

    fn intervene(&mut self, what: &str, act: fn(&mut World, &mut Servers, &mut Oracle)) -> Verdict {
        self.say(|_| what.into());
        act(&mut self.world, &mut self.servers, &mut self.oracle);
        self.oracle.absent = self.world.now;
        self.oracle.excuse(self.world.now);
        self.come_to_rest()
    }

    /// Runs until a whole window has passed with no move, and stops inside the next one.
    fn come_to_rest(&mut self) -> Verdict {
        self.wake_everyone();
        loop {
            self.spread_changes()?;
            let days = self.last_move.duration_since(START).as_secs() / DAY.as_secs() + 2;
            let end = START + DAY * i32::try_from(days).unwrap() + SignedDuration::from_mins(2);
            ensure(days < 200, || "the site never comes to rest".into())?;
            let incident = self.incidents.last().map(|(at, _)| *at);
            let check = self.checks_due.iter().map(|(cluster, due)| (*due, *cluster)).min();
            let dues = [
                incident,
                self.servers.next_due(),
                check.map(|(due, _)| due),
                self.manager_due,
                self.agenda.next_due(),
            ];
            let due = dues.into_iter().flatten().fold(end, Ord::min);
            self.world.now = due;
            if incident == Some(due) {
                self.strike();
            } else if self.servers.next_due() == Some(due) {
                self.ring();
            } else if let Some((_, cluster)) = check.filter(|(at, _)| *at == due) {
                self.check_health(cluster)?;
            } else if self.manager_due == Some(due) {
                self.manage()?;
            } else if let Some(actor) = self.agenda.pop(due) {
                self.act(&actor)?;
            } else {
                self.narrate(Story::describe);
                let plan = whole_plan(&self.world);
                control_plane::is_at_rest_for_a_reason(&self.world, &self.servers, &plan)?;
                return ending::reasons_are_true(&self.world, &self.servers, &plan);
            }
        }
    }

    fn act(&mut self, actor: &Actor) -> Verdict {
        let Actor::Machine(id) = actor else {
            self.world.act(actor, 0);
            return Ok(());
        };
        let state = self.world.state_of(id);
        let never_boots = |pool| {
            self.world
                .pool(pool)
                .sets
                .iter()
                .any(|set| set.name == id.set && set.template.skipped_checks == [NEVER_BOOTS])
        };
        if state == Some(State::Joining)
            && !self.servers.all_boot
            && matches!(id.group, Group::Pool(pool) if never_boots(pool))
        {
            return Ok(());
        }
        self.world.act(actor, self.dice.usize(..));
        if self.world.machine(id).is_some_and(|machine| machine.node == Node::Ready) {
            self.servers.served.entry(id.name.clone()).or_insert(self.world.now);
        }
        if state == Some(State::UpdatingInPlace) && self.world.state_of(id) == Some(State::Serving) {
            self.servers.down.remove(&id.name);
        }
        if state == Some(State::WaitingForHost) { self.oracle.judge_claim(&self.world, id) } else { Ok(()) }
    }

    fn strike(&mut self) {
        let (now, incident) = self.incidents.pop().unwrap();
        let Some(struck) = incident.strike(&mut self.world, &mut self.servers, &mut self.oracle, &mut self.dice) else {
            return;
        };
        self.say(|_| format!("INCIDENT: {incident:?}, at {struck}"));
        self.oracle.sets_may_be_too_large |= incident.lowers_limit();
        self.oracle.hosts_are_upset |= incident.upsets_hosts();
        self.oracle.excuse(now);
        if matches!(incident, Incident::ToggleClusterPause | Incident::ToggleEnabled) {
            self.oracle.absent = self.oracle.absent.max(now + SignedDuration::from_secs(self.backlog.unwrap_or(0)));
        }
        if matches!(incident, Incident::ToggleClusterPause | Incident::ToggleSetPause) {
            self.wake_everyone();
        }
        self.notify_manager(0..self.world.site.clusters.len());
    }

    fn ring(&mut self) {
        let timer = self.servers.ring(&mut self.world);
        self.say(|_| format!("{timer:?}"));
        self.oracle.excuse(self.world.now);
        if matches!(timer, Timer::LinkBack(_)) {
            self.wake_everyone();
        }
        self.notify_manager(0..self.world.site.clusters.len());
    }

    fn check_health(&mut self, cluster: usize) -> Verdict {
        let (condemned, next) = health_check::reconcile(&mut self.world, &self.servers, cluster);
        self.checks_due.remove(&cluster);
        self.checks_due.extend(next.map(|next| (cluster, next)));
        condemned.iter().try_for_each(|id| self.oracle.judge_condemnation(&self.world, &self.servers, id))
    }

    /// It may run at once, even between two writes of ours, or up to 15 s later.
    fn wake_check(&mut self, cluster: usize) {
        if !self.world.site.clusters[cluster].health_checks.is_empty() {
            let soon = self.world.now + seconds(&mut self.dice, 0..15) * i32::from(self.dice.bool());
            self.checks_due.entry(cluster).and_modify(|due| *due = soon.min(*due)).or_insert(soon);
        }
    }

    fn spread_changes(&mut self) -> Verdict {
        let changes = std::mem::take(&mut self.world.changes);
        for change in &changes {
            self.narrate(|story, world| story.tell(world, change));
            match change {
                // A ClusterClass edits as a person does.
                Change::Edited(_) => self.oracle.excuse(self.world.now),
                Change::HealthCheck(cluster) => self.wake_check(*cluster),
                Change::Machine(id, state) => {
                    self.wake_check(id.group.cluster());
                    if state.is_none_or(State::is_in_flight) {
                        self.last_move = self.world.now;
                    }
                }
                _ => {}
            }
            self.agenda.follow(&self.world, change, &mut |state| delay(&mut self.dice, self.backlog, state));
            if change.concerns_planner() {
                self.notify_manager(change.cluster());
            }
        }
        if changes.is_empty() { Ok(()) } else { self.oracle.judge(&self.world, &self.servers, &changes) }
    }

    fn notify_manager(&mut self, clusters: impl IntoIterator<Item = usize>) {
        self.queue.changed(clusters);
        let now = self.world.now;
        self.last_change = now;
        if self.manager.lag.is_none() && self.manager.writes.is_empty() && one_in(&mut self.dice, self.lag_odds) {
            let index = self.dice.usize(..self.world.site.clusters.len());
            let [sets, machines, hosts] = [(); 3].map(|()| !one_in(&mut self.dice, 3));
            let (of, until) = (Lagging { sets, machines, hosts }, now + seconds(&mut self.dice, 0..8));
            self.say(|world| format!("the cache of {} lags: {of:?}", world.site.clusters[index].name));
            self.manager.lag = Some(Lag::begin(&self.world.site, index, of, until));
        }
        if !std::mem::replace(&mut self.is_dirty, true) && !self.is_down {
            let soon = now + delay(&mut self.dice, None, None);
            self.manager_due = Some(self.manager_due.map_or(soon, |due| due.min(soon)));
        }
    }

    fn manage(&mut self) -> Verdict {
        let now = self.world.now;
        if std::mem::take(&mut self.is_down) {
            self.say(|_| "a new leader takes over".into());
            self.oracle.absent = now;
            if std::mem::replace(&mut self.world.webhook, Webhook::Up) == Webhook::Down {
                self.wake_controllers();
            }
        } else if self.manager.writes.is_empty() {
            self.is_dirty = false;
            let is_still = now > self.last_change + SignedDuration::from_mins(3);
            let round = self.servers.answer_queries(&mut self.world, is_still);
            for (cluster, plan) in self.queue.pass(&mut self.manager, &self.world, &mut self.dice) {
                if plan.has_writes() {
                    self.oracle.look(&self.world, &self.servers, cluster);
                }
            }
            if let Some(round) = round {
                self.queue.wake_all_at(&self.world, round);
            }
            self.narrate(|story, world| story.tell_holds(world, &whole_plan(world)));
            let write = (!self.manager.writes.is_empty()).then(|| now + seconds(&mut self.dice, 0..1) / 10);
            let lag = self.manager.lag.as_ref().map(|lag| lag.until);
            self.manager_due = [write, lag, self.queue.next_due(now + PASS)]
                .into_iter()
                .flatten()
                .min()
                .map(|due| due.max(now + PASS));
            self.idle_passes =
                if now < self.last_change + SignedDuration::from_secs(10) || self.manager_due > Some(now + PASS) {
                    0
                } else {
                    self.idle_passes + 1
                };
            ensure(self.idle_passes <= MOST_IDLE_WRITES, || "the manager keeps planning, and nothing changes".into())?;
        } else if one_in(&mut self.dice, self.crash_odds) {
            self.world.webhook = pick(&mut self.dice, &[Webhook::Up, Webhook::Down]);
            self.say(|world| format!("the leader crashes before a write; the webhook is {:?}", world.webhook));
            (self.manager, self.queue, self.is_down) = (Manager::default(), Queue::default(), true);
            self.manager_due = Some(now + seconds(&mut self.dice, 1..60));
            self.oracle.absent = self.manager_due.unwrap();
        } else {
            let cluster = self.manager.writes.front().map(|(pool, _)| pool.0);
            if self.manager.write(&mut self.world).is_some_and(|outcome| outcome.is_err()) {
                self.queue.changed(cluster);
                self.say(|_| "a write meets a conflict".into());
            }
            let is_quick = now < std::mem::replace(&mut self.last_write, now) + SignedDuration::from_secs(2);
            self.idle_writes = if is_quick { self.idle_writes + 1 } else { 0 };
            self.manager_due = Some(now + seconds(&mut self.dice, 0..1) / 10);
        }
        ensure(self.idle_writes <= MOST_IDLE_WRITES, || "the manager keeps writing, and no Machine moves".into())
    }

    fn wake_everyone(&mut self) {
        self.last_move = self.world.now;
        self.agenda.wake_all(&self.world, &mut |_, state| delay(&mut self.dice, self.backlog, state));
        (0..self.world.site.clusters.len()).for_each(|cluster| self.wake_check(cluster));
        self.notify_manager(0..self.world.site.clusters.len());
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

/// What the manager would decide if it saw everything at once.
fn whole_plan(world: &World) -> Plan {
    plan(&world.site, world.now + world.clock_skew)
}

fn delay(dice: &mut Rng, backlog: Option<i64>, state: Option<State>) -> SignedDuration {
    let longest = match state {
        None if let Some(backlog) = backlog => backlog,
        Some(State::WaitingForHost | State::Released | State::Unseen) => pick(dice, &[1, 1, 20]),
        Some(_) => pick(dice, &[2, 60, 120]),
        None if one_in(dice, 20) => 3,
        None => return seconds(dice, 0..1) / 4,
    };
    seconds(dice, 0..longest)
}

fn seconds(dice: &mut Rng, range: std::ops::Range<i64>) -> SignedDuration {
    SignedDuration::from_millis(dice.i64(range.start * 1000..range.end * 1000))
}

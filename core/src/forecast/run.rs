//! The forecast's loop: at each instant the model acts, and then the planner does.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::agenda::Agenda;
use super::index::{Index, Indexed};
use super::recorder::Recorder;
use super::stalls::Stalls;
use super::world::{Actor, Change, Group, PoolId, Webhook, World};
use super::{Approval, Edit, Forecast, Pacing, Times};
use crate::fleet::{Clusters, Ledger};
use crate::marks::Marks;
use crate::model::{Answer, Check, Cluster, Site, State, count};
use crate::names::{APPROVED, REMEDIATE_MACHINE};
use crate::plan::{ClosedGate, ClusterPlan, Held, PoolPlan, Report, WaveCause, Write, plan};

/// How long a controller takes to notice a change and write its answer.
const REACTION: SignedDuration = SignedDuration::from_millis(50);
/// From a Machine's creation to its claim on a host, and from the host's return to its end.
const HANDOVER: SignedDuration = SignedDuration::from_secs(1);
/// A Machine changes in several writes, so its owner sees the last only at its next reconcile.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(1);
/// Every window opens within this time, so a site that is still for longer stays still.
const PATIENCE: SignedDuration = SignedDuration::from_hours(15 * 24);

pub struct Run {
    world: World,
    agenda: Agenda,
    recorder: Recorder,
    stalls: Stalls,
    times: Times,
    dice: fastrand::Rng,
    index: Index,
    ledger: Ledger,
    /// When each Cluster is next planned, and the same with the soonest first.
    next_plan: Vec<Option<Timestamp>>,
    plans: BTreeSet<(Timestamp, usize)>,
    /// The end of the last soak or other timed hold that has been seen.
    waits_until: Timestamp,
}

impl Run {
    pub fn new(site: Site, edits: &[Edit], times: Times, pacing: Pacing, start: Timestamp) -> Self {
        let is_paced = pacing == Pacing::Paced;
        let mut world = World::new(site, start, if is_paced { Webhook::Up } else { Webhook::Absent });
        for pool in world.site.clusters.iter_mut().flat_map(|cluster| &mut cluster.pools) {
            // The snapshot may have been edited, so Cluster API looks at each pool before we do.
            pool.behind = true;
            pool.sets.iter_mut().filter(|_| !is_paced).for_each(|set| set.marks = Marks::default());
        }
        let stalls = Stalls::of(&world, edits);
        for edit in edits {
            world.edit(edit.clone());
        }
        let mut agenda = Agenda::default();
        agenda.wake_all(&world, &mut |group, state| {
            delay(&group.map_or(times, |group| times.of(&world.site, group)), state)
        });
        let (recorder, dice) = (Recorder::new(&world), fastrand::Rng::with_seed(0));
        let (index, next_plan) = (Index::of(&world.site, edits), vec![None; world.site.clusters.len()]);
        let (ledger, plans) = (Ledger::default(), BTreeSet::new());
        let mut run =
            Self { world, agenda, recorder, stalls, times, dice, index, ledger, next_plan, plans, waits_until: start };
        // What every Cluster is owed must be known before any takes a step.
        let all = run.world.site.clusters.iter().filter(|_| is_paced).map(Cluster::key).collect();
        run.ledger.plan(&all, &mut Indexed(&mut run.index, &run.world.site), start);
        run
    }

    pub fn finish(mut self) -> Forecast {
        let mut last_move = None;
        loop {
            self.come_to_rest();
            self.look_at_everything();
            if last_move.replace(self.recorder.last_move) == Some(self.recorder.last_move) {
                break;
            }
        }
        let mut forecast = self.recorder.finish(&self.world);
        for lane in &mut forecast.lanes {
            lane.obstacle = self.stalls.obstacle(&self.world, lane.group).or(lane.obstacle.take());
        }
        forecast
    }

    fn come_to_rest(&mut self) {
        // What happens within one tick shares a plan.
        let tick = (self.times.rebuild() / 2000).clamp(REACTION, SignedDuration::from_millis(500));
        while let Some(due) = self.agenda.next_due().into_iter().chain(self.plans.first().map(|(due, _)| *due)).min() {
            if self.agenda.next_due().is_none() && due > self.recorder.last_move.max(self.waits_until) + PATIENCE {
                break;
            }
            self.world.now += round_up(due.duration_since(self.world.now), tick);
            while let Some(actor) = self.agenda.pop(self.world.now) {
                if matches!(&actor, Actor::Machine(id) if self.stalls.keeps(&self.world, id)) {
                    continue;
                }
                self.world.act(&actor, self.dice.u32(..) as usize);
                self.spread_changes();
            }
            self.pace();
            self.recorder.count_down(&self.world);
        }
    }

    /// Until now each plan saw only a part. This one sees all, so the obstacles that it finds are the
    /// real ones, with their true numbers. If it finds none, the rollout goes on.
    fn look_at_everything(&mut self) {
        for group in self.world.groups().collect::<Vec<_>>() {
            if let Group::Pool(pool) = group {
                self.world.unshelve(pool);
            }
        }
        self.agenda.wake_hostless(self.world.now);
        if self.world.webhook == Webhook::Up {
            for (cluster, plan) in plan(&self.world.site, self.world.now).clusters.into_iter().enumerate() {
                self.follow_plan(cluster, plan);
            }
        }
    }

    fn spread_changes(&mut self) {
        for change in std::mem::take(&mut self.world.changes) {
            let (lag, times) = match &change {
                Change::Machine(id, _) => (STATUS_LAG, self.times.of(&self.world.site, id.group)),
                _ => (REACTION, self.times),
            };
            self.agenda.follow(&self.world, &change, &mut |state| state.map_or(lag, |_| delay(&times, state)));
            self.recorder.note(&self.world, &change);
            if let Change::HostFreed(host) = change {
                self.index.vacate(&self.world.site, host);
                self.ledger.host_changed(self.world.site.hosts[host].provider, &self.world.site.hosts[host].namespace);
            }
            if let Some(cluster) = change.cluster().filter(|_| change.concerns_planner()) {
                self.plan_at(cluster, Some(self.world.now));
            }
        }
    }

    fn plan_at(&mut self, cluster: usize, time: Option<Timestamp>) {
        if let Some(before) = std::mem::replace(&mut self.next_plan[cluster], time) {
            self.plans.remove(&(before, cluster));
        }
        self.plans.extend(time.map(|time| (time, cluster)));
    }

    /// Plans the Clusters that are due, and then those that their plans wake.
    fn pace(&mut self) {
        let now = self.world.now;
        let due: Vec<_> = self.plans.range(..=(now, usize::MAX)).map(|(_, cluster)| *cluster).collect();
        for &cluster in &due {
            self.plan_at(cluster, None);
            self.world.shelve(cluster);
        }
        let paced = due.into_iter().filter(|_| self.world.webhook == Webhook::Up);
        let mut clusters: Clusters = paced.map(|cluster| self.world.site.clusters[cluster].key()).collect();
        while !clusters.is_empty() {
            let source = &mut Indexed(&mut self.index, &self.world.site);
            clusters.extend(self.ledger.rivals(&clusters, source, |_| true));
            let (_, plan) = self.ledger.plan(&clusters, source, now);
            for (key, plan) in clusters.iter().zip(plan.clusters) {
                self.follow_plan(self.index.clusters[key], plan);
            }
            clusters = self.ledger.woken(|_| true).into_iter().collect();
        }
    }

    fn follow_plan(&mut self, cluster: usize, plan: ClusterPlan) {
        let mut replans = plan.writes.iter().any(|write| self.world.write(cluster, write).is_err());
        for (position, pool) in plan.pools.into_iter().enumerate() {
            replans |= self.carry_out((cluster, position), pool);
        }
        replans |= plan.control_plane.is_some_and(|plan| self.steer_control_plane(cluster, plan));
        self.spread_changes();
        self.plan_at(cluster, if replans { Some(self.world.now + REACTION) } else { plan.decide_at });
    }

    /// Makes the writes and plays the operator's part. True if that calls for another plan.
    fn carry_out(&mut self, id: PoolId, plan: PoolPlan) -> bool {
        let now = self.world.now;
        // The first write that fails ends them.
        let mut replans = plan.writes.iter().any(|write| self.world.write(id.0, write).is_err());
        // Cluster API answers a permit, which brings on the next plan. It may answer nothing else.
        replans |= plan.writes.iter().any(|write| matches!(write, Write::Set(set) if set.marks.permit.is_none()));
        if plan.writes.iter().any(|write| matches!(write, Write::Machine(mark) if mark.annotation == REMEDIATE_MACHINE))
        {
            self.condemn_marked(id);
        }
        let pool = self.world.pool_mut(id);
        replans |= plan.query.is_some_and(|query| meet(&mut pool.answer, query));
        let Report::Paced { held, .. } = plan.report else { return replans };
        // A person approves once the canaries can be judged.
        if let Some(&ClosedGate::AwaitingApproval { canary, revision, .. }) = held.as_ref().map(Held::first) {
            let built = pool.new_set().map_or(0, |new| count(new.machines.iter().filter(|m| !new.is_building(m))));
            if built >= canary.min(pool.replicas) {
                pool.annotations.insert(APPROVED.to_owned(), revision.to_string());
                self.recorder.approvals.push(Approval { pool: id, at: now, revision, canary });
                replans = true;
            }
        }
        self.note_hold(Group::Pool(id), held.as_ref());
        replans
    }

    /// The same for a paced control plane.
    fn steer_control_plane(&mut self, cluster: usize, plan: PoolPlan) -> bool {
        let has_failed = plan.writes.iter().any(|write| self.world.write(cluster, write).is_err());
        self.note_hold(Group::ControlPlane(cluster), plan.held());
        let plane = self.world.site.clusters[cluster].control_plane.as_mut();
        let is_news = plane.zip(plan.query).is_some_and(|(plane, query)| meet(&mut plane.answer, query));
        has_failed || is_news || !plan.writes.is_empty()
    }

    fn note_hold(&mut self, group: Group, held: Option<&Held>) {
        for (position, gate) in held.iter().flat_map(|held| held.gates()).enumerate() {
            let ends = match gate {
                ClosedGate::Settling { until, .. }
                | ClosedGate::Soaking { until: Some(until), .. }
                | ClosedGate::Forgiven { until, .. }
                | ClosedGate::WaitingForWave(_, WaveCause::Baking(Reverse(until)))
                    if position == 0 =>
                {
                    vec![*until]
                }
                ClosedGate::Frozen { until, .. } => vec![*until],
                ClosedGate::Kept(kept) if position == 0 => kept.machines.iter().map(|(_, until)| *until).collect(),
                _ => Vec::new(),
            };
            self.waits_until =
                ends.into_iter().filter(|until| *until != Timestamp::MAX).fold(self.waits_until, Timestamp::max);
        }
        self.recorder.note_hold(group, held.map(|held| held.first().clone()), self.world.now);
    }

    /// A health check is assumed to be there, and to act on our request.
    fn condemn_marked(&mut self, pool: PoolId) {
        for id in self.world.machines(Group::Pool(pool)) {
            if self.world.machine(&id).is_some_and(|machine| machine.remediate_mark.is_some()) {
                self.world
                    .change_machine(&id, |machine| (machine.check, machine.ranks_unhealthy) = (Check::Condemned, true));
            }
        }
    }
}

/// Gives an answer that is met and never ages. True if there was another.
fn meet(answer: &mut Option<Answer>, query: String) -> bool {
    let met = Answer { query, asked_at: Timestamp::MAX, unmet: None };
    answer.replace(met.clone()) != Some(met)
}

fn round_up(wait: SignedDuration, tick: SignedDuration) -> SignedDuration {
    wait + SignedDuration::from_nanos_i128((-wait.as_nanos()).rem_euclid(tick.as_nanos()))
}

/// How long a Machine stays in its state, or else a controller takes to react.
pub fn delay(times: &Times, state: Option<State>) -> SignedDuration {
    match state {
        None => REACTION,
        Some(State::Draining) => times.drain,
        Some(State::Cleaning) => times.clean,
        Some(State::Provisioning | State::UpdatingInPlace) => times.provision,
        Some(State::Joining | State::Unseen) => times.join,
        Some(_) => HANDOVER,
    }
}

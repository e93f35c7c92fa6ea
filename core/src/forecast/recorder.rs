//! Turns what happens in the model into a [`Forecast`].

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::obstacle;
use super::outcome::{Approval, Forecast, Lane, MachineSpan, Scaling, Span};
use super::world::{Change, Group, MachineId, World};
use crate::model::{MachineSet, State, count};
use crate::plan::{ClosedGate, Reason};

/// The end of a span that is still open.
const OPEN: Timestamp = Timestamp::MAX;

pub struct Recorder {
    pub approvals: Vec<Approval>,
    pub last_move: Timestamp,
    start: Timestamp,
    lanes: BTreeMap<Group, Lane>,
    /// The position of each Machine's open span in its lane.
    open: BTreeMap<MachineId, usize>,
    /// What holds each lane, apart from a window or a freeze that has closed on it since.
    held: BTreeMap<Group, ClosedGate>,
    /// The lanes in which a Machine has moved at this instant.
    moved: BTreeSet<Group>,
    workers_down: u32,
    most_down: u32,
}

impl Recorder {
    pub fn new(world: &World) -> Self {
        let mut recorder = Self {
            approvals: Vec::new(),
            last_move: world.now,
            start: world.now,
            lanes: world.groups().map(|group| (group, empty_lane(group))).collect(),
            open: BTreeMap::new(),
            held: BTreeMap::new(),
            moved: world.groups().collect(),
            workers_down: 0,
            most_down: 0,
        };
        for id in world.groups().flat_map(|group| world.machines(group)) {
            if world.moves_on(&id) {
                recorder.note_state(&id, world.state_of(&id), world.now);
            }
        }
        recorder.lanes.values_mut().for_each(|lane| (lane.created, lane.deleted) = (0, 0));
        world.groups().for_each(|group| recorder.note_version(world, group));
        recorder.count_down(world);
        recorder
    }

    pub fn note(&mut self, world: &World, change: &Change) {
        match change {
            Change::Machine(id, state) => self.note_state(id, *state, world.now),
            Change::Edited(group) => self.note_version(world, *group),
            Change::Set { pool, from, to, .. } if from != to => {
                let scaled = world.pool(*pool);
                let replicas = |set: &MachineSet| set.replicas + set.shelved;
                let (old, new) = (scaled.old_sets().iter().map(replicas).sum(), scaled.new_set().map_or(0, replicas));
                let scaling = Scaling { at: world.now, old, new };
                let scalings = &mut self.lane(Group::Pool(*pool)).scalings;
                if scalings.last() != Some(&scaling) {
                    scalings.push(scaling);
                }
            }
            _ => {}
        }
    }

    pub fn note_hold(&mut self, group: Group, hold: Option<ClosedGate>, now: Timestamp) {
        let reason = hold.as_ref().map(ClosedGate::reason);
        let holds = &mut self.lane(group).holds;
        let open = holds.last_mut().filter(|span| span.to == OPEN);
        if open.as_ref().map(|span| span.what) != reason {
            if let Some(span) = open {
                span.to = now;
            }
            holds.extend(reason.map(|what| Span { from: now, to: OPEN, what }));
        }
        match hold {
            Some(_) if matches!(reason, Some(Reason::OutsideWindow | Reason::Frozen)) => {}
            Some(hold) => drop(self.held.insert(group, hold)),
            None => drop(self.held.remove(&group)),
        }
    }

    /// Ends an instant.
    pub fn count_down(&mut self, world: &World) {
        for group in std::mem::take(&mut self.moved) {
            let down = down(world, group);
            let series = &mut self.lane(group).down;
            let before = series.last().map_or(0, |(_, down)| *down);
            series.extend((down != before).then_some((world.now, down)));
            if matches!(group, Group::Pool(_)) {
                self.workers_down = self.workers_down + down - before;
            }
        }
        self.most_down = self.most_down.max(self.workers_down);
    }

    pub fn finish(mut self, world: &World) -> Forecast {
        let (end, mut node_time_lost) = (self.last_move, SignedDuration::ZERO);
        let lanes = world.groups().filter_map(|group| {
            let mut lane = self.lanes.remove(&group)?;
            cut_off(&mut lane.machines, end);
            cut_off(&mut lane.holds, end);
            lane.obstacle = match group {
                Group::ControlPlane(cluster) => obstacle::of_control_plane(world, cluster, self.held.remove(&group)),
                Group::Pool(pool) => {
                    node_time_lost += time_down(&lane, end);
                    obstacle::of_pool(world, pool, self.held.remove(&group))
                }
            };
            Some(lane)
        });
        let lanes = lanes.collect();
        Forecast { start: self.start, end, lanes, most_down: self.most_down, node_time_lost, approvals: self.approvals }
    }

    fn note_version(&mut self, world: &World, group: Group) {
        let version = match group {
            Group::ControlPlane(index) => {
                world.site.clusters[index].control_plane.as_ref().and_then(|p| p.version.clone())
            }
            Group::Pool(pool) => world.pool(pool).version.clone(),
        };
        let versions = &mut self.lane(group).versions;
        versions.extend(version.filter(|version| versions.last() != Some(version)));
    }

    fn note_state(&mut self, id: &MachineId, state: Option<State>, now: Timestamp) {
        let state = match state {
            Some(State::Released) => Some(State::Cleaning),
            state => state.filter(|state| state.is_in_flight()),
        };
        self.moved.insert(id.group);
        let open = self.open.get(id).copied();
        let lane = self.lane(id.group);
        if open.map(|span| lane.machines[span].what.state) == state {
            return;
        }
        match (open, state) {
            (_, Some(State::Draining)) => lane.deleted += 1,
            (None, Some(state)) if state.is_coming() => lane.created += 1,
            _ => {}
        }
        if let Some(span) = open {
            lane.machines[span].to = now;
        }
        lane.active.get_or_insert(Span { from: now, to: now, what: () }).to = now;
        let next = lane.machines.len();
        if let Some(state) = state {
            lane.machines.push(Span { from: now, to: OPEN, what: MachineSpan { name: id.name.clone(), state } });
            self.open.insert(id.clone(), next);
        } else {
            self.open.remove(id);
        }
        self.last_move = now;
    }

    fn lane(&mut self, group: Group) -> &mut Lane {
        self.lanes.entry(group).or_insert_with(|| empty_lane(group))
    }
}

fn empty_lane(group: Group) -> Lane {
    Lane {
        group,
        active: None,
        obstacle: None,
        machines: Vec::new(),
        holds: Vec::new(),
        versions: Vec::new(),
        scalings: Vec::new(),
        down: Vec::new(),
        created: 0,
        deleted: 0,
    }
}

fn cut_off<T>(spans: &mut Vec<Span<T>>, end: Timestamp) {
    spans.retain_mut(|span| {
        span.to = span.to.min(end);
        span.from < span.to
    });
}

/// The sum, over the lane's nodes, of the time that each was down.
fn time_down(lane: &Lane, end: Timestamp) -> SignedDuration {
    let ends = lane.down.iter().skip(1).map(|(at, _)| *at).chain([end]);
    let stretches = lane.down.iter().zip(ends);
    stretches.map(|(&(from, down), to)| to.duration_since(from) * i32::try_from(down).unwrap_or(i32::MAX)).sum()
}

fn down(world: &World, group: Group) -> u32 {
    match group {
        Group::ControlPlane(cluster) => {
            let plane = world.site.clusters[cluster].control_plane.as_ref().filter(|plane| !plane.machines.is_empty());
            plane.map_or(0, |plane| {
                plane.replicas.unwrap_or(0).saturating_sub(count(plane.machines.iter().filter(|m| m.is_available())))
            })
        }
        Group::Pool(pool) => world.site.clusters[pool.0].missing(world.pool(pool)),
    }
}

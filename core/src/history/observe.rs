//! Brings a record up to date with a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Act, ActKind, Fate, MOST_ACTS, MOST_MACHINES, MachineRecord, Outcome, Record, Stage, Wait};
use crate::model::{Cluster, Host, Machine, MachineSet, Pool, State, count};
use crate::names::{APPROVED_BY, RESUMED_BY};
use crate::plan::{ClosedGate, Held, domain_of};
use crate::settings::{Settings, holds, own_holds};
use crate::text::whole_second;
use crate::text::{plain, quoted_report};

/// A paced pool at one moment.
pub struct Sighting<'a> {
    pub cluster: &'a Cluster,
    pub pool: &'a Pool,
    pub hosts: &'a [Host],
    pub held: Option<&'a Held>,
    pub now: Timestamp,
    /// This manager has watched the pool since the record's last change, so what is new has only just happened.
    pub follows_on: bool,
}

/// The start or the end of a rebuild, for an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct News {
    pub reason: &'static str,
    pub message: String,
}

const FAILED: &str = "RebuildFailed";

impl News {
    pub fn is_bad(&self) -> bool {
        self.reason == FAILED
    }
}

impl Record {
    /// The record of the pool's rollout, with no Machine yet. `None` if it has none.
    pub fn open(cluster: &Cluster, pool: &Pool) -> Option<Self> {
        let new = pool.new_set().filter(|_| pool.is_rolling())?;
        let left = pool.old_sets().iter().rfind(|set| !set.machines.is_empty()).or(pool.old_sets().last());
        Some(Self {
            cluster_name: cluster.name.clone(),
            pool: pool.name.clone(),
            revision: new.revision,
            changes: left.map(|old| changes(old, new)).unwrap_or_default(),
            started: whole_second(new.marks.rollout?),
            ..Self::default()
        })
    }

    /// Takes in what has happened, and ends the record if its rollout is over.
    pub fn observe(&mut self, seen: &Sighting) -> Vec<News> {
        let Some(own) = seen.pool.sets.iter().find(|set| set.revision == self.revision) else {
            self.end(Outcome::Superseded, seen.follows_on.then_some(seen.now));
            return Vec::new();
        };
        let is_current = seen.pool.new_set().is_some_and(|new| new.revision == self.revision);
        let (now, news) = (whole_second(seen.now), self.observe_machines(seen, own, is_current));
        if !is_current {
            let next_began = seen.pool.new_set().and_then(|new| new.marks.rollout);
            self.end(Outcome::Superseded, next_began.or(seen.follows_on.then_some(now)));
            return news;
        }
        self.progress = format!("{}/{}", count(own.machines.iter().filter(|m| m.is_available())), seen.pool.replicas);
        let reason = seen.held.map(|held| held.reason().to_string());
        if self.held.as_ref().map(|wait| &wait.reason) != reason.as_ref() {
            (self.seconds_held, self.held) = (self.time_held(now), reason.map(|reason| Wait { reason, since: now }));
        }
        self.observe_acts(seen, own, now);
        if !seen.pool.is_rolling() {
            // Unwatched, a rollout's end is known only if a Machine's coming up was the last thing to happen.
            let last = self.machines.iter().filter_map(|machine| machine.at(Stage::Available)).max();
            let is_known = self.machines.iter().all(|machine| machine.outcome != Fate::NotSeen);
            self.end(Outcome::Finished, if seen.follows_on { Some(now) } else { last.filter(|_| is_known) });
        }
        news
    }

    /// `None` if we did not see when.
    pub fn end(&mut self, outcome: Outcome, at: Option<Timestamp>) {
        if let Some(at) = at {
            self.seconds_held = self.time_held(at);
        }
        (self.outcome, self.ended, self.held) = (outcome, at.map(whole_second), None);
        self.machines.retain(|machine| machine.outcome != Fate::Untouched);
        for machine in self.machines.iter_mut().filter(|machine| machine.outcome == Fate::UnderWay) {
            machine.outcome = Fate::NotSeen;
        }
    }

    /// Every old Machine is entered from the start, so that none can go unrecorded while no manager runs.
    fn observe_machines(&mut self, seen: &Sighting, own: &MachineSet, is_current: bool) -> Vec<News> {
        let key = Settings::of_cluster(seen.cluster).for_pool(seen.pool).domain;
        let mut present: BTreeMap<_, _> = seen
            .cluster
            .states(seen.pool)
            .map(|(set, machine, state)| (&machine.name, (set, machine, state)))
            .collect();
        let mut news = Vec::new();
        let mut follow = |entry: &mut MachineRecord, (set, machine, state): (&MachineSet, &Machine, State)| {
            entry.reappear();
            let (before, host) = (entry.outcome, machine.host(seen.hosts));
            entry.node = entry.node.take().or_else(|| machine.node_name.as_deref().map(plain));
            entry.host = entry.host.take().or_else(|| host.map(|host| plain(&host.name)));
            entry.domain = entry.domain.take().or_else(|| domain_of(key.as_ref()?, machine, host).map(plain));
            entry.follow(machine, state, std::ptr::eq(set, own), seen.follows_on.then(|| whole_second(seen.now)));
            if own.failures.failed.iter().any(|failure| failure.machine == machine.name) && !machine.is_available() {
                entry.outcome = Fate::Failed;
            }
            news.extend(entry.news(before).filter(|_| seen.follows_on));
        };
        for entry in &mut self.machines {
            match present.remove(&entry.name) {
                Some(found) => follow(entry, found),
                None => entry.vanish(seen.follows_on.then(|| whole_second(seen.now))),
            }
        }
        let started = self.started;
        let is_concerned = |(set, machine, _): &(&MachineSet, &Machine, State)| {
            is_current && (!std::ptr::eq(*set, own) || machine.created >= started)
        };
        for found @ (set, machine, _) in present.into_values().filter(is_concerned) {
            if self.machines.len() >= MOST_MACHINES {
                self.is_full = true;
                break;
            }
            let mut entry = MachineRecord {
                name: machine.name.clone(),
                is_old: !std::ptr::eq(set, own),
                ..MachineRecord::default()
            };
            follow(&mut entry, found);
            self.machines.push(entry);
        }
        news
    }

    fn observe_acts(&mut self, Sighting { cluster, pool, held, .. }: &Sighting, own: &MachineSet, at: Timestamp) {
        let on_machines = pool.machines().flat_map(|machine| {
            own_holds(pool, &machine.annotations).map(|hold| (format!("machine/{}", machine.name), hold))
        });
        let on_cluster = holds(&cluster.annotations).map(|hold| (format!("cluster/{}", cluster.name), hold));
        let all = holds(&pool.annotations).map(|hold| (pool.name.clone(), hold)).chain(on_cluster).chain(on_machines);
        let standing: BTreeMap<_, _> = all.map(|(of, (who, why))| ((of, plain(who)), plain(why))).collect();
        let mut known = BTreeSet::new();
        for act in &self.acts {
            match act.what {
                ActKind::Hold => known.insert((act.of.clone(), act.by.clone())),
                ActKind::Release => known.remove(&(act.of.clone(), act.by.clone())),
                _ => false,
            };
        }
        let act = |what, (of, by): &(String, String), reason: &str| Act {
            at,
            what,
            of: of.clone(),
            by: by.clone(),
            reason: reason.to_owned(),
        };
        let placed =
            standing.iter().filter(|(hold, _)| !known.contains(hold)).map(|(hold, why)| act(ActKind::Hold, hold, why));
        let lifted =
            known.iter().filter(|hold| !standing.contains_key(hold)).map(|hold| act(ActKind::Release, hold, ""));
        let mut acts: Vec<_> = placed.chain(lifted).collect();

        let settings = Settings::of_cluster(cluster).for_pool(pool);
        let signed = |what, of: String, annotation| {
            let signature = pool.annotations.get(annotation).and_then(|text| text.strip_prefix(&format!("{of} by ")));
            let (who, why) = signature.map(|text| text.split_once(": ").unwrap_or((text, ""))).unwrap_or_default();
            act(what, &(of, plain(who)), &plain(why))
        };
        let halt = held.iter().flat_map(|held| held.gates()).find(|gate| matches!(gate, ClosedGate::Halted(_)));
        let halt_number = crate::failures::HaltNumber { revision: self.revision, ..own.failures.halt_number() };
        let once = [
            settings
                .approved
                .filter(|revision| *revision == self.revision)
                .map(|r| signed(ActKind::Approval, r.to_string(), APPROVED_BY)),
            halt.map(|gate| {
                act(ActKind::Halt, &(halt_number.to_string(), String::new()), &quoted_report(&gate.to_string()))
            }),
            settings
                .resumed
                .filter(|halt| halt.revision == self.revision)
                .map(|n| signed(ActKind::Resume, n.to_string(), RESUMED_BY)),
        ];
        acts.extend(
            once.into_iter()
                .flatten()
                .filter(|new| self.acts.iter().all(|old| (old.what, &old.of) != (new.what, &new.of))),
        );
        self.outcome = if halt.is_some() { Outcome::Halted } else { Outcome::Rolling };
        self.is_full |= self.acts.len() + acts.len() > MOST_ACTS;
        self.acts.extend(acts.into_iter().take(MOST_ACTS.saturating_sub(self.acts.len())));
    }
}

impl MachineRecord {
    /// A time is the Machine's own where it has one, and else when we saw the stage begin. None is changed
    /// later, since a move renews them all.
    fn follow(&mut self, machine: &Machine, its_state: State, is_in_own_set: bool, now: Option<Timestamp>) {
        if self.is_old && !is_in_own_set && !its_state.is_leaving() {
            return;
        }
        let (stage, own_time) = match its_state {
            State::Provisioning => (Some(Stage::Provisioning), None),
            State::Joining => (Some(Stage::Joining), None),
            State::UpdatingInPlace => (Some(Stage::Updating), machine.unavailable_since),
            State::Serving => (Some(Stage::Available), machine.available_since),
            State::Cleaning | State::Released => (Some(Stage::Cleaning), None),
            State::WaitingForHost | State::Down | State::Unseen | State::Draining => (None, None),
        };
        let is_new = std::mem::replace(&mut self.last_seen, stage) != stage;
        let times = [
            (!self.is_old).then_some((Stage::Created, machine.created)),
            machine.deleting_since.map(|since| (Stage::Draining, since)),
            stage.zip(own_time.or(now.filter(|_| is_new))),
        ];
        for (stage, time) in times.into_iter().flatten() {
            self.stages.entry(stage).or_insert(time);
        }
        self.outcome = match self.outcome {
            _ if !self.is_old && machine.is_condemned() => Fate::Failed,
            _ if its_state == State::Serving => Fate::Serving,
            Fate::Untouched => Fate::UnderWay,
            Fate::Serving if its_state.is_leaving() => Fate::UnderWay,
            unchanged => unchanged,
        };
    }

    fn vanish(&mut self, now: Option<Timestamp>) {
        if std::mem::replace(&mut self.is_gone, true) {
            return;
        }
        self.stages.extend(now.map(|now| (Stage::Gone, now)));
        if self.outcome != Fate::Failed {
            self.outcome = if now.is_some() { Fate::Removed } else { Fate::NotSeen };
        }
    }

    /// A live read can show a new Machine before the cache has it, and a pass in between takes it to be gone.
    fn reappear(&mut self) {
        if !self.is_old && !self.stages.contains_key(&Stage::Draining) && std::mem::take(&mut self.is_gone) {
            self.stages.remove(&Stage::Gone);
            if self.outcome != Fate::Failed {
                self.outcome = if self.stages.contains_key(&Stage::Available) { Fate::Serving } else { Fate::UnderWay };
            }
        }
    }

    fn news(&self, before: Fate) -> Option<News> {
        let (reason, what) = match (before, self.outcome) {
            (Fate::Untouched, Fate::UnderWay) if self.stages.contains_key(&Stage::Draining) => {
                ("RebuildStarted", "is being removed")
            }
            (Fate::Untouched, Fate::UnderWay) if self.is_old => ("RebuildStarted", "is being updated in place"),
            (Fate::UnderWay | Fate::Untouched, Fate::Serving) => ("RebuildFinished", "serves"),
            (Fate::UnderWay | Fate::Serving, Fate::Failed) => (FAILED, "has failed"),
            _ => return None,
        };
        let host = self.host.as_ref().map(|host| format!(" on host {host}")).unwrap_or_default();
        Some(News { reason, message: format!("Machine {}{host} {what}.", self.name) })
    }
}

fn changes(old: &MachineSet, new: &MachineSet) -> Vec<String> {
    let versions = old.template.version.as_ref().zip(new.template.version.as_ref()).map(|pair| ("version", pair));
    let templates = ["infrastructure", "bootstrap"].into_iter().zip(old.made_from.iter().zip(&new.made_from));
    let differing = versions.into_iter().chain(templates).filter(|(_, (before, after))| before != after);
    differing.map(|(what, (before, after))| format!("{what}: {} -> {}", plain(before), plain(after))).collect()
}

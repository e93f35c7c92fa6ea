//! Judges a run by replaying its changes in etcd's order, which no delay of one watch against another can disturb.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::State;
use crate::kinds::{MACHINE, POOL, SET};
use crate::{Kind, Object};

/// A moment in a run. Every edit returns the one just before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

impl Mark {
    pub fn of(written: &Object) -> Self {
        Self(written.resource_version())
    }
}

#[derive(Clone)]
pub(super) struct Change {
    pub mark: Mark,
    pub at: Instant,
    pub kind: Kind,
    pub object: Arc<Object>,
    pub gone: bool,
}

pub struct History(pub(super) Vec<Change>);

/// What happened to some pools during a span.
#[derive(Debug, Default)]
pub struct Record {
    /// The Machines that appeared, in order.
    pub created: Vec<String>,
    /// The Machines whose deletion began, in order.
    pub deleted: Vec<String>,
    /// The most Machines at once, deleting ones included.
    pub most_machines: usize,
    /// The most serving Machines by which the pools, together, fell short of their replicas.
    pub most_down: usize,
    /// The time for which Machines were down, summed over them.
    pub node_time_lost: Duration,
    /// Each change of the sets' `spec.replicas`, with the sets in order of creation.
    pub set_replicas: Vec<Vec<usize>>,
}

impl Record {
    /// Fails if a Machine was created or deleted.
    pub fn untouched(&self) -> Result<()> {
        let (created, deleted) = (&self.created, &self.deleted);
        ensure!(
            created.is_empty() && deleted.is_empty(),
            "no Machine should have come or gone, but {created:?} came and {deleted:?} went"
        );
        Ok(())
    }
}

impl History {
    pub(super) fn new(mut changes: Vec<Change>) -> Self {
        changes.sort_by_key(|change| change.mark);
        // A change had happened by the time that any later one was seen.
        for later in (1..changes.len()).rev() {
            changes[later - 1].at = changes[later - 1].at.min(changes[later].at);
        }
        Self(changes)
    }

    /// Shows `visit` each change in the span with the state after it, and the object as it was before.
    pub(super) fn replay(
        &self,
        span: &impl RangeBounds<Mark>,
        mut visit: impl FnMut(&Change, Option<&Object>, &State),
    ) {
        let mut state = State::default();
        let mut latest = BTreeMap::new();
        for change in &self.0 {
            let key = (change.kind, change.object.text("/metadata/uid"));
            let before = latest.insert(key, &*change.object);
            state.absorb(change);
            if span.contains(&change.mark) {
                visit(change, before, &state);
            }
        }
    }

    /// The first moment in the span at which `holds` did.
    pub fn first(&self, span: impl RangeBounds<Mark>, mut holds: impl FnMut(&State) -> bool) -> Option<Mark> {
        let mut found = None;
        self.replay(&span, |change, _, state| {
            found = found.or_else(|| holds(state).then_some(change.mark));
        });
        found
    }

    /// Fails unless `holds` did after every change in the span.
    pub fn always(
        &self,
        span: impl RangeBounds<Mark>,
        what: &str,
        mut holds: impl FnMut(&State) -> bool,
    ) -> Result<()> {
        if let Some(mark) = self.first(span, |state| !holds(state)) {
            let time = self.elapsed(..=mark);
            bail!("at {time:.1?} it was not so that {what}");
        }
        Ok(())
    }

    /// The time between the first and last changes of the span.
    pub fn elapsed(&self, span: impl RangeBounds<Mark>) -> Duration {
        let mut times = self.0.iter().filter(|c| span.contains(&c.mark)).map(|c| c.at);
        let ends = times.next().zip(times.next_back());
        ends.map(|(first, last)| last - first).unwrap_or_default()
    }

    pub fn record(&self, span: impl RangeBounds<Mark>, pools: &[&str]) -> Record {
        self.record_of(span, pools, |object| object.pool().is_some_and(|pool| pools.contains(&pool)))
    }

    /// The same, for the Machines and sets that `is_ours` picks.
    pub(crate) fn record_of(
        &self,
        span: impl RangeBounds<Mark>,
        pools: &[&str],
        is_ours: impl Fn(&Object) -> bool,
    ) -> Record {
        let mut record = Record::default();
        let mut sets = Vec::new();
        let mut previous: Option<(Instant, usize)> = None;
        self.replay(&(Bound::Unbounded, span.end_bound()), |change, before, state| {
            let object = &change.object;
            let ours = is_ours(object);
            if ours && change.kind == SET && before.is_none() {
                sets.push(object.name().to_owned());
            }
            if !span.contains(&change.mark) {
                return;
            }
            if ours && change.kind == MACHINE {
                if before.is_none() {
                    record.created.push(object.name().to_owned());
                }
                if (change.gone || object.is_deleting()) && !before.is_some_and(Object::is_deleting) {
                    record.deleted.push(object.name().to_owned());
                }
            }
            let machines = pools.iter().flat_map(|pool| state.machines(pool)).count();
            record.most_machines = record.most_machines.max(machines);

            let down = pools.iter().map(|pool| down(state, pool)).sum();
            record.most_down = record.most_down.max(down);
            if let Some((since, down)) = previous.replace((change.at, down)) {
                record.node_time_lost += (0..down).map(|_| change.at - since).sum::<Duration>();
            }

            let replicas = |set: &String| state.get(SET, set).map_or(0, Object::replicas);
            record.set_replicas.push(sets.iter().map(replicas).collect());
            record.set_replicas.dedup();
        });
        record
    }

    /// Strict surge, for every paced pool. A Machine may be on its way while its pool shrinks, so the limit is the
    /// highest that the pool has had; a scenario that shrinks a pool checks `most_machines` itself.
    pub fn keeps_strict_surge(&self) -> Result<()> {
        let mut limits = BTreeMap::new();
        let mut verdict = Ok(());
        self.replay(&(..), |change, before, state| {
            let object = &change.object;
            if change.kind == POOL {
                let limit = limits.entry(object.name().to_owned()).or_insert(0);
                *limit = surge_limit(object).max(*limit);
            } else if change.kind == MACHINE
                && before.is_none()
                && let Some(pool) = object.pool().and_then(|name| state.get(POOL, name))
                && pool.annotation("capi-pacer.io/enabled") == Some("true")
                && state.machines(pool.name()).count() > limits[pool.name()]
            {
                let (machine, limit) = (object.name(), limits[pool.name()]);
                verdict = Err(anyhow::anyhow!("{machine} took its pool past {limit} Machines"));
            }
        });
        verdict
    }
}

fn down(state: &State, pool: &str) -> usize {
    let replicas = state.get(POOL, pool).map_or(0, Object::replicas);
    replicas.saturating_sub(state.serving(pool))
}

fn surge_limit(pool: &Object) -> usize {
    let field = "/spec/rollout/strategy/rollingUpdate/maxSurge";
    let percent = pool.text(field).trim_end_matches('%').parse::<usize>();
    let surge = percent.map_or(pool.count(field), |p| (pool.replicas() * p).div_ceil(100));
    pool.replicas() + surge
}

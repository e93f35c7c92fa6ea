//! A fleet at a glance: how each wave stands, and what needs a person.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use pacer_core::model::{Phase, Standing};
use pacer_core::names::CONTROL_PLANE_POOL;
use pacer_core::plan::{Nature, Reason};

use super::document::{Cluster, Need, Pool, State, Wave};

/// `all` are the standings of the whole site, of which only some may be shown.
pub fn waves(shown: &[(&Cluster, &Standing)], all: &[&Standing], now: Timestamp) -> Vec<Wave> {
    let mut waves = BTreeMap::<_, Wave>::new();
    for (cluster, standing) in shown.iter().filter(|(_, standing)| standing.phase != Phase::Unreadable) {
        let wave = waves.entry(&standing.wave).or_default();
        (wave.fleet, wave.number) = (standing.wave.fleet.to_string(), standing.wave.number);
        let later = all.iter().filter(|other| standing.wave.precedes(&other.wave)).map(|other| other.bake);
        let baked = standing.baked_at(later.max().unwrap_or(SignedDuration::ZERO)).filter(|end| *end > now);
        let moves = |pool: &Pool| pool.state == State::Rolling || pool.machines.iter().any(|m| m.state.is_in_flight());
        let plane_moves = cluster.control_plane.as_ref().is_some_and(|plane| plane.busy && plane.rollout.is_none());
        *match standing.phase {
            Phase::Unreadable | Phase::Halted | Phase::RolledBack => &mut wave.failed,
            Phase::Rolling if plane_moves || cluster.rollouts().any(moves) => &mut wave.rolling,
            Phase::Rolling => &mut wave.waiting,
            Phase::Done { .. } if baked.is_some() => &mut wave.baking,
            Phase::Done { .. } => &mut wave.done,
        } += 1;
        wave.bakes_until = wave.bakes_until.max(baked.filter(|end| *end != Timestamp::MAX));
    }
    waves.into_values().collect()
}

/// What no wait would end.
pub fn needs(cluster: &Cluster, standing: Option<&Standing>) -> Vec<Need> {
    let whole = format!("cluster/{}", cluster.name);
    let need = |on: &str, reason: &str| Need {
        namespace: cluster.namespace.clone(),
        on: on.to_owned(),
        reason: reason.to_owned(),
    };
    let of_rollout = |pool: &Pool| {
        let needs_person = |name: &&String| {
            Reason::named(name).is_some_and(|reason| {
                reason.nature() == Nature::Fault || matches!(reason, Reason::AwaitingApproval | Reason::HeldByOperator)
            })
        };
        let stall = pool.reason.as_ref().filter(|_| pool.state == State::Stalled);
        let reason = stall
            .or_else(|| pool.reason.iter().chain(pool.gates.iter().map(|gate| &gate.reason)).find(needs_person))?;
        Some(need(if pool.name == CONTROL_PLANE_POOL { &whole } else { &pool.name }, reason))
    };
    let is_rolled_back = standing.is_some_and(|standing| standing.phase == Phase::RolledBack);
    is_rolled_back
        .then(|| need(&whole, "RolledBack"))
        .into_iter()
        .chain(cluster.rollouts().filter_map(of_rollout))
        .collect()
}

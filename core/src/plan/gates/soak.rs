//! `Soaking`: a rest for the whole Cluster after each rebuild.

use jiff::SignedDuration;

use crate::model::{Cluster, Pool};
use crate::plan::clock::Clock;
use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let before = planned.intent(step.pool);
    let (facts, soak) = (before.facts, before.facts.settings.soak?);
    // Giving back surge ends the rebuild that the surge began, so it does not wait for that half.
    let ends_own = step.effect.gives_back_surge;
    let own_surge = if ends_own { before.coming() } else { 0 };
    let rebuilds = planned.usage.clusters[step.pool.cluster].rebuilds;
    // The next surge waits for that removal, unless the pool is paused and will get none.
    let has_surplus = step.raises() && before.serving() > before.desired() && !facts.pool.paused;
    if has_surplus || rebuilds > own_surge.max(step.unblocks(planned, rebuilds)) {
        return Some(ClosedGate::Soaking { soak, until: None });
    }
    rest(facts.cluster, ends_own.then_some(facts.pool), soak, facts.clock)
}

/// Closed for `soak` after the last rebuild ended, leaving out the surge of the pool that gives it back.
pub fn rest(cluster: &Cluster, gives_back: Option<&Pool>, soak: SignedDuration, clock: &Clock) -> Option<ClosedGate> {
    let others = cluster.pools.iter().filter(|pool| gives_back.is_none_or(|own| pool.name != own.name));
    let plane = cluster.control_plane.iter().flat_map(|plane| &plane.machines);
    // A Machine that is down no longer says when it came up, but that was before it went down.
    let joined = others.flat_map(Pool::machines).chain(plane).filter_map(|m| m.available_since.or(m.unavailable_since));
    let shrunk =
        cluster.pools.iter().map(|pool| pool.shrunk_at).chain(cluster.paced_control_plane().map(|p| p.shrunk_at));
    let ended = joined.chain(shrunk.flatten()).max()?;
    clock.within(soak, ended).map(|until| ClosedGate::Soaking { soak, until: Some(until) })
}

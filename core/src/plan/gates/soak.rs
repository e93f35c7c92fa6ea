//! `Soaking`: a rest for the whole Cluster after each rebuild.

use crate::model::Pool;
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
    let pools = facts.cluster.pools.iter();
    let others = pools.clone().filter(|pool| !(ends_own && pool.name == facts.pool.name));
    let plane = facts.cluster.control_plane.iter().flat_map(|plane| &plane.machines);
    // A Machine that is down no longer says when it came up, but that was before it went down.
    let joined = others.flat_map(Pool::machines).chain(plane).filter_map(|m| m.available_since.or(m.unavailable_since));
    let ended = joined.chain(pools.filter_map(|pool| pool.shrunk_at)).max()?;
    facts.clock.within(soak, ended).map(|until| ClosedGate::Soaking { soak, until: Some(until) })
}

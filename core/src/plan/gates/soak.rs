//! `Soaking`: a rest for the whole Cluster after each rebuild.

use super::Trial;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    let Trial { member, before, step, ledger, clock, .. } = trial;
    let soak = member.settings.soak?;
    // Giving back surge ends the rebuild that the surge began, so it does not wait for that half.
    let ends_own = step.gives_back_surge();
    let own_surge = if ends_own { before.coming() } else { 0 };
    let rebuilds = ledger.account(member.id.0).rebuilds;
    // A surge waits for that removal. A pool with none to spare, or a paused one, gets none asked for.
    let has_surplus = step.raises && before.serving() > before.replicas && !member.pool.paused;
    if has_surplus || rebuilds > own_surge.max(ledger.waiting_on(before, step, rebuilds)) {
        return Some(Hold::Soaking { soak, until: None });
    }
    let pools = member.cluster.pools.iter();
    let others = pools.clone().filter(|pool| !(ends_own && pool.name == member.pool.name));
    let plane = member.cluster.control_plane.iter().flat_map(|plane| &plane.machines);
    let joined = others.flat_map(crate::model::Pool::machines).chain(plane).filter_map(|m| m.available_since);
    let ended = joined.chain(pools.filter_map(|pool| pool.shrunk_at)).max()?;
    clock.within(soak, ended).map(|until| Hold::Soaking { soak, until: Some(until) })
}

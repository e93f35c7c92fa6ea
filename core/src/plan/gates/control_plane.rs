//! `ControlPlaneBusy`. Each signal alone clears early or sets late, so all must say idle.

use crate::model::ControlPlane;
use crate::plan::closed::ClosedGate;
use crate::plan::facts::preflight::upgrade;
use crate::plan::planned::{Planned, PoolIndex};
use crate::text::some_of;

pub fn check(planned: &Planned, pool: PoolIndex) -> Option<ClosedGate> {
    let facts = planned.intent(pool).facts;
    if facts.settings.skip.control_plane {
        return None;
    }
    busy(facts.cluster.control_plane.as_ref()?).map(ClosedGate::ControlPlaneBusy)
}

/// Why the control plane is not idle.
pub fn busy(plane: &ControlPlane) -> Option<String> {
    let deleting: Vec<_> = plane.machines.iter().filter(|m| !m.is_live()).map(|m| &m.name).collect();
    let signs = [
        plane.behind.then(|| "has an edit that its controller has not seen".to_owned()),
        upgrade(plane),
        counters(plane).or_else(|| member_down(plane)),
        plane.rolling.as_ref().map(|condition| format!("reports {condition}")),
        (!deleting.is_empty()).then(|| format!("is deleting {}", some_of(deleting))),
    ];
    let signs: Vec<_> = signs.into_iter().flatten().collect();
    (!signs.is_empty()).then(|| format!("{} {} {}", plane.kind, plane.name, signs.join("; it ")))
}

fn counters(plane: &ControlPlane) -> Option<String> {
    let replicas = plane.replicas?;
    let counters = [
        (plane.counters.total, "in all"),
        (plane.counters.up_to_date, "up to date"),
        (plane.counters.available, "available"),
    ];
    if counters.iter().all(|(counter, _)| counter.is_none_or(|counter| counter == replicas)) {
        return None;
    }
    let counters: Vec<_> =
        counters.iter().filter_map(|(counter, what)| Some(format!("{} {what}", (*counter)?))).collect();
    let down: Vec<_> = plane.machines.iter().filter(|m| m.is_live() && !m.is_available()).map(|m| &m.name).collect();
    let down = if down.is_empty() { String::new() } else { format!(" (not Available: {})", some_of(down)) };
    Some(format!("wants {replicas} replicas and has {}{down}", counters.join(", ")))
}

/// Its counters follow a member's death only when its controller next runs.
fn member_down(plane: &ControlPlane) -> Option<String> {
    let down = some_of(plane.live().filter(|m| !m.is_available() && m.unavailable_since.is_some()).map(|m| &m.name));
    (!down.is_empty()).then(|| format!("has a Machine that is not Available: {down}"))
}

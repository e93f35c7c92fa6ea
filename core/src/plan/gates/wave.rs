//! `WaitingForWave`: the Clusters of a fleet roll in the order of their waves.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::model::{Phase, Standing};
use crate::plan::closed::{ClosedGate, WaveCause};
use crate::plan::planned::{Planned, PoolIndex};
use crate::version::Version;

/// The version that a rollout changes to, if it changes that.
pub enum Heading<'a> {
    ControlPlane(Option<&'a String>),
    Workers(Option<&'a String>),
}

pub fn check(planned: &Planned, index: PoolIndex) -> Option<ClosedGate> {
    let pool = planned.intent(index).facts.pool;
    let version = &pool.new_set()?.template.version;
    let changes = pool.old_sets().iter().any(|old| !old.machines.is_empty() && old.template.version != *version);
    closed(planned, index.cluster, &Heading::Workers(version.as_ref().filter(|_| changes)))
}

/// It names the lowest wave that stands in the way, and there the cause that most needs a person.
pub fn closed(planned: &Planned, cluster: usize, heading: &Heading) -> Option<ClosedGate> {
    let facts = &planned.clusters[cluster];
    let own = facts.settings.wave_in(&facts.cluster.namespace)?;
    let (Heading::ControlPlane(wanted) | Heading::Workers(wanted)) = heading;
    let wanted = wanted.and_then(|version| Version::parse(version));
    let cause = |other: &Standing| {
        let key = || other.cluster.clone();
        // Staging's workers may stay a minor behind for good, which says nothing against a control plane.
        let reached = match heading {
            Heading::ControlPlane(_) => other.control_plane_version.as_ref().or(other.version.as_ref()),
            Heading::Workers(_) => other.version.as_ref(),
        };
        let lacked = wanted.as_ref().filter(|wanted| reached.is_some_and(|reached| wanted.is_later_than(reached)));
        Some(match (other.phase, other.baked_at(facts.settings.bake), lacked) {
            (Phase::Unreadable, ..) => WaveCause::Unreadable(key()),
            (Phase::Halted, ..) => WaveCause::Halted(key()),
            (Phase::RolledBack, ..) => WaveCause::RolledBack(key()),
            (Phase::Rolling, ..) => WaveCause::Rolling,
            (_, Some(never), _) if never == Timestamp::MAX => WaveCause::Down(key()),
            (.., Some(version)) => WaveCause::LacksVersion(key(), version.to_string()),
            (_, baked, None) => WaveCause::Baking(Reverse(baked.filter(|end| facts.clock.now < *end)?)),
        })
    };
    let in_site = planned.clusters.iter().filter_map(|other| other.standing.as_ref());
    let earlier = in_site.chain(planned.site.others.standings.iter().map(AsRef::as_ref));
    let earlier = earlier.filter(|other| other.wave.precedes(&own) && other.cluster != facts.key);
    let (wave, cause) = earlier.filter_map(|other| Some((&other.wave, cause(other)?))).min()?;
    if let WaveCause::Baking(Reverse(end)) = cause {
        facts.clock.wake_at(end);
    }
    Some(ClosedGate::WaitingForWave(wave.clone(), cause))
}

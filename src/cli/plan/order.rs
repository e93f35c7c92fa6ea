//! The order in which a forecast takes a pool's servers, and so its domains.

use std::collections::BTreeMap;

use pacer_core::forecast;
use pacer_core::model::{Site, State};
use pacer_core::plan::Servers;
use pacer_core::settings::{DomainKey, Settings};
use pacer_core::text::some_of;

use super::document::{DomainSpan, Turn};
use crate::cli::times::whole_second;

pub fn turns(lane: &forecast::Lane, servers: &Servers) -> Vec<Turn> {
    let mut by_name: BTreeMap<_, _> = servers.all.iter().map(|server| (&server.machine, server)).collect();
    let removals =
        lane.machines.iter().filter(|span| matches!(span.what.state, State::Draining | State::UpdatingInPlace));
    let turn = |span: &forecast::Span<forecast::MachineSpan>| {
        Some(Turn { at: whole_second(span.from), server: by_name.remove(&span.what.name)?.into() })
    };
    removals.filter_map(turn).collect()
}

/// Each lasts until the next begins, and the last until the lane ends.
pub fn domains(lane: &forecast::Lane, turns: &[Turn]) -> Vec<DomainSpan> {
    let mut begins: Vec<_> = turns.iter().filter_map(|turn| Some((turn.server.domain.clone()?, turn.at))).collect();
    begins.dedup_by(|next, last| next.0 == last.0);
    let ends = begins.iter().skip(1).map(|(_, at)| *at).chain(lane.active.iter().map(|active| whole_second(active.to)));
    begins.iter().zip(ends).map(|((domain, from), to)| DomainSpan { domain: domain.clone(), from: *from, to }).collect()
}

/// Manifests seldom say where a Machine stands. The forecast then takes the slowest case.
pub fn assume_domains(site: &mut Site) -> Option<String> {
    let mut assumed = Vec::new();
    for cluster in &mut site.clusters {
        let defaults = Settings::of_cluster(cluster);
        for pool in cluster.pools.iter_mut().filter(|pool| pool.machines().next().is_some()) {
            let Some(key) = defaults.for_pool(pool).domain else { continue };
            let is_silent = pool.machines().all(|machine| match &key {
                DomainKey::FailureDomain => machine.failure_domain.is_none(),
                DomainKey::Label(key) => machine.host.is_none() && !machine.labels.contains_key(key),
            });
            if !is_silent {
                continue;
            }
            assumed.push(pool.name.clone());
            for (number, machine) in (1..).zip(pool.sets.iter_mut().flat_map(|set| &mut set.machines)) {
                match &key {
                    // It comes from the pool's template.
                    DomainKey::FailureDomain => machine.failure_domain = Some(pool.name.clone()),
                    DomainKey::Label(key) => {
                        drop(machine.labels.insert(key.clone(), format!("{}-{number}", pool.name)));
                    }
                }
            }
        }
    }
    let pools = some_of(&assumed);
    (!assumed.is_empty()).then(|| {
        format!("The files do not give the domains of {pools}, so as few servers as can be are taken to share one.")
    })
}

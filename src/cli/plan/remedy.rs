//! The remedies that the core finds, in words.

use pacer_core::forecast::remedy::{self, Step, Steps};
use pacer_core::forecast::{Forecast, Group, PoolId, Times};
use pacer_core::model::{Claim, Site};
use pacer_core::names::{FORGIVE, PREFIX};
use pacer_core::text::{counted, some_of};

use super::document::Remedy;
use super::proposal::Proposal;
use super::report::outcome;
use crate::cli::page::harmless;
use crate::cli::times::whole_second;
use crate::manifests::namespaces::UNNAMED;

pub fn find(proposal: &Proposal, times: Times, blocked: &Forecast) -> Vec<Remedy> {
    let Proposal { site, edits, .. } = proposal;
    let worded = remedy::find(site, edits, times, blocked).into_iter().map(|found| Remedy {
        steps: phrases(site, &found.steps),
        finish: whole_second(found.outcome.end),
        most_down: outcome(proposal, &found.outcome).most_down,
    });
    let mut remedies: Vec<_> = worded.collect();
    remedies.dedup();
    remedies
}

/// A phrase for each step, but one for the same step on several pools.
fn phrases(site: &Site, steps: &Steps) -> Vec<String> {
    let mut actions = Vec::<(String, Vec<String>)>::new();
    for (step, &count) in steps {
        let (action, object) = action_and_object(site, step, count);
        match actions.iter_mut().find(|(known, _)| *known == action) {
            Some((_, objects)) => objects.push(object),
            None => actions.push((action, vec![object])),
        }
    }
    actions.into_iter().map(|(action, objects)| harmless(&format!("{action} {}", objects.join(", ")))).collect()
}

fn action_and_object(site: &Site, step: &Step, count: u32) -> (String, String) {
    let pool = |&(cluster, pool): &PoolId| site.clusters[cluster].pools[pool].name.clone();
    let plane = |&index: &usize| site.clusters[index].control_plane.iter().map(|plane| &*plane.name).collect();
    match step {
        Step::AddHost(Claim { selector, namespace, .. }) => {
            let labels = if selector.matches_everything() { String::new() } else { format!(" with {selector}") };
            let site = match namespace.as_deref() {
                None => "in any namespace".to_owned(),
                Some(UNNAMED) => "beside the others".to_owned(),
                Some(name) => format!("in namespace {name}"),
            };
            (format!("add {}{labels}", counted(count, "host")), site)
        }
        Step::DeleteFirst(id) => (format!("set {PREFIX}replace: delete-first-if-no-spare on"), pool(id)),
        Step::ControlPlaneDeletesFirst(index) => ("set maxSurge: 0 on".to_owned(), plane(index)),
        Step::UpgradeControlPlane(index, version) => (format!("set version: {version} on"), plane(index)),
        Step::CreateTemplates(_, missing) => ("create".to_owned(), some_of(missing)),
        Step::Release(id) if forgives(site, *id) => (format!("remove {FORGIVE} and any hold from"), pool(id)),
        Step::Release(id) => ("lift the holds on".to_owned(), pool(id)),
        Step::MendSettings(id) => ("mend or remove the invalid settings of".to_owned(), pool(id)),
        Step::Unpause(Group::Pool(id)) if !site.clusters[id.0].paused => ("unpause".to_owned(), pool(id)),
        Step::Unpause(group) => ("unpause Cluster".to_owned(), site.clusters[group.cluster()].name.clone()),
        Step::RollingUpdate(id) => ("use the strategy RollingUpdate on".to_owned(), pool(id)),
        Step::MendMachines(_, broken) => ("repair".to_owned(), some_of(broken)),
    }
}

fn forgives(site: &Site, (cluster, pool): PoolId) -> bool {
    let (cluster, pool) = (&site.clusters[cluster], &site.clusters[cluster].pools[pool]);
    let machines = pool.machines().map(|machine| &machine.annotations);
    machines.chain([&pool.annotations, &cluster.annotations]).any(|annotations| annotations.contains_key(FORGIVE))
}

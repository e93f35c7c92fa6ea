//! The remedies that the core finds, in words.

use pacer_core::forecast::remedy::{self, Object, Step, Steps};
use pacer_core::forecast::{Forecast, PoolId, Times};
use pacer_core::model::{Claim, Site};
use pacer_core::names::{ENABLED, FORGIVE, PREFIX};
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
    let name = |object: &Object| match object {
        Object::Cluster(cluster) => format!("Cluster {}", site.clusters[*cluster].name),
        Object::Pool(id) => pool(id),
        Object::Machine(_, name) => format!("Machine {name}"),
    };
    let is_k0s =
        |&index: &usize| site.clusters[index].control_plane.iter().any(|plane| plane.kind == "K0sControlPlane");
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
        Step::ControlPlaneDeletesFirst(index) if is_k0s(index) => {
            ("set updateStrategy: RecreateDeleteFirst on".to_owned(), plane(index))
        }
        Step::ControlPlaneDeletesFirst(index) => ("set maxSurge: 0 on".to_owned(), plane(index)),
        Step::UpgradeControlPlane(index, version) => (format!("set version: {version} on"), plane(index)),
        Step::CreateTemplates(_, missing) => ("create".to_owned(), some_of(missing)),
        Step::Release(object) => ("lift the holds on".to_owned(), name(object)),
        Step::Unset(object, key) if key == FORGIVE => (format!("remove {key} from"), name(object)),
        Step::Unset(object, key) => (format!("fix or remove {key} on"), name(object)),
        Step::Enable(id) => (format!("set {ENABLED}: \"true\" on"), pool(id)),
        Step::Unpause(object) => ("unpause".to_owned(), name(object)),
        Step::Resume(id) => ("resume".to_owned(), pool(id)),
        Step::EndStalls(cluster) => ("end the stall in".to_owned(), name(&Object::Cluster(*cluster))),
        Step::RollingUpdate(id) => ("use the strategy RollingUpdate on".to_owned(), pool(id)),
        Step::MendMachines(_, broken) => ("repair".to_owned(), some_of(broken)),
    }
}

//! What is waited for, and whether a status ends the wait.

use anyhow::{Result, bail, ensure};
use pacer_core::model::{self, Site};
use pacer_core::names::{CONTROL_PLANE_POOL, ENABLED};
use pacer_core::plan::{self, Reason};
use pacer_core::text::{plain, some_of};

use crate::cli::exit::Exit;
use crate::cli::status::Question;
use crate::cli::status::document::{Cluster, ControlPlane, Pool, State, Status};
use crate::cli::target::rollout_name;

/// The pool that was named, or else every paced pool and its control plane.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub is_one_pool: bool,
}

/// How the wait ends, and the sentence that says so.
pub type Ending = (Exit, String);

impl Awaited {
    /// A wrong namespace must not pass for a finished rollout.
    pub fn require_something(self, status: &Status, site: &Site, question: &Question) -> Result<()> {
        if !self.is_one_pool {
            let (paced, of) = (self.clusters(status), question.target.map(|typed| format!(" of {}", plain(typed))));
            ensure!(!paced.is_empty(), "no pool{} in {} has {ENABLED}=true", of.unwrap_or_default(), question.place());
            if let Some(why) = paced.into_iter().find_map(|shown| find(site, shown)?.unreadable().next()) {
                bail!("cannot tell when the control plane is done, so name a pool: {why}");
            }
        }
        Ok(())
    }

    /// With the control planes that are paced.
    pub fn pools(self, status: &Status) -> impl Iterator<Item = (&Cluster, &Pool)> {
        let all = status.clusters.iter().flat_map(|cluster| cluster.rollouts().map(move |pool| (cluster, pool)));
        // A pool that is named waits behind its control plane, so a stall of that must end the wait too.
        all.filter(move |(_, pool)| match (self.is_one_pool, pool.name == CONTROL_PLANE_POOL) {
            (true, true) => pool.state == State::Stalled,
            (true, false) => true,
            (false, _) => pool.paced,
        })
    }

    /// The Clusters of the pools that are waited for.
    pub fn clusters(self, status: &Status) -> Vec<&Cluster> {
        let mut clusters: Vec<_> = self.pools(status).map(|(cluster, _)| cluster).collect();
        clusters.dedup_by_key(|cluster| (&cluster.namespace, &cluster.name));
        clusters
    }

    /// The control planes that are waited for, each with its name.
    pub fn control_planes(self, status: &Status) -> impl Iterator<Item = (String, &ControlPlane)> {
        let clusters = if self.is_one_pool { Vec::new() } else { self.clusters(status) };
        clusters.into_iter().filter_map(|cluster| {
            let plane = cluster.control_plane.as_ref()?;
            Some((format!("{}/{}", cluster.namespace, plane.name), plane))
        })
    }

    pub fn unfinished(self, status: &Status) -> Vec<String> {
        let planes = self.control_planes(status).filter_map(|(name, plane)| {
            (plane.busy && plane.rollout.as_ref().is_none_or(Pool::is_finished)).then_some(name)
        });
        let pools = self.pools(status).filter(|(_, pool)| !pool.is_finished());
        planes.chain(pools.map(|(cluster, pool)| name(cluster, pool))).collect()
    }

    pub fn ending(self, status: &Status, site: &Site) -> Option<Ending> {
        if let Some(fault) = self.pools(status).find_map(|(cluster, pool)| fault(cluster, pool, site)) {
            return Some((Exit::Failure, fault));
        }
        if let Some((cluster, pool)) = self.pools(status).find(|(_, pool)| pool.state == State::Stalled) {
            let why = pool.message.as_deref().unwrap_or_default();
            return Some((Exit::Stalled, format!("{} has stalled. {why}", name(cluster, pool))));
        }
        // A script tests the canaries next, so they must be up.
        let awaits_approval = |cluster: &Cluster, pool: &Pool| {
            let neighbours = site.clusters.iter().filter(|other| other.namespace == cluster.namespace);
            pool.state == State::Held
                && pool.waits_for(Reason::AwaitingApproval)
                && !pool.machines.iter().any(|machine| machine.state.is_in_flight())
                && neighbours.flat_map(|other| &other.pools).any(|other| other.name == pool.name && is_still(other))
        };
        if let Some((cluster, pool)) = self.pools(status).find(|(cluster, pool)| awaits_approval(cluster, pool)) {
            let command = pool.command.as_deref().unwrap_or_default();
            return Some((
                Exit::AwaitingApproval,
                format!("{} awaits approval. To go on, run:\n  {command}", name(cluster, pool)),
            ));
        }
        let all = some_of(self.pools(status).map(|(cluster, pool)| name(cluster, pool)));
        if all.is_empty() {
            return Some((Exit::Failure, format!("no pool has {ENABLED}=true any more")));
        }
        let left = self.pools(status).filter(|(_, pool)| pool.only_kept_left).flat_map(|(_, pool)| &pool.kept);
        let left = left.fold(String::new(), |lines, server| format!("{lines}\nKept: {server}."));
        self.unfinished(status).is_empty().then(|| (Exit::Success, format!("Finished: {all}.{left}")))
    }
}

pub fn name(cluster: &Cluster, pool: &Pool) -> String {
    format!("{}/{}", cluster.namespace, rollout_name(&cluster.name, &pool.name))
}

fn find<'a>(site: &'a Site, shown: &Cluster) -> Option<&'a model::Cluster> {
    let key = (&shown.namespace, &shown.name);
    site.clusters.get(site.clusters.binary_search_by_key(&key, |other| (&other.namespace, &other.name)).ok()?)
}

/// Why this pool is not paced as its owner believes, rolling or not. No wait would change that.
fn fault(shown: &Cluster, pool: &Pool, site: &Site) -> Option<String> {
    let cluster = find(site, shown)?;
    let plane = (pool.name == CONTROL_PLANE_POOL).then(|| cluster.control_plane_as_pool()).flatten();
    let paced = cluster.pools.iter().chain(&plane).find(|other| other.name == pool.name && other.is_enabled())?;
    let name = name(shown, pool);
    if let Some(why) = cluster.not_enforced() {
        return Some(format!("{name} is {}. {why}", Reason::NotEnforced));
    }
    let mistakes = plan::mistakes(site, cluster, paced);
    mistakes.first().map(|mistake| format!("{name} cannot roll: {mistake}"))
}

/// Whether every step that has been permitted is complete.
fn is_still(pool: &model::Pool) -> bool {
    let has_no_hole = pool.sets.iter().map(|set| set.replicas).sum::<u32>() >= pool.replicas;
    has_no_hole
        && pool.sets.iter().all(|set| {
            set.marks.permit.is_none_or(|permit| permit.replicas == set.replicas)
                && model::count(&set.machines) == set.replicas
                && !set.machines.iter().any(|machine| set.is_building(machine))
        })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use pacer_core::marks::Permit;

    use super::*;

    #[test]
    fn a_canary_is_not_up_while_it_is_only_permitted_or_asked_for() {
        let serving = model::Machine::serving(String::new(), Timestamp::MIN);
        let pool = |old: u32, new, machines, permit: Option<u32>| {
            let set = |replicas, machines| model::MachineSet { replicas, machines, ..Default::default() };
            let mut sets = vec![set(old, vec![serving.clone(); old as usize]), set(new, machines)];
            sets[1].marks.permit = permit.map(|replicas| Permit { replicas, expires: Timestamp::MAX });
            model::Pool { replicas: 2, sets, ..Default::default() }
        };
        assert!(!is_still(&pool(2, 0, vec![], Some(1))), "permitted");
        assert!(!is_still(&pool(2, 1, vec![], None)), "not yet created");
        assert!(!is_still(&pool(1, 0, vec![], None)), "a hole");
        assert!(!is_still(&pool(2, 1, vec![model::Machine::default()], None)), "being built");
        assert!(is_still(&pool(2, 1, vec![serving.clone()], None)));
    }
}

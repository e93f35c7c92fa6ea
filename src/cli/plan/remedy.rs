//! What would let an upgrade finish. No remedy is guessed: each has been forecast, and so has each
//! of its steps' absence.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pacer_core::forecast::{Edit, Forecast, Group, Obstacle, Pacing, PoolId, Revision, forecast_with_topologies};
use pacer_core::model::{Claim, Host, Machine, Site, Stage, Template, Test};
use pacer_core::names::{FORGIVE, HOLD_PREFIX, PREFIX};
use pacer_core::plan::Reason;
use pacer_core::settings::Settings;
use pacer_core::text::{counted, some_of};
use pacer_core::version::Version;

use super::document::Remedy;
use crate::cli::page::harmless;
use crate::cli::times::{Times, whole_second};

/// Bounds the search on a large site. What is found by then still finishes, but may have a step to spare.
const MOST_FORECASTS: u32 = 48;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    AddHosts(Claim),
    DeleteFirst(PoolId),
    ControlPlaneDeletesFirst(usize),
    UpgradeControlPlane(usize, String),
    CreateTemplates(PoolId),
    Release(PoolId),
    MendSettings(PoolId),
    Unpause(Group),
    RollingUpdate(PoolId),
    MendMachines(usize),
}

/// Each step, and how many times it is taken.
type Steps = BTreeMap<Step, u32>;

#[derive(Clone, Copy, PartialEq)]
enum Means {
    Hosts,
    Settings,
}

struct Search<'a> {
    site: &'a Site,
    edits: &'a [Edit],
    times: Times,
    start: Timestamp,
    forecasts_left: u32,
}

pub fn find(site: &Site, edits: &[Edit], times: Times, blocked: &Forecast) -> Vec<Remedy> {
    let search =
        |means| Search { site, edits, times, start: blocked.start, forecasts_left: MOST_FORECASTS }.run(blocked, means);
    let mut remedies: Vec<_> = [Means::Hosts, Means::Settings].into_iter().filter_map(search).collect();
    remedies.dedup();
    remedies
}

impl Search<'_> {
    fn run(mut self, blocked: &Forecast, means: Means) -> Option<Remedy> {
        let (mut steps, mut outcome) = (Steps::new(), blocked.clone());
        while outcome.finish().is_none() {
            let before = steps.clone();
            for step in self.candidates(&outcome, &before, means) {
                // Doubling reaches any number of hosts in a few rounds.
                let doubles = matches!(step, Step::AddHosts(_));
                steps
                    .entry(step)
                    .and_modify(|count| *count = if doubles && *count < 1 << 12 { *count * 2 } else { *count })
                    .or_insert(1);
            }
            outcome = (steps != before).then(|| self.attempt(&steps))??;
        }
        for step in steps.keys().cloned().collect::<Vec<_>>() {
            let mut too_few = None;
            while let Some(fewer) = Some(too_few.map_or(0, |few| u32::midpoint(few, steps[&step])))
                .filter(|fewer| Some(*fewer) != too_few && *fewer < steps[&step])
            {
                let mut trial = steps.clone();
                trial.insert(step.clone(), fewer);
                match self.attempt(&trial).filter(|outcome| outcome.finish().is_some()) {
                    Some(finished) => (steps, outcome) = (trial, finished),
                    None => too_few = Some(fewer),
                }
            }
        }
        steps.retain(|_, count| *count > 0);
        (!steps.is_empty()).then(|| Remedy {
            steps: self.words(&steps),
            finish: whole_second(outcome.end),
            most_down: outcome.most_down,
        })
    }

    fn attempt(&mut self, steps: &Steps) -> Option<Forecast> {
        self.forecasts_left = self.forecasts_left.checked_sub(1)?;
        let (mut site, mut edits) = (self.site.clone(), self.edits.to_vec());
        for (step, &count) in steps {
            (0..count).for_each(|_| step.take(&mut site, &mut edits, self.start));
        }
        Some(forecast_with_topologies(&site, &edits, self.times.for_forecast(), Pacing::Paced, self.start))
    }

    fn candidates(&self, outcome: &Forecast, taken: &Steps, means: Means) -> BTreeSet<Step> {
        let of_lane = |group: Group, obstacle: &Obstacle| {
            let cluster = group.cluster();
            let reason = if let Obstacle::Held(hold) = obstacle { Some(hold.reason()) } else { None };
            let is_hostless = matches!(obstacle, Obstacle::Stuck(stuck) if stuck.stage == Stage::WaitingForHost);
            match (group, obstacle, reason) {
                _ if is_hostless || reason == Some(Reason::NoSpareHost) => {
                    let setting =
                        self.deleting_first(group).filter(|step| means == Means::Settings && !taken.contains_key(step));
                    setting.or_else(|| self.claim(group).map(Step::AddHosts))
                }
                (_, Obstacle::Paused, _) => Some(Step::Unpause(group)),
                (Group::Pool(pool), Obstacle::OnDelete, _) => Some(Step::RollingUpdate(pool)),
                (Group::Pool(pool), _, Some(Reason::InvalidSetting)) => Some(Step::MendSettings(pool)),
                (Group::Pool(pool), _, Some(Reason::HeldByOperator)) => Some(Step::Release(pool)),
                (Group::Pool(pool), Obstacle::Preflight(_), _)
                | (Group::Pool(pool), _, Some(Reason::PreflightFailing)) => {
                    let template = self.template(pool)?;
                    let plane =
                        self.site.clusters[cluster].control_plane.as_ref().and_then(|plane| plane.version.as_deref());
                    let minor = |version: &str| Version::parse(version).map(|version| version.minor());
                    // A control plane goes up one minor at a time.
                    let next = template
                        .version
                        .clone()
                        .filter(|own| minor(own) == plane.and_then(minor).map(|minor| minor + 1));
                    let create = Some(Step::CreateTemplates(pool))
                        .filter(|step| !template.missing.is_empty() && !taken.contains_key(step));
                    create.or(next.map(|version| Step::UpgradeControlPlane(cluster, version)))
                }
                _ => (!self.broken(cluster).is_empty()).then_some(Step::MendMachines(cluster)),
            }
        };
        outcome.lanes.iter().filter_map(|lane| of_lane(lane.group, lane.obstacle.as_ref()?)).collect()
    }

    fn deleting_first(&self, group: Group) -> Option<Step> {
        let cluster = &self.site.clusters[group.cluster()];
        match group {
            Group::Pool(pool) => cluster.pools[pool.1].is_enabled().then_some(Step::DeleteFirst(pool)),
            // With fewer, etcd would lose its quorum.
            Group::ControlPlane(index) => {
                (cluster.control_plane.as_ref()?.replicas? >= 3).then_some(Step::ControlPlaneDeletesFirst(index))
            }
        }
    }

    /// What the pool's new Machines are made from.
    fn template(&self, id: PoolId) -> Option<&Template> {
        let pool = &self.site.clusters[id.0].pools[id.1];
        let edit = self.edits.iter().find_map(|edit| match edit {
            Edit::Pool { pool, to } if *pool == id => Some(to),
            _ => None,
        });
        match edit {
            Some(Revision::New(template)) => Some(template),
            Some(Revision::Existing(name)) => pool.sets.iter().find(|set| set.name == *name).map(|set| &set.template),
            None => pool.new_set().map(|set| &set.template),
        }
    }

    /// Without its owner, so that pools which take the same hosts share them.
    fn claim(&self, group: Group) -> Option<Claim> {
        let claim = match group {
            Group::Pool(pool) => self.template(pool)?.claim.clone(),
            Group::ControlPlane(cluster) => self.site.clusters[cluster].control_plane.as_ref()?.claim.clone(),
        };
        claim.map(|claim| Claim { owner: String::new(), reuses_hosts: false, ..claim })
    }

    fn broken(&self, cluster: usize) -> Vec<&str> {
        let machines = self.site.clusters[cluster].machines();
        machines.filter(|machine| is_broken(machine, &self.site.hosts)).map(|machine| machine.name.as_str()).collect()
    }

    /// A phrase for each step, but one for the same step on several pools.
    fn words(&self, steps: &Steps) -> Vec<String> {
        let pool = |&(cluster, pool): &PoolId| self.site.clusters[cluster].pools[pool].name.clone();
        let plane = |&index: &usize| self.site.clusters[index].control_plane.iter().map(|plane| &*plane.name).collect();
        let mut phrases = Vec::<(String, Vec<String>)>::new();
        for (step, &count) in steps {
            let (phrase, object): (String, String) = match step {
                Step::AddHosts(claim) => {
                    let labels = if claim.selector.matches_everything() {
                        String::new()
                    } else {
                        format!(" with {}", claim.selector)
                    };
                    let namespace =
                        claim.namespace.as_ref().map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
                    (format!("add {}{labels} in", counted(count, "host")), namespace)
                }
                Step::DeleteFirst(id) => (format!("set {PREFIX}replace: delete-first-if-no-spare on"), pool(id)),
                Step::ControlPlaneDeletesFirst(index) => ("set maxSurge: 0 on".to_owned(), plane(index)),
                Step::UpgradeControlPlane(index, version) => (format!("set version: {version} on"), plane(index)),
                Step::CreateTemplates(id) => (
                    "create".to_owned(),
                    some_of(self.template(*id).into_iter().flat_map(|template| &template.missing)),
                ),
                Step::Release(id) => ("lift the holds on".to_owned(), pool(id)),
                Step::MendSettings(id) => ("mend or remove the invalid settings of".to_owned(), pool(id)),
                Step::Unpause(Group::Pool(id)) if !self.site.clusters[id.0].paused => ("unpause".to_owned(), pool(id)),
                Step::Unpause(group) => {
                    ("unpause Cluster".to_owned(), self.site.clusters[group.cluster()].name.clone())
                }
                Step::RollingUpdate(id) => ("use the strategy RollingUpdate on".to_owned(), pool(id)),
                Step::MendMachines(index) => ("repair".to_owned(), some_of(self.broken(*index))),
            };
            match phrases.iter_mut().find(|(known, _)| *known == phrase) {
                Some((_, objects)) => objects.push(object),
                None => phrases.push((phrase, vec![object])),
            }
        }
        phrases.into_iter().map(|(phrase, objects)| harmless(&format!("{phrase} {}", objects.join(", ")))).collect()
    }
}

impl Step {
    fn take(&self, site: &mut Site, edits: &mut Vec<Edit>, now: Timestamp) {
        match *self {
            Self::AddHosts(ref claim) => site.hosts.push(host_for(claim)),
            Self::DeleteFirst((cluster, pool)) => {
                let annotations = &mut site.clusters[cluster].pools[pool].annotations;
                annotations.insert(format!("{PREFIX}replace"), "delete-first-if-no-spare".to_owned());
            }
            Self::ControlPlaneDeletesFirst(index) => {
                site.clusters[index].control_plane.iter_mut().for_each(|plane| plane.deletes_first = true);
                for edit in edits {
                    if let Edit::ControlPlane { cluster, surges, .. } = edit {
                        *surges &= *cluster != index;
                    }
                }
            }
            Self::UpgradeControlPlane(cluster, ref version) => {
                let surges = site.clusters[cluster].control_plane.as_ref().is_some_and(|plane| !plane.deletes_first);
                edits.push(Edit::ControlPlane { cluster, version: Some(version.clone()), surges });
            }
            Self::CreateTemplates(id) => {
                site.clusters[id.0].pools[id.1].sets.iter_mut().for_each(|set| set.template.missing.clear());
                for edit in edits {
                    match edit {
                        Edit::Pool { pool, to: Revision::New(template) } if *pool == id => template.missing.clear(),
                        _ => {}
                    }
                }
            }
            Self::Release((cluster, pool)) => {
                let cluster = &mut site.clusters[cluster];
                let pool = &mut cluster.pools[pool];
                let machines = pool.sets.iter_mut().flat_map(|set| &mut set.machines).map(|m| &mut m.annotations);
                for annotations in machines.chain([&mut pool.annotations, &mut cluster.annotations]) {
                    annotations.retain(|key, _| !key.starts_with(HOLD_PREFIX) && key != FORGIVE);
                }
            }
            Self::MendSettings((cluster, pool)) => {
                let cluster = &mut site.clusters[cluster];
                let problems = Settings::of_cluster(cluster).for_pool(&cluster.pools[pool]).problems;
                for annotations in [&mut cluster.pools[pool].annotations, &mut cluster.annotations] {
                    annotations
                        .retain(|key, _| !problems.iter().any(|problem| problem.starts_with(&format!("{key}="))));
                }
            }
            Self::Unpause(group) => {
                let cluster = &mut site.clusters[group.cluster()];
                cluster.paused = false;
                if let Group::Pool((_, pool)) = group {
                    (cluster.pools[pool].paused, cluster.pools[pool].frozen) = (false, false);
                }
            }
            Self::RollingUpdate((cluster, pool)) => {
                let pool = &mut site.clusters[cluster].pools[pool];
                (pool.on_delete, pool.max_surge) = (false, 1);
            }
            Self::MendMachines(cluster) => {
                let cluster = &mut site.clusters[cluster];
                let workers =
                    cluster.pools.iter_mut().flat_map(|pool| &mut pool.sets).flat_map(|set| &mut set.machines);
                for machine in workers.chain(cluster.control_plane.iter_mut().flat_map(|plane| &mut plane.machines)) {
                    if is_broken(machine, &site.hosts) {
                        machine.host.into_iter().for_each(|host| site.hosts[host].fault = None);
                        machine.available_since = (machine.is_live() && machine.joined).then_some(now);
                        (machine.unhealthy_since, machine.ranks_unhealthy, machine.condemned) = (None, false, false);
                    }
                }
            }
        }
    }
}

fn is_broken(machine: &Machine, hosts: &[Host]) -> bool {
    let has_faulty_host = machine.host.is_some_and(|host| hosts[host].fault.is_some());
    !machine.is_serving() && (has_faulty_host || (machine.is_live() && machine.joined))
}

/// A free host with just the labels that the claim asks for.
fn host_for(claim: &Claim) -> Host {
    let labels = claim.selector.terms.first().into_iter().flatten().filter_map(|requirement| {
        let value = match &requirement.test {
            Test::In(values) => values.first()?.clone(),
            Test::Exists => String::new(),
            Test::Above(bound) => bound.saturating_add(1).to_string(),
            Test::Below(bound) => bound.saturating_sub(1).to_string(),
            Test::NotIn(_) | Test::Absent => return None,
        };
        Some((requirement.key.clone(), value))
    });
    let namespace = claim.namespace.clone().unwrap_or_default();
    Host { provider: claim.provider, namespace, labels: labels.collect(), ..Host::default() }
}

//! What would let an upgrade finish. No remedy is guessed: each has been forecast, and so has each
//! of its steps' absence.

mod step;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::step::is_broken;
pub use self::step::{Object, Step};
use super::{Edit, Forecast, Group, Obstacle, Pacing, PoolId, Revision, Times, forecast_with_topologies};
use crate::model::{Claim, Site, State, Template};
use crate::names::{DOMAIN, ENABLED, FORGIVE, KEEP};
use crate::plan::{ClosedGate, Reason};
use crate::settings::{Mistake, Place, holds};
use crate::version::Version;

/// Bounds the search on a large site. What is found by then still finishes, but may have a step to spare.
const MOST_FORECASTS: u32 = 48;
const MOST_ADDED_HOSTS: u32 = 4096;

pub struct Remedy {
    pub steps: Steps,
    /// The forecast with those steps taken.
    pub outcome: Forecast,
}

/// Each step, and how many times it is taken.
pub type Steps = BTreeMap<Step, u32>;

/// What a search tries first against a lack of hosts.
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
    means: Means,
    forecasts_left: u32,
}

/// One remedy that prefers more hosts, and one that prefers other settings. They may be the same.
pub fn find(site: &Site, edits: &[Edit], times: Times, blocked: &Forecast) -> Vec<Remedy> {
    let search = |means| {
        let mut search = Search { site, edits, times, start: blocked.start, means, forecasts_left: MOST_FORECASTS };
        let enough = search.widen(blocked)?;
        Some(search.narrow(enough)).filter(|remedy| !remedy.steps.is_empty())
    };
    [Means::Hosts, Means::Settings].into_iter().filter_map(search).collect()
}

impl Search<'_> {
    /// Adds a step against each obstacle, until the forecast finishes or nothing is left to try.
    fn widen(&mut self, blocked: &Forecast) -> Option<Remedy> {
        let (mut steps, mut outcome) = (Steps::new(), blocked.clone());
        while outcome.finish().is_none() {
            let before = steps.clone();
            for step in self.candidates(&outcome, &before) {
                let count = match (&step, before.get(&step)) {
                    (_, None) => 1,
                    // Doubling reaches any number of hosts in a few rounds.
                    (Step::AddHost(_), Some(count)) => (count * 2).min(MOST_ADDED_HOSTS),
                    (_, Some(count)) => *count,
                };
                steps.insert(step, count);
            }
            if steps == before {
                return None;
            }
            outcome = self.attempt(&steps)?;
        }
        Some(Remedy { steps, outcome })
    }

    /// Lowers each step's count to the least that finishes: first to none, and then by bisection.
    fn narrow(&mut self, mut remedy: Remedy) -> Remedy {
        for (step, mut enough) in remedy.steps.clone() {
            let (mut least, mut count) = (0, 0);
            while least < enough {
                let mut steps = remedy.steps.clone();
                steps.insert(step.clone(), count);
                match self.attempt(&steps).filter(|outcome| outcome.finish().is_some()) {
                    Some(outcome) => (remedy, enough) = (Remedy { steps, outcome }, count),
                    None => least = count + 1,
                }
                count = u32::midpoint(least.saturating_sub(1), enough);
            }
        }
        remedy.steps.retain(|_, count| *count > 0);
        remedy
    }

    fn attempt(&mut self, steps: &Steps) -> Option<Forecast> {
        self.forecasts_left = self.forecasts_left.checked_sub(1)?;
        let (mut site, mut edits) = (self.site.clone(), self.edits.to_vec());
        for (step, &count) in steps {
            (0..count).for_each(|_| step.take(&mut site, &mut edits, self.start));
        }
        Some(forecast_with_topologies(&site, &edits, self.times, Pacing::Paced, self.start))
    }

    fn candidates(&self, outcome: &Forecast, taken: &Steps) -> BTreeSet<Step> {
        let obstacles = outcome.lanes.iter().filter_map(|lane| Some((lane.group, lane.obstacle.as_ref()?)));
        let steps = obstacles.flat_map(|(group, obstacle)| match (group, obstacle) {
            (Group::Pool(pool), Obstacle::Held(gate)) if let Some(steps) = self.against_annotations(pool, gate) => {
                steps
            }
            (_, Obstacle::Held(ClosedGate::WaitingForWave(..))) => Vec::new(),
            (Group::ControlPlane(cluster), Obstacle::Held(ClosedGate::HeldByOperator(_))) => {
                vec![Step::Release(Object::Cluster(cluster))]
            }
            _ => self.against(group, obstacle, taken).into_iter().collect(),
        });
        steps.collect()
    }

    /// A step for each object that may be the one that closes the gate. Narrowing drops those that are not.
    fn against_annotations(&self, pool: PoolId, gate: &ClosedGate) -> Option<Vec<Step>> {
        let objects = Object::around(self.site, pool);
        Some(match gate {
            ClosedGate::HeldByOperator(_) => objects
                .filter(|(_, all)| holds(all).next().is_some())
                .map(|(object, _)| Step::Release(object))
                .collect(),
            ClosedGate::Forgiven { .. } => {
                let forgiving = objects.filter(|(_, all)| all.contains_key(FORGIVE));
                forgiving.map(|(object, _)| Step::Unset(object, FORGIVE.to_owned())).collect()
            }
            ClosedGate::InvalidSetting(mistakes) => {
                mistakes.iter().filter_map(|mistake| self.mend(pool, mistake)).collect()
            }
            _ => return None,
        })
    }

    fn mend(&self, pool: PoolId, mistake: &Mistake) -> Option<Step> {
        let object = match mistake.place {
            // Removing one of these would wipe what it was meant to protect.
            _ if mistake.key.is(DOMAIN) || mistake.key.is(KEEP) => return None,
            Place::Host => return None,
            Place::Cluster => Object::Cluster(pool.0),
            Place::Pool if mistake.key.is(ENABLED) => return Some(Step::Enable(pool)),
            Place::Pool => Object::Pool(pool),
            Place::Machine => Object::Machine(pool, mistake.object.clone()),
        };
        let (_, annotations) = Object::around(self.site, pool).find(|(other, _)| *other == object)?;
        Some(Step::Unset(object, annotations.keys().find(|key| mistake.key.is(key))?.clone()))
    }

    fn against(&self, group: Group, obstacle: &Obstacle, taken: &Steps) -> Option<Step> {
        let reason = match obstacle {
            Obstacle::Held(hold) => Some(hold.reason()),
            Obstacle::Stuck(stuck) if stuck.state == State::WaitingForHost => Some(Reason::NoSpareHost),
            Obstacle::Preflight(_) => Some(Reason::PreflightFailing),
            _ => None,
        };
        match (group, obstacle, reason) {
            (_, _, Some(Reason::NoSpareHost)) => {
                let is_worth_trying = |step: &Step| self.means == Means::Settings && !taken.contains_key(step);
                self.deleting_first(group).filter(is_worth_trying).or_else(|| self.claim(group).map(Step::AddHost))
            }
            (_, Obstacle::Stalled(_), _) => Some(Step::EndStalls(group.cluster())),
            (_, Obstacle::Paused, _) => {
                let cluster = Step::Unpause(Object::Cluster(group.cluster()));
                let is_paused = self.site.clusters[group.cluster()].paused && !taken.contains_key(&cluster);
                Some(
                    if let Group::Pool(pool) = group
                        && !is_paused
                    {
                        Step::Unpause(Object::Pool(pool))
                    } else {
                        cluster
                    },
                )
            }
            (Group::Pool(pool), _, Some(Reason::Halted)) if !taken.contains_key(&Step::Resume(pool)) => {
                Some(Step::Resume(pool))
            }
            (Group::Pool(pool), Obstacle::OnDelete, _) => Some(Step::RollingUpdate(pool)),
            (Group::Pool(pool), _, Some(Reason::PreflightFailing)) => self.against_preflight(pool, taken),
            _ => {
                let broken = self.broken(group.cluster());
                (!broken.is_empty()).then(|| Step::MendMachines(group.cluster(), broken))
            }
        }
    }

    fn against_preflight(&self, pool: PoolId, taken: &Steps) -> Option<Step> {
        let template = self.template(pool)?;
        let create = Step::CreateTemplates(pool, template.missing.clone());
        if !template.missing.is_empty() && !taken.contains_key(&create) {
            return Some(create);
        }
        let minor = |version: &str| Version::parse(version).map(|version| version.minor());
        let wanted = template.version.as_ref()?;
        let plane = self.site.clusters[pool.0].control_plane.as_ref()?.version.as_ref()?;
        // A control plane goes up one minor at a time.
        let is_next = minor(wanted)?.checked_sub(1) == Some(minor(plane)?);
        is_next.then(|| Step::UpgradeControlPlane(pool.0, wanted.clone()))
    }

    fn deleting_first(&self, group: Group) -> Option<Step> {
        let cluster = &self.site.clusters[group.cluster()];
        match group {
            Group::Pool(pool) => cluster.pools[pool.1].is_enabled().then_some(Step::DeleteFirst(pool)),
            // With fewer, etcd would lose its quorum. k3s has no such strategy.
            Group::ControlPlane(index) => {
                let plane = cluster.control_plane.as_ref().filter(|plane| plane.kind != "KThreesControlPlane")?;
                (plane.replicas? >= 3).then_some(Step::ControlPlaneDeletesFirst(index))
            }
        }
    }

    /// What the pool's new Machines are made from.
    fn template(&self, id: PoolId) -> Option<&Template> {
        let pool = &self.site.clusters[id.0].pools[id.1];
        let edited = self.edits.iter().find_map(|edit| match edit {
            Edit::Pool { pool, to: Revision::New(template) } | Edit::WithVersion { pool, template } if *pool == id => {
                Some(&**template)
            }
            Edit::Pool { pool: edited, to: Revision::Existing(name) } if *edited == id => {
                pool.sets.iter().find(|set| set.name == *name).map(|set| &set.template)
            }
            _ => None,
        });
        edited.or_else(|| Some(&pool.new_set()?.template))
    }

    /// Without its owner, so that pools which take the same hosts share them.
    fn claim(&self, group: Group) -> Option<Claim> {
        let claim = match group {
            Group::Pool(pool) => self.template(pool)?.claim.clone(),
            Group::ControlPlane(cluster) => self.site.clusters[cluster].control_plane.as_ref()?.claim.clone(),
        };
        claim.map(|claim| Claim { owner: String::new(), reuses_hosts: false, ..claim })
    }

    fn broken(&self, cluster: usize) -> Vec<String> {
        let machines = self.site.clusters[cluster].machines();
        machines.filter(|machine| is_broken(machine, &self.site.hosts)).map(|machine| machine.name.clone()).collect()
    }
}

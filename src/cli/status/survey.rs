//! From a sight of the cluster to the status document.

use anyhow::Result;
use jiff::Timestamp;
use pacer_core::fleet::Clusters;
use pacer_core::model::{self, FleetName, Wave, count};
use pacer_core::names::{self, ENABLED};
use pacer_core::plan::{self, Figures, Reason, Servers};
use pacer_core::settings::{self, Place, Settings};
use pacer_core::text::plain;

use super::document::{Cluster, ControlPlane, Hold, Machine, Pool, Server, Status};
use super::{fleet, state};
use crate::capi::Listing;
use crate::cli::connection::{self, Connection};
use crate::cli::invocation::Invocation;
use crate::cli::lease::Manager;
use crate::cli::output::API_VERSION;
use crate::cli::page::harmless;
use crate::cli::selector::Selector;
use crate::cli::sight::Sight;
use crate::cli::target::{StandingHold, Target, standing_holds};

/// What the user asked about.
pub struct Question<'a> {
    /// A pool or a Cluster, as it was typed.
    pub target: Option<&'a str>,
    pub selected: Option<Clusters>,
    /// `None` for every namespace.
    pub namespace: Option<&'a str>,
    pub invocation: &'a Invocation,
}

impl<'a> Question<'a> {
    pub async fn of(connection: &'a Connection, target: Option<&'a str>, selector: &Selector) -> Result<Self> {
        let (namespace, invocation) = (connection.namespace.as_deref(), &connection.invocation);
        Ok(Self { target, selected: selector.clusters(connection).await?, namespace, invocation })
    }

    pub fn place(&self) -> String {
        connection::place(self.namespace)
    }
}

struct Survey<'a> {
    sight: &'a Sight,
    cluster: &'a model::Cluster,
    invocation: &'a Invocation,
}

impl Status {
    pub fn of(sight: &Sight, question: &Question, now: Timestamp) -> Result<Self> {
        let site = &sight.site;
        let only =
            question.target.map(|typed| Target::find_pool_or_cluster(site, typed, &question.place())).transpose()?;
        let (mut warnings, mut clusters) = (Vec::new(), Vec::new());
        if let Some(cause) = &sight.lost_contact {
            warnings.push(format!("This may be out of date: the API server is out of reach ({})", harmless(cause)));
        } else if sight.manager == Manager::Absent {
            warnings.push(format!(
                "No manager holds the Lease {}. Unless one runs without --leader-elect, paced rollouts stand still",
                names::US
            ));
        }
        warnings.extend(own_rights(sight));
        let mut spares = spare_hosts(site, now).into_iter();
        let (standings, mut shown) = (plan::standings(site, now), Vec::new());
        let all: Vec<_> = standings.iter().flatten().collect();
        let facts = plan::figures(site, now).into_iter().zip(plan::servers(site, now)).zip(&standings);
        for (cluster, ((figures, servers), standing)) in site.clusters.iter().zip(facts) {
            let spares: Vec<_> = spares.by_ref().take(cluster.pools.len()).collect();
            let is_selected = question.selected.as_ref().is_none_or(|selected| selected.contains(&cluster.key()));
            if is_selected && only.is_none_or(|target| std::ptr::eq(target.cluster, cluster)) {
                let is_shown = |pool: &model::Pool| {
                    only.and_then(|target| target.pool).is_none_or(|named| named.name == pool.name)
                };
                let survey = Survey { sight, cluster, invocation: question.invocation };
                let is_lone = |wave: &&Wave| {
                    let sees_fleet = question.namespace.is_none() || matches!(wave.fleet, FleetName::Namespace(_));
                    sees_fleet && wave.is_lone_among(all.iter().map(|other| &other.wave))
                };
                let lone = standing.as_ref().map(|standing| &standing.wave).filter(is_lone);
                for warning in survey
                    .warnings(is_shown)
                    .into_iter()
                    .chain(lone.map(|wave| settings::lone_wave(&cluster.name, wave)))
                {
                    if !warnings.contains(&warning) {
                        warnings.push(warning);
                    }
                }
                clusters.push(survey.cluster(&figures, &spares, &servers, is_shown));
                shown.push(standing.as_ref());
            }
        }
        let shown = clusters.iter().zip(shown);
        let in_waves: Vec<_> = shown.clone().filter_map(|(cluster, standing)| Some((cluster, standing?))).collect();
        Ok(Self {
            api_version: API_VERSION,
            kind: "Status",
            manager: sight.manager,
            warnings,
            waves: fleet::waves(&in_waves, &all, now),
            needs_a_person: shown.flat_map(|(cluster, standing)| fleet::needs(cluster, standing)).collect(),
            is_everywhere: question.namespace.is_none(),
            clusters,
        })
    }
}

/// For each pool of each Cluster, where we know the provider.
fn spare_hosts(site: &model::Site, now: Timestamp) -> Vec<Option<u32>> {
    let pools = site.clusters.iter().flat_map(|cluster| &cluster.pools);
    let claims = pools.map(|pool| pool.new_set()?.template.claim.as_ref());
    let mut counts = plan::spare_hosts(site, &claims.clone().flatten().collect::<Vec<_>>(), now).into_iter();
    claims.map(|claim| claim.and_then(|_| counts.next())).collect()
}

/// What this user may not read is no fault of the site's, and says nothing of the manager's rights.
fn own_rights(sight: &Sight) -> Option<String> {
    let lease = (sight.manager == Manager::Unknown).then(|| "the manager's Lease".to_owned());
    let unseen: Vec<_> = sight.forbidden.iter().map(|kind| format!("{kind} objects")).chain(lease).collect();
    (!unseen.is_empty()).then(|| format!("You may not read {}, so this shows only a part", unseen.join(" or ")))
}

impl Survey<'_> {
    fn warnings(&self, is_shown: impl Fn(&model::Pool) -> bool) -> Vec<String> {
        let cluster = self.cluster;
        let (plane, mut idle) =
            (cluster.control_plane_as_pool(), settings::idle_on_cluster(cluster).collect::<Vec<_>>());
        // A Cluster that is not paced can still hold back the later waves.
        let has_effect = plane.is_some()
            || cluster.annotations.contains_key(names::WAVE)
            || cluster.pools.iter().any(model::Pool::is_enabled);
        if idle.is_empty() && !cluster.annotations.is_empty() && !has_effect {
            idle.push(format!("The settings of Cluster {} protect nothing: no pool has {ENABLED}", cluster.name));
        }
        let pools: Vec<_> = cluster.pools.iter().filter(|pool| is_shown(pool)).chain(&plane).collect();
        let is_own = |why: &String| {
            self.sight.forbidden.iter().any(|kind| Listing::refused(kind, 403) == Listing::Failed(why.clone()))
        };
        let unreadable = cluster.unreadable().map(ToString::to_string).filter(|why| !is_own(why));
        let idle_pools = pools.iter().copied().filter_map(settings::idle_on_pool);
        // Until the manager has reported it, or if none runs.
        let reason = Reason::InvalidSetting.to_string();
        let silent =
            pools.iter().filter(|pool| pool.is_enabled() && pool.held.as_ref().is_none_or(|h| h.reason != reason));
        let mistakes = silent.flat_map(|pool| plan::mistakes(&self.sight.site, cluster, pool));
        let all = unreadable
            .chain(idle)
            .chain(cluster.stale_config())
            .chain(idle_pools)
            .chain(mistakes.map(|mistake| mistake.to_string()));
        all.map(|warning| harmless(&warning)).collect()
    }

    fn cluster(
        &self,
        figures: &Figures,
        spares: &[Option<u32>],
        servers: &[Servers],
        is_shown: impl Fn(&model::Pool) -> bool,
    ) -> Cluster {
        let (cluster, defaults) = (self.cluster, Settings::of_cluster(self.cluster));
        let mut pools: Vec<_> =
            cluster.pools.iter().zip(spares.iter().zip(servers)).filter(|(pool, _)| is_shown(pool)).collect();
        pools.sort_by_cached_key(|(pool, _)| {
            let settings = defaults.for_pool(pool);
            (settings.group, settings.order)
        });
        let busy = figures.control_plane_busy.as_deref();
        Cluster {
            namespace: cluster.namespace.clone(),
            name: plain(&cluster.name),
            control_plane: cluster.control_plane.as_ref().map(|plane| self.control_plane(plane, busy)),
            workers: cluster.pools.iter().fold(0, |sum, pool| sum.saturating_add(pool.replicas)),
            workers_down: cluster.pools.iter().fold(0, |sum, pool| sum.saturating_add(cluster.missing(pool))),
            budget: figures.budget,
            estimate: None,
            holds: self.holds(|on| on.place == Place::Cluster),
            pools: pools
                .into_iter()
                .map(|(pool, (spares, servers))| self.pool(pool, &defaults, *spares, servers))
                .collect(),
        }
    }

    fn control_plane(&self, plane: &model::ControlPlane, busy: Option<&str>) -> ControlPlane {
        let states = plane.machines.iter().map(|machine| (machine, machine.state(self.cluster, plane.claim.as_ref())));
        // Providers count a Machine as up to date from its creation.
        let building = count(states.clone().filter(|(_, state)| state.is_coming()));
        ControlPlane {
            kind: plain(&plane.kind),
            replicas: plane.replicas,
            updated: plane.counters.up_to_date.map(|new| new.saturating_sub(building)),
            name: plain(&plane.name),
            version: plane.version.as_deref().map(plain),
            busy: busy.is_some(),
            message: busy.map(harmless),
            machines: self.machines(states),
            rollout: self.cluster.control_plane_as_pool().map(|pool| Pool {
                holds: self.holds(|on| on.place == Place::Machine && on.pool.is_none()),
                ..self.pool(&pool, &Settings::of_cluster(self.cluster), None, &Servers::default())
            }),
        }
    }

    fn pool(&self, pool: &model::Pool, defaults: &Settings, spare_hosts: Option<u32>, servers: &Servers) -> Pool {
        let unpaced = Servers::default();
        let servers = if pool.is_enabled() { servers } else { &unpaced };
        let revision = pool.new_set().map(|set| set.revision);
        let (state, why) = state::of(self.cluster, pool, &defaults.for_pool(pool), self.sight.manager);
        let is_closed = |reason| why.gates.iter().any(|gate| Reason::named(&gate.reason) == Some(reason));
        let command = |words: &[&str]| self.invocation.command(words, &self.cluster.namespace);
        let approve = revision.filter(|_| is_closed(Reason::AwaitingApproval));
        let approve = approve.map(|revision| command(&["approve", &pool.name, &format!("--revision={revision}")]));
        let resume_command = is_closed(Reason::Halted).then(|| command(&["resume", &pool.name]));
        // The last old Machine may be gone while its replacement is still built.
        let mut old: Vec<_> = pool.old_sets().iter().filter(|set| !set.machines.is_empty()).collect();
        old.extend(pool.old_sets().last().filter(|_| pool.is_rolling() && !pool.has_old()));
        let mut old_versions: Vec<_> =
            old.iter().filter_map(|set| set.template.version.as_deref()).map(plain).collect();
        old_versions.dedup();
        Pool {
            name: pool.name.clone(),
            paced: pool.is_enabled(),
            state,
            message: why.all_said(),
            own_message: why.message,
            reason: why.reason,
            since: why.since,
            command: approve,
            resume_command,
            gates: why.gates,
            revision,
            version: pool.version.as_deref().map(plain),
            old_versions,
            replicas: pool.replicas,
            updated: state::updated(self.cluster, pool),
            available: self.cluster.serving(pool),
            spare_hosts,
            holds: self.holds(|on| on.pool.is_some_and(|of| of.name == pool.name)),
            machines: self.machines(self.cluster.states(pool).map(|(_, machine, state)| (machine, state))),
            domains_out: servers.domains_out.iter().map(|domain| plain(domain)).collect(),
            next: servers.to_go.first().map(Server::from),
            canaries: servers.canaries.iter().map(Server::from).collect(),
            kept: servers.all.iter().filter(|server| server.kept_until.is_some()).map(Server::from).collect(),
            only_kept_left: servers.has_only_kept_left,
        }
    }

    fn holds(&self, is_wanted: impl Fn(&Target) -> bool) -> Vec<Hold> {
        let hold = |StandingHold { on, who, why }| Hold {
            on: plain(&on.argument()),
            by: plain(who),
            reason: plain(why),
            command: self.invocation.command(&["release", &on.argument(), "--by", who], &self.cluster.namespace),
        };
        standing_holds(self.cluster).filter(|hold| is_wanted(&hold.on)).map(hold).collect()
    }

    /// Those that are not serving. The oldest first, so that a row keeps its place while it is watched.
    fn machines<'m>(&self, all: impl Iterator<Item = (&'m model::Machine, model::State)>) -> Vec<Machine> {
        let machine = |(machine, state): (&model::Machine, model::State)| Machine {
            name: machine.name.clone(),
            host: machine.host(&self.sight.site.hosts).map(|host| host.name.clone()),
            state,
            stage: state.into(),
            since: machine.since(state),
            cause: machine.cause(&self.sight.site.hosts),
        };
        let mut machines: Vec<_> = all.filter(|(_, state)| *state != model::State::Serving).map(machine).collect();
        machines.sort_by_key(|machine| machine.since);
        machines
    }
}

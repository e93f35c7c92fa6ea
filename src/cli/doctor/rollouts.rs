//! The checks of each Cluster: what is paced and how, whether its queries can be asked, and whether it could roll.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use pacer_core::fleet::Clusters;
use pacer_core::forecast::{Edit, Forecast, Group, MOST_MACHINES, Obstacle, Pacing, Revision, forecast};
use pacer_core::model::{Cluster, Pool, Site, State};
use pacer_core::names::{CONTROL_PLANE, CONTROL_PLANE_POOL, ENABLED, PREFIX};
use pacer_core::plan::{Reason, mistakes};
use pacer_core::settings::{self, Place, SETTINGS, Settings};
use pacer_core::text::{plain, some_of};

use super::add_on::AddOn;
use super::probe::Failure;
use super::{Check, InForce};
use crate::cli::sight::Sight;
use crate::cli::times::{Flags, Times};
use crate::manager::prometheus::{NO_DATA, ZERO};

const AT_ONCE: usize = 8;
/// Those that act even where nobody has set them.
const DEFAULTS_SHOWN: [&str; 3] = ["settle", "deadline", "max-failures"];
/// Those that a paced control plane goes by.
const OF_CONTROL_PLANE: [&str; 10] =
    ["max-unavailable", "window", "freeze", "wave", "fleet", "bake", "soak", "wait-for", "deadline", "skip"];

pub async fn checks(add_on: &AddOn<'_>, sight: &Sight, selected: Option<&Clusters>) -> Vec<Check> {
    let (site, trial) = (&sight.site, trial(&sight.site));
    let of_cluster = async |(index, cluster): (usize, &Cluster)| {
        let plane = cluster.control_plane_as_pool();
        let paced: Vec<_> = plane.iter().chain(&cluster.pools).filter(|pool| pool.is_enabled()).collect();
        let mut checks = of_settings(site, cluster, &paced);
        let defaults = Settings::of_cluster(cluster);
        let mut queries = BTreeMap::<_, Vec<_>>::new();
        for (query, pool) in paced.iter().filter_map(|pool| Some((defaults.for_pool(pool).wait_for?, name(pool)))) {
            queries.entry(query).or_default().push(pool);
        }
        for (query, pools) in queries {
            checks.push(of_query(add_on, cluster, &query, &some_of(pools)).await);
        }
        checks.extend(of_hosts(index, cluster, trial.as_ref()));
        checks.into_iter().map(|check| Check { of: format!("Cluster {}", cluster.key()), ..check }).collect::<Vec<_>>()
    };
    let shown = site
        .clusters
        .iter()
        .enumerate()
        .filter(|(_, cluster)| selected.is_none_or(|keys| keys.contains(&cluster.key())));
    let checks = stream::iter(shown).map(&of_cluster).buffered(AT_ONCE).concat().await;
    if !checks.is_empty() {
        return checks;
    }
    vec![Check::warn(
        "pools",
        &format!("there is no Cluster in {}", add_on.connection.place()),
        "Choose a namespace with -n, or all with -A.",
    )]
}

fn name(pool: &Pool) -> &str {
    if pool.name == CONTROL_PLANE_POOL { "the control plane" } else { &pool.name }
}

fn of_settings(site: &Site, cluster: &Cluster, paced: &[&Pool]) -> Vec<Check> {
    let mut checks: Vec<_> = paced
        .iter()
        .map(|pool| Check { settings: in_force(cluster, pool), ..Check::pass("paced", name(pool)) })
        .collect();
    let unpaced = some_of(cluster.pools.iter().filter(|pool| !pool.is_enabled()).map(|pool| &pool.name));
    if !unpaced.is_empty() {
        checks.push(Check::warn(
            "not paced",
            &unpaced,
            &format!("To pace a MachineDeployment, annotate it {ENABLED}=true."),
        ));
    }
    if cluster.control_plane.is_some() && !cluster.wants_control_plane_paced() {
        checks.push(Check::pass(
            "control plane",
            &format!("waits for no gate, unless the Cluster has {CONTROL_PLANE}=paced"),
        ));
    }
    let idle = settings::idle_on_cluster(cluster).chain(cluster.pools.iter().filter_map(settings::idle_on_pool));
    let mistakes: BTreeSet<_> =
        paced.iter().flat_map(|pool| mistakes(site, cluster, pool)).map(|m| m.to_string()).collect();
    checks.extend(
        mistakes
            .into_iter()
            .chain(idle)
            .map(|what| Check::fail("settings", &what, "Correct that annotation, or remove it.")),
    );
    let templates = paced.iter().filter_map(|pool| pool.new_set()).map(|new| &new.template);
    let of_templates =
        templates.flat_map(|template| template.unreadable.iter().chain(&template.unreadable_hosts)).cloned();
    let unreadable: BTreeSet<_> = cluster.unreadable().map(ToString::to_string).chain(of_templates).collect();
    checks.extend(
        unreadable
            .iter()
            .map(|why| Check::fail("objects", why, "What the manager cannot read either holds its rollouts.")),
    );
    let gap = cluster.not_enforced().filter(|_| !paced.is_empty());
    checks.extend(gap.map(|why| Check::fail("enforced", &why.to_string(), "Until then, edit no template here.")));
    checks
}

fn in_force(cluster: &Cluster, pool: &Pool) -> Vec<InForce> {
    let of_pool = |name: &str| {
        let is_note =
            ["enabled", "control-plane"].contains(&name) || name.starts_with("approved") || name.starts_with("resumed");
        if pool.name == CONTROL_PLANE_POOL { OF_CONTROL_PLANE.contains(&name) } else { !is_note }
    };
    let found = SETTINGS.iter().filter(|setting| of_pool(setting.name)).filter_map(|setting| {
        let key = format!("{PREFIX}{}", setting.name);
        let places = [(Place::Pool, &pool.annotations), (Place::Cluster, &cluster.annotations)].into_iter();
        let set = places
            .filter(|(place, _)| setting.places.contains(place))
            .find_map(|(place, all)| Some((plain(all.get(&key)?.trim()), place.to_string())));
        let (value, from) = set.or_else(|| {
            DEFAULTS_SHOWN.contains(&setting.name).then(|| (setting.default.to_owned(), "default".to_owned()))
        })?;
        Some(InForce { name: setting.name, value, from })
    });
    found.collect()
}

async fn of_query(add_on: &AddOn<'_>, cluster: &Cluster, query: &str, pools: &str) -> Check {
    const NAME: &str = "wait-for";
    match add_on.probe(&cluster.key(), query).await.map(|probed| probed.unmet) {
        Ok(None) => Check::pass(NAME, &format!("that of {pools} is met")),
        Ok(Some(why)) if [NO_DATA, ZERO].contains(&why.as_str()) => Check::warn(
            NAME,
            &format!("that of {pools} is not met now: {why}"),
            "If all is well there, look for a typing error in a metric's name or a label.",
        ),
        Ok(Some(why)) => Check::fail(
            NAME,
            &format!("that of {pools} cannot be asked: {why}"),
            "Correct the query, or the manager's --prometheus-url.",
        ),
        Err(Failure::Refused(error)) => Check::unseen(NAME, &error),
        Err(Failure::NotPaced | Failure::TooOld) => {
            Check::warn(NAME, "not checked: the manager did not answer", "See the add-on's checks.")
        }
    }
}

/// A rollout of every paced pool at once, with no gate but that of the hosts. `None` for too large a site.
fn trial(site: &Site) -> Option<Forecast> {
    let (mut site, mut edits) = (site.clone(), Vec::new());
    site.hosts.iter_mut().for_each(|host| host.annotations.clear());
    let bears_on_hosts = |key: &String, _: &mut String| {
        ["enabled", "replace", "skip"].iter().any(|name| key.strip_prefix(PREFIX) == Some(name))
    };
    for (index, cluster) in site.clusters.iter_mut().enumerate() {
        cluster.annotations.retain(bears_on_hosts);
        cluster.problems.clear();
        cluster.machines_mut().for_each(|machine| machine.annotations.clear());
        for (position, pool) in cluster.pools.iter_mut().enumerate() {
            pool.annotations.retain(bears_on_hosts);
            pool.stalled = None;
            let template =
                pool.new_set().filter(|_| pool.is_enabled() && !pool.has_old()).map(|new| new.template.clone());
            edits.extend(
                template.map(|template| Edit::Pool { pool: (index, position), to: Revision::New(template.into()) }),
            );
        }
    }
    let machines: u64 =
        site.clusters.iter().flat_map(|cluster| &cluster.pools).map(|pool| u64::from(pool.replicas)).sum();
    let times = Times::of(&site, Flags::default()).for_forecast();
    (machines <= MOST_MACHINES).then(|| forecast(&site, &edits, times, Pacing::Paced, Timestamp::now()))
}

fn of_hosts(index: usize, cluster: &Cluster, trial: Option<&Forecast>) -> Vec<Check> {
    const NAME: &str = "hosts";
    let (mut checks, mut able) = (Vec::new(), Vec::new());
    for (position, pool) in cluster.pools.iter().enumerate().filter(|(_, pool)| pool.is_enabled()) {
        let (Some(lane), name) = (trial.and_then(|trial| trial.lane(Group::Pool((index, position)))), &pool.name)
        else {
            return vec![Check::warn(
                NAME,
                "not checked: the site is too large",
                "Run doctor for one namespace at a time.",
            )];
        };
        let lacks_host =
            |why: &str| Check::fail(NAME, &format!("{name} could not roll. {why}"), "plan says what would be enough.");
        match &lane.obstacle {
            _ if pool.new_set().is_none_or(|new| new.template.claim.is_none()) => {
                checks.push(Check::warn(
                    NAME,
                    &format!("those of {name} are not counted"),
                    "Only Metal3's, Tinkerbell's and Hetzner's are.",
                ));
            }
            Some(Obstacle::Held(gate)) if gate.reason() == Reason::NoSpareHost => {
                checks.push(lacks_host(&gate.to_string()));
            }
            Some(Obstacle::Stuck(machine)) if machine.state == State::WaitingForHost => {
                checks.push(lacks_host("A Machine finds no host."));
            }
            Some(_) => checks.push(Check::warn(
                NAME,
                &format!("not checked: something else would stop a rollout of {name}"),
                "plan says what.",
            )),
            None => able.push(name),
        }
    }
    checks.extend((!able.is_empty()).then(|| Check::pass(NAME, &format!("{} could roll", some_of(able)))));
    checks
}

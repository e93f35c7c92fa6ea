//! Tells operators what was decided: conditions for the present, and Events for changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use pacer_core::fleet::Clusters;
use pacer_core::history::News;
use pacer_core::model::{self, Cluster, ClusterKey, Pool, Site};
use pacer_core::names::{HELD_CONDITION, STALLED_CONDITION};
use pacer_core::plan::{Exception, Held, Nature, Report, Stall};
use pacer_core::settings;

use super::writer::{Severity, Writer};
use crate::capi::{Kind, Store, kind};

/// What one of our conditions should say.
struct Statement {
    is_true: bool,
    reason: String,
    message: String,
}

pub async fn publish(writer: &Writer, store: &Store, cluster: &Cluster, pool: &Pool, report: &Report) -> Result<()> {
    let (rolling, held, stalled) = match report {
        Report::Unpaced if pool.held.is_some() || pool.stalled.is_some() => {
            return writer.set_conditions(&cluster.namespace, &pool.name, &[]).await;
        }
        Report::Unpaced | Report::Unchanged => return Ok(()),
        Report::Paced { rolling, held, stalled } => (*rolling, held.as_ref(), stalled.as_ref()),
    };
    let generation =
        store.entry(&kind::POOL, &cluster.namespace, &pool.name).map_or(0, |entry| entry.head().generation);
    let (gate, stall) = (Statement::of_hold(held, rolling), Statement::of_stall(stalled));
    let both = [(HELD_CONDITION, &gate, pool.held.as_ref()), (STALLED_CONDITION, &stall, pool.stalled.as_ref())];
    if both.iter().all(|(_, statement, shown)| statement.is_shown(*shown, generation)) {
        return Ok(());
    }
    let conditions = both.map(|(name, statement, shown)| statement.condition(name, shown, generation));
    writer.set_conditions(&cluster.namespace, &pool.name, &conditions).await?;

    let regarding = || reference(store, &kind::POOL, &cluster.namespace, &pool.name);
    if gate.continued(pool.held.as_ref()).is_none() && (gate.is_true || pool.held.is_some()) {
        let is_fault = held.is_some_and(|held| held.reason().nature() == Nature::Fault);
        let severity = if is_fault { Severity::Warning } else { Severity::Normal };
        writer.emit(regarding(), severity, &gate.reason, &gate.message).await;
    }
    if stall.is_true && stall.continued(pool.stalled.as_ref()).is_none() {
        writer.emit(regarding(), Severity::Warning, STALLED_CONDITION, &stall.message).await;
    }
    Ok(())
}

/// An Event for each step that has just been let through a closed gate.
pub async fn exceptions(writer: &Writer, store: &Store, cluster: &Cluster, pool: &Pool, exceptions: &[Exception]) {
    for exception in exceptions {
        let regarding = reference(store, &kind::POOL, &cluster.namespace, &pool.name);
        writer.emit(regarding, Severity::Normal, "GatePassed", &exception.to_string()).await;
    }
}

/// An Event for the start or the end of a rebuild.
pub async fn news(writer: &Writer, store: &Store, cluster: &Cluster, pool: &str, news: &News) {
    let severity = if news.is_bad() { Severity::Warning } else { Severity::Normal };
    writer.emit(reference(store, &kind::POOL, &cluster.namespace, pool), severity, news.reason, &news.message).await;
}

impl Statement {
    fn of_hold(hold: Option<&Held>, rolling: bool) -> Self {
        match hold {
            Some(hold) => Self { is_true: true, reason: hold.reason().to_string(), message: hold.to_string() },
            None if rolling => Self::untrue("Progressing", "No step of the rollout waits for a gate."),
            None => Self::untrue("NotRolling", "No rollout is pending or under way."),
        }
    }

    fn of_stall(stalled: Option<&Stall>) -> Self {
        match stalled {
            Some(stall) => Self { is_true: true, reason: stall.reason().to_owned(), message: stall.to_string() },
            None => Self::untrue("NotStalled", ""),
        }
    }

    fn untrue(reason: &str, message: &str) -> Self {
        Self { is_true: false, reason: reason.to_owned(), message: message.to_owned() }
    }

    /// Since when the condition has had this reason. A new reason starts the stall clock anew.
    fn continued(&self, shown: Option<&model::Condition>) -> Option<Timestamp> {
        shown.filter(|shown| shown.is_true == self.is_true && shown.reason == self.reason).map(|shown| shown.since)
    }

    fn is_shown(&self, shown: Option<&model::Condition>, generation: i64) -> bool {
        self.continued(shown).is_some()
            && shown.is_some_and(|shown| shown.message == self.message && shown.observed_generation == generation)
    }

    fn condition(&self, name: &str, shown: Option<&model::Condition>, generation: i64) -> Condition {
        Condition {
            type_: name.to_owned(),
            status: if self.is_true { "True" } else { "False" }.to_owned(),
            reason: self.reason.clone(),
            message: self.message.clone(),
            last_transition_time: Time(self.continued(shown).unwrap_or_else(Timestamp::now)),
            observed_generation: Some(generation),
        }
    }
}

/// The warnings about settings that protect nothing, remembered so that each is raised once.
#[derive(Default)]
pub struct Warnings(Mutex<BTreeMap<ClusterKey, BTreeSet<Warning>>>);

/// The kind, namespace and name of the object, and the text.
type Warning = (Kind, String, String, String);

impl Warnings {
    pub async fn raise(&self, writer: &Writer, clusters: &Clusters, store: &Store, site: &Site) {
        let mut current = BTreeMap::<_, BTreeSet<_>>::new();
        for cluster in site.clusters.iter().filter(|cluster| !cluster.paused) {
            let on = |kind, name: &str, text| (kind, cluster.namespace.clone(), name.to_owned(), text);
            let own = settings::idle_on_cluster(cluster).map(|text| on(kind::CLUSTER, &cluster.name, text));
            let pools = cluster.pools.iter().filter(|pool| !pool.out_of_scope);
            let of_pools = pools.filter_map(|pool| Some(on(kind::POOL, &pool.name, settings::idle_on_pool(pool)?)));
            for warning in own.into_iter().chain(of_pools) {
                current.entry(cluster.key()).or_default().insert(warning);
            }
        }
        let raised: BTreeSet<_> = {
            let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let raised = clusters.iter().filter_map(|cluster| known.remove(cluster)).flatten().collect();
            known.extend(current.clone());
            raised
        };
        let current: BTreeSet<_> = current.into_values().flatten().collect();
        for (kind, namespace, name, text) in current.difference(&raised) {
            writer
                .emit(reference(store, kind, namespace, name), Severity::Warning, "SettingProtectsNothing", text)
                .await;
        }
    }
}

fn reference(store: &Store, kind: &Kind, namespace: &str, name: &str) -> ObjectReference {
    let resource = kind.resource();
    ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        uid: store.entry(kind, namespace, name).map(|entry| entry.head().uid.to_owned()),
        ..ObjectReference::default()
    }
}

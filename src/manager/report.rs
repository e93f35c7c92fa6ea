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
use pacer_core::names::{CONTROL_PLANE_CONDITIONS, HELD_CONDITION, STALLED_CONDITION};
use pacer_core::plan::{Exception, Held, Nature, Report, Stall};
use pacer_core::settings;

use super::fleet::Fleet;
use super::writer::{Severity, Writer};
use crate::capi::{Kind, Store, kind};

/// What one of our conditions should say.
struct Statement {
    is_true: bool,
    reason: String,
    message: String,
}

/// Where a rollout is told of: on its pool, or for a control plane on its Cluster.
pub struct Subject<'a> {
    pub writer: &'a Writer,
    pub store: &'a Store,
    pub cluster: &'a Cluster,
    /// `None` for the control plane.
    pub pool: Option<&'a Pool>,
}

impl Subject<'_> {
    pub async fn publish(&self, report: &Report) -> Result<()> {
        let ((kind, name), namespace) = (self.object(), &self.cluster.namespace);
        let (names, [shown_gate, shown_stall]) = match (self.pool, &self.cluster.control_plane) {
            (Some(pool), _) => ([HELD_CONDITION, STALLED_CONDITION], [pool.held.as_ref(), pool.stalled.as_ref()]),
            (None, Some(plane)) => (CONTROL_PLANE_CONDITIONS, [plane.held.as_ref(), plane.stalled.as_ref()]),
            (None, None) => return Ok(()),
        };
        let (rolling, held, stalled) = match report {
            Report::Unpaced if shown_gate.or(shown_stall).is_some() => {
                return self.writer.set_conditions(&kind, namespace, name, &[]).await;
            }
            Report::Unpaced | Report::Unchanged => return Ok(()),
            Report::Paced { rolling, held, stalled } => (*rolling, held.as_ref(), stalled.as_ref()),
        };
        let generation = self.store.entry(&kind, namespace, name).map_or(0, |entry| entry.head().generation);
        let (gate, stall) = (Statement::of_hold(held, rolling), Statement::of_stall(stalled));
        let both = [(names[0], &gate, shown_gate), (names[1], &stall, shown_stall)];
        if both.iter().all(|(_, statement, shown)| statement.is_shown(*shown, generation)) {
            return Ok(());
        }
        let conditions = both.map(|(name, statement, shown)| statement.condition(name, shown, generation));
        self.writer.set_conditions(&kind, namespace, name, &conditions).await?;

        if gate.continued(shown_gate).is_none() && (gate.is_true || shown_gate.is_some()) {
            let is_fault = held.is_some_and(|held| held.reason().nature() == Nature::Fault);
            self.emit(if is_fault { Severity::Warning } else { Severity::Normal }, &gate.reason, &gate.message).await;
        }
        if stall.is_true && stall.continued(shown_stall).is_none() {
            self.emit(Severity::Warning, STALLED_CONDITION, &stall.message).await;
        }
        Ok(())
    }

    /// An Event for each step that has just been let through a closed gate.
    pub async fn exceptions(&self, exceptions: &[Exception]) {
        for exception in exceptions {
            self.emit(Severity::Normal, "GatePassed", &exception.to_string()).await;
        }
    }

    /// An Event for the start or the end of a rebuild.
    pub async fn news(&self, news: &News) {
        self.emit(if news.is_bad() { Severity::Warning } else { Severity::Normal }, news.reason, &news.message).await;
    }

    async fn emit(&self, severity: Severity, reason: &str, note: &str) {
        let ((kind, name), about) = (self.object(), if self.pool.is_some() { "" } else { "Control plane: " });
        let regarding = reference(self.store, &kind, &self.cluster.namespace, name);
        self.writer.emit(regarding, severity, reason, &format!("{about}{note}")).await;
    }

    fn object(&self) -> (Kind, &str) {
        self.pool.map_or((kind::CLUSTER, &self.cluster.name), |pool| (kind::POOL, &pool.name))
    }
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

/// The warnings about settings that protect nothing, and about a stale kubeadm-config, remembered so that each is raised once.
#[derive(Default)]
pub struct Warnings(Mutex<BTreeMap<ClusterKey, BTreeSet<Warning>>>);

/// The kind, namespace and name of the object, the reason, and the text.
type Warning = (Kind, String, String, &'static str, String);

impl Warnings {
    pub async fn raise(&self, writer: &Writer, clusters: &Clusters, store: &Store, site: &Site, fleet: &Fleet) {
        let mut current = BTreeMap::<_, BTreeSet<_>>::new();
        for cluster in site.clusters.iter().filter(|cluster| !cluster.paused) {
            let on = |kind, name: &str, reason, text| (kind, cluster.namespace.clone(), name.to_owned(), reason, text);
            let idle = |kind, name: &str, text| on(kind, name, "SettingProtectsNothing", text);
            let lone = fleet.ledger().lone_wave(&cluster.key()).map(|wave| settings::lone_wave(&cluster.name, wave));
            let own =
                settings::idle_on_cluster(cluster).chain(lone).map(|text| idle(kind::CLUSTER, &cluster.name, text));
            let stale = cluster.stale_config().map(|text| on(kind::CLUSTER, &cluster.name, "StaleKubeadmConfig", text));
            let pools = cluster.pools.iter().filter(|pool| !pool.out_of_scope);
            let of_pools = pools.filter_map(|pool| Some(idle(kind::POOL, &pool.name, settings::idle_on_pool(pool)?)));
            for warning in own.chain(stale).chain(of_pools) {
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
        for (kind, namespace, name, reason, text) in current.difference(&raised) {
            writer.emit(reference(store, kind, namespace, name), Severity::Warning, reason, text).await;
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
        uid: store.entry(kind, namespace, name).and_then(|entry| entry.head().uid).map(str::to_owned),
        ..ObjectReference::default()
    }
}

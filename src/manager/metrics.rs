//! The metrics of the process. Those of its pools are in [`super::gauges`].

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use pacer_core::fleet::Clusters;
use pacer_core::model::{ClusterKey, Site};
use pacer_core::plan::{Plan, SetWrite};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::fleet::Fleet;
use super::gauges::Gauges;
use super::lease::Leadership;
use crate::capi::call::API_ERRORS;

pub struct Metrics {
    registry: Registry,
    leadership: Leadership,
    leader: Gauge,
    asks: Counter,
    permits: Counter,
    ask_to_permit: Histogram,
    admission: Histogram,
    gauges: Arc<Gauges>,
}

impl Metrics {
    pub(super) fn new(leadership: Leadership, fleet: Arc<Fleet>) -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("capi_pacer"),
            leadership,
            leader: Gauge::default(),
            asks: Counter::default(),
            permits: Counter::default(),
            ask_to_permit: Histogram::new(exponential_buckets(0.01, 4.0, 12)),
            admission: Histogram::new(exponential_buckets(0.0001, 4.0, 9)),
            gauges: Arc::new(Gauges::new(fleet)),
        };
        let Self { registry, leader, asks, permits, ask_to_permit, admission, gauges, .. } = &mut metrics;
        registry.register("build", "The version of this replica", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        registry.register("leader", "1 while this replica plans", leader.clone());
        registry.register("asks", "Steps that Cluster API asked for and had to wait for", asks.clone());
        registry.register("permits", "Permits written", permits.clone());
        registry.register(
            "ask_to_permit_seconds",
            "From when the planner saw an ask to its permit, waiting at gates included",
            ask_to_permit.clone(),
        );
        registry.register("admission_seconds", "Time to answer a call to the webhook", admission.clone());
        registry.register(
            "api_errors",
            "Failed calls and watches by HTTP `code`, 0 for no answer. The routine 404 and 409 are left out",
            API_ERRORS.clone(),
        );
        registry.register_collector(Box::new(gauges.clone()));
        // An alert on its increase needs a series to start from.
        drop(API_ERRORS.get_or_create(&[("code", 0)]));
        metrics
    }

    /// Every family, as the text of a scrape.
    pub fn render<Page: fmt::Write + Default>(&self) -> Page {
        self.leader.set(self.leadership.holds().into());
        let mut page = Page::default();
        // Writing to memory cannot fail.
        let _ = text::encode(&mut page, &self.registry);
        page
    }

    /// Takes in a plan, whose pass began at `began`.
    pub(super) fn planned(&self, clusters: &Clusters, site: &Site, plan: &Plan, began: Instant) {
        self.asks.inc_by(self.gauges.replace(clusters, site, plan, began));
    }

    pub(super) fn written(&self, cluster: &ClusterKey, write: &SetWrite) {
        // A permit that has already expired only wakes Cluster API.
        if write.marks.permit.is_some_and(|permit| permit.expires > jiff::Timestamp::now()) {
            self.permits.inc();
            if let Some(asked) = self.gauges.take_ask(cluster, &write.name) {
                self.ask_to_permit.observe(asked.elapsed().as_secs_f64());
            }
        }
    }

    /// Only the leader's figures are current, so only it shows any.
    pub(super) fn forget_pools(&self) {
        self.gauges.clear();
    }
}

pub(super) async fn time_admission(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = next.run(request).await;
    metrics.admission.observe(began.elapsed().as_secs_f64());
    response
}

/// The page of a manager that has seen nothing yet: every family, with its help and type.
pub fn catalogue() -> String {
    Metrics::new(Leadership::unopposed(), Arc::default()).render()
}

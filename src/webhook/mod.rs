//! The admission endpoints. They need not lead, so every replica serves them.

mod clock;
mod intake;
mod machine;
pub mod probe;
mod review;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;
use serde_json::Value;

pub use self::clock::LeaderClock;
use self::intake::Intake;
use self::machine::MachineReview;
pub use self::machine::Reader;
pub use self::review::{Malformed, Review};
use crate::manager::prometheus;
use crate::scope::Scope;

/// A review of an update holds two objects, and the API server takes up to 3 MiB for one.
pub const MAX_REVIEW_BYTES: usize = 7 << 20;

pub struct Webhook {
    pub scope: Scope,
    pub clock: LeaderClock,
    pub reader: Reader,
    pub prometheus: prometheus::Flags,
}

impl Webhook {
    pub fn router(self) -> Router {
        let routes =
            Router::new().route("/mutate-machineset", post(mutate_set)).route("/admit-machine", post(admit_machine));
        let intake = middleware::from_fn_with_state(Intake::default(), intake::receive);
        routes.route_layer(DefaultBodyLimit::disable()).route_layer(intake).with_state(Arc::new(self))
    }
}

async fn mutate_set(State(webhook): State<Arc<Webhook>>, body: Bytes) -> Result<Json<Value>, Malformed> {
    let review = Review::parse(&body)?;
    let probed = match review.probe(&webhook.scope) {
        Some(probe) => Some(probe.answer(&webhook.prometheus).await),
        None => None,
    };
    Ok(Json(review.answer(&webhook.scope, webhook.clock.now(), probed.as_ref())))
}

async fn admit_machine(State(webhook): State<Arc<Webhook>>, body: Bytes) -> Result<Json<Value>, Malformed> {
    Ok(Json(MachineReview::parse(&body)?.answer(&webhook.reader, &webhook.scope, || webhook.clock.now()).await))
}

impl IntoResponse for Malformed {
    fn into_response(self) -> Response {
        tracing::warn!(error = %self, "refused an admission request");
        (StatusCode::BAD_REQUEST, format!("{self}\n")).into_response()
    }
}

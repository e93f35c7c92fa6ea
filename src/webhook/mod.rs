//! The admission endpoint. It needs no cache and need not lead, so every replica serves it.

mod clock;
mod intake;
mod review;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;

pub use self::clock::LeaderClock;
use self::intake::Intake;
pub use self::review::{Malformed, Review};
use crate::scope::Scope;

pub const PATH: &str = "/mutate-machineset";
/// A review of an update holds two objects, and the API server takes up to 3 MiB for one.
pub const MAX_REVIEW_BYTES: usize = 7 << 20;

pub fn router(scope: Scope, clock: LeaderClock) -> Router {
    let intake = middleware::from_fn_with_state(Intake::default(), intake::receive);
    let endpoint = post(admit).route_layer(DefaultBodyLimit::disable()).route_layer(intake);
    Router::new().route(PATH, endpoint).with_state((Arc::new(scope), clock))
}

async fn admit(State((scope, clock)): State<(Arc<Scope>, LeaderClock)>, body: Bytes) -> Response {
    match Review::parse(&body) {
        Ok(review) => Json(review.answer(&scope, clock.now())).into_response(),
        Err(error) => {
            tracing::warn!(%error, "refused an admission request");
            (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response()
        }
    }
}

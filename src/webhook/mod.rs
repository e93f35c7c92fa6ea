//! The admission endpoint. It needs no cache and no lease, so every replica serves it.

mod review;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;
use jiff::Timestamp;

pub use self::review::{Malformed, Review};
use crate::scope::Scope;

pub const PATH: &str = "/mutate-machineset";
/// A review of an update holds two objects, and the API server takes up to 3 MiB for one.
pub const MAX_REVIEW_BYTES: usize = 7 << 20;

pub fn router(scope: Scope) -> Router {
    Router::new().route(PATH, post(admit)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES)).with_state(Arc::new(scope))
}

async fn admit(State(scope): State<Arc<Scope>>, body: Bytes) -> Response {
    match Review::parse(&body) {
        Ok(review) => Json(review.answer(&scope, Timestamp::now())).into_response(),
        Err(error) => {
            tracing::warn!(%error, "refused an admission request");
            (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response()
        }
    }
}

//! Serves `/metrics` as Cluster API does: over HTTPS, to callers whom the API server both knows and
//! allows to `get` that path, unless `--insecure-diagnostics` is given.

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use tracing::warn;

use super::metrics::Metrics;
use super::page::Page;
use super::serve;
use crate::capi::call::{CallError, call};

const PATH: &str = "/metrics";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves until it fails. With no `reviewer`, it serves plain HTTP to anyone.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, reviewer: Option<Client>) -> anyhow::Result<()> {
    let page = move || async move { ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render::<Page>().into_body()) };
    let routes = Router::new().route(PATH, get(page));
    match reviewer {
        None => serve::plain(listener)?.serve(serve::in_time(routes)).await,
        Some(client) => {
            let routes = routes.route_layer(middleware::from_fn_with_state(client, guard));
            serve::tls(listener, self_signed().await?)?.serve(serve::in_time(routes)).await
        }
    }
    .context("serving metrics")
}

async fn self_signed() -> anyhow::Result<RustlsConfig> {
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let certificate = pair.cert.der().to_vec();
    Ok(serve::offer_http1(&RustlsConfig::from_der(vec![certificate], pair.signing_key.serialize_der()).await?))
}

async fn guard(State(client): State<Client>, request: Request, next: Next) -> Response {
    let Some(token) = bearer_token(request.headers()) else {
        return StatusCode::UNAUTHORIZED.into_response();
    };
    match review(client, token).await {
        Ok(StatusCode::OK) => next.run(request).await,
        Ok(refusal) => refusal.into_response(),
        Err(error) => {
            warn!(%error, "could not check who is reading the metrics");
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let token = token.trim();
    (scheme.eq_ignore_ascii_case("bearer") && !token.is_empty()).then(|| token.to_owned())
}

async fn review(client: Client, token: String) -> Result<StatusCode, CallError> {
    let params = PostParams::default();
    let spec = TokenReviewSpec { token: Some(token), audiences: None };
    let who = TokenReview { spec, ..TokenReview::default() };
    let status = call(Api::all(client.clone()).create(&params, &who)).await?.status.unwrap_or_default();
    let (Some(true), Some(user)) = (status.authenticated, status.user) else {
        return Ok(StatusCode::UNAUTHORIZED);
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some(PATH.to_owned()),
            verb: Some("get".to_owned()),
        }),
        resource_attributes: None,
    };
    let may = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let allowed = call(Api::all(client).create(&params, &may)).await?.status.is_some_and(|s| s.allowed);
    Ok(if allowed { StatusCode::OK } else { StatusCode::FORBIDDEN })
}

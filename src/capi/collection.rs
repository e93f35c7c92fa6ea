//! Lists and watches the objects of one kind.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{CONNECTION, HeaderValue};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, Request};
use kube::{Client, Resource};

use super::call::{CallError, DEADLINE, call, call_within};
use super::{Kind, Object, kind, page};

pub const PAGE_SIZE: u32 = 500;
/// The API server itself ends a list after one minute.
const WHOLE_LIST_DEADLINE: Duration = Duration::from_secs(65);
/// How long the API server is asked to keep a watch open.
pub const WATCH_SECONDS: u32 = 290;

pub struct Collection {
    client: Client,
    requests: Request,
    /// A CRD is read without its schema.
    metadata_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// As of now.
    Live,
    /// From the API server's cache, which costs it far less, and may lag as any watch may.
    Cached,
}

impl Collection {
    pub fn new(client: &Client, kind: &Kind, resource: &ApiResource, namespace: Option<&str>) -> Self {
        let requests = Request::new(Object::url_path(resource, namespace));
        Self { client: client.clone(), requests, metadata_only: *kind == kind::CRD }
    }

    /// Passes on every object that `params` selects, and returns the version at which they were read.
    pub async fn list(
        &self,
        params: ListParams,
        freshness: Freshness,
        mut each: impl FnMut(Object),
    ) -> Result<String, CallError> {
        let deadline = if freshness == Freshness::Live { DEADLINE } else { WHOLE_LIST_DEADLINE };
        let mut params = params.limit(PAGE_SIZE);
        loop {
            let page = call_within(deadline, self.page(&params, freshness, &mut each)).await?;
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.resource_version.unwrap_or_default());
            }
        }
    }

    /// The changes since a version.
    pub async fn watch(&self, since: &str) -> Result<BoxStream<'static, kube::Result<WatchEvent<Object>>>, CallError> {
        let build = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        let request = build(&self.requests, &WatchParams::default().timeout(WATCH_SECONDS), since);
        let events = call(self.client.request_events(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok(events.boxed())
    }

    async fn page(
        &self,
        params: &ListParams,
        freshness: Freshness,
        each: impl FnMut(Object),
    ) -> kube::Result<ListMeta> {
        let build = if self.metadata_only { Request::list_metadata } else { Request::list };
        let mut request = build(&self.requests, params).map_err(kube::Error::BuildRequest)?;
        // The client will not send this beside a limit. A cache that is ready ignores the limit, and
        // one that is not hands only a list with a limit on to etcd.
        if freshness == Freshness::Cached && params.continue_token.is_none() {
            let uri = format!("{}&resourceVersion=0", request.uri()).parse::<http::Uri>();
            *request.uri_mut() = uri.map_err(|error| kube::Error::HttpError(error.into()))?;
            // A connection that has carried so large a page keeps buffers of half a megabyte.
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let body = pin!(self.client.request_stream(request).await?);
        page::read(body, each).await.map_err(kube::Error::SerdeError)
    }
}

//! One call to the API server: its deadline, its errors, and their count.

use std::sync::LazyLock;
use std::time::Duration;

use backon::ExponentialBuilder;
use prometheus_client::metrics::{counter::Counter, family::Family};

/// The client would retry for minutes, and has no time-out of its own.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// The pauses between tries of what has failed.
pub const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter()
    .without_max_times();

/// Failures by HTTP status, with 0 for no answer.
pub static API_ERRORS: LazyLock<Family<[(&str, u16); 1], Counter>> = LazyLock::new(Family::default);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error(transparent)]
    Failed(Box<kube::Error>),
    #[error("the API server did not answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("this replica is no longer the leader")]
    Deposed,
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Failed(other.into()),
        }
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    call_within(DEADLINE, request).await
}

pub async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    let answer = tokio::time::timeout(deadline, request).await.map_err(|_| CallError::TimedOut(deadline));
    answer.and_then(|answer| Ok(answer?)).inspect_err(count)
}

/// That an object has gone or changed is an answer that we expect, and no failure.
fn count(error: &CallError) {
    if !matches!(error.code(), Some(404 | 409)) {
        API_ERRORS.get_or_create(&[("code", error.code().unwrap_or(0))]).inc();
    }
}

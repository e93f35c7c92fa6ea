//! One call to the API server: its deadline, its errors, and their count.

use std::sync::LazyLock;
use std::time::Duration;

use backon::ExponentialBuilder;
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::sync::Semaphore;

/// The client would retry for minutes, and has no time-out of its own.
pub const DEADLINE: Duration = Duration::from_secs(10);

/// Each call in flight has a connection, which keeps about 85 kB of buffers for as long as it is pooled.
const CALLS_AT_ONCE: usize = 12;
/// A call that hangs gives up its turn, so that it holds up no other Cluster.
const LONGEST_TURN: Duration = Duration::from_secs(1);
static TURNS: Semaphore = Semaphore::const_new(CALLS_AT_ONCE);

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

/// For the calls of passes, which come in bursts of hundreds. The Lease and the watches never wait here.
pub fn in_turn<T>(calls: impl Future<Output = T>) -> impl Future<Output = T> {
    // Boxed, or every future that awaits this one would hold it twice.
    let mut calls = Box::pin(calls);
    async move {
        let turn = TURNS.acquire().await;
        if let Ok(answer) = tokio::time::timeout(LONGEST_TURN, &mut calls).await {
            return answer;
        }
        drop(turn);
        calls.await
    }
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

#[cfg(test)]
mod tests {
    use futures::future::{join_all, pending};
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn a_burst_takes_turns_and_calls_that_hang_give_theirs_up() {
        let mut hanging = Box::pin(join_all((0..CALLS_AT_ONCE).map(|_| in_turn(pending::<()>()))));
        let mut next = Box::pin(in_turn(async {}));
        assert!(poll!(&mut hanging).is_pending() && poll!(&mut next).is_pending());
        tokio::select! {
            _ = hanging => panic!("they hang"),
            turn = tokio::time::timeout(DEADLINE, next) => turn.unwrap(),
        }
    }
}

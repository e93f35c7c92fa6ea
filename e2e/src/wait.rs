//! Blocking on futures and on conditions.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Runtime};

/// How long any wait may take. It is spent only by a failing test, so it allows for a badly overloaded machine.
pub(crate) static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(number_from_env("E2E_PATIENCE", 600)));

#[expect(clippy::expect_used, reason = "nothing can run without it")]
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().enable_all().build();
    runtime.expect("starting tokio")
});

pub(crate) fn number_from_env<T: std::str::FromStr>(name: &str, default: T) -> T {
    let value = std::env::var(name).ok();
    value.and_then(|text| text.parse().ok()).unwrap_or(default)
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Polls until `probe` succeeds. For what no watch shows; otherwise use [`crate::Mirror::wait`].
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + *PATIENCE;
    loop {
        match probe() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(anyhow!("gave up waiting until {what}: {error:#}"));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(200)),
        }
    }
}

/// Locks a mutex that a failed assertion in another scenario may have poisoned.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

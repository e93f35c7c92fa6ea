//! Shows on a terminal that long work goes on.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_secs(1);

/// Work that ends within a second shows nothing, and no line is left behind.
pub fn working<T>(what: &str, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let ((running, ended), began) = (channel::<()>(), Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut line = String::new();
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                line = format!("{what}: {} s", began.elapsed().as_secs());
                eprint!("\r{line}");
            }
            if !line.is_empty() {
                eprint!("\r{:1$}\r", "", line.len());
            }
        });
        let _running = running;
        work()
    })
}

//! Child processes that cannot outlive this one, and the ports that they listen on.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use crate::eventually;

/// The shell becomes the program, so the process ID and the exit status are the program's own. It leaves behind a
/// subshell that reads our pipe, and kills the process group when the pipe closes, which even our SIGKILL does.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-"#;

/// A running program. Dropping it kills it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Appends its output to `log`. It gets only the variables in `env`, so no ambient kubeconfig or proxy.
    pub fn spawn(program: &Path, args: &[impl AsRef<OsStr>], env: &[(&str, &str)], log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let child = Command::new("/bin/sh")
            .args(["-c", TETHER, "sh"])
            .arg(program)
            .args(args)
            .env_clear()
            .env("HOME", log.parent().context("a log needs a folder")?)
            .envs(env.iter().copied())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("starting {}", program.display()))?;
        let log = log.to_owned();
        Ok(Self { child, log })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends the signal of this name, such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) -> Result<()> {
        let status =
            Command::new("/bin/sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status()?;
        ensure!(status.success(), "could not send SIG{name}");
        Ok(())
    }

    /// All that it has printed so far.
    pub fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log)?).into_owned())
    }

    pub fn exited(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn wait_exit(&mut self) -> Result<ExitStatus> {
        let what = format!("the writer of {} exits", self.log.display());
        eventually(&what, || self.exited()?.context("it still runs"))
    }

    /// Polls until `probe` succeeds, but fails at once if the program exits.
    pub fn wait_ready(&mut self, mut probe: impl FnMut() -> Result<()>) -> Result<()> {
        let log = self.log.display().to_string();
        eventually(&format!("the writer of {log} is ready"), || {
            let Some(status) = self.exited()? else {
                return probe().map(Ok);
            };
            let output = self.output()?;
            let last = output.lines().last().unwrap_or_default();
            Ok(Err(anyhow!("{log} ends with {status}: {last}")))
        })?
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // This closes the pipe before it waits.
        let _ = self.child.wait();
    }
}

/// A TCP port that stays ours until this process ends, even while nothing listens on it.
///
/// It is below the range that the kernel gives to outgoing connections. Holding the UDP port of the same number
/// keeps other scenarios, and other runs on this machine, from choosing it too.
pub fn free_port() -> Result<u16> {
    let reserve = |port| {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        std::mem::forget(claim);
        Some(port)
    };
    let port = (0..1000).find_map(|_| reserve(fastrand::u16(12_000..32_000)));
    port.context("no port is free")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test runs itself again as the parent that is killed.
    #[test]
    fn a_child_dies_with_a_parent_that_is_killed() -> Result<()> {
        if let Some(log) = std::env::var_os("AS_PARENT") {
            let mut child = Process::spawn("/bin/sleep".as_ref(), &["600"], &[], log.as_ref())?;
            fs::write(&log, child.id().to_string())?;
            return child.wait_exit().map(drop);
        }
        let folder = tempfile::tempdir()?;
        let id_file = folder.path().join("child");
        let parent = Process::spawn(
            &std::env::current_exe()?,
            &["a_child_dies_with_a_parent_that_is_killed"],
            &[("AS_PARENT", &id_file.to_string_lossy())],
            &folder.path().join("parent"),
        )?;
        let id: u32 = eventually("it has a child", || Ok(fs::read_to_string(&id_file)?.parse()?))?;
        // A zombie has no command line.
        let runs = || fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
        eventually("the child runs", || runs().then_some(()).context("it does not"))?;

        parent.signal("KILL")?;

        eventually("the child is dead", || (!runs()).then_some(()).context("it runs"))
    }
}

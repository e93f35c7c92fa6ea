//! `docs/tutorial.md`, typed into the playground.

use std::path::Path;

use anyhow::{Context, ensure};
use e2e::{Process, Result, Scenario, Setup, Site, eventually, scenario};

use super::page::Page;
use crate::cli::shell::{Shell, wait_printed};

pub fn scenarios() -> Vec<Scenario> {
    // The playground is a management cluster of its own, so it takes the turn of one.
    vec![scenario!(it_works_as_written).alone_with(Setup::CrdsOnly)]
}

fn it_works_as_written(site: &Site) -> Result<()> {
    let (file, mut shell) = (site.management.folder().join("playground.env"), Shell::of(site)?);
    let program = Path::new(env!("CARGO_BIN_EXE_playground"));
    // It calls cargo, which needs our environment.
    let env: Vec<_> = std::env::vars().collect();
    let env: Vec<_> = env.iter().map(|(name, value)| (&**name, &**value)).collect();
    let mut playground = Process::spawn(program, &[&file], &env, &site.management.folder().join("playground.log"))?;
    wait_printed(&playground, "Creating the Cluster")?;
    playground
        .wait_ready(|| std::fs::read_to_string(&file)?.strip_suffix('\n').map(drop).context("it is half written"))?;
    shell.source(&file)?;
    let kubeconfig = shell.ok("printf %s \"$KUBECONFIG\"")?;
    let mut page = Page::of(shell, "tutorial.md")?;
    page.through("capi-pacer wait")?;
    // `wait` ends as soon as an approval is due, even while `Settling` is still the first reason.
    eventually("the rollout has settled", || {
        let status = page.shell.ok("capi-pacer status")?;
        ensure!(status.contains(": AwaitingApproval"), "{status}");
        Ok(())
    })?;
    page.finish()?;

    playground.signal("INT")?;
    ensure!(playground.wait_exit()?.success(), "{}", playground.output()?);
    let has_ended = !file.exists() && (!Path::new(&kubeconfig).exists() || std::env::var_os("E2E_KEEP_LOGS").is_some());
    ensure!(has_ended, "it has left its files");
    Ok(())
}

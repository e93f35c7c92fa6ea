//! `SiteBusy`: `--max-rebuilds` protects the image server and the BMC network.

use super::Trial;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    let limit = trial.site.max_rebuilds?;
    let rebuilds = trial.ledger.rebuilds;
    let starts_one = trial.step.after.rebuilds() > trial.before.rebuilds();
    // A removal does not wait for the Machines that need its host.
    let starved = if trial.step.raises { 0 } else { trial.ledger.starved(trial.before) };
    (starts_one && rebuilds.saturating_sub(starved) >= limit).then_some(Hold::SiteBusy { rebuilds, limit })
}

//! `SiteBusy`: `--max-rebuilds` protects the image server and the BMC network.

use super::Trial;
use crate::plan::Hold;

pub fn check(trial: &Trial) -> Option<Hold> {
    let limit = trial.site.max_rebuilds?;
    let rebuilds = trial.ledger.rebuilds;
    let starts_one = trial.step.after.rebuilds() > trial.before.rebuilds();
    let others = rebuilds - trial.ledger.waiting_on(trial.before, trial.step, rebuilds);
    (starts_one && others >= limit).then_some(Hold::SiteBusy { rebuilds, limit })
}

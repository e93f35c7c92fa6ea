//! `SiteBusy`: `--max-rebuilds` protects the image server and the BMC network.

use crate::plan::closed::ClosedGate;
use crate::plan::planned::Planned;
use crate::plan::step::Step;

pub fn check(planned: &Planned, step: &Step) -> Option<ClosedGate> {
    let (limit, rebuilds) = (planned.site.max_rebuilds?, planned.usage.rebuilds);
    let others = rebuilds - step.unblocks(planned, rebuilds);
    (step.effect.starts_rebuild && others >= limit).then_some(ClosedGate::SiteBusy { limit })
}

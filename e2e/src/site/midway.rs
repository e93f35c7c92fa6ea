//! Takes a pool to a known point of a rollout, whatever the load on the machine.

use anyhow::Result;

use super::Pool;
use crate::Mark;

impl Pool<'_> {
    /// Holds it, gives it a new image, and waits until its first step is refused. Returns the start.
    pub fn hold_rollout(&self, image: &str) -> Result<Mark> {
        let start = self.hold()?;
        self.set_image(image)?;
        self.wait_held("HeldByOperator")?;
        Ok(start)
    }

    /// Whichever of its Machines is deleted stays in cleaning. Returns them all.
    pub fn hold_cleaning(&self) -> Vec<String> {
        let machines = self.machines();
        for machine in &machines {
            self.site.hardware.hold_cleaning(machine);
        }
        machines
    }

    /// Rolls it until one new Machine serves beside all the old ones, and holds it there. Returns the end.
    pub fn hold_after_one_surge(&self, image: &str) -> Result<Mark> {
        let surged = self.machines().len() + 1;
        self.site.hardware.hold_provisioning(true);
        self.set_image(image)?;
        self.wait_machines(surged)?;
        self.hold()?;
        self.site.hardware.hold_provisioning(false);
        self.wait_held_at(surged)
    }

    /// Rolls it until exactly one Machine has been replaced, and holds it there. Returns the end.
    pub fn hold_after_one_replacement(&self, image: &str) -> Result<Mark> {
        let old = self.hold_cleaning();
        self.set_image(image)?;
        self.wait_deleting(1)?;
        self.hold()?;
        for machine in &old {
            self.site.hardware.finish_cleaning(machine)?;
        }
        self.wait_held_at(old.len())
    }

    /// Rolls a pool of 2 (0/1), and pauses it while its last old Machine is being cleaned. Returns the start, and
    /// that Machine, whose cleaning is still held.
    pub fn pause_late(&self, image: &str) -> Result<(Mark, String)> {
        self.hold_cleaning();
        let start = self.set_image(image)?;
        let first = self.wait_deleting(1)?.remove(0);
        self.site.hardware.finish_cleaning(&first)?;
        self.site.wait_gone(&first)?;
        let last = self.wait_deleting(1)?.remove(0);
        self.set_paused(true)?;
        Ok((start, last))
    }

    fn wait_held_at(&self, serving: usize) -> Result<Mark> {
        let reached = self.wait_serving(serving)?;
        self.wait_held("HeldByOperator")?;
        Ok(reached)
    }
}

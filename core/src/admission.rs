//! The ask-and-permit rule: what becomes of one write to a MachineSet.
//!
//! [`concerns`] is said again in CEL, as the match conditions in `config/default/webhook.yaml`.

pub mod control_plane;

use jiff::Timestamp;

use crate::marks::{Ask, Marks};

/// A create or update of a MachineSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts about one write")]
pub struct Request {
    pub writer: Writer,
    /// The set's `enabled` annotation is there and is not `false`.
    pub enabled: bool,
    pub deleting: bool,
    /// The stored replica count, or `None` on a create.
    pub have: Option<u32>,
    pub want: u32,
    /// The pool's replica count, from the set's `desired-replicas` annotation.
    pub desired: u32,
    /// The revision changes, or the set is created at a revision other than 1.
    pub begins: bool,
    /// The set starts or stops moving its Machines in place, instead of deleting them.
    pub changes_method: bool,
    /// How many Machines, moved here by an in-place update, this write newly acknowledges.
    pub acknowledged: u32,
    /// The marks on the stored set.
    pub marks: Marks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writer {
    /// Cluster API's server-side apply.
    RolloutPlanner,
    Us,
    /// Anyone else, including Cluster API when it scales a paused pool.
    Other,
}

/// What is stored in place of the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decision {
    pub replicas: u32,
    pub marks: Marks,
}

/// Whether the request reaches the webhook. No other write depends on our being up.
pub fn concerns(request: &Request) -> bool {
    let watched = match request.have {
        // Clamping a restore or a move to 0 would delete every Machine of the set.
        None => request.writer == Writer::RolloutPlanner,
        Some(_) => request.writer != Writer::Us && !request.deleting,
    };
    request.enabled && watched && (request.begins || request.is_step() || request.withdraws_ask())
}

/// The rule. `None` leaves the request as it is.
pub fn decide(request: &Request, now: Timestamp) -> Option<Decision> {
    if !concerns(request) {
        return None;
    }
    let (have, want) = (request.have.unwrap_or(0), request.want);
    let replicas = if request.is_step() {
        // A permit holds only for the rollout, and the victim, that it was weighed for.
        let is_same_step = !request.begins && !request.changes_method;
        let permit = request.marks.permit.filter(|permit| is_same_step && now < permit.expires);
        let permitted = permit.map_or(have, |permit| permit.replicas);
        // A moved Machine is in the set already: without its replica it would be deleted.
        let acknowledged = want.min(have.saturating_add(request.acknowledged));
        permitted.clamp(have.min(want), have.max(want)).max(acknowledged)
    } else {
        want
    };
    let ask = Ask { replicas: want, by_patch: request.writer != Writer::RolloutPlanner };
    let marks = Marks {
        rollout: if request.begins { Some(now) } else { request.marks.rollout },
        wanted: (replicas != want).then_some(ask),
        permit: None,
        ..request.marks
    };
    Some(Decision { replicas, marks })
}

impl Request {
    fn is_step(&self) -> bool {
        let have = self.have.unwrap_or(0);
        let stamped = self.begins || self.marks.rollout.is_some();
        (self.want < have && (self.want < self.desired || self.marks.guarded)) || (self.want > have && stamped)
    }

    /// A paused pool is scaled by a no-change apply and then a patch. If that apply withdrew the
    /// patch's ask, the two would chase each other for ever.
    fn withdraws_ask(&self) -> bool {
        self.marks
            .wanted
            .is_some_and(|ask| self.have != Some(self.want) || (self.writer == Writer::RolloutPlanner && !ask.by_patch))
    }
}

#[cfg(test)]
mod tests;

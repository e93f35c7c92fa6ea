//! The annotations that we keep on each Machine of a paced control plane.
//!
//! They stand on its Machines because we have no right to write the control plane itself, and because a
//! write to one wakes its controller from any back-off. They are stored state: every later release must
//! read these forms.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::lineage::Lineage;
use crate::model::ControlPlane;
use crate::names::{GUARDED, NOTES, PERMIT};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ControlPlaneMarks {
    /// It may have served, so its controller cannot roll it while we are down.
    pub guarded: bool,
    pub permit: Option<StepPermit>,
    pub notes: Option<Notes>,
}

/// `{"removes":true,"among":["cp-a","cp-b","cp-c"],"expires":"2026-03-01T22:00:15Z"}`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepPermit {
    /// The Machine that bears it may be deleted. Either way, one may be added.
    pub removes: bool,
    /// The live Machines. Any step changes them, so a permit is good for one.
    pub among: Vec<String>,
    pub expires: Timestamp,
}

/// What must outlast the Machines, and is therefore copied to each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// While a rollout is pending or under way.
    pub began: Option<Timestamp>,
    /// The replicas, from before any resize that is still owed a Machine.
    pub size: u32,
    /// The Machine that it has too many was permitted. One that came while we were down opens no gate.
    pub has_surged: bool,
    /// An edit was taken back before its first step, by which time kubeadm's controller had stored it.
    pub left_stale_config: bool,
    pub lineage: Lineage,
}

impl ControlPlaneMarks {
    pub const KEYS: [&str; 3] = [GUARDED, PERMIT, NOTES];

    /// What cannot be read counts as absent, which lets no step through. A guard counts whatever its value.
    pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Self::KEYS.iter().any(|key| annotation(key).is_some()).then(|| Self {
            guarded: annotation(GUARDED).is_some(),
            permit: annotation(PERMIT).and_then(|json| serde_json::from_str(json).ok()),
            notes: annotation(NOTES).and_then(|json| serde_json::from_str(json).ok()),
        })
    }

    /// Each annotation with its value, or `None` where it must be absent.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 3] {
        [
            (GUARDED, self.guarded.then(|| "true".to_owned())),
            (PERMIT, self.permit.as_ref().and_then(|permit| serde_json::to_string(permit).ok())),
            (NOTES, self.notes.as_ref().and_then(|notes| serde_json::to_string(notes).ok())),
        ]
    }
}

impl StepPermit {
    pub fn is_unused(&self, plane: &ControlPlane) -> bool {
        self.among.len() == plane.live().count() && plane.live().all(|machine| self.among.contains(&machine.name))
    }
}

impl Notes {
    /// The Machines are written one by one, so their copies may differ.
    pub fn of(plane: &ControlPlane) -> Option<Self> {
        let copies = plane.machines.iter().filter_map(|machine| machine.marks.as_ref()?.notes.as_ref());
        let latest = copies.max_by_key(|notes| (notes.lineage.revision, notes.began.is_none()))?;
        let mut of_live = plane.live().filter_map(|machine| machine.marks.as_ref()?.notes.as_ref());
        Some(Self { has_surged: of_live.any(|notes| notes.has_surged), ..latest.clone() })
    }

    /// Whether a rollout has begun, or taken another's place, that these know nothing of.
    pub fn is_overtaken(&self, plane: &ControlPlane) -> bool {
        if self.began.is_some() { self.lineage.template != plane.identity() } else { plane.is_rolling() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_are_read_and_written_unchanged() {
        let stored = [
            (GUARDED, "true"),
            (PERMIT, r#"{"removes":true,"among":["a"],"expires":"2026-03-01T22:00:15Z"}"#),
            (
                NOTES,
                r#"{"began":null,"size":3,"hasSurged":false,"leftStaleConfig":true,"lineage":{"revision":1,"template":"v1 0","left":[],"isRollback":false,"ended":null}}"#,
            ),
        ];
        let marks =
            ControlPlaneMarks::read(|key| stored.iter().find(|(name, _)| *name == key).map(|(_, value)| *value));
        assert_eq!(marks.unwrap().annotations(), stored.map(|(key, value)| (key, Some(value.to_owned()))));
        assert_eq!(
            ControlPlaneMarks::read(|_| Some("2")),
            Some(ControlPlaneMarks { guarded: true, ..Default::default() })
        );
    }
}

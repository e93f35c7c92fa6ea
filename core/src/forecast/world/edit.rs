//! What a user does to start a rollout.

use super::topology::Handout;
use super::{Change, Group, PoolId, World};
use crate::model::Template;

/// A change that the snapshot has no field for. Replicas, strategies and annotations are changed
/// in the snapshot itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    /// A pool gets another template. A pool with no set gets its first.
    Pool { pool: PoolId, to: Revision },
    /// A pool gets another template together with its next version, when its topology hands that out.
    WithVersion { pool: PoolId, template: Box<Template> },
    /// A new control plane gets its first Machine.
    Found { cluster: usize },
    /// Every Machine of a control plane is replaced. `None` keeps the version.
    ControlPlane { cluster: usize, version: Option<String>, surges: bool },
    /// A ClusterClass heads for a version, and hands it to `concurrency` pools at a time: first to
    /// those named in `order`, then to the others by name.
    Topology { cluster: usize, version: String, concurrency: u32, order: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Revision {
    New(Box<Template>),
    /// The template of the set with this name, as in a rollback.
    Existing(String),
}

impl World {
    pub fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Pool { pool, to } => {
                let template = match &to {
                    Revision::New(template) => Some(&**template),
                    Revision::Existing(name) => self.set(pool, name).map(|set| &set.template),
                };
                let Some(version) = template.map(|template| template.version.clone()) else { return };
                self.state(pool).pending = Some(to);
                self.pool_mut(pool).version = version;
                self.respecify(pool);
            }
            Edit::WithVersion { pool, template } => self.state(pool).upcoming = Some(*template),
            Edit::Found { cluster } => self.clusters[cluster].roll.is_new = true,
            Edit::ControlPlane { cluster, version, surges } => {
                let Some(plane) = &mut self.site.clusters[cluster].control_plane else { return };
                if !(plane.updates_in_place && version.is_some()) {
                    self.clusters[cluster].roll.begin(plane, surges);
                }
                plane.version = version.or(plane.version.take());
                plane.deletes_first = !surges;
                plane.behind = true;
                self.changes.push(Change::Edited(Group::ControlPlane(cluster)));
            }
            Edit::Topology { cluster, version, concurrency, order } => {
                self.site.clusters[cluster].topology.get_or_insert_default().version = version;
                self.clusters[cluster].handout = Handout { concurrency, order };
                self.changes.push(Change::Edited(Group::ControlPlane(cluster)));
            }
        }
    }

    /// Notes that the pool's spec has been changed in place.
    pub fn respecify(&mut self, pool: PoolId) {
        self.pool_mut(pool).behind = true;
        self.changes.push(Change::Edited(Group::Pool(pool)));
    }

    /// Whether the pool has a template that its sets do not show yet.
    pub fn has_pending_template(&self, (cluster, pool): PoolId) -> bool {
        self.clusters[cluster].pools[pool].pending.is_some()
    }
}

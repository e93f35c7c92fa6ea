//! The MachineDeployment controller.

use super::scaling::{self, Counts};
use super::{Change, Group, PoolId, Revision, World};
use crate::admission::Writer;
use crate::model::MachineSet;

impl World {
    pub(super) fn reconcile_deployment(&mut self, id: PoolId) -> Option<()> {
        if self.pool(id).frozen {
            return None;
        }
        let promoted = self.set_to_promote(id);
        let wants = self.wants(id, promoted.as_ref());
        let paused = self.pool(id).paused;
        // The new set is written first. A paused pool's apply changes no count; a patch follows.
        let applied = |counts: &Counts| if paused { counts.have } else { counts.want };
        let mut newest_first = wants.iter().rev();
        if let Some(set) = promoted {
            self.promote(id, set, applied(&newest_first.next()?.1))?;
            self.state(id).pending = None;
        }
        self.end_moves(id);
        for (name, counts) in newest_first {
            self.scale(id, name, applied(counts), Writer::RolloutPlanner)?;
        }
        for (name, counts) in wants.iter().filter(|(_, counts)| paused && counts.want != counts.have) {
            self.scale(id, name, counts.want, Writer::Other)?;
        }
        let cleaned_up = !paused && self.remove_old_sets(id, &wants);
        if std::mem::take(&mut self.pool_mut(id).behind) || cleaned_up {
            self.changes.push(Change::Observed(Group::Pool(id)));
        }
        Some(())
    }

    /// The set that is to become the new one. No set is created for a paused pool.
    fn set_to_promote(&mut self, id: PoolId) -> Option<MachineSet> {
        let pending = self.state(id).pending.clone()?;
        let pool = self.pool(id);
        match pending {
            Revision::Existing(name) => {
                let old = pool.old_sets().iter().find(|set| set.name == name).cloned();
                self.state(id).pending.take_if(|_| old.is_none());
                old
            }
            Revision::New(template) => (!pool.paused).then(|| MachineSet {
                name: format!("{}-r{}", pool.name, pool.new_set().map_or(1, |set| set.revision.saturating_add(1))),
                deletion_order: pool.new_set().map(|set| set.deletion_order).unwrap_or_default(),
                template: *template,
                ..MachineSet::default()
            }),
        }
    }

    fn wants(&self, id: PoolId, promoted: Option<&MachineSet>) -> Vec<(String, Counts)> {
        let (pool, statuses) = (self.pool(id), &self.clusters[id.0].pools[id.1].statuses);
        let others = pool.sets.iter().filter(|set| promoted.is_none_or(|new| new.name != set.name));
        let counts = |set: &MachineSet| {
            let status = statuses.get(&set.name).copied().unwrap_or_default();
            (set.name.clone(), Counts { have: set.replicas, want: set.replicas, status })
        };
        let (names, mut counts): (Vec<_>, Vec<_>) = others.chain(promoted).map(counts).unzip();
        match (pool.paused, pool.on_delete) {
            (true, _) => scaling::paused(pool, &mut counts),
            (false, true) => scaling::on_delete(pool, &mut counts),
            (false, false) => scaling::rolling_update(pool, &mut counts),
        }
        names.into_iter().zip(counts).collect()
    }

    /// Once the pool is whole on its new set, the empty sets are deleted.
    fn remove_old_sets(&mut self, id: PoolId, wants: &[(String, Counts)]) -> bool {
        let pool = self.pool_mut(id);
        let Some(((_, new), old)) = wants.split_last() else { return false };
        let is_whole = [new.status.machines, new.status.available] == [pool.replicas; 2];
        let is_done = is_whole && !old.is_empty() && !pool.has_old();
        if is_done {
            pool.sets.drain(..old.len());
            self.state(id).statuses.retain(|name, _| old.iter().all(|(old, _)| old != name));
        }
        is_done
    }
}

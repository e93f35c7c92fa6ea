//! A Machine that nothing owns is forecast as a pool of one, which holds a host, and comes and goes as it does.

use serde_json::json;

use super::change::Changed;
use super::document::Fate;
use super::objects::{assumed, assumed_pool, resting_set};
use crate::capi::{Kind, Object, kind};
use crate::manifests::{Id, is_generated, is_saved};

/// No real pool has a space in its name.
const SUFFIX: &str = " alone";

pub fn machine_name(pool: &str) -> Option<&str> {
    pool.strip_suffix(SUFFIX)
}

/// The template that stands for the Machine's infrastructure machine.
pub fn template_of(id: &Id, machine: &Object) -> Option<Id> {
    let Id { kind, .. } = id.follow(&machine.spec["infrastructureRef"]).filter(|_| id.kind == kind::MACHINE)?;
    let kind = Kind { name: format!("{}Template", kind.name).into(), ..kind };
    Some(Id::new(&kind, &id.namespace, &format!("{}{SUFFIX}", id.name)))
}

/// One that was saved from a cluster and stays needs none: its host says that it is taken.
pub fn as_pools(changed: &mut Changed) {
    let machines = changed.after.of_kind(&kind::MACHINE).filter(|(id, machine)| !is_generated(&id.kind, machine));
    let machines = machines.filter(|(id, machine)| !is_saved(machine) || changed.fate(id) == Fate::Removed);
    for (id, mut machine) in machines.map(|(id, machine)| (id.clone(), machine.clone())).collect::<Vec<_>>() {
        let (Some(cluster), Some(template)) = (id.cluster(&machine), template_of(&id, &machine)) else { continue };
        let server = id.follow(&machine.spec["infrastructureRef"]).and_then(|server| changed.after.get(&server));
        let spec = json!({"template": {"spec": server.map(|server| &server.spec)}});
        let (pool_id, fate) = (Id { kind: kind::POOL, ..template.clone() }, changed.fate(&id));
        let mut pool = assumed_pool(&pool_id, &[], &cluster.name, &template);
        pool.spec["replicas"] = 1.into();
        changed.after.remove(&id);
        if fate != Fate::Added {
            let (set_id, set) = resting_set(&pool);
            machine.metadata.labels = Some([(kind::SET_LABEL.to_owned(), set_id.name.clone())].into());
            changed.after.extend([(set_id, set), (id.clone(), machine)]);
            changed.before.insert(pool_id.clone(), pool.clone());
        }
        if changed.removed.remove(&id) {
            changed.removed.insert(pool_id.clone());
        }
        changed.after.extend([(template.clone(), assumed(&template, &[], spec)), (pool_id, pool)]);
    }
}

//! Cluster API passes no edit of a topology on to a pool that has a version to come, though that pool
//! may be rolling, as at a middle step of a chained upgrade. So we do, for our own annotations.

use pacer_core::model::{Annotations, Pool};
use pacer_core::names::ENABLED;

/// Gives the pool the annotations that it will get with its version.
///
/// `given` are those that it last got, from its topology and from its class. Unless the class can
/// be read, one that the topology lacks may be the class's, and so it stays.
pub fn pass_on(pool: &mut Pool, given: &Annotations, of_topology: &Annotations, of_class: Option<&Annotations>) {
    let (was_enabled, enabled) = (pool.is_enabled(), pool.annotations.get(ENABLED).cloned());
    let is_copy = |key: &String, value: &String| given.get(key) == Some(value);
    pool.annotations.retain(|key, value| of_class.is_none() || !is_copy(key, value));
    pool.annotations.extend(of_class.into_iter().flatten().chain(of_topology).map(|(k, v)| (k.clone(), v.clone())));
    // A Machine's copies would outlast a release, and pass for its own.
    for machine in pool.sets.iter_mut().flat_map(|set| &mut set.machines) {
        machine.annotations.retain(|key, value| !is_copy(key, value));
    }

    // The webhook goes by the sets' own `enabled`, which we cannot change for good.
    pool.is_opting_out = was_enabled && !pool.is_enabled();
    if !was_enabled {
        pool.annotations.remove(ENABLED);
        pool.annotations.extend(enabled.map(|value| (ENABLED.to_owned(), value)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLD: &str = "hold.capi-pacer.io/me";

    fn annotations(pairs: &[(&str, &str)]) -> Annotations {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn a_hold_is_lifted_only_if_it_came_from_the_topology() {
        let (hold, none) = (annotations(&[(HOLD, "")]), Annotations::new());
        for (given, of_class, stays) in
            [(&hold, Some(&none), false), (&hold, Some(&hold), true), (&hold, None, true), (&none, Some(&none), true)]
        {
            let mut pool = Pool { annotations: hold.clone(), ..Pool::default() };
            pass_on(&mut pool, given, &none, of_class);
            assert_eq!(pool.annotations.contains_key(HOLD), stays, "{given:?} {of_class:?}");
        }
    }

    #[test]
    fn a_pool_does_not_look_paced_before_the_webhook_paces_it() {
        let mut pool = Pool::default();
        pass_on(&mut pool, &Annotations::new(), &annotations(&[(ENABLED, "true")]), None);
        assert!(!pool.is_enabled() && !pool.is_opting_out);
    }
}

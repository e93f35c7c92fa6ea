//! What the other scenarios take on trust.

use e2e::kinds::SET;
use e2e::stand_in::Metal3;
use e2e::{ClusterSpec, PoolSpec, Result, Scenario, Site, scenario};

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(a_broken_promise_is_seen_across_an_api_server_restart).alone()]
}

fn a_broken_promise_is_seen_across_an_api_server_restart(outer: &Site) -> Result<()> {
    // The pool is enabled, but no manager runs. It has a site of its own, which the runner does not judge.
    let site = Site::new(outer.management, "unprotected", &Metal3)?;
    let (_, [pool]) = site.start(ClusterSpec::default(), [PoolSpec::new("workers", 2, (0, 1))])?;
    site.history().keeps_strict_surge()?;

    site.management.restart_api_server()?;
    // A write returns once the watch of its kind is back.
    for set in site.now().sets("workers") {
        site.annotate(SET, set.name(), "e2e/seen", Some("again"))?;
    }
    let (edit, _) = pool.pause_late("b")?;
    pool.wait_machines(3)?;
    pool.wait("has a set of 2", |state, _| state.sets("workers").any(|set| set.replicas() == 2))?;

    let record = pool.during(edit..);
    assert_eq!((record.deleted.len(), record.created.len(), record.most_down), (2, 2, 1));
    assert_eq!(record.set_replicas, [&[2][..], &[2, 0], &[1, 0], &[1, 1], &[0, 1], &[0, 2]]);
    assert!(site.history().keeps_strict_surge().is_err());
    Ok(())
}

//! A fleet in waves, across namespaces. Staging before production, and a freeze, are runbooks.

use anyhow::ensure;
use e2e::stand_in::Metal3;
use e2e::{ClusterSpec, Pool, PoolSpec, Result, Scenario, Site, eventually, json, scenario};

use crate::cli::shell::Shell;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario!(an_image_that_fails_at_the_first_of_thirty_sites_reaches_no_later_wave).alone()]
}

fn start<'s>(site: &'s Site, number: usize) -> Result<Pool<'s>> {
    let wave = (1 + usize::from(number >= 2) + usize::from(number >= 10)).to_string();
    let spec = ClusterSpec::default().with("fleet", "edge").with("wave", &wave).hosts(2);
    let (cluster, [pool]) = site.start(spec, [PoolSpec::new("workers", 1, (1, 0))])?;
    cluster.patch(&json!({"metadata": {"labels": {"wave": wave}}}))?;
    Ok(pool)
}

fn wait_told(pool: &Pool, why: &str) -> Result<()> {
    pool.wait_saying("WaitingForWave", why).map(drop)
}

fn an_image_that_fails_at_the_first_of_thirty_sites_reaches_no_later_wave(outer: &Site) -> Result<()> {
    let manager = outer.management.start_manager(&[])?;
    let sites = (0..30).map(|n| Site::new(outer.management, &format!("site-{n:02}"), &Metal3));
    let sites = sites.collect::<Result<Vec<_>>>()?;
    // Five at a time: with all at once a write took 13 s, which is longer than a webhook may.
    let mut pools = Vec::new();
    for some in sites.chunks(5) {
        std::thread::scope(|scope| {
            let numbered = some.iter().zip(pools.len()..);
            let starts: Vec<_> = numbered.map(|(site, number)| scope.spawn(move || start(site, number))).collect();
            for run in starts {
                pools.push(run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            anyhow::Ok(())
        })?;
    }
    let (shell, first, later) = (Shell::of(outer)?, &pools[0], &pools[2..]);

    sites[0].hardware.never_boot("b");
    first.set("max-failures", "1")?;
    first.set("deadline", "5s")?;
    let edit = first.set_image("b")?;
    pools[1..].iter().try_for_each(|pool| pool.set_image("b").map(drop))?;
    first.wait_condition("RolloutHeld", "Halted")?;
    pools[1].wait_whole()?;
    later.iter().try_for_each(|pool| wait_told(pool, "halted"))?;

    first.set_image("a")?;
    first.wait_whole()?;
    drop(manager);
    let _manager = outer.management.start_manager(&[])?;
    later.iter().try_for_each(|pool| wait_told(pool, "rolled back"))?;
    eventually("status opens with the waves, and what needs a person", || {
        let status = shell.ok("capi-pacer status -A")?;
        let words: Vec<_> = status.lines().take(6).flat_map(str::split_whitespace).collect();
        let expected = "Waves of fleet edge Wave 1 1 failed, 1 done Wave 2 8 waiting Wave 3 20 waiting \
            Needs a person RolledBack cluster/prod -n site-00";
        ensure!(words.join(" ") == expected, "{status}");
        Ok(())
    })?;
    assert!(shell.exits(6, "capi-pacer plan -A")?.contains("rolled back"));
    later.iter().try_for_each(|pool| pool.during(edit..).untouched())?;

    shell.ok("capi-pacer hold -A -l wave=2 --by incident")?;
    shell.ok("capi-pacer resume cluster/prod -n site-00")?;
    pools[2..10].iter().try_for_each(|pool| pool.wait_held("HeldByOperator").map(drop))?;
    sites[9].hardware.hold_provisioning(true);
    let released = outer.mark("wave 2 is released")?;
    shell.ok("capi-pacer release -A --all --by incident")?;
    pools[2..9].iter().try_for_each(|pool| pool.wait_whole().map(drop))?;
    pools[2..10].iter().try_for_each(|pool| pool.during(edit..released).untouched())?;
    pools[10..].iter().try_for_each(|pool| wait_told(pool, "Wave 2").and_then(|()| pool.during(edit..).untouched()))
}

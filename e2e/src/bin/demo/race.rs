//! A pool whose rebuilds are of uneven length, in which Cluster API alone leaves slots idle.

use std::time::Duration;

use anyhow::Result;
use e2e::stand_in::Metal3;
use e2e::{ClusterSpec, Management, PoolSpec, Site};

use crate::{TITLES, both};

const REPLICAS: usize = 16;

pub fn run([alone, paced]: &[Management; 2]) -> Result<()> {
    println!(
        "\nNow a new image for {REPLICAS} servers, with maxUnavailable 4. Cleaning and provisioning each take 8 to 24 s."
    );
    println!("Both runs meet the same times. This takes about five minutes.");
    let sites = [Site::new(alone, "race", &Metal3)?, Site::new(paced, "race", &Metal3)?];
    let pool = PoolSpec::new("workers", REPLICAS, (0, 4));
    let pools = both([(&sites[0], pool.clone().unpaced()), (&sites[1], pool)], |(site, pool)| {
        Ok((site, site.start(ClusterSpec::default().hosts(REPLICAS), [pool])?.1))
    })?;
    let outcomes = both(pools, |(site, [pool])| {
        site.hardware.set_uneven_times(Duration::from_secs(8)..Duration::from_secs(24));
        let edit = pool.set_image("b")?;
        for built in 1..=REPLICAS {
            pool.wait(&format!("has begun {built}"), |_, _| pool.machines_on("b").len() >= built)?;
        }
        let whole = pool.wait_whole()?;
        Ok((site.history().elapsed(edit..=whole).as_secs_f64(), pool.during(edit..=whole)))
    })?;

    let row = |what: &str, [alone, paced]: [String; 2]| println!("{what:42}{alone:>19}{paced:>19}");
    println!();
    row("Measured", TITLES.map(str::to_owned));
    row("Time to finish", outcomes.each_ref().map(|(took, _)| format!("{took:.0} s")));
    row(
        "Down on average",
        outcomes.each_ref().map(|(took, run)| format!("{:.1}", run.node_time_lost.as_secs_f64() / took)),
    );
    row("Down at most", outcomes.each_ref().map(|(_, run)| run.most_down.to_string()));
    println!("\nWith capi-pacer it is {:.2} times as fast.", outcomes[0].0 / outcomes[1].0);
    Ok(())
}

//! The same upgrades on two real management clusters at once, without pacing and with it.

mod chart;
mod race;

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use e2e::stand_in::Metal3;
use e2e::{Cluster, ClusterSpec, Management, NEXT_VERSION, Pool, PoolSpec, Setup, Site, VERSION};

use chart::Chart;

const POOLS: [&str; 2] = ["pool-a", "pool-b"];
const REPLICAS: usize = 3;
const TITLES: [&str; 2] = ["Cluster API alone", "With capi-pacer"];

struct Outcome {
    lost_in_control_plane_roll: Duration,
    lost: Duration,
    took: Duration,
}

fn main() -> Result<()> {
    println!("One apply takes a control plane of 3 and two pools of 3 from {VERSION} to {NEXT_VERSION}.");
    println!("There is no spare server. Cluster API is real; the servers are stand-ins.\n");

    println!("Starting two management clusters");
    let managements = both([(); 2], |()| Management::start("demo", Setup::Kubeadm))?;
    let _manager = managements[1].start_manager(&[])?;
    lost_time(&managements).and_then(|()| race::run(&managements)).map_err(|error| {
        managements.iter().for_each(Management::keep_logs);
        let [alone, paced] = managements.each_ref().map(|m| m.folder().display());
        anyhow!("{error:#}\nThe logs are in {alone} and {paced}")
    })
}

fn lost_time(managements: &[Management; 2]) -> Result<()> {
    let outcomes = compare(managements)?;
    println!("\n{:42}{:>19}{:>19}", "Measured", TITLES[0], TITLES[1]);
    let row = |what: &str, unit: &str, figure: fn(&Outcome) -> Duration| {
        let [alone, paced] = outcomes.each_ref().map(|o| format!("{:.0} {unit}", figure(o).as_secs_f64()));
        println!("{what:42}{alone:>19}{paced:>19}");
    };
    row("Lost while the control plane rolled", "node-s", |o| o.lost_in_control_plane_roll);
    row("Lost in the whole upgrade", "node-s", |o| o.lost);
    row("Time to finish", "s", |o| o.took);
    println!("\nHere a server is cleaned and provisioned in 2 s. A real one takes many minutes.");
    Ok(())
}

fn compare([alone, paced]: &[Management; 2]) -> Result<[Outcome; 2]> {
    let sites = [Site::new(alone, "demo", &Metal3)?, Site::new(paced, "demo", &Metal3)?];

    println!("Creating a cluster of 9 servers on each (about a minute)");
    let clusters = both([(&sites[0], false), (&sites[1], true)], |(site, paced)| {
        let pool = |name| PoolSpec::new(name, REPLICAS, (0, 1));
        let pools = POOLS.map(|name| if paced { pool(name) } else { pool(name).unpaced() });
        let cluster = ClusterSpec::default().kubeadm().control_plane_surge(0).hosts(9);
        Ok((site, site.start(cluster, pools)?))
    })?;

    thread::scope(|scope| {
        let upgrades = scope.spawn(|| both(clusters, |(site, (cluster, pools))| upgrade(site, &cluster, &pools)));
        let mut chart = Chart::new();
        while !upgrades.is_finished() {
            chart.sample(&sites.each_ref().map(|site| site.now()));
            thread::sleep(chart::PERIOD);
        }
        chart.finish(&sites.each_ref().map(|site| site.now()));
        upgrades.join().map_err(|_| anyhow!("an upgrade panicked"))?
    })
}

fn upgrade(site: &Site, cluster: &Cluster, pools: &[Pool]) -> Result<Outcome> {
    let apply = cluster.control_plane.set_version(NEXT_VERSION)?;
    for pool in pools {
        pool.set_version(NEXT_VERSION)?;
    }
    let rolled = cluster.control_plane.finish()?;
    for pool in pools {
        pool.wait_whole()?;
    }
    Ok(Outcome {
        lost_in_control_plane_roll: site.during(apply..=rolled).node_time_lost,
        lost: site.during(apply..).node_time_lost,
        took: site.history().elapsed(apply..),
    })
}

/// Does the work for both inputs side by side.
fn both<I: Send, O: Send>([first, second]: [I; 2], work: impl Fn(I) -> Result<O> + Sync) -> Result<[O; 2]> {
    thread::scope(|scope| {
        let first = scope.spawn(|| work(first));
        let second = work(second)?;
        Ok([first.join().map_err(|_| anyhow!("a run panicked"))??, second])
    })
}

//! Measures what pacing adds to each Machine's replacement when every gate is open, against an unpaced pool beside it.

use anyhow::Result;
use e2e::stand_in::Metal3;
use e2e::{ClusterSpec, Management, PoolSpec, Release, Setup, Site};

const MACHINES: u8 = 8;

fn main() -> Result<()> {
    let management = Management::start("overhead", Setup::Core(Release::V1_14))?;
    let _manager = management.start_manager(&[])?;
    println!("{MACHINES} Machines a pool\nsurge/unavailable   unpaced     paced   added for each Machine");
    for limits @ (surge, unavailable) in [(0, 1), (1, 0)] {
        let site = Site::new(&management, &format!("surge-{surge}"), &Metal3)?;
        let pool = |name| PoolSpec::new(name, MACHINES.into(), limits);
        let cluster = ClusterSpec::default().with("settle", "0s");
        let (_, pools) = site.start(cluster, [pool("unpaced").unpaced(), pool("paced")])?;

        let edits = [pools[0].set_image("b")?, pools[1].set_image("b")?];
        let mut took = [0.0; 2];
        for ((pool, edit), took) in pools.iter().zip(edits).zip(&mut took) {
            pool.wait_whole()?;
            let (new, history) = (pool.machines(), site.history());
            let end = history.first(edit.., |state| {
                let machines = || state.machines(&pool.name);
                machines().map(e2e::Object::name).eq(&new) && machines().all(|m| state.is_serving(m))
            });
            *took = history.elapsed(edit..=end.unwrap_or(edit)).as_secs_f64();
        }
        let [unpaced, paced] = took;
        let added = (paced - unpaced) / f64::from(MACHINES);
        println!("{surge:>15}/{unavailable} {unpaced:7.1} s {paced:7.1} s {added:22.2} s");
    }
    Ok(())
}
